package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

type undoOptions struct {
	flow
	cloudFlags
	record      recordFlags
	choice      journal.Choice
	overrides   policy.Overrides
	yes, dryRun bool
}

func newUndo(s streams) *cobra.Command {
	o := &undoOptions{streams: s}
	cmd := &cobra.Command{
		Use:        "undo [NAME]",
		SuggestFor: []string{"revert", "rollback"},
		Short:      "Reverse your last run, or another",
		Long: `Shows the reverse of your last sync, grant or revoke, or of your last for the named cluster, asks, and writes it. It
needs only the record and the cloud's credentials: no spec and no API server. A run that failed midway or was killed is
reversed together with the retry that finished it. What others have changed since is left alone.

No guard stops it from restoring a state that existed. If others have written since, it refuses to lock everyone out
or to open a port to the world.

Exits with 0 when done, 2 on an error or a refusal, and 3 if a port stays open that should not.`,
		Example: `  # Your last sync
  kubectl secgroups undo

  # A sync whose journal a CI job kept
  kubectl secgroups undo --journal journal.json --yes`,
		Annotations: map[string]string{readsRecord: "true"},
		Args:        cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.choice.Name = args[0]
			}
			if cmd.Flags().Changed("run") && o.choice.RunID == "" {
				return errors.New("--run: the ID is empty; kubectl secgroups history lists the runs")
			}
			return o.run(cmd)
		},
		ValidArgsFunction: o.completeNames,
	}
	o.cloudFlags.add(cmd)
	o.format.add(cmd, report.Wide)
	o.record.add(cmd)
	o.record.addReason(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&o.yes, "yes", "y", false, "apply without asking")
	flags.BoolVar(&o.dryRun, "dry-run", false, "only show the plan")
	flags.StringVar(&o.choice.RunID, "run", "", "the run to reverse, as history shows it")
	flags.StringVarP(&o.choice.Namespace, "namespace", "n", "", "only the clusters of this namespace")
	flags.BoolVar(&o.overrides.RemoveFirst, "remove-first", false, "remove before adding, to fit a quota")
	flags.BoolVar(&o.overrides.AllowLockout, "allow-lockout", false, "let a list admit no one, although it never did before")
	flags.BoolVar(&o.overrides.AllowWorld, "allow-world", false, "open a port to everyone again, although others have written since")
	return cmd
}

func (o *undoOptions) completeNames(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if _, selection, err := o.find(cmd.Context()); err == nil {
		for _, r := range selection.Reversals {
			names = append(names, r.Name)
		}
	}
	return completions(names)
}

func (o *undoOptions) find(ctx context.Context) (journal.Store, *journal.Selection, error) {
	record, runID, err := o.record.open(ctx, o.buckets())
	if err != nil {
		return nil, nil, err
	}
	o.choice.RunID = cmp.Or(o.choice.RunID, runID)
	selection, err := journal.Select(ctx, record, o.choice)
	switch {
	case errors.Is(err, journal.ErrAmbiguous):
		err = fmt.Errorf("%w; choose with -n", err)
	case errors.Is(err, journal.ErrNoRun):
		err = fmt.Errorf("%w; pass the --journal that it ran with, or find it with kubectl secgroups history and pass --run", err)
	}
	return record, selection, err
}

func (o *undoOptions) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	record, selection, err := o.find(ctx)
	if err != nil {
		return err
	}
	if selection.Warning != nil {
		warn(o.held.streams(), "only your own copies were read: %v", selection.Warning)
		defer o.held.release(o.ErrOut) // There may be no plan for it to follow.
	}
	if len(selection.Reversals) == 0 {
		run := selection.Runs[0]
		report.Line(o.ErrOut, "Nothing is left to undo of the %s of %s. To go further back, find a run with kubectl secgroups history, and pass --run.",
			run.Command, run)
		return o.format.document(o.streams, &o.result)
	}
	if len(selection.Reversals) > 1 && (o.overrides.AllowLockout || o.overrides.AllowWorld) {
		return errors.New("--allow-lockout and --allow-world cannot be used with several clusters; name the cluster that it is meant for")
	}
	for _, run := range selection.Runs {
		report.Line(o.ErrOut, "Undoing the %s of %s", run.Command, run)
	}
	for _, r := range selection.Reversals {
		r.Account = o.connector.Override(r.Account)
	}
	if file, isFile := record.(journal.Copied); isFile {
		file.Either = true
		record = file
	}
	o.flow.engine = o.cloudFlags.engine(record)
	o.work = engine.Undo{Reversals: selection.Reversals, Overrides: o.overrides}

	switch {
	case o.dryRun:
		err = o.plan(ctx, nil, planView{})
		return o.finish(err, syncExits.of(o.expectedStates()))
	case o.yes:
		_, err = o.sync(ctx, nil, o.record.author())
	default:
		_, err = o.ask(ctx, o.record.author())
	}
	ofSync := slices.ContainsFunc(selection.Runs, func(run *journal.Run) bool { return run.Command == journal.Sync })
	if err == nil && ofSync && slices.Contains(o.states(), engine.InSync) {
		report.Line(o.ErrOut, "The spec is unchanged: fix it, or the next sync or installer run will redo this.")
	}
	return o.finish(err, syncExits.of(o.states()))
}
