package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/apply"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/aws"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// syncOptions serve sync and diff, which are one function with a switch.
type syncOptions struct {
	flow
	specFlags
	overrides               policy.Overrides
	requireAccess, previous []string
	removeRules             []string
	adopt, dryRun           bool
	journalPath             string
}

// perClusterFlags get past a guard or widen ownership, so they must not reach clusters that the user has not named.
var perClusterFlags = []string{"allow-lockout", "allow-world", "remove-first", "remove-rule", "adopt", "include-unmanaged"}

func newSync(s streams) *cobra.Command {
	o := &syncOptions{flow: flow{streams: s}}
	cmd := o.command(&cobra.Command{
		Use:   "sync [NAME...]",
		Short: "Make the firewall match the spec",
		Long: `Shows the plan, asks, and writes it to the cloud: additions first, then removals. Rules that are not ours stay.
A journal is saved before the first write, so that "kubectl secgroups undo" can go back.

Exits with 0 when done, 2 on an error or a refusal, and 3 if a port is still open to more than its list.`,
		Example: `  # A spec in a file
  kubectl secgroups sync -f cluster.yaml

  # Without a prompt, and never cutting off the office
  kubectl secgroups sync -f cluster.yaml --yes --require-access 198.51.100.7/32

  # Every cluster in a kOps state store
  kubectl secgroups sync --state "$KOPS_STATE_STORE" --all`,
	})
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "apply without asking; passes no guard")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show the plan")
	cmd.Flags().StringVar(&o.journalPath, "journal", "", "file for the undo journal (default: a new one in the user's state folder)")
	return cmd
}

func newDiff(s streams) *cobra.Command {
	o := &syncOptions{flow: flow{streams: s, comparing: true}, dryRun: true}
	return o.command(&cobra.Command{
		Use:   "diff [NAME...]",
		Short: "Show what sync would change",
		Long: `Shows the plan. Never writes.

Exits with 0 for no changes, 1 for changes, 2 on an error, and 3 if there is nothing to change and yet a port is open
to more than its list.`,
		Example: `  # A spec in a file
  kubectl secgroups diff -f cluster.yaml

  # Every cluster in a kOps state store, for a program to read
  kubectl secgroups diff --state "$KOPS_STATE_STORE" --all -o json`,
	})
}

func (o *syncOptions) command(cmd *cobra.Command) *cobra.Command {
	o.specFlags.add(cmd)
	o.format.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&o.overrides.AllowLockout, "allow-lockout", false, "let a list that admits someone now admit no one")
	flags.BoolVar(&o.overrides.AllowWorld, "allow-world", false, "let a sensitive port become open to everyone")
	flags.BoolVar(&o.overrides.RemoveFirst, "remove-first", false, "remove before adding, to fit a quota; may cut access off for a moment")
	flags.BoolVar(&o.overrides.IncludeUnmanaged, "include-unmanaged", false, "also write a cluster that is paused, externally managed or in an unmanaged vnet")
	flags.BoolVar(&o.adopt, "adopt", false, "let a SecurityGroupSet take over groups of its names that it did not create")
	flags.StringSliceVar(&o.requireAccess, "require-access", nil, "refuse if this range would lose access; may be repeated")
	flags.StringSliceVar(&o.removeRules, "remove-rule", nil, "also remove the foreign rule with this name or ID; may be repeated")
	flags.StringArrayVar(&o.previous, "previous", nil, "file or folder with the earlier AzureCluster, whose rules are ours to delete")
	flags.IntVar(&o.awsRuleLimit, "aws-rule-limit", aws.DefaultRuleLimit, "the account's quota of inbound rules per security group")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if err := o.complete(cmd, names); err != nil {
			return err
		}
		return o.run(cmd.Context())
	}
	return cmd
}

// complete reads the specs, and sets the runner and the jobs up.
func (o *syncOptions) complete(cmd *cobra.Command, names []string) error {
	refuseFor := func(what string) error {
		if i := slices.IndexFunc(perClusterFlags, cmd.Flags().Changed); i >= 0 {
			return fmt.Errorf("--%s cannot be used with %s; name the clusters that it is meant for", perClusterFlags[i], what)
		}
		return nil
	}
	var errs []error
	if o.all || o.allNamespaces {
		errs = append(errs, refuseFor("--all or -A"))
	}
	for _, text := range o.requireAccess {
		p, err := rule.ParseRange(text)
		if o.overrides.RequireAccess = append(o.overrides.RequireAccess, p); err != nil {
			errs = append(errs, fmt.Errorf("--require-access: %w", err))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	clusters, err := o.load(cmd.Context(), names, o.In)
	if err != nil {
		return err
	}
	if o.server != nil && len(names) == 0 && o.name == "" && o.selector == "" && len(clusters) > 1 {
		if err := refuseFor("a whole namespace"); err != nil {
			return err
		}
	}
	previous, err := o.readPrevious(o.previous, clusters, o.streams)
	if err != nil {
		return err
	}
	o.flow.jobs = o.cloudFlags.jobs(clusters)
	for _, j := range o.flow.jobs {
		j.Options = spec.Options{Adopt: o.adopt, Previous: previous[j.Cluster]}
	}
	o.runner = &apply.Runner{Connect: o.connect, Overrides: o.overrides, Remove: o.removeRules, Writing: !o.dryRun}
	return nil
}

func (o *syncOptions) run(ctx context.Context) error {
	if o.dryRun {
		err := o.flow.run(ctx)
		o.checkRemovals()
		return o.finish(err)
	}
	recorder, err := newRecorder(o.journalPath)
	if err != nil {
		return err
	}
	o.runner.Journal = recorder
	if err := o.flow.run(ctx); err != nil {
		return o.finish(err)
	}
	o.checkRemovals()
	o.result.Journal = recorder.close(o.streams)
	if o.server != nil && ctx.Err() == nil {
		o.recordApplied(ctx)
	}
	return o.finish(nil)
}

// checkRemovals says so if --remove-rule did nothing, which a second run and a typo have in common.
func (o *syncOptions) checkRemovals() {
	for _, name := range o.removeRules {
		removed := slices.ContainsFunc(o.flow.jobs, func(j *apply.Job) bool {
			return j.Err != nil || slices.ContainsFunc(j.Changes, func(c plan.Change) bool {
				return c.Action == plan.Remove && c.Before != nil && strings.EqualFold(c.Before.ID, name)
			})
		})
		if !removed {
			warn(o.streams, "--remove-rule %s: no foreign rule has that name or ID", name)
		}
	}
}

// recordApplied notes on each synced object what is now live, so that the webhook knows what is stale.
func (o *syncOptions) recordApplied(ctx context.Context) {
	const maxPatches = 8
	errs := make([]error, len(o.flow.jobs))
	var g errgroup.Group
	g.SetLimit(maxPatches)
	for i, j := range o.flow.jobs {
		if j.Err != nil || len(j.Refusals) > 0 {
			continue
		}
		g.Go(func() error {
			value, err := j.Cluster.Applied()
			if old, _ := j.Cluster.Object.Annotation(spec.LastApplied); err == nil && old != value {
				err = o.server.Annotate(ctx, j.Cluster.Object, spec.LastApplied, value)
			}
			errs[i] = err
			return nil
		})
	}
	_ = g.Wait() // errors are kept by cluster
	for i, err := range errs {
		if err != nil {
			warn(o.streams, "%s is synced, but %s could not be set, so the webhook may misjudge what is stale: %v", o.flow.jobs[i].Cluster.Name, spec.LastApplied, err)
		}
	}
}
