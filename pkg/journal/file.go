package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
)

// File is a store in one file, readable by its owner alone. It suits a pipeline that keeps the file as an artifact.
type File string

func (f File) String() string { return string(f) }

// read returns no runs for a file that is missing or empty.
func (f File) read() ([]*Run, error) {
	info, err := os.Stat(string(f))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is neither a file nor a folder", f)
	case info.Size() == 0:
		return nil, nil
	}
	file, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return decode(file, string(f))
}

// Check refuses a path that holds something other than a journal, which Save would never replace.
func (f File) Check() error {
	if _, err := f.read(); err != nil {
		return fmt.Errorf("not overwriting it: %w", err)
	}
	return nil
}

// Save implements Store. Writers take turns through a lock file, since the file itself is replaced on each save.
func (f File) Save(_ context.Context, run *Run) (Receipt, error) {
	if err := f.add(run); err != nil {
		return Receipt{}, saving(string(f), err)
	}
	return Receipt{Location: string(f)}, nil
}

func (f File) add(run *Run) error {
	dir, name := filepath.Dir(string(f)), filepath.Base(string(f))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "."+name+".lock")).Lock()
	if err != nil {
		return err
	}
	defer unlock()

	runs, err := f.read()
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(other *Run) bool { return other.ID == run.ID })
	data, err := encode(append([]*Run{run}, runs...)...)
	if err != nil {
		return err
	}
	return bucket.WriteFile(string(f), data, 0o600)
}

// Runs implements Store. Whoever has been handed the file may undo what is in it, so every run counts as their own.
func (f File) Runs(_ context.Context, since time.Time) iter.Seq2[*Run, error] {
	return ownRuns(func() ([]*Run, error) {
		if _, err := os.Stat(string(f)); err != nil {
			return nil, fmt.Errorf("reading the record: %w", err)
		}
		return f.read()
	}, since)
}

// Last implements Store.
func (f File) Last(_ context.Context, cluster Key) (*Run, error) { return lastOf(f.read, cluster) }

// ownRuns implements Store.Runs for a store that is read whole.
func ownRuns(read func() ([]*Run, error), since time.Time) iter.Seq2[*Run, error] {
	return func(yield func(*Run, error) bool) {
		runs, err := read()
		if err != nil {
			yield(nil, err)
			return
		}
		for _, run := range runs {
			run.Own = true
			if run.Time.Before(since) || !yield(run, nil) {
				return
			}
		}
	}
}

// lastOf implements Store.Last for a store that is read whole.
func lastOf(read func() ([]*Run, error), cluster Key) (*Run, error) {
	runs, err := read()
	for _, run := range runs {
		if e := run.Entry(cluster); e != nil && len(e.Targets) > 0 && run.Ended {
			return run, nil
		}
	}
	return nil, err
}
