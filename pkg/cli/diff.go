package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

type diffOptions struct {
	planFlags
	outPath string
}

func newDiff(s streams) *cobra.Command {
	o := &diffOptions{}
	o.streams = s
	cmd := &cobra.Command{
		Use:        "diff [NAME...]",
		SuggestFor: []string{"plan"},
		Short:      "Show what sync would change",
		Long: `Shows the plan. Never writes to the cloud. An edit that several clusters share is shown once, and
unchanged clusters are counted; -o wide shows each cluster in full.

Exits with 0 for no changes, 1 for changes, 2 on an error, and 3 if there is nothing to change and yet a port is open
to more than its list, or something could not be read.`,
		Example: `  # A spec in a file
  kubectl secgroups diff -f cluster.yaml

  # Save the plan, and apply it once it has been reviewed
  kubectl secgroups diff -f cluster.yaml --out plan.json
  kubectl secgroups sync -f cluster.yaml --plan plan.json

  # A comment for a pull request
  kubectl secgroups diff -f cluster.yaml -o markdown > comment.md

  # Every cluster in a kOps state store, for a program to read
  kubectl secgroups diff --state "$KOPS_STATE_STORE" --all -o json`,
		RunE: func(cmd *cobra.Command, names []string) error {
			err := o.complete(cmd, names)
			if err == nil {
				err = o.run(cmd.Context())
			}
			return o.conclude(err)
		},
	}
	o.planFlags.add(cmd, report.Wide, report.Markdown)
	o.policy.report = o.conclude
	cmd.Flags().StringVar(&o.outPath, "out", "", "also save the plan in this file, for sync --plan")
	return cmd
}

func (o *diffOptions) run(ctx context.Context) error {
	if err := o.clearOut(); err != nil {
		return err
	}
	err := o.plan(ctx, nil, planView{comparing: true})
	o.warnAfterwards(ctx)
	if err == nil && o.outPath != "" {
		err = o.save()
	}
	return err
}

// conclude prints the document, if one is wanted. A comment is printed even for a run that failed as a whole, so that
// a pipeline never posts an empty one.
func (o *diffOptions) conclude(runErr error) error {
	code := diffExits.of(o.states())
	if o.format.Format != report.Markdown {
		return o.finish(runErr, code)
	}
	o.held.release(o.ErrOut)
	comment := report.Comment{
		Summary:  planView{comparing: true}.summary(&o.result),
		Plans:    report.NewPlans(o.planned),
		Warnings: o.held.released,
	}
	if runErr != nil {
		comment.Errors = append(comment.Errors, runErr.Error())
	}
	for _, c := range o.result.Clusters {
		if c.Error != "" {
			comment.Errors = append(comment.Errors, errorText(c))
		}
	}
	fmt.Fprint(o.Out, comment.Markdown())
	return cmp.Or(runErr, code)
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
