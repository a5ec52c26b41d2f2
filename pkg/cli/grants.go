package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

func newGrants(s streams) *cobra.Command {
	o := &inspectOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "grants [NAME...]",
		Short: "List the grants that are in the cloud",
		Long: `Lists who has temporary access, until when, and why. A grant that has ended is listed for as long as its rules are
there. Never writes.

Exits with 0, or with 2 if a cluster could not be read.`,
		Example: `  kubectl secgroups grants --all`,
		RunE:    func(cmd *cobra.Command, names []string) error { return o.runGrants(cmd.Context(), names) },
	}
	o.specFlags.add(cmd)
	o.format.add(cmd)
	return cmd
}

func (o *inspectOptions) runGrants(ctx context.Context, names []string) error {
	inspections, result, err := o.inspect(ctx, names, engine.Specs{Adopt: true})
	if err != nil {
		return err
	}
	for i, in := range inspections {
		if c := result.Clusters[i]; in.Failure == nil {
			c.Grants = append([]report.Grant{}, c.Grants...)
			c.AddEndedGrants(in.Changes)
		}
	}

	if o.format.IsText() {
		o.showGrants(result)
	}
	showErrors(o.streams, result)
	if err := o.format.document(o.streams, result); err != nil {
		return err
	}
	if slices.ContainsFunc(result.Clusters, hasError) {
		return exitError
	}
	return nil
}

func (o *inspectOptions) showGrants(result *report.Result) {
	result.GrantsTable(o.Out, time.Now())
	for _, c := range result.Clusters {
		if slices.ContainsFunc(c.Grants, func(g report.Grant) bool { return g.Ended && !g.Invalid }) {
			warn(o.streams, "%sa grant that has ended is still open; run sync or revoke", about(result, c))
		}
		if slices.ContainsFunc(c.Grants, func(g report.Grant) bool { return g.Invalid }) {
			warn(o.streams, "%sa grant that is not valid is still open; diff says why, and sync or revoke removes it",
				about(result, c))
		}
	}
	read := len(result.Clusters) - len(result.Where(hasError))
	if read > 0 && !slices.ContainsFunc(result.Clusters, func(c *report.Cluster) bool { return len(c.Grants) > 0 }) {
		report.Line(o.ErrOut, "No grants in %s", report.Plural(read, "cluster"))
	}
}
