package cloud

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Gatherer runs the calls of one Read side by side, and stores their results one at a time.
type Gatherer struct {
	group *errgroup.Group
	mu    sync.Mutex
}

// NewGatherer returns a gatherer with a bound on the calls in flight, and a context that ends when one of them fails.
func NewGatherer(ctx context.Context, limit int) (*Gatherer, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	return &Gatherer{group: group}, ctx
}

// Wait returns the first error of a required call.
func (g *Gatherer) Wait() error { return g.group.Wait() }

// Require runs a call whose failure fails the whole read.
func Require[T any](g *Gatherer, call func() (T, error), store func(T)) {
	g.group.Go(func() error {
		result, err := call()
		if err != nil {
			return err
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		store(result)
		return nil
	})
}

// Try runs a call whose failure is only stored.
func Try[T any](g *Gatherer, call func() (T, error), store func(T, error)) {
	g.group.Go(func() error {
		result, err := call()
		g.mu.Lock()
		defer g.mu.Unlock()
		store(result, err)
		return nil
	})
}
