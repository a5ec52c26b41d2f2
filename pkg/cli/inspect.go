package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/apply"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// inspectOptions serve the commands that describe the cloud as it is.
type inspectOptions struct {
	streams
	specFlags
	format formatFlag
}

// survey reads the clusters, and has fill complete the result of each that could be read.
func (o *inspectOptions) survey(ctx context.Context, names []string, options spec.Options, fill func(*apply.Job, *report.Cluster) error) (*report.Result, error) {
	clusters, err := o.load(ctx, names, o.In)
	if err != nil {
		return nil, err
	}
	jobs := o.jobs(clusters)
	for _, j := range jobs {
		j.Options = options
	}
	runner := &apply.Runner{Connect: o.connect, Inspecting: true}
	(&progress{w: o.ErrOut}).during("Reading the cloud", 0, func() { runner.Survey(ctx, jobs) })
	result := &report.Result{}
	for _, j := range jobs {
		c := newResult(j)
		if j.Err == nil {
			if err := fill(j, c); err != nil {
				c.Error = err.Error()
			}
		}
		if result.Clusters = append(result.Clusters, c); c.Error != "" && ctx.Err() == nil {
			showError(o.streams, c)
		}
	}
	return result, ctx.Err()
}

func hasError(c *report.Cluster) bool { return c.Error != "" }

type auditOptions struct {
	inspectOptions
	from string
}

func newAudit(s streams) *cobra.Command {
	o := &auditOptions{inspectOptions: inspectOptions{streams: s}}
	cmd := &cobra.Command{
		Use:   "audit [NAME...]",
		Short: "Show who can really get in",
		Long: `Shows who can reach SSH, the API, node ports and the other sensitive ports, worked out from every live rule and
listener, foreign ones included. With --from, lists each rule that lets that address or range in on any port, and
whether sync would remove it. Never writes.

Exits with 0 if all is well, 1 for findings (with --from: if the address gets in), and 2 on an error.`,
		Example: `  # One cluster
  kubectl secgroups audit -f cluster.yaml

  # Where does a former colleague's address still get in?
  kubectl secgroups audit --state "$KOPS_STATE_STORE" --all --from 203.0.113.9`,
		RunE: func(cmd *cobra.Command, names []string) error {
			var from netip.Prefix
			if cmd.Flags().Changed("from") {
				var err error
				if from, err = rule.ParseRange(o.from); err != nil {
					return fmt.Errorf("--from: %w", err)
				}
			}
			return o.run(cmd.Context(), names, from)
		},
	}
	o.specFlags.add(cmd)
	o.format.add(cmd)
	cmd.Flags().StringVar(&o.from, "from", "", "ask about one address or range")
	return cmd
}

func (o *auditOptions) run(ctx context.Context, names []string, from netip.Prefix) error {
	// A set that has not adopted its groups yet is audited as if it had: they are what guards the cluster.
	result, err := o.survey(ctx, names, spec.Options{Adopt: true}, func(j *apply.Job, c *report.Cluster) error {
		var access []policy.Access
		if from.IsValid() {
			access = policy.From(&j.Layout, j.Plan, from)
		} else {
			access, c.Findings = policy.Audit(j.Cluster, &j.Layout, j.Plan)
		}
		c.Access = make([]report.Access, len(access))
		for i, a := range access {
			c.Access[i] = report.NewAccess(a)
			// Sync leaves such a cluster alone, whatever its plan says.
			c.Access[i].Removed = a.Removed && !j.Cluster.Settings.ReportOnly && j.Cluster.Unmanaged == ""
		}
		return nil
	})
	if err != nil {
		return err
	}
	found := result.Where(func(c *report.Cluster) bool {
		return from.IsValid() && len(c.Access) > 0 || slices.ContainsFunc(c.Findings, func(f finding.Finding) bool { return !f.Accepted })
	})
	if o.format.Format == report.Text {
		o.show(result, len(found), from)
	}
	switch err := o.format.document(o.streams, result); {
	case err != nil:
		return err
	case len(result.Where(hasError)) > 0:
		return exitError
	case len(found) > 0:
		return exitFound
	}
	return nil
}

func (o *auditOptions) show(result *report.Result, found int, from netip.Prefix) {
	for _, c := range result.Clusters {
		if hasError(c) || from.IsValid() && len(c.Access) == 0 {
			continue
		}
		c.Header(o.Out)
		c.AccessTable(o.Out)
		for _, f := range c.Findings {
			report.Line(o.Out, "  %s", f.Warning(c.Name))
		}
		for _, note := range c.Notes {
			report.Line(o.ErrOut, "Note: %s", note)
		}
	}
	failed := len(result.Where(hasError))
	summary := fmt.Sprintf("Findings in %d of %s", found, report.Plural(len(result.Clusters)-failed, "cluster"))
	if from.IsValid() {
		summary = fmt.Sprintf("%s gets into %d of %s", from, found, report.Plural(len(result.Clusters)-failed, "cluster"))
	}
	if failed > 0 {
		summary += fmt.Sprintf("; %d more could not be read", failed)
	}
	if failed < len(result.Clusters) {
		report.Line(o.Out, "%s", summary)
	}
}

func newGroups(s streams) *cobra.Command {
	o := &inspectOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "groups [NAME...]",
		Short: "List a cluster's groups and their IDs by role",
		Long: `Lists the groups that a host of each role is in. Never writes. With -o terraform it prints, for one cluster, the
flat form that Terraform's external data source reads: ROLE_names and ROLE_ids, each joined by commas.`,
		Example: `  kubectl secgroups groups -f cluster.yaml
  kubectl secgroups groups -f cluster.yaml -o terraform`,
		RunE: func(cmd *cobra.Command, names []string) error { return o.runGroups(cmd.Context(), names) },
	}
	o.specFlags.add(cmd)
	o.format.add(cmd, report.Terraform)
	return cmd
}

func (o *inspectOptions) runGroups(ctx context.Context, names []string) error {
	result, err := o.survey(ctx, names, spec.Options{}, func(j *apply.Job, c *report.Cluster) error {
		// A role with a misspelt group or feature would come out one group short.
		if err := j.Cluster.Invalid(j.Cluster.Findings); err != nil {
			return err
		}
		roles := map[string][]report.Group{}
		for role, targets := range j.Layout.Roles {
			roles[role] = []report.Group{}
			for _, t := range targets {
				if roles[role] = append(roles[role], report.Group{Name: t.Name, ID: t.ID}); t.ID == "" {
					return fmt.Errorf("some of the groups do not exist yet; run %s", j.Cluster.SyncCommand())
				}
			}
		}
		c.Roles = roles
		return nil
	})
	switch failed := err == nil && len(result.Where(hasError)) > 0; {
	case err != nil:
		return err
	case o.format.Format == report.Terraform && len(result.Clusters) > 1:
		return errors.New("-o terraform is for one cluster; name it")
	case o.format.Format == report.Terraform && !failed:
		return report.Document(o.Out, report.JSON, result.Clusters[0].Flat())
	case o.format.Format == report.Text:
		result.GroupsTable(o.Out)
	case o.format.Format != report.Terraform:
		err = o.format.document(o.streams, result)
	}
	if err == nil && len(result.Where(hasError)) > 0 {
		return exitError
	}
	return err
}
