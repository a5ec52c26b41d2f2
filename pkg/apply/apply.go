package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// maxTries bounds the rounds that one cluster writes in. With the waits between them it is about two minutes, which
// covers EC2's usual lag; a writer that undoes our work for that long will not stop.
const maxTries = 14

// Errors that end a job.
var (
	ErrInterrupted = errors.New("interrupted")
	ErrDeclined    = errors.New("the plan grew, and the new changes were not confirmed")
)

// Apply carries out the plans that Survey made. After each round of writes it reads and plans again, until nothing is
// left. That is what makes it safe to race other writers, and to lose a reply.
func (r *Runner) Apply(ctx context.Context) {
	r.eachAccount(func(a *account) {
		active := slices.DeleteFunc(slices.Clone(a.jobs), func(j *Job) bool { return !j.Runnable() })
		for _, j := range active {
			j.Outcomes = map[string]Outcome{}
			for _, c := range j.Changes {
				j.Outcomes[c.Signature()] = NotDone
			}
		}
		started := slices.Clone(active)
		wait := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 20 * time.Second}
		for len(active) > 0 {
			r.round(ctx, a, active)
			active = r.next(ctx, a, active, wait)
		}
		r.amend(started)
	})
}

// round writes each job's plan once. A job waits a round if an earlier one is writing a target that they share.
func (r *Runner) round(ctx context.Context, a *account, active []*Job) {
	writers := map[place]*Job{}
	upcoming := map[*Job][]plan.Change{}
	var now []*Job
	for _, j := range active {
		changes := j.Plan.Changes()
		if slices.ContainsFunc(changes, func(c plan.Change) bool { return writers[placeOf(j, c.Target)] != nil }) {
			continue
		}
		for _, c := range changes {
			writers[placeOf(j, c.Target)] = j
		}
		upcoming[j], now = slices.Concat(j.sent, changes), append(now, j)
	}
	if ctx.Err() != nil {
		return
	}
	if err := r.record(upcoming); err != nil {
		fail(active, fmt.Errorf("%w; nothing is written without a way back, so fix that or pass --journal", err))
		return
	}
	r.write(ctx, a.driver, now)
}

// next reads again, and returns the jobs that have more to do.
func (r *Runner) next(ctx context.Context, a *account, active []*Job, wait backoff.BackOff) []*Job {
	active = slices.DeleteFunc(active, func(j *Job) bool { return j.Err != nil })
	if slices.ContainsFunc(active, func(j *Job) bool { return j.retry != nil }) {
		select {
		case <-ctx.Done():
		case <-time.After(wait.NextBackOff()):
		}
	}
	if len(active) == 0 {
		return nil
	}
	if err := r.replan(ctx, a, active, false); ctx.Err() != nil {
		fail(active, ErrInterrupted)
	} else if err != nil {
		fail(active, fmt.Errorf("checking the result: %w", err))
	}
	return slices.DeleteFunc(active, func(j *Job) bool { return j.Err != nil || !r.goOn(j) })
}

// goOn takes stock of a job's new plan, and reports whether to carry it out.
func (r *Runner) goOn(j *Job) bool {
	changes := j.Plan.Changes()
	left := make(map[string]bool, len(changes))
	var grown []plan.Change
	for _, c := range changes {
		signature := c.Signature()
		outcome, known := j.Outcomes[signature]
		if outcome == Done && j.retry == nil {
			j.retry = errors.New("a change that was made does not show")
		}
		if !known && !left[signature] {
			j.Changes = append(j.Changes, c)
			if !c.Duplicate {
				grown = append(grown, c)
			}
		}
		left[signature], j.Outcomes[signature] = true, NotDone
	}
	for signature := range j.Outcomes {
		if !left[signature] {
			j.Outcomes[signature] = Done // by us, or by a run that raced ours
		}
	}

	switch {
	case !j.Runnable():
	case j.tries >= maxTries && j.retry != nil:
		j.Err = fmt.Errorf("gave up after %d tries: %w", j.tries, j.retry)
	case j.tries >= maxTries:
		j.Err = fmt.Errorf("gave up after %d tries: something else keeps changing the rules", j.tries)
	case len(grown) > 0 && !r.confirm(j, grown):
		j.Err = ErrDeclined
	}
	return j.Runnable()
}

func (r *Runner) confirm(j *Job, changes []plan.Change) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Confirm == nil || r.Confirm(j, changes)
}

func (r *Runner) record(changes map[*Job][]plan.Change) error {
	if r.Journal == nil || len(changes) == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Journal.Record(changes)
}

// amend takes out of the journal what a job that stopped early never sent.
func (r *Runner) amend(jobs []*Job) {
	sent := map[*Job][]plan.Change{}
	for _, j := range jobs {
		if j.Err != nil || len(j.Refusals) > 0 || j.tries > 1 {
			sent[j] = j.sent
		}
	}
	// If this fails, the journal stays as it would after a kill, which undo can work from.
	_ = r.record(sent)
}
