package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"secgroups.dev/kubectl-secgroups/pkg/bucket/remote"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// recordFlags say where the record is, and what goes into it.
type recordFlags struct {
	location, reason string
}

func (f *recordFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.location, "journal", "",
		"the record: a file, a folder or a bucket URL (default: SECGROUPS_JOURNAL, or the user's state folder)")
}

func (f *recordFlags) addReason(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.reason, "reason", "", "why the change is made, for the record")
}

// open returns the record. If the location is that of one run, it also returns the run's ID.
func (f *recordFlags) open(ctx context.Context, options remote.Options) (store journal.Store, runID string, err error) {
	home := journal.NewHome(journal.DefaultDir())
	location := cmp.Or(f.location, os.Getenv("SECGROUPS_JOURNAL"))
	if err := remote.CheckLocation(location); err != nil {
		return nil, "", fmt.Errorf("--journal or SECGROUPS_JOURNAL: %w", err)
	}
	location, runID = journal.SplitRun(location)
	if location == "" {
		return home, "", nil
	}
	path, local := remote.LocalPath(location)
	if !local {
		open, err := remote.Parse(location, options)
		if err != nil {
			return nil, "", fmt.Errorf("--journal: %w", err)
		}
		return journal.NewShared(ctx, location, open, home, chosenActor()), runID, nil
	}
	if !journal.IsFolder(path) {
		return journal.Copied{Store: journal.File(path), Home: home}, "", nil
	}
	if path, err = filepath.Abs(path); err != nil || path == journal.DefaultDir() {
		return home, runID, err
	}
	return journal.NewShared(ctx, path, journal.OnDisk(path), home, chosenActor()), runID, nil
}

func chosenActor() string { return os.Getenv("SECGROUPS_ACTOR") }

func actor() string { return cmp.Or(chosenActor(), localUser()) }

func (f *recordFlags) author() journal.Author {
	return journal.Author{Actor: actor(), Reason: f.reason, Release: currentVersion()}
}

// localUser is like "name@host".
func localUser() string {
	name := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"))
	if name == "" {
		name = "uid " + strconv.Itoa(os.Getuid()) // A container may have no name for it.
		if account, err := user.Current(); err == nil {
			name = account.Username
		}
	}
	host, _ := os.Hostname() // Without it, the name has to do.
	return strings.TrimSuffix(name+"@"+host, "@")
}

// undoCommand returns the command that reverses a run.
func undoCommand(store journal.Store, run *engine.Run) string {
	const command = "kubectl secgroups undo"
	if _, own := store.(*journal.Home); own {
		return command
	}
	return command + " --journal " + spec.ShellWord(store.String()) + " --run " + run.Record.ID
}
