package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/source"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// planFlags serve sync and diff, which make the same plan.
type planFlags struct {
	flow
	specFlags
	record                  recordFlags
	overrides               policy.Overrides
	requireAccess, previous []string
	removeRules             []string
	adopt, closeWorld       bool

	// specs is the flow's work.
	specs engine.Specs
	// storeWarnings waits for the comparison with the user's state store. It is nil once they have been shown.
	storeWarnings func() []string
}

func (o *planFlags) add(cmd *cobra.Command, formats ...report.Format) {
	o.specFlags.add(cmd)
	o.format.add(cmd, formats...)
	o.record.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&o.overrides.AllowLockout, "allow-lockout", false, "let a list that admits someone now admit no one")
	flags.BoolVar(&o.overrides.AllowWorld, "allow-world", false, "let a sensitive port become open to everyone")
	flags.BoolVar(&o.overrides.RemoveFirst, "remove-first", false, "remove before adding, to fit a quota; may cut access off for a moment")
	flags.BoolVar(&o.overrides.IncludeUnmanaged, "include-unmanaged", false, "also write a cluster that is paused, externally managed or in an unmanaged vnet")
	flags.BoolVar(&o.closeWorld, "close-world", false, "also remove foreign rules in the installer's groups that open a sensitive port to everyone")
	flags.BoolVar(&o.adopt, "adopt", false, "let a SecurityGroupSet take over groups of its names that it did not create")
	flags.StringSliceVar(&o.requireAccess, "require-access", nil, "refuse unless this range gets in afterwards, wherever it does now; may be repeated")
	flags.StringSliceVar(&o.removeRules, "remove-rule", nil, "also remove the foreign rule with this ID, as audit -o wide shows it, or on Azure this name; may be repeated")
	flags.StringArrayVar(&o.previous, "previous", nil, "file or folder with the earlier AzureCluster, whose rules are ours to delete")
	o.addRuleLimit(cmd)
}

// complete sets the engine and its work up.
func (o *planFlags) complete(cmd *cobra.Command, names []string) error {
	if err := refusePerClusterFlags(cmd, "--all or -A"); err != nil && (o.all || o.allNamespaces) {
		return err
	}
	var err error
	if o.overrides.RequireAccess, err = parseRanges("--require-access", o.requireAccess); err != nil {
		return err
	}
	selection, err := o.selection(names, o.In)
	if err != nil {
		return err
	}
	earlier, err := o.readEarlier(o.previous, o.In)
	if err != nil {
		return err
	}
	record, _, err := o.record.open(cmd.Context(), o.buckets())
	if err != nil {
		return err
	}

	specs := &checkedSource{Selection: selection, check: func(readings []spec.Reading) error {
		if !eachIsNamed(readings, selection.Names) {
			if err := refusePerClusterFlags(cmd, "several clusters that are not each named"); err != nil {
				return err
			}
		}
		showSkipped(o.held.streams(), selection.Skipped, &o.result)
		earlier.warnOfNew(o.held.streams(), readings)
		o.storeWarnings = source.CompareWithStore(cmd.Context(), readings, o.buckets())
		return nil
	}}
	o.flow.engine = o.writingEngine(record)
	o.specs = engine.Specs{
		Source:     specs,
		Overrides:  o.overrides,
		Adopt:      o.adopt,
		Earlier:    earlier.Earlier,
		Remove:     o.removeRules,
		CloseWorld: o.closeWorld,
	}
	o.work = o.specs
	o.specsFromStdin = slices.Contains(o.files, "-") || slices.Contains(o.previous, "-")
	o.beforeAsking = func() { o.warnAfterwards(cmd.Context()) }
	return nil
}

func parseRanges(flag string, texts []string) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	var errs []error
	for _, text := range texts {
		p, err := rule.ParseRange(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", flag, err))
		}
		ranges = append(ranges, p)
	}
	return ranges, errors.Join(errs...)
}

// checkedSource shows the specs to a function when they are first loaded, before any cloud is called.
type checkedSource struct {
	*source.Selection
	check func([]spec.Reading) error
}

func (s *checkedSource) Load(ctx context.Context) ([]spec.Reading, error) {
	readings, err := s.Selection.Load(ctx)
	if err == nil && s.check != nil {
		err = s.check(readings)
		s.check = nil
	}
	return readings, err
}

// perClusterFlags get past a guard or widen ownership, so they must not reach clusters that the user has not named.
var perClusterFlags = []string{"allow-lockout", "allow-world", "remove-first", "remove-rule", "adopt", "include-unmanaged"}

func refusePerClusterFlags(cmd *cobra.Command, what string) error {
	if i := slices.IndexFunc(perClusterFlags, cmd.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s cannot be used with %s; name the clusters that it is meant for", perClusterFlags[i], what)
	}
	return nil
}

// eachIsNamed reports whether there is only one cluster, or each has a name on the command line that selects no other.
func eachIsNamed(readings []spec.Reading, names []string) bool {
	if len(readings) == 1 {
		return true
	}
	for _, name := range names {
		others := slices.DeleteFunc(slices.Clone(readings), func(r spec.Reading) bool { return !r.Cluster.Named(name) })
		if len(others) > 1 {
			return false
		}
	}
	return names != nil
}

func (o *planFlags) warnOfStore() {
	if o.storeWarnings == nil {
		return
	}
	for _, text := range o.storeWarnings() {
		warn(o.held.streams(), "%s", text)
	}
	o.storeWarnings = nil
}

// warnAfterwards gives the warnings that no write should wait for. Each warning is given only once.
func (o *planFlags) warnAfterwards(ctx context.Context) {
	o.warnOfStore()
	o.warnOfUnremoved(ctx)
	o.held.release(o.ErrOut)
}
