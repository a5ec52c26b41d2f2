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

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
)

// The user's own folder keeps a run for at least this long, and this many runs however old they are.
const (
	keepFor   = 400 * 24 * time.Hour
	keepCount = 50
)

// Home is the user's own folder of runs. It is the only store that is ever pruned.
type Home struct {
	folder
	dir string
}

// NewHome returns the store in a folder that only its owner may read.
func NewHome(dir string) *Home {
	return &Home{dir: dir, folder: folder{bucket.Folder{Path: dir, Mode: 0o700}, dir + string(filepath.Separator)}}
}

func (h *Home) String() string { return h.dir }

// Save implements Store.
func (h *Home) Save(ctx context.Context, run *Run) (Receipt, error) {
	receipt, err := h.save(ctx, run)
	if err == nil && run.Ended {
		if err := h.prune(ctx, run.Time); err != nil {
			receipt.Warning = fmt.Errorf("removing old runs: %w", err)
		}
	}
	return receipt, err
}

// Last implements Store.
func (h *Home) Last(ctx context.Context, cluster Key) (*Run, error) { return h.last(ctx, cluster) }

// Runs implements Store.
func (h *Home) Runs(ctx context.Context, since time.Time) iter.Seq2[*Run, error] {
	return func(yield func(*Run, error) bool) {
		items, err := h.index(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for run, err := range h.runs(ctx, items, since) {
			if err == nil {
				run.Own = true
			}
			if !yield(run, err) {
				return
			}
		}
	}
}

// prune removes old runs, except one that may be some cluster's last.
func (h *Home) prune(ctx context.Context, now time.Time) error {
	items, err := h.index(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, it := range items[min(keepCount, len(items)):] {
		if it.key == "" || now.Sub(it.time) <= keepFor {
			continue
		}
		runs, err := h.read(ctx, it.key)
		if err != nil || slices.ContainsFunc(runs, func(run *Run) bool { return h.mayBeLast(ctx, run) }) {
			continue // One that cannot be read may be a later release's.
		}
		if err := os.Remove(filepath.Join(h.dir, it.key)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (h *Home) mayBeLast(ctx context.Context, run *Run) bool {
	return slices.ContainsFunc(run.Clusters, func(e *Entry) bool {
		last, _ := h.last(ctx, e.Key()) // If we cannot tell, the run stays.
		return len(e.Targets) > 0 && (last == nil || !last.Time.After(run.Time))
	})
}
