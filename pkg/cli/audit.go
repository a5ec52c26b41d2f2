package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

type auditOptions struct {
	inspectOptions
	from string
}

func newAudit(s streams) *cobra.Command {
	o := &auditOptions{inspectOptions: inspectOptions{streams: s}}
	cmd := &cobra.Command{
		Use:   "audit [NAME...]",
		Short: "Show who can really get in",
		Long: `Shows who can reach SSH, the API, node ports and the other sensitive ports, worked out from every group that the
cluster's hosts and load balancers carry. With --from, lists each rule that lets that address or range in on any port, and
whether sync would remove it. Never writes.

Exits with 0 if all is well, 1 for findings (with --from: if the address gets in), 2 on an error, and 3 if all that
is wrong is that something could not be read.`,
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
	result, err := o.inspect(ctx, names, engine.Specs{Adopt: true}, func(in engine.Inspection, c *report.Cluster) error {
		var access []policy.Access
		if from.IsValid() {
			access, c.Findings = policy.From(in.Cluster, in.View, from)
		} else {
			access, c.Findings = policy.Audit(in.Cluster, in.View)
		}
		c.Access = make([]report.Access, len(access))
		for i, a := range access {
			c.Access[i] = report.NewAccess(a)
			// Sync leaves such a cluster alone, whatever its plan says.
			c.Access[i].Removed = a.Removed && !in.Cluster.Settings.ReportOnly && in.Cluster.Unmanaged == "" && in.Layout.Unmanaged == ""
		}
		return nil
	})
	if err != nil {
		return err
	}
	found := result.Where(func(c *report.Cluster) bool {
		return from.IsValid() && len(c.Access) > 0 || slices.ContainsFunc(c.Findings, func(f finding.Finding) bool { return !f.Accepted && f.ID != finding.Unverified })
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
	case len(result.Where(isUnverified)) > 0:
		return exitStillOpen
	}
	return nil
}

func isUnverified(c *report.Cluster) bool { return policy.Unverified(c.Findings) }

func (o *auditOptions) show(result *report.Result, found int, from netip.Prefix) {
	for _, c := range result.Clusters {
		if hasError(c) || from.IsValid() && len(c.Access)+len(c.Findings) == 0 {
			continue
		}
		c.Header(o.Out)
		if len(c.Access) > 0 {
			c.AccessTable(o.Out)
		}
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
	if n := len(result.Where(isUnverified)); n > 0 {
		summary += fmt.Sprintf("; %d could not be read in full", n)
	}
	if failed > 0 {
		summary += fmt.Sprintf("; %d more could not be read", failed)
	}
	if failed < len(result.Clusters) {
		report.Line(o.Out, "%s%s", summary, result.LeftOut())
	}
}
