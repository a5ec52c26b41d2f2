package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

const (
	// maxWrites bounds the writes of rules in flight to one account, whose rate limit its clusters' controllers share.
	maxWrites = 8
	// maxWriting bounds the clusters of one account that are written at once, and so also the writes that replace a
	// whole target. Those are not counted above, since they are one call and then a long wait.
	maxWriting = 32
	// maxFailures ends a phase early, so that a cloud that is down does not get every write retried in turn.
	maxFailures = 8
	// grace is how long a write in flight may take after an interrupt, so that its outcome is known.
	grace = 5 * time.Second
)

// write carries out the jobs' plans side by side.
func (p *pass) write(ctx context.Context, driver cloud.Driver, jobs []*job) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	defer stop()

	slots := semaphore.NewWeighted(maxWrites)
	each(jobs, maxWriting, func(_ int, j *job) {
		j.rounds++
		j.retry, j.obstacle = nil, nil
		j.progress.Start(j.plan)
		w := writer{job: j, driver: driver, slots: slots, report: p.options.Progress}
		for _, phase := range j.next.Phases(p.work.overrides().RemoveFirst) {
			if !w.phase(ctx, lingering, phase) {
				break
			}
		}
		j.failure = failure(WriteFailed, errors.Join(w.failures...))
		if ctx.Err() != nil {
			j.failure = interrupted
		}
	})
}

// writer carries out one job's plan.
type writer struct {
	job    *job
	driver cloud.Driver
	slots  *semaphore.Weighted
	report func(done int)

	// mu guards the job and failures.
	mu       sync.Mutex
	failures []error
}

// phase reports whether every write succeeded. If one did not, no later phase may start. No write starts once ctx has
// ended, and those under way go on until lingering does.
func (w *writer) phase(ctx, lingering context.Context, steps []plan.Step) bool {
	var batches []plan.Step
	for _, step := range steps {
		batches = append(batches, w.driver.Batches(step)...)
	}
	var wg sync.WaitGroup
	for _, batch := range batches {
		slots := slotsFor(batch)
		if w.slots.Acquire(ctx, slots) != nil {
			break
		}
		if w.givenUp() {
			w.slots.Release(slots)
			break
		}
		wg.Go(func() {
			defer w.slots.Release(slots)
			w.note(batch, w.driver.Write(lingering, batch))
		})
	}
	wg.Wait()
	return ctx.Err() == nil && w.failures == nil && w.job.retry == nil && w.job.obstacle == nil
}

// slotsFor returns how much a write counts against maxWrites.
func slotsFor(batch plan.Step) int64 {
	if batch.Op == plan.OpReplaceRules {
		return 0
	}
	return 1
}

func (w *writer) givenUp() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.failures) >= maxFailures
}

func (w *writer) note(batch plan.Step, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	j := w.job
	outcome := outcomeOf(err)
	for _, c := range batch.Changes {
		j.outcomes[c.Identity()] = outcome
	}
	if outcome != NotDone {
		j.sent = append(j.sent, batch.Changes...)
		j.progress.Sent(batch.Changes)
	}
	if err == nil {
		j.progress.Wrote(batch.Changes)
		if w.report != nil {
			w.report(len(batch.Changes))
		}
		return
	}

	err = fmt.Errorf("%s %s %q: %w", batch.Op, batch.Target.Kind, batch.Target.Name, err)
	switch {
	case errors.Is(err, cloud.ErrConflict):
		j.retry = err
	case errors.Is(err, cloud.ErrObstructed):
		j.obstacle = err
	default:
		w.failures = append(w.failures, err)
	}
}

func outcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Done
	case errors.Is(err, cloud.ErrRefused) && !errors.Is(err, cloud.ErrConflict):
		return NotDone
	}
	// A conflict may be the answer to a retry of a call that had landed.
	return Unknown
}
