package journal

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/adrg/xdg"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
)

// Store keeps runs. A run is added, and later replaced only by its own newer state.
type Store interface {
	// Save returns an error only if the run is stored nowhere.
	Save(ctx context.Context, run *Run) (Receipt, error)
	// Runs yields the runs since a time, newest first. An error stands where a run could not be read.
	Runs(ctx context.Context, since time.Time) iter.Seq2[*Run, error]
	// Last returns the last run that ended after changing a cluster, or nil.
	Last(ctx context.Context, cluster Key) (*Run, error)
	// String names the store for people.
	String() string
}

// Receipt says where a run was saved.
type Receipt struct {
	// Location is a file or URL that leads to this run.
	Location string
	// Warning is something that went wrong, although the run is saved.
	Warning error
}

// DefaultDir returns the user's own folder of runs.
func DefaultDir() string { return filepath.Join(xdg.StateHome, "kubectl-secgroups", "journals") }

// IsFolder reports whether a path stands for a folder of runs: one that exists, or that ends in a slash.
func IsFolder(path string) bool {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return true
	}
	return strings.HasSuffix(filepath.ToSlash(path), "/")
}

// SplitRun splits the location of one run in a folder or bucket. It returns no ID for any other location.
func SplitRun(location string) (folder, id string) {
	start := strings.LastIndex(filepath.ToSlash(location), "/") + 1
	id, isJSON := strings.CutSuffix(location[start:], extension)
	if _, ok := timeOf(id); !ok || !isJSON || start == 0 {
		return location, ""
	}
	return location[:start], id
}

// OnDisk returns what opens a shared folder, which is created when the first run is saved.
func OnDisk(path string) func(context.Context) (bucket.Bucket, error) {
	return func(context.Context) (bucket.Bucket, error) { return bucket.Folder{Path: path, Mode: 0o777}, nil }
}

func saving(location string, err error) error {
	return fmt.Errorf("saving the record in %s: %w", location, err)
}

// Copied is a store whose runs are also saved in the user's own folder, so that a plain undo finds the last of them.
type Copied struct {
	Store
	Home *Home
	// Either makes one of the two enough. A journal that someone was handed may be read-only, and that must not stop
	// them from going back.
	Either bool
}

// Save implements Store.
func (c Copied) Save(ctx context.Context, run *Run) (Receipt, error) {
	receipt, err := c.Store.Save(ctx, run)
	if err != nil && !c.Either {
		return receipt, err
	}
	own, errOwn := c.Home.Save(ctx, run)
	if err == nil || errOwn != nil {
		return receipt, err
	}
	own.Warning = fmt.Errorf("this run is on record only in %s: %w", own.Location, err)
	return own, nil
}
