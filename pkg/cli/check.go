package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/source"
)

type checkOptions struct {
	streams
	fileFlags
	format           formatFlag
	policy           policyFlag
	previous, failOn []string
}

func newCheck(s streams) *cobra.Command {
	o := &checkOptions{streams: s}
	cmd := &cobra.Command{
		Use:        "check -f NEW [--previous OLD]",
		SuggestFor: []string{"lint", "validate"},
		Short:      "Check a spec or an edit, with no credentials",
		Long: `Judges specs without a cloud, a kubeconfig or credentials. With --previous it reports only what the edit adds,
and what the edit leaves stale. Arguments are read like -f, which suits a pre-commit hook.

Exits with 0 if the check passes, 1 if a finding in --fail-on is not accepted by an annotation, and 2 on an error.`,
		Example: `  # A spec by itself
  kubectl secgroups check -f cluster.yaml

  # An edit, for a pull request
  kubectl secgroups check -f cluster.yaml --previous old.yaml -o github`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.files = append(o.files, args...)
			return o.run(cmd)
		},
	}
	o.fileFlags.add(cmd)
	o.policy.declare(cmd)
	o.format.add(cmd, report.SARIF, report.GitHub)
	cmd.Flags().StringArrayVar(&o.previous, "previous", nil, "file or folder with the specs before the edit")
	failOn := idTexts(finding.Policy, finding.WorldOpen, finding.Lockout, finding.InvalidEntry, finding.IgnoredField)
	cmd.Flags().StringSliceVar(&o.failOn, "fail-on", failOn, "the findings that fail the check, or none")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions(idTexts(finding.IDs...), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func idTexts(ids ...finding.ID) []string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = string(id)
	}
	return texts
}

func (o *checkOptions) fails(f finding.Finding) bool {
	return !f.Accepted && slices.Contains(o.failOn, string(f.ID))
}

func (o *checkOptions) failsUnchecked(n report.NotChecked) bool { return o.fails(n.Finding()) }

func (o *checkOptions) run(cmd *cobra.Command) error {
	for _, id := range o.failOn {
		if id != "none" && !slices.Contains(finding.IDs, finding.ID(id)) {
			return fmt.Errorf("--fail-on: %q is not a finding; use none, or some of %s", id, strings.Join(idTexts(finding.IDs...), ", "))
		}
	}
	if o.files == nil {
		return errors.New("no specs: pass -f FILE, or -f - for standard input")
	}

	// A large policy takes a while to read, so that is done beside the specs.
	var loading errgroup.Group
	loading.Go(func() error { return o.policy.load(cmd) })
	files := o.source(o.files, o.In)
	found, err := files.Read(nil)
	if err := errors.Join(loading.Wait(), err); err != nil {
		return err
	}
	readings := found.Readings
	// A hook is given only the files that a commit touches, which may be parts of a cluster with no list in them.
	if len(readings) == 0 && (found.Parts == 0 || found.Skipped.NotChecked != nil) {
		return source.NoCluster(files.String(), found.Skipped)
	}
	if len(readings) == 0 {
		report.Line(o.ErrOut, "Note: the input has parts of a cluster and not the cluster itself, which is where its lists are")
	}
	earlier, err := o.readEarlier(o.previous, o.In)
	if err != nil {
		return err
	}
	earlier.warnOfNew(o.streams, readings)

	result := &report.Result{}
	showSkipped(o.streams, found.Skipped, result)
	reviewer := policy.Reviewer{Steps: policy.MaxSteps, Policy: o.policy.loaded}
	var findings []finding.Finding
	for _, r := range readings {
		c := report.NewCluster(r.Cluster.Ref())
		result.Clusters = append(result.Clusters, c)
		if r.Err != nil {
			c.Error = r.Err.Error()
			showError(o.streams, c)
			continue
		}
		c.Findings, _ = reviewer.Review(r.Cluster, earlier.Of(r.Cluster)) // A finding says if it was cut short.
		findings = append(findings, c.Findings...)
	}
	switch err := o.show(result, len(findings)); {
	case err != nil:
		return err
	case len(result.Where(hasError)) > 0:
		return exitError
	case slices.ContainsFunc(findings, o.fails), slices.ContainsFunc(result.NotChecked, o.failsUnchecked):
		return exitFound
	}
	return nil
}

func (o *checkOptions) show(result *report.Result, findings int) error {
	switch o.format.Format {
	case report.SARIF:
		return result.CheckSARIF(o.Out, o.fails, currentVersion())
	case report.GitHub:
		result.CheckGitHub(o.Out, o.fails)
	case report.Text:
		result.CheckText(o.Out, o.fails)
		broken := len(result.Where(hasError))
		summary := report.Plural(findings, "finding") + " in " + report.Plural(len(result.Clusters)-broken, "cluster")
		if broken > 0 {
			summary += fmt.Sprintf("; %d could not be read", broken)
		}
		if broken == 0 || broken < len(result.Clusters) || result.LeftOut() != "" {
			report.Line(o.Out, "%s%s", summary, result.LeftOut())
		}
	case report.JSON, report.YAML, report.Terraform, report.Wide, report.Markdown, report.HTML, report.CSV:
		return o.format.document(o.streams, result)
	}
	return nil
}
