package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
)

// patience bounds each wait for a shared record during a sync. It must not hold up an emergency.
const patience = 5 * time.Second

// ErrDown means that a shared record could not be listed. The runs that follow it are the user's own copies.
var ErrDown = errors.New("the shared record cannot be read")

// Shared is a folder or bucket that a team shares. Every run is also saved in the user's own folder, which tells whose
// it is, and stands in while the shared record is down.
type Shared struct {
	location string
	home     *Home
	// actor is a name that the user has chosen. Runs under it are theirs, on whichever machine they were made.
	actor string

	opened chan struct{}
	folder folder

	mu sync.Mutex
	// down tells why the record could not be opened, or why it was last given up on.
	down error
}

// NewShared starts to open a shared record in the background.
func NewShared(ctx context.Context, location string, open func(context.Context) (bucket.Bucket, error), home *Home, actor string) *Shared {
	s := &Shared{location: strings.TrimSuffix(location, "/") + "/", home: home, actor: actor, opened: make(chan struct{})}
	go func() {
		defer close(s.opened)
		files, err := open(ctx)
		s.folder = folder{files, s.location}
		s.fail(err)
	}()
	return s
}

func (s *Shared) String() string { return s.location }

func (s *Shared) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down == nil {
		s.down = err
	}
}

func (s *Shared) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.down
}

// within uses the shared folder, unless it is down or takes too long. A hung mount ignores the context, so the work is
// left behind in that case.
func within[T any](ctx context.Context, s *Shared, work func(context.Context) (T, error)) (T, error) {
	var none T
	if err := s.failure(); err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		<-s.opened
		r := result{err: s.failure()}
		if r.err == nil {
			r.value, r.err = work(ctx)
		}
		done <- r
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		s.fail(fmt.Errorf("no answer within %s", patience))
		return none, s.failure()
	}
}

// Save implements Store.
func (s *Shared) Save(ctx context.Context, run *Run) (Receipt, error) {
	marked := *run
	marked.SharedIn = s.location
	own, errOwn := s.home.Save(ctx, &marked)
	receipt, err := within(ctx, s, func(ctx context.Context) (Receipt, error) { return s.folder.save(ctx, &marked) })
	switch {
	case err == nil:
		return receipt, nil
	case errOwn != nil:
		return Receipt{}, errors.Join(err, errOwn)
	}
	s.fail(err)
	own.Warning = fmt.Errorf("the shared record %s is down, so this run is only in %s; copy it there later: %w", s.location, own.Location, err)
	return own, nil
}

// Last implements Store.
func (s *Shared) Last(ctx context.Context, cluster Key) (*Run, error) {
	return within(ctx, s, func(ctx context.Context) (*Run, error) { return s.folder.last(ctx, cluster) })
}

// Runs implements Store. It adds the user's runs that never reached the shared record.
func (s *Shared) Runs(ctx context.Context, since time.Time) iter.Seq2[*Run, error] {
	return func(yield func(*Run, error) bool) {
		var items []item
		for run, err := range s.home.Runs(ctx, since) {
			if err == nil && run.SharedIn == s.location {
				items = append(items, item{time: run.Time, runs: []*Run{run}})
			}
		}
		shared, err := s.list(ctx)
		if err != nil && !yield(nil, fmt.Errorf("%w: %s: %w", ErrDown, s.location, err)) {
			return
		}
		// Of two copies of a run, the first counts. The other is read all the same, so that damage to it is noticed.
		items = append(items, shared...)
		slices.SortStableFunc(items, func(a, b item) int { return b.time.Compare(a.time) })
		var files folder
		if err == nil {
			files = s.folder
		}
		for run, err := range files.runs(ctx, items, since) {
			if err == nil && s.actor != "" && run.Actor == s.actor {
				run.Own = true
			}
			if !yield(run, err) {
				return
			}
		}
	}
}

// list waits only briefly to learn that the record is up, and then for as long as a long list takes.
func (s *Shared) list(ctx context.Context) ([]item, error) {
	if _, err := s.Last(ctx, Key{}); err != nil {
		s.fail(err)
		return nil, err
	}
	return s.folder.index(ctx)
}
