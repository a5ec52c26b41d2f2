package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// grantOptions serve grant and revoke.
type grantOptions struct {
	flow
	specFlags
	record           recordFlags
	from, to         []string
	duration         string
	yes, dryRun      bool
	includeUnmanaged bool
}

func (o *grantOptions) add(cmd *cobra.Command, to []string) {
	o.specFlags.add(cmd)
	o.format.add(cmd, report.Wide)
	o.record.add(cmd)
	o.record.addReason(cmd)

	flags := cmd.Flags()
	flags.StringSliceVar(&o.from, "from", nil, "the address or range; may be repeated")
	flags.StringSliceVar(&o.to, "to", to, "some of ssh, api and nodeports")
	flags.BoolVarP(&o.yes, "yes", "y", false, "apply without asking")
	flags.BoolVar(&o.dryRun, "dry-run", false, "only show the plan")
	o.addRuleLimit(cmd)
}

func newGrant(s streams) *cobra.Command {
	o := &grantOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "grant [NAME...] --from ADDRESS",
		Short: "Let an address in for a few hours",
		Long: `Opens SSH or the API to an address for a time, with no edit of the spec. It writes only the grant, whatever else
has drifted. Every sync keeps the grant until its time is up, and removes it afterwards. Granting again extends it.

Exits with 0 when the grant is in place, 2 on an error or a refusal, and 3 if it could not be verified or the cluster
is report-only.`,
		Example: `  kubectl secgroups grant prod.example.com --from 203.0.113.9 --to ssh,api --for 2h --reason INC-42`,
		RunE:    func(cmd *cobra.Command, names []string) error { return o.runGrant(cmd, names) },
	}
	o.add(cmd, []string{"ssh", "api"})
	cmd.Flags().StringVar(&o.duration, "for", "1h", "how long from now, at most 24h")
	cmd.Flags().BoolVar(&o.includeUnmanaged, "include-unmanaged", false, "also write a cluster that is paused or externally managed")
	return cmd
}

func newRevoke(s streams) *cobra.Command {
	o := &grantOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "revoke [NAME...] --from ADDRESS",
		Short: "End a grant now",
		Long: `Removes the grants of an address, and nothing else. A source that the spec lists stays.

Exits with 0 when no grant admits the address any more, 2 on an error, a refusal or a grant for another range that
still admits it, and 3 if that could not be verified or the cluster is report-only.`,
		Example: `  kubectl secgroups revoke prod.example.com --from 203.0.113.9`,
		RunE:    func(cmd *cobra.Command, names []string) error { return o.runRevoke(cmd, names) },
	}
	o.add(cmd, []string{"ssh", "api", "nodeports"})
	return cmd
}

// asked returns a grant for each source and list of the flags, with no time yet.
func (o *grantOptions) asked() ([]plan.Grant, error) {
	sources, err := parseRanges("--from", o.from)
	switch {
	case err != nil:
		return nil, err
	case len(sources) == 0:
		return nil, errors.New("whose access? Pass --from with an address or range")
	case len(o.to) == 0:
		return nil, errors.New("--to is empty; use some of ssh, api and nodeports")
	}

	var grants []plan.Grant
	for _, name := range o.to {
		list := cmp.Or(plan.ListNamed(strings.ToLower(strings.TrimSpace(name))), spec.ListNamed(name))
		if list == "" {
			return nil, fmt.Errorf("--to takes ssh, api or nodeports, or several with commas between them, and not %q", name)
		}
		for _, source := range sources {
			grants = append(grants, plan.Grant{Source: source, List: list})
		}
	}
	return plan.DistinctGrants(grants), nil
}

func parseLength(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if days, errDays := model.ParseDuration(text); errDays == nil {
		length, err = time.Duration(days), nil
	}
	if err != nil || length < time.Second {
		return 0, fmt.Errorf("--for: %q is not a length of time; write it like 30m or 2h", text)
	}
	return length, nil
}

func (o *grantOptions) runGrant(cmd *cobra.Command, names []string) error {
	grants, errAsked := o.asked()
	length, errLength := parseLength(o.duration)
	if err := errors.Join(errAsked, errLength); err != nil {
		return err
	}
	now := time.Now()
	for i := range grants {
		g := &grants[i]
		g.Until, g.By, g.Reason = now.Add(length).Truncate(time.Second), actor(), o.record.reason
		if err := plan.DefaultGrantBounds().Check(*g, now); err != nil {
			return err
		}
	}

	err := o.run(cmd, names, engine.Grants{Give: grants})
	if err == nil && !o.dryRun {
		err = o.sayWhatHolds(grants)
	}
	// A watcher removes a grant as soon as it ends, which looks like a fight if the grant is still being written.
	if err == nil && slices.ContainsFunc(o.result.Clusters, metAnotherWriter) && !grants[0].Until.After(time.Now()) {
		err = errTimeWasUp
	}
	return o.finish(err, o.exitCode())
}

var errTimeWasUp = errors.New("the grant's time was up before it was in place; grant it again, for longer")

func metAnotherWriter(c *report.Cluster) bool { return c.ErrorReason == engine.AnotherWriter }

func (o *grantOptions) runRevoke(cmd *cobra.Command, names []string) error {
	grants, err := o.asked()
	if err != nil {
		return err
	}
	err = o.run(cmd, names, engine.Grants{Revoke: grants})
	if err == nil && !o.dryRun {
		err = o.sayWhatIsLeft(grants)
	}
	if err == nil {
		err = o.overlappingGrants(grants)
	}
	return o.finish(err, o.exitCode())
}

func (o *grantOptions) run(cmd *cobra.Command, names []string, work engine.Grants) error {
	ctx := cmd.Context()
	selection, err := o.selection(names, o.In)
	if err != nil {
		return err
	}
	record, _, err := o.record.open(ctx, o.buckets())
	if err != nil {
		return err
	}

	work.IncludeUnmanaged = o.includeUnmanaged
	work.Source = &checkedSource{Selection: selection, check: func(readings []spec.Reading) error {
		showSkipped(o.streams, selection.Skipped, &o.result)
		if len(readings) == 0 {
			return errors.New("there is no cluster whose firewall secgroups writes")
		}
		if o.includeUnmanaged && !eachIsNamed(readings, selection.Names) {
			return errors.New("--include-unmanaged cannot be used with several clusters; name those that it is meant for")
		}
		return nil
	}}
	o.flow.engine = o.writingEngine(record)
	o.work = work
	o.specsFromStdin = slices.Contains(o.files, "-")
	return o.apply(ctx)
}

func (o *grantOptions) apply(ctx context.Context) (err error) {
	switch {
	case o.dryRun:
		return o.plan(ctx, nil, planView{})
	case o.yes:
		_, err = o.sync(ctx, nil, o.record.author())
	default:
		_, err = o.ask(ctx, o.record.author())
	}
	return err
}

// exitCode ignores other drift, which these commands leave alone.
func (o *grantOptions) exitCode() error {
	var code error
	for i, c := range o.result.Clusters {
		switch {
		case c.State == engine.Failed || c.State == engine.Refused:
			return exitError
		case o.planned[i].ReportOnly && len(c.Changes) > 0, policy.Unverified(c.Findings):
			code = exitStillOpen
		}
	}
	return code
}

// wasHeldBack reports whether the cluster at an index failed, was refused or is report-only.
func (o *grantOptions) wasHeldBack(i int) bool {
	state := o.result.Clusters[i].State
	return state == engine.Failed || state == engine.Refused || o.planned[i].ReportOnly
}

// sayWhatHolds tells when the grants end, and what will end them.
func (o *grantOptions) sayWhatHolds(asked []plan.Grant) error {
	var first time.Time
	for i, c := range o.result.Clusters {
		if o.wasHeldBack(i) {
			continue
		}
		for _, want := range asked {
			if g := c.Grant(want); g == nil {
				report.Line(o.ErrOut, "Note: %s%s has no grant for %s, since a rule that is not ours to mark admits it",
					about(&o.result, c), want.Source, want.List.Service())
			} else if first.IsZero() || g.Until.Before(first) {
				first = g.Until
			}
		}
	}

	if first.IsZero() {
		return nil
	}
	if !first.After(time.Now()) {
		return errTimeWasUp
	}
	left := report.TimeLeft(time.Until(first))
	report.Line(o.textOut(), "The grant ends at %s, in %s.", first.UTC().Format(time.RFC3339), left)
	report.Line(o.textOut(), "It stays open until a sync, or watch --enforce, removes it after that time, or you revoke it.")
	return nil
}

// sayWhatIsLeft makes sure that a revoke which removed nothing does not pass for one that did.
func (o *grantOptions) sayWhatIsLeft(asked []plan.Grant) error {
	for i, c := range o.result.Clusters {
		if !o.wasHeldBack(i) && slices.ContainsFunc(asked, func(want plan.Grant) bool { return c.Grant(want) != nil }) {
			return fmt.Errorf("%s: the grant stays, since another cluster shares its group and may list the source; "+
				"revoke it in one run for all the clusters that share the group", c.FullName())
		}
	}
	if !slices.ContainsFunc(o.result.Clusters, func(c *report.Cluster) bool { return hasError(c) || len(c.Changes) > 0 }) {
		warn(o.streams, "no grant is for exactly %s; kubectl secgroups grants lists them, and audit --from shows every way in",
			strings.Join(o.from, " or "))
	}
	return nil
}

// overlappingGrants returns an error for each grant of another range that still admits some of what was to be revoked.
func (o *grantOptions) overlappingGrants(asked []plan.Grant) error {
	var errs []error
	for _, c := range o.result.Clusters {
		for _, g := range c.Grants {
			at := slices.IndexFunc(asked, func(want plan.Grant) bool {
				return want.List == g.List && want.Source.Overlaps(g.Source)
			})
			if at >= 0 && !slices.ContainsFunc(asked, g.For) {
				errs = append(errs, fmt.Errorf("%s: %s still reaches %s through the grant for %s; "+
					"revoke that with --from %[4]s --to %s",
					c.FullName(), asked[at].Source, g.List.Service(), g.Source, g.List.Short()))
			}
		}
	}
	return errors.Join(errs...)
}
