package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

const (
	// maxAccounts bounds the accounts that are worked on at once.
	maxAccounts = 8
	// maxNotes bounds the clusters that are looked up in the record at once, and the specs that are marked at once.
	maxNotes = 32
)

// pass is one call of the engine.
type pass struct {
	*Engine
	work     Work
	options  WriteOptions
	jobs     []*job
	accounts []*account
	recorder *recorder
}

// account is the jobs that share a login.
type account struct {
	login  cloud.Account
	driver cloud.Driver
	jobs   []*job
	readAt time.Time
}

// job is one task's way through a pass.
type job struct {
	task *task

	// These come from the latest read. next is the part of the plan that is to be written, which is usually all of it.
	snapshot   *cloud.Snapshot
	followUp   cloud.Query
	identity   cloud.Identity
	layout     spec.Layout
	plan, next plan.Plan
	refusals   []policy.Refusal
	failure    *Failure
	// withheld means that the plan lacks changes that could not be judged.
	withheld bool
	// leftOver means that a sync would make changes that the plan lacks.
	leftOver bool

	// approved holds the approvals that may be this cluster's. It is nil if anything may be written.
	approved []approved
	// asked means that the approval came from a prompt, and not from a saved plan.
	asked bool

	// lastRun is the last run on record that changed the cluster, if that was looked up, and removals what it took away.
	lastRun  *journal.Run
	removals journal.Removals

	bound
	writing
}

// runnable reports whether the job has changes and nothing stands in their way.
func (j *job) runnable() bool {
	return j.failure == nil && len(j.refusals) == 0 && !j.task.reportOnly && !j.next.Empty()
}

func (e *Engine) start(ctx context.Context, work Work, options WriteOptions, approval *Approval) (*pass, error) {
	tasks, err := work.tasks(ctx, e)
	if err != nil {
		return nil, err
	}
	p := &pass{Engine: e, work: work, options: options}
	p.recorder = &recorder{pass: p}
	for _, t := range tasks {
		p.jobs = append(p.jobs, &job{task: t})
	}
	if approval != nil {
		return p, approval.assign(p.jobs)
	}
	return p, nil
}

// refresh loads the specs and reads the cloud again. It takes up no cluster that has appeared since.
func (p *pass) refresh(ctx context.Context) {
	tasks, err := p.work.tasks(ctx, p.Engine)
	if err != nil {
		err = fmt.Errorf("reading the spec again: %w", err)
	}
	current := map[spec.Ref][]*task{}
	for _, t := range tasks {
		current[t.ref] = append(current[t.ref], t)
	}
	for _, j := range p.jobs {
		var now *task
		if same := current[j.task.ref]; len(same) > 0 {
			now, current[j.task.ref] = same[0], same[1:]
		}
		switch {
		case j.failure != nil:
		case now == nil:
			j.failure = failure(InvalidSpec, cmp.Or(err, errors.New("its spec has gone since the plan was made")))
		case now.failure != nil:
			j.failure = now.failure
		default:
			j.task = now
		}
	}
	p.survey(ctx, beforeWriting)
	for _, j := range p.jobs {
		if j.failure == nil && j.outcomes != nil {
			j.takeUp()
		}
	}
}

// refreshIfStale refreshes if a slow account or a slow reader of our output has let a plan grow old.
func (p *pass) refreshIfStale(ctx context.Context) {
	if slices.ContainsFunc(p.accounts, func(a *account) bool {
		return slices.ContainsFunc(a.jobs, (*job).runnable) && p.Now().Sub(a.readAt) > freshFor
	}) {
		p.refresh(ctx)
	}
}

func (p *pass) proposals() []Proposal {
	proposals := make([]Proposal, len(p.jobs))
	p.onAllCores(func(i int, j *job) { proposals[i] = j.proposal() })
	return proposals
}

func (p *pass) results() []Result {
	results := make([]Result, len(p.jobs))
	p.onAllCores(func(i int, j *job) { results[i] = j.result() })
	return results
}

// onAllCores is for work that makes no calls, such as working out findings.
func (p *pass) onAllCores(work func(int, *job)) { each(p.jobs, runtime.GOMAXPROCS(0), work) }

// finish completes the record, and tells the source which specs are now live.
func (p *pass) finish(ctx context.Context) *Run {
	run := &Run{Results: p.results()}
	warnings := make([]error, len(p.jobs))
	var wg sync.WaitGroup
	wg.Go(func() { p.recorder.close(context.WithoutCancel(ctx), run) })
	each(p.jobs, maxNotes, func(i int, j *job) {
		if j.matches() && !j.withheld && ctx.Err() == nil {
			warnings[i] = p.work.synced(ctx, j.task)
		}
	})
	wg.Wait()
	run.Warnings = slices.DeleteFunc(append(run.Warnings, warnings...), func(err error) bool { return err == nil })
	return run
}

// matches reports whether nothing is left to change.
func (j *job) matches() bool { return j.failure == nil && len(j.refusals) == 0 && j.plan.Empty() }

// each works on several items at once.
func each[T any](items []T, atOnce int, work func(int, T)) {
	var g errgroup.Group
	g.SetLimit(atOnce)
	for i, item := range items {
		g.Go(func() error {
			work(i, item)
			return nil
		})
	}
	_ = g.Wait() // Failures are kept in the jobs.
}

// fail ends the jobs that have not ended yet.
func fail(jobs []*job, f *Failure) {
	for _, j := range jobs {
		j.failure = cmp.Or(j.failure, f)
	}
}
