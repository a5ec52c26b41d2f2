package journal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
)

const (
	extension = ".json"
	// maxTransfers bounds the files that are read or written at once.
	maxTransfers = 32
)

// folder keeps each run in a file named after its ID, so that no writer ever touches another's. Beside them,
// last/DIGEST.json holds a copy of each cluster's last entry, so that a sync need not search.
type folder struct {
	files bucket.Bucket
	// location ends in a separator.
	location string
}

func lastKey(cluster Key) string {
	text := strings.Join([]string{string(cluster.cloud), cluster.account, cluster.region, cluster.namespace, cluster.name}, "\n")
	return fmt.Sprintf("last/%.16x%s", sha256.Sum256([]byte(text)), extension)
}

func (f folder) put(ctx context.Context, key string, run *Run) error {
	data, err := encode(run)
	if err != nil {
		return err
	}
	return f.files.Put(ctx, key, data)
}

func (f folder) save(ctx context.Context, run *Run) (Receipt, error) {
	var copies errgroup.Group
	copies.SetLimit(maxTransfers)
	var errRun error
	copies.Go(func() error {
		errRun = f.put(ctx, run.ID+extension, run)
		return nil
	})
	for _, e := range run.Clusters {
		if run.Ended && len(e.Targets) > 0 {
			alone := *run
			alone.Clusters = []*Entry{e}
			copies.Go(func() error { return f.put(ctx, lastKey(e.Key()), &alone) })
		}
	}
	errCopies := copies.Wait()
	if errRun != nil {
		return Receipt{}, saving(f.location, errRun)
	}
	receipt := Receipt{Location: f.location + run.ID + extension}
	if errCopies != nil {
		receipt.Warning = saving(f.location+"last", errCopies)
	}
	return receipt, nil
}

func (f folder) read(ctx context.Context, key string) ([]*Run, error) {
	r, err := f.files.Open(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", f.location+key, err)
	}
	defer r.Close()
	return decode(r, f.location+key)
}

func (f folder) last(ctx context.Context, cluster Key) (*Run, error) {
	runs, err := f.read(ctx, lastKey(cluster))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if len(runs) == 0 {
		return nil, err
	}
	return runs[0], nil
}

// item is a run that is known by the name of its file, and once that has been read, by its content.
type item struct {
	time time.Time
	// key is empty once the file has been read.
	key  string
	runs []*Run
	err  error
}

// index lists the runs, newest first. It reads only the files whose names we did not choose: a journal that someone
// has copied in counts, and anything else is skipped.
func (f folder) index(ctx context.Context) ([]item, error) {
	names, err := f.files.List(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", f.location, err)
	}
	var items, others []item
	for _, name := range names {
		id, isJSON := strings.CutSuffix(name, extension)
		if t, ok := timeOf(id); ok && isJSON {
			items = append(items, item{time: t, key: name})
		} else if isJSON && !strings.HasPrefix(name, ".") {
			others = append(others, item{key: name})
		}
	}
	f.load(ctx, others)
	for _, other := range others {
		if other.err != nil && !errors.Is(other.err, errNotJournal) {
			return nil, fmt.Errorf("%w; mend it, or move it out of the folder", other.err)
		}
		for _, run := range other.runs {
			items = append(items, item{time: run.Time, runs: []*Run{run}})
		}
	}
	slices.SortStableFunc(items, func(a, b item) int { return b.time.Compare(a.time) })
	return items, nil
}

func (f folder) load(ctx context.Context, items []item) {
	var g errgroup.Group
	g.SetLimit(maxTransfers)
	for i := range items {
		if it := &items[i]; it.key != "" {
			g.Go(func() error {
				it.runs, it.err = f.read(ctx, it.key)
				it.key = ""
				return nil
			})
		}
	}
	_ = g.Wait() // Errors are kept in the items.
}

// runs reads a few files at a time, since undo needs only the newest.
func (f folder) runs(ctx context.Context, items []item, since time.Time) iter.Seq2[*Run, error] {
	items = slices.DeleteFunc(items, func(it item) bool { return it.time.Before(since) })
	return func(yield func(*Run, error) bool) {
		seen := map[string]bool{}
		for batch := range slices.Chunk(items, maxTransfers) {
			batch = slices.Clone(batch) // The runs are not kept once the caller is done with them.
			f.load(ctx, batch)
			for _, it := range batch {
				if it.err != nil && !yield(nil, it.err) {
					return
				}
				for _, run := range it.runs {
					if !seen[run.ID] && !yield(run, nil) {
						return
					}
					seen[run.ID] = true
				}
			}
		}
	}
}
