package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
)

type diffOptions struct {
	planFlags
	outPath string
}

func newDiff(s streams) *cobra.Command {
	o := &diffOptions{}
	o.streams = s
	cmd := &cobra.Command{
		Use:   "diff [NAME...]",
		Short: "Show what sync would change",
		Long: `Shows the plan. Never writes to the cloud.

Exits with 0 for no changes, 1 for changes, 2 on an error, and 3 if there is nothing to change and yet a port is open
to more than its list, or something could not be read.`,
		Example: `  # A spec in a file
  kubectl secgroups diff -f cluster.yaml

  # Save the plan, and apply it once it has been reviewed
  kubectl secgroups diff -f cluster.yaml --out plan.json
  kubectl secgroups sync -f cluster.yaml --plan plan.json

  # Every cluster in a kOps state store, for a program to read
  kubectl secgroups diff --state "$KOPS_STATE_STORE" --all -o json`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := o.complete(cmd, names); err != nil {
				return err
			}
			return o.run(cmd.Context())
		},
	}
	o.planFlags.add(cmd)
	cmd.Flags().StringVar(&o.outPath, "out", "", "also save the plan in this file, for sync --plan")
	return cmd
}

func (o *diffOptions) run(ctx context.Context) error {
	if err := o.clearOut(); err != nil {
		return err
	}
	err := o.plan(ctx, nil, planView{comparing: true})
	o.warnAfterwards()
	if err == nil && o.outPath != "" {
		err = o.save()
	}
	return o.finish(err, diffExits.of(o.states()))
}

// clearOut removes an earlier plan, which a pipeline could otherwise apply after this diff has failed. It refuses to
// replace anything else.
func (o *diffOptions) clearOut() error {
	if o.outPath == "-" {
		return errors.New("--out takes the name of a file; -o json prints the plan")
	}
	info, err := os.Stat(o.outPath)
	if o.outPath == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("--out: %s is not a file", o.outPath)
	}
	data, err := os.ReadFile(o.outPath)
	if err != nil || len(data) > 0 && !engine.LooksLikePlan(data) {
		return fmt.Errorf("--out: %s is not a saved plan, so it is not overwritten; choose another name", o.outPath)
	}
	return os.Remove(o.outPath)
}

func (o *diffOptions) save() error {
	data, err := engine.Approve(o.planned).Encode()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(o.outPath), 0o777)
	}
	if err == nil {
		err = bucket.WriteFile(o.outPath, data, 0o644)
	}
	if err != nil {
		return fmt.Errorf("saving the plan: %w", err)
	}
	return nil
}
