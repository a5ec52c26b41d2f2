package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"secgroups.dev/kubectl-secgroups/pkg/bucket/remote"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
)

// checkRecord tells ahead of time how saving a run would go, and leaves nothing behind. An error means that the run
// could not be saved. A warning means that it would miss the shared record, and be only in the user's own folder.
func checkRecord(ctx context.Context, record journal.Store) (warning, err error) {
	switch record.(type) {
	case journal.Copied:
		return nil, checkJournalFile(record.String())
	case *journal.Shared:
		errShared := checkSharedRecord(ctx, record)
		if errShared == nil {
			return nil, nil
		}
		if errOwn := checkWritable(journal.DefaultDir()); errOwn != nil {
			return nil, errors.Join(errShared, errOwn)
		}
		return errShared, nil
	}
	return nil, checkWritable(record.String())
}

func checkJournalFile(path string) error {
	if err := journal.File(path).Check(); err != nil {
		return err
	}
	// Each save replaces the file, so it is the folder that has to be writable.
	return checkWritable(filepath.Dir(path))
}

// checkSharedRecord only reads a bucket, since a trial file could not be deleted from it.
func checkSharedRecord(ctx context.Context, record journal.Store) error {
	if _, err := record.Last(ctx, journal.Key{}); err != nil {
		return err
	}
	if path, local := remote.LocalPath(record.String()); local {
		return checkWritable(path)
	}
	return nil
}

// checkWritable creates a file in a folder and removes it. For a folder that does not exist yet, it tries the nearest
// parent that does.
func checkWritable(folder string) error {
	folder = filepath.Clean(folder)
	trial, err := os.CreateTemp(folder, ".secgroups-trial-*")
	if parent := filepath.Dir(folder); errors.Is(err, fs.ErrNotExist) && parent != folder && !exists(folder) {
		return checkWritable(parent)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // The trial file's name would only confuse.
	}
	if err != nil {
		return fmt.Errorf("writing in %s: %w", folder, err)
	}
	return errors.Join(trial.Close(), os.Remove(trial.Name()))
}

// exists is true for a link that leads nowhere too, since no folder can be created in its place.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
