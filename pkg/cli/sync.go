package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/source"
)

type syncOptions struct {
	planFlags
	yes, dryRun bool
	planPath    string
}

func newSync(s streams) *cobra.Command {
	o := &syncOptions{}
	o.streams = s
	cmd := &cobra.Command{
		Use:        "sync [NAME...]",
		SuggestFor: []string{"apply", "update"},
		Short:      "Make the firewall match the spec",
		Long: `Shows the plan, asks, and writes it to the cloud: additions first, then removals. Rules that are not ours stay.
The run goes on record before the first write, so that "kubectl secgroups undo" can go back.

Exits with 0 when done, 2 on an error or a refusal, and 3 if a port is still open to more than its list, something
could not be read, or a report-only cluster has changes.`,
		Example: `  # A spec in a file
  kubectl secgroups sync -f cluster.yaml

  # Without a prompt, and never cutting off the office
  kubectl secgroups sync -f cluster.yaml --yes --require-access 198.51.100.7/32 --reason "the office moved"

  # Every cluster in a kOps state store
  kubectl secgroups sync --state "$KOPS_STATE_STORE" --all`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := o.complete(cmd, names); err != nil {
				return err
			}
			err := o.run(cmd.Context())
			if o.planPath != "" && errors.Is(err, source.ErrNoSpecs) {
				return fmt.Errorf("--plan also needs the specs that the plan was made from: %w", err)
			}
			return err
		},
	}
	o.planFlags.add(cmd, report.Wide)
	o.record.addReason(cmd)
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "apply without asking; passes no guard")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show the plan")
	cmd.Flags().StringVar(&o.planPath, "plan", "", "apply only what diff --out saved in this file, without asking")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("plan") && o.planPath == "" { // An unset variable must not turn the approval off.
			return errors.New("--plan: the file name is empty")
		}
		return nil
	}
	return cmd
}

func (o *syncOptions) run(ctx context.Context) error {
	approval, err := o.readApproval()
	if err != nil {
		return err
	}
	o.reviewed = approval != nil
	if o.dryRun {
		err := o.plan(ctx, approval, planView{})
		o.warnAfterwards(ctx)
		return o.finish(err, syncExits.of(o.expectedStates()))
	}
	record := o.flow.engine.Journal
	if _, isFile := record.(journal.Copied); isFile {
		if err := journal.File(record.String()).Check(); err != nil {
			return err
		}
	}
	run, err := o.apply(ctx, approval)
	if err != nil {
		return o.finish(err, nil)
	}
	o.warnAfterwards(ctx)
	if run.Record != nil {
		report.Line(o.ErrOut, "To go back: %s", undoCommand(record, run))
	}
	return o.finish(nil, syncExits.of(o.states()))
}

func (o *syncOptions) apply(ctx context.Context, approval *engine.Approval) (*engine.Run, error) {
	if approval != nil || o.yes {
		return o.sync(ctx, approval, o.record.author())
	}
	return o.ask(ctx, o.record.author())
}

// readApproval returns nil if there is no --plan.
func (o *syncOptions) readApproval() (*engine.Approval, error) {
	if o.planPath == "" {
		return nil, nil
	}
	file, err := os.Open(o.planPath)
	if err != nil {
		return nil, fmt.Errorf("--plan: %w", err)
	}
	defer file.Close()
	return engine.ReadApproval(file, o.planPath)
}
