package cli

import (
	"context"
	"errors"
	"net/netip"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

type auditOptions struct {
	inspectOptions
	from []string
}

func newAudit(s streams) *cobra.Command {
	o := &auditOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "audit [NAME...]",
		Short: "Show who can really get in",
		Long: `Shows who gets in from outside, worked out from every group that the cluster's hosts and load balancers carry. A
fleet gets one row per cluster, worst first. -o wide shows every rule, and -o html and -o csv make a report to hand on.
With --from, it shows how those addresses get in on any port, today or after the next sync. Never writes.

Exits with 0 if all is well, 1 for findings (with --from: if an address gets in), 2 on an error, and 3 if all that
is wrong is that something could not be read.`,
		Example: `  # One cluster
  kubectl secgroups audit -f cluster.yaml

  # Where do a former colleague's addresses still get in?
  kubectl secgroups audit --state "$KOPS_STATE_STORE" --all --from 203.0.113.9,203.0.113.10

  # A report for an auditor
  kubectl secgroups audit --state "$KOPS_STATE_STORE" --all -o html > audit.html`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if cmd.Flags().Changed("from") && len(o.from) == 0 {
				return errors.New("--from: the address is empty")
			}
			return o.run(cmd, names)
		},
	}
	o.specFlags.add(cmd)
	o.format.add(cmd, report.Wide, report.HTML, report.CSV)
	cmd.Flags().StringSliceVar(&o.from, "from", nil, "ask about this address or range; may be repeated")
	return cmd
}

func (o *auditOptions) run(cmd *cobra.Command, names []string) error {
	from, err := parseRanges("--from", o.from)
	if err != nil {
		return err
	}
	slices.SortFunc(from, netip.Prefix.Compare)
	from = slices.Compact(from)

	// A set that has not adopted its groups yet is audited as if it had: they are what guards the cluster.
	inspections, result, err := o.inspect(cmd.Context(), names, engine.Specs{Adopt: true})
	if err != nil {
		return err
	}
	audit := &report.Audit{Result: result, From: from, Made: made(cmd, names, o.configuredStore()...)}
	fillAudit(cmd.Context(), audit, inspections, o.format.Format)
	if err := showAudit(o.streams, audit, o.format.Format); err != nil {
		return err
	}

	found := func(c *report.Cluster) bool { return c.HasFindings() || from != nil && len(c.Access) > 0 }
	switch {
	case slices.ContainsFunc(result.Clusters, hasError):
		return exitError
	case slices.ContainsFunc(result.Clusters, found):
		return exitFound
	case slices.ContainsFunc(result.Clusters, func(c *report.Cluster) bool { return policy.Unverified(c.Findings) }):
		return exitStillOpen
	}
	return nil
}

// configuredStore returns the flag for a state store that the environment chose, since a report has to name it.
func (o *auditOptions) configuredStore() []string {
	if url, _ := o.storeURL(); url != "" && o.state == "" { // An error has ended the run by now.
		return []string{"--state", spec.ShellWord(url)}
	}
	return nil
}

func fillAudit(ctx context.Context, audit *report.Audit, inspections []engine.Inspection, format report.Format) {
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i, in := range inspections {
		g.Go(func() error {
			c := audit.Clusters[i]
			c.Audit(in, audit.From)
			if in.Failure == nil && (format == report.HTML || format == report.CSV) {
				c.Evidence.Caller = in.Caller(ctx)
			}
			return nil
		})
	}
	_ = g.Wait() // None of them can fail.
}

func showAudit(s streams, audit *report.Audit, format report.Format) error {
	if format.IsText() {
		showAuditText(s, audit, format)
		return nil
	}

	showErrors(s, audit.Result)
	if format == report.HTML {
		return audit.HTML(s.Out)
	}
	if format == report.CSV {
		return audit.CSV(s.Out)
	}
	return report.Document(s.Out, format, audit.Result)
}

func showAuditText(s streams, audit *report.Audit, format report.Format) {
	if format == report.Wide {
		audit.Wide(s.Out)
	} else {
		audit.Text(s.Out)
	}

	showErrors(s, audit.Result)
	for _, c := range audit.Clusters {
		for _, note := range c.Notes {
			if len(audit.Clusters) == 1 || format == report.Wide {
				report.Line(s.ErrOut, "Note: %s%s", about(audit.Result, c), note)
			}
		}
	}
	if len(audit.Where(hasError)) < len(audit.Clusters) {
		for _, line := range audit.Summary() {
			report.Line(s.Out, "%s", line)
		}
	}
}
