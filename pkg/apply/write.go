package apply

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

const (
	// maxWrites bounds the writes in flight to one account.
	maxWrites = 8
	// maxFailures ends a phase early, so that a cloud that is down does not get every write retried in turn.
	maxFailures = 8
	// grace is how long a write in flight may take after an interrupt, so that its outcome is known.
	grace = 5 * time.Second
)

// write carries out the jobs' plans side by side.
func (r *Runner) write(ctx context.Context, driver cloud.Driver, jobs []*Job) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()

	slots := make(chan struct{}, maxWrites)
	var wg sync.WaitGroup
	for _, j := range jobs {
		wg.Go(func() {
			w := writer{Runner: r, job: j, driver: driver, slots: slots, stop: ctx.Done()}
			j.tries, j.retry = j.tries+1, nil
			for _, phase := range j.Plan.Phases(r.Overrides.RemoveFirst) {
				if !w.phase(lingering, phase) {
					break
				}
			}
			if ctx.Err() != nil {
				j.Err = ErrInterrupted
			}
		})
	}
	wg.Wait()
}

// writer carries out one job's plan.
type writer struct {
	*Runner
	job    *Job
	driver cloud.Driver
	slots  chan struct{}
	stop   <-chan struct{}

	// mu guards the job and failures.
	mu       sync.Mutex
	failures []error
}

// phase reports whether every write succeeded. If one did not, no later phase may start.
func (w *writer) phase(ctx context.Context, steps []plan.Step) bool {
	var wg sync.WaitGroup
	complete := true
	for _, step := range steps {
		for _, batch := range w.driver.Batches(step) {
			if complete = complete && w.acquire(); complete {
				wg.Go(func() {
					w.note(batch, w.driver.Write(ctx, batch))
					<-w.slots
				})
			}
		}
	}
	wg.Wait()
	w.job.Err = errors.Join(w.failures...)
	return complete && w.job.Err == nil && w.job.retry == nil
}

// acquire waits for a slot, and reports false if no more writes are to be started.
func (w *writer) acquire() bool {
	w.slots <- struct{}{}
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.stop:
	default:
		if len(w.failures) < maxFailures {
			return true
		}
	}
	<-w.slots
	return false
}

func (w *writer) note(batch plan.Step, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	outcome := Unknown
	switch {
	case err == nil:
		outcome = Done
		if w.Progress != nil {
			w.Progress(len(batch.Changes))
		}
	case errors.Is(err, cloud.ErrConflict):
		w.job.retry = describe(batch, err)
	case errors.Is(err, cloud.ErrRefused):
		outcome = NotDone
		fallthrough
	default:
		w.failures = append(w.failures, describe(batch, err))
	}
	if outcome != NotDone {
		w.job.sent = append(w.job.sent, batch.Changes...)
	}
	for _, c := range batch.Changes {
		w.job.Outcomes[c.Signature()] = outcome
	}
}

func describe(batch plan.Step, err error) error {
	verb := [...]string{plan.CreateGroup: "creating", plan.DescribeGroup: "marking", plan.AddRules: "adding rules to",
		plan.ReplaceRules: "updating", plan.RemoveRules: "removing rules from", plan.DeleteGroup: "deleting"}[batch.Op]
	return fmt.Errorf("%s %s %q: %w", verb, batch.Target.Kind, batch.Target.Name, err)
}
