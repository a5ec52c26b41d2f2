package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/apply"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// recorder keeps the journal of a sync.
type recorder struct {
	journal *journal.Journal
	entries map[*apply.Job]*journal.Entry
	// own says that the journal is in our folder, and not where the user put it.
	own bool
}

func newRecorder(path string) (*recorder, error) {
	r := &recorder{journal: journal.New(path, time.Now()), entries: map[*apply.Job]*journal.Entry{}, own: path == ""}
	if r.own {
		r.journal = journal.NewIn(journal.DefaultDir(), time.Now())
		return r, nil
	}
	return r, journal.CheckPath(path)
}

// Record implements apply.Journal.
func (r *recorder) Record(changes map[*apply.Job][]plan.Change) error {
	for j, list := range changes {
		if c := j.Cluster; r.entries[j] == nil {
			r.entries[j] = &journal.Entry{Name: c.Name, Namespace: c.Object.Namespace(), Product: c.Product, Account: c.Account, Identity: j.Identity}
		}
		r.entries[j].SetChanges(list)
	}
	r.journal.Clusters = nil
	for _, e := range r.entries {
		if len(e.Targets) > 0 {
			r.journal.Clusters = append(r.journal.Clusters, e)
		}
	}
	slices.SortFunc(r.journal.Clusters, (*journal.Entry).Compare)
	return r.journal.Save()
}

// close tidies up, says how to go back, and returns the journal's file if the sync changed anything.
func (r *recorder) close(s streams) string {
	if len(r.journal.Clusters) == 0 {
		if r.own && len(r.entries) > 0 {
			_ = r.journal.Discard() // if it stays, it is empty, and undo passes over it
		}
		return ""
	}
	command := "kubectl secgroups undo"
	if !r.own {
		command += " --journal " + spec.ShellWord(r.journal.Path())
	} else if err := journal.Prune(journal.DefaultDir()); err != nil {
		warn(s, "removing old journals: %v", err)
	}
	if r.journal.Saved() {
		report.Line(s.ErrOut, "To go back: %s", command)
		return r.journal.Path()
	}
	return ""
}

type undoOptions struct {
	flow
	cloudFlags
	journalPath         string
	dryRun, removeFirst bool
}

func newUndo(s streams) *cobra.Command {
	o := &undoOptions{flow: flow{streams: s}}
	cmd := &cobra.Command{
		Use:   "undo [NAME]",
		Short: "Reverse the last sync",
		Long: `Shows the reverse of the last sync, or of the named cluster's last, asks, and writes it. It needs only the journal
and the cloud's credentials: no spec and no API server. It also works after a sync that was killed. What others have
changed since is left alone. No guard stands in its way.

Exits with 0 when done, and 2 on an error.`,
		Example: `  # The last sync on this machine
  kubectl secgroups undo

  # A sync whose journal a CI job kept
  kubectl secgroups undo --journal journal.json --yes`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), append(args, "")[0]) },
		ValidArgsFunction: func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if j, err := o.open(""); err == nil {
				for _, e := range j.Clusters {
					names = append(names, e.Name)
				}
			}
			return completions(names)
		},
	}
	o.cloudFlags.add(cmd)
	o.format.add(cmd)
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "apply without asking")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show the plan")
	cmd.Flags().BoolVar(&o.removeFirst, "remove-first", false, "remove before adding, to fit a quota")
	cmd.Flags().StringVar(&o.journalPath, "journal", "", "the journal to reverse (default: the newest in the user's state folder)")
	return cmd
}

func (o *undoOptions) open(name string) (*journal.Journal, error) {
	if o.journalPath != "" {
		return journal.Load(o.journalPath)
	}
	return journal.Latest(journal.DefaultDir(), name)
}

func (o *undoOptions) run(ctx context.Context, name string) error {
	j, err := o.open(name)
	if err != nil {
		return err
	}
	if name != "" && len(j.Entries(name)) == 0 {
		return fmt.Errorf("%s has no cluster named %q", j.Path(), name)
	}
	// Reversing twice could remove what someone has put back on purpose.
	entries := slices.DeleteFunc(j.Entries(name), func(e *journal.Entry) bool { return e.Undone })
	if len(entries) == 0 {
		report.Line(o.ErrOut, "Nothing is left to undo of the sync of %s. To go further back, give --journal an earlier file, such as one in %s.",
			j.Time.Format(time.RFC3339), journal.DefaultDir())
		return o.format.document(o.streams, &o.result)
	}
	report.Line(o.ErrOut, "Undoing the sync of %s", j.Time.Format(time.RFC3339))
	for _, e := range entries {
		c := j.Reverse(e)
		if c.Account.Cloud == cloud.OpenStack && o.osCloud != "" {
			c.Account.Profile = o.osCloud
		}
		o.flow.jobs = append(o.flow.jobs, &apply.Job{Cluster: c})
	}
	o.runner = &apply.Runner{Connect: o.connect, Writing: !o.dryRun, Unguarded: true}
	o.runner.Overrides.RemoveFirst = o.removeFirst
	if err := o.flow.run(ctx); err != nil || o.dryRun {
		return o.finish(err)
	}

	for i, job := range o.flow.jobs {
		entries[i].Undone = job.Err == nil
	}
	if slices.ContainsFunc(entries, func(e *journal.Entry) bool { return e.Undone }) {
		if err := j.Save(); err != nil {
			warn(o.streams, "%v", err)
		}
		report.Line(o.ErrOut, "The spec is unchanged: fix it, or the next sync or installer run will redo this.")
	}
	return o.finish(nil)
}
