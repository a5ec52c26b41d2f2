package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// maxRounds bounds the rounds that one cluster writes in. With the waits between them it is about two minutes, which
// covers a cloud whose reads lag.
const maxRounds = 14

// writing is what a job has done so far.
type writing struct {
	// first is the first plan that was taken up. changes holds the changes of all of them in order, and outcomes what
	// became of each. They are nil until a plan is taken up.
	first    plan.Plan
	changes  []plan.Change
	outcomes map[plan.Identity]Outcome
	// sent holds the changes that the cloud may have carried out.
	sent     []plan.Change
	progress *plan.Progress

	// rounds counts the rounds, and stalls those of them that got nowhere.
	rounds, stalls int
	// behind is set if the last read did not show a change that was made.
	behind bool
	// retry holds why the last round got nowhere, and obstacle a write that will fail again unless something has changed.
	retry, obstacle error
	// ending is set once the job only puts back rules that have vanished. It is the failure with which it then ends.
	ending *Failure
}

var anotherWriter = &Failure{AnotherWriter, errors.New("another writer is at work: changes of this run were undone, " +
	"so it put back what it could and removed nothing more; find out which spec is right, and sync that one")}

// converge carries out the plans. After each round of writes it reads, plans and judges again, until nothing is left.
// That is what makes it safe to race other writers, and to lose a reply.
func (p *pass) converge(ctx context.Context) {
	each(p.accounts, maxAccounts, func(_ int, a *account) {
		active := slices.DeleteFunc(slices.Clone(a.jobs), func(j *job) bool { return !j.runnable() })
		for _, j := range active {
			j.takeUp()
		}
		wait := &backoff.ExponentialBackOff{
			InitialInterval:     50 * time.Millisecond,
			RandomizationFactor: 0.5,
			Multiplier:          2,
			MaxInterval:         20 * time.Second,
		}
		for len(active) > 0 {
			p.round(ctx, a, active)
			active = p.review(ctx, a, active, wait)
		}
	})
}

// takeUp lists the changes of the job's latest plan, and marks those that it no longer has as done: by us, or by a run
// that raced ours.
func (j *job) takeUp() {
	if j.outcomes == nil {
		j.first = j.plan
		j.outcomes = map[plan.Identity]Outcome{}
		j.progress = plan.NewProgress()
	}
	j.behind = false
	left := map[plan.Identity]bool{}
	for _, c := range j.plan.Changes() {
		id := c.Identity()
		outcome, known := j.outcomes[id]
		if !known {
			j.changes = append(j.changes, c)
		}
		if outcome == Done {
			j.behind = true
			j.retry = cmp.Or(j.retry, errors.New("a change that was made does not show"))
		}
		left[id] = true
		j.outcomes[id] = NotDone
	}
	for id := range j.outcomes {
		if !left[id] {
			j.outcomes[id] = Done
		}
	}
}

// round writes each job's plan once. A job waits a round if an earlier one is writing a target that they share.
func (p *pass) round(ctx context.Context, a *account, active []*job) {
	if ctx.Err() != nil {
		return
	}
	busy := map[rule.Ref]bool{}
	var now []*job
	for _, j := range active {
		changes := j.next.Changes()
		if slices.ContainsFunc(changes, func(c plan.Change) bool { return busy[c.Target.Place()] }) {
			continue
		}
		for _, c := range changes {
			busy[c.Target.Place()] = true
		}
		now = append(now, j)
	}
	if err := p.recorder.announce(ctx, a, now); err != nil {
		fail(active, failure(RecordFailed, fmt.Errorf("%w; nothing is written without a record", err)))
		return
	}
	p.write(ctx, a.driver, now)
}

// review reads again, and returns the jobs that have more to do.
func (p *pass) review(ctx context.Context, a *account, active []*job, wait backoff.BackOff) []*job {
	active = slices.DeleteFunc(active, func(j *job) bool { return !j.goesOn() })
	if len(active) == 0 {
		return nil
	}
	if slices.ContainsFunc(active, (*job).needsTime) {
		select {
		case <-ctx.Done():
		case <-time.After(wait.NextBackOff()):
		}
	}
	// Rules follow new groups, so then the quota is read beside them.
	why := afterWriting
	written := make([]plan.Plan, len(active))
	for i, j := range active {
		written[i] = j.next
		if slices.ContainsFunc(j.next, func(e plan.Edit) bool { return e.Target.ID == "" }) {
			why = afterCreating
		}
	}
	err := p.read(ctx, a, active, why)
	if err == nil && why == afterCreating && slices.ContainsFunc(active, func(j *job) bool { return j.plan.Empty() }) {
		err = p.read(ctx, a, active, afterWriting) // For that job there is no next read.
	}
	if ctx.Err() != nil {
		fail(active, interrupted)
	} else if err != nil {
		for _, j := range active {
			j.failure = cmp.Or(j.ending, failure(ReadFailed, fmt.Errorf("checking the result: %w", err)))
		}
	}

	for i, j := range active {
		if j.failure == nil {
			j.chooseNext(written[i])
		}
	}
	p.judge(ctx, a, active)
	for _, j := range active {
		if j.ending != nil && j.failure == nil {
			p.keepSomeoneIn(ctx, a, j)
		}
		j.endIfStuck()
	}
	return slices.DeleteFunc(active, func(j *job) bool { return !j.runnable() })
}

// needsTime reports whether to wait before the next read. Putting rules back does not wait for reads that lag.
func (j *job) needsTime() bool { return j.retry != nil || j.behind && j.ending == nil }

// goesOn reports whether to read again after a round. A job whose write failed does so once more if it has removed
// something, since another writer may have removed the rest.
func (j *job) goesOn() bool {
	if j.failure != nil && j.failure.Reason == WriteFailed && j.ending == nil && j.progress.HasRemoved() {
		j.ending, j.failure = j.failure, nil
	}
	return j.failure == nil
}

// chooseNext takes stock of a new plan, and picks the part of it to write.
func (j *job) chooseNext(written plan.Plan) {
	if j.ending == nil && j.progress.Contested(j.plan) {
		j.ending = anotherWriter
	}
	j.takeUp()
	if j.retry != nil {
		j.stalls++
	}
	if j.ending == nil && j.obstacle != nil && j.plan.Repeats(written) {
		j.ending = failure(WriteFailed, j.obstacle)
	}
	switch {
	case j.ending == nil:
	case j.task.onlyGrants:
		j.failure = j.ending
	default:
		j.next = j.progress.PutBack(j.plan)
	}
}

// keepSomeoneIn takes the job's own removals back if a guard stops it from putting its rules back, and a list would
// otherwise admit no one.
func (p *pass) keepSomeoneIn(ctx context.Context, a *account, j *job) {
	if len(j.refusals) > 0 && policy.Shut(j.plan) {
		j.next = j.progress.TakeBack(j.plan)
		p.judge(ctx, a, []*job{j})
	}
}

// endIfStuck ends a job that has put back all that it can, or that has had all its rounds.
func (j *job) endIfStuck() {
	// A job that is putting rules back gets a few rounds more, since the last round may have been what shut a list.
	const spareRounds = 3
	switch {
	case j.failure != nil:
	case j.ending != nil && (!j.runnable() || j.rounds >= maxRounds+spareRounds):
		j.failure = j.ending
	case j.ending != nil || !j.runnable() || j.rounds < maxRounds:
	case j.retry != nil && !j.hasFought():
		j.failure = failure(WriteFailed, fmt.Errorf("gave up after %d tries: %w", j.rounds, j.retry))
	default:
		j.failure = failure(AnotherWriter, fmt.Errorf("gave up after %d tries: another writer keeps changing the rules", j.rounds))
	}
}

// hasFought reports whether the rounds went to another writer: a change was undone, or most rounds did their work and
// still left more. The last round alone cannot tell, since in a fight any round may meet a conflict.
func (j *job) hasFought() bool { return j.progress.WasUndone() || j.stalls <= j.rounds/2 }
