// Package engine is the one pass that makes firewalls match their specs: load, read, plan, judge, record, write, and
// read again until nothing is left. It decides order and concurrency, and never what changes. It keeps nothing between
// calls and prints nothing.
package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// freshFor is how long after a read its plan may still be written. An older plan is made again first.
const freshFor = 10 * time.Second

// Engine holds what a pass needs from outside.
type Engine struct {
	// Connect logs in. It is called for every pass, so it should remember its logins.
	Connect func(context.Context, cloud.Account) (cloud.Driver, error)
	// Complete, if set, fills in what an account leaves to the caller's settings.
	Complete func(cloud.Account) cloud.Account
	Journal  journal.Store
	Now      func() time.Time
	// Trust applies to every spec.
	Trust Trust
	// Policy, if set, binds every pass.
	Policy *access.Policy
}

// WriteOptions serve the methods that write. Any of the functions may be nil.
type WriteOptions struct {
	Author journal.Author
	// Planned is given the first plans, before anything is asked or written.
	Planned func([]Proposal)
	// Progress is told how many changes have just been made. It must be safe for concurrent use.
	Progress func(done int)
}

// Run is what became of a pass that could write.
type Run struct {
	Results []Result
	// Record is nil unless something may have been written. Location then leads to it.
	Record   *journal.Run
	Location string
	// Warnings are problems that changed no cluster's state.
	Warnings []error
}

// ErrDeclined means that the first plan was not confirmed.
var ErrDeclined = errors.New("nothing was written")

// Plan says what a sync would do. It never writes.
func (e *Engine) Plan(ctx context.Context, work Work) ([]Proposal, error) {
	return e.Check(ctx, work, nil)
}

// Check says what Apply would do. It never writes.
func (e *Engine) Check(ctx context.Context, work Work, approval *Approval) ([]Proposal, error) {
	p, err := e.start(ctx, work, WriteOptions{}, approval)
	if err != nil {
		return nil, err
	}
	p.survey(ctx, onlyReading)
	return p.proposals(), ctx.Err()
}

// Sync plans, and writes whatever no guard stops.
func (e *Engine) Sync(ctx context.Context, work Work, options WriteOptions) (*Run, error) {
	return e.Apply(ctx, work, nil, options)
}

// Apply is Sync, held to an approval if there is one. A cluster is refused if its account or spec differs from the approved one, or if
// it needs a change that is not in it.
func (e *Engine) Apply(ctx context.Context, work Work, approval *Approval, options WriteOptions) (*Run, error) {
	p, err := e.planToWrite(ctx, work, options, approval)
	if err != nil {
		return nil, err
	}
	p.refreshIfStale(ctx)
	p.converge(ctx)
	return p.finish(ctx), nil
}

// Confirm asks someone to approve plans. It is called first with no surprises, about the plans that Planned was given,
// and then whenever clusters turn out to need what was not approved.
type Confirm func(surprises []Surprise) bool

// Surprise is a cluster that is no longer as it was approved.
type Surprise struct {
	Proposal
	// SpecChanged means that its spec or its account is another. Otherwise its firewall has changed.
	SpecChanged bool
	// New holds the changes that are left to make and were not approved.
	New []plan.Change
}

// Ask is Sync with someone's approval. Since an answer takes time, it reads the specs and the cloud again after each.
func (e *Engine) Ask(ctx context.Context, work Work, confirm Confirm, options WriteOptions) (*Run, error) {
	p, err := e.planToWrite(ctx, work, options, nil)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(p.jobs, (*job).runnable) {
		return p.finish(ctx), nil
	}
	if !confirm(nil) {
		return &Run{Results: p.results()}, ErrDeclined
	}
	for _, j := range p.jobs {
		j.approve()
	}
	for {
		p.refresh(ctx)
		if p.surprises() == nil {
			p.converge(ctx)
		}
		surprises := p.surprises()
		if surprises == nil {
			return p.finish(ctx), nil
		}
		p.answer(confirm(surprises))
	}
}

// planToWrite makes the first plans of a pass that may write.
func (e *Engine) planToWrite(ctx context.Context, work Work, options WriteOptions, approval *Approval) (*pass, error) {
	p, err := e.start(ctx, work, options, approval)
	if err != nil {
		return nil, err
	}
	p.survey(ctx, beforeWriting)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if options.Planned != nil {
		options.Planned(p.proposals())
	}
	return p, nil
}

// Inspection is a cluster as it is in the cloud. The other fields are set unless the proposal has failed.
type Inspection struct {
	Proposal
	Cluster *spec.Cluster
	policy.View
	// Caller names the login that read the cluster, which may take a call.
	Caller func(context.Context) string
}

// Inspect reads clusters for someone who wants to know who gets in. It takes specs with invalid entries, resolves every
// listed source, and consults no guard.
func (e *Engine) Inspect(ctx context.Context, specs Specs) ([]Inspection, error) {
	p, err := e.start(ctx, inspecting{specs}, WriteOptions{}, nil)
	if err != nil {
		return nil, err
	}
	p.survey(ctx, onlyInspecting)
	callers := map[*job]func(context.Context) string{}
	for _, a := range p.accounts {
		for _, j := range a.jobs {
			callers[j] = func(ctx context.Context) string { return a.driver.Caller(ctx) }
		}
	}
	inspections := make([]Inspection, len(p.jobs))
	p.onAllCores(func(i int, j *job) {
		inspections[i] = Inspection{Proposal: j.proposal(), Cluster: j.task.cluster, View: j.view(j.plan), Caller: callers[j]}
	})
	return inspections, ctx.Err()
}
