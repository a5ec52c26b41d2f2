package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
)

// purpose is why the cloud is read.
type purpose int

const (
	// onlyInspecting resolves every listed source, and consults no guard.
	onlyInspecting purpose = iota
	onlyReading
	// afterWriting is onlyReading for a pass that has read before, so the driver may use what it has cached.
	afterWriting
	// beforeWriting also has the driver fetch, beside the rules, what a write will need.
	beforeWriting
	// afterCreating is beforeWriting for groups that have just been created. It leaves their hosts to the next read.
	afterCreating
)

// survey logs in once per account, reads the clusters of each together, and plans and judges them. It writes nothing.
func (p *pass) survey(ctx context.Context, why purpose) {
	for _, j := range p.jobs {
		p.bind(j, why)
	}
	p.groupByAccount()
	each(p.accounts, maxAccounts, func(_ int, a *account) {
		var err error
		if a.driver, err = p.Connect(ctx, a.login); err != nil {
			fail(a.jobs, failure(LoginFailed, err))
			return
		}
		if err := p.read(ctx, a, a.jobs, why); err != nil {
			fail(a.jobs, failure(ReadFailed, err))
			return
		}
		if why == onlyInspecting {
			return
		}
		var wg sync.WaitGroup
		wg.Go(func() { p.lookBack(ctx, a.jobs) })
		p.judge(ctx, a, a.jobs)
		wg.Wait()
	})
	failRivals(p.jobs)
}

func (p *pass) groupByAccount() {
	p.accounts = nil
	byLogin := map[cloud.Account]*account{}
	for _, j := range p.jobs {
		j.failure = cmp.Or(j.failure, j.task.failure)
		if j.failure != nil {
			continue
		}
		if p.Complete != nil {
			j.task.account = p.Complete(j.task.account)
		}
		a := byLogin[j.task.account]
		if a == nil {
			a = &account{login: j.task.account}
			byLogin[a.login] = a
			p.accounts = append(p.accounts, a)
		}
		a.jobs = append(a.jobs, j)
	}
}

// read reads the cloud for some of an account's jobs, and plans them. Only a failed read is an error.
func (p *pass) read(ctx context.Context, a *account, jobs []*job, why purpose) error {
	r := reader{driver: a.driver, jobs: jobs}
	if err := r.first(ctx, why); err != nil {
		return err
	}
	err := r.more(ctx, func(j *job) cloud.Query {
		j.followUp = j.task.placer.FollowUp(r.snapshot)
		q := j.followUp
		if why == afterCreating {
			q.Hosts = nil
		}
		return q
	})
	if err != nil {
		return err
	}

	for _, j := range jobs {
		layout, err := j.task.placer.Layout(r.snapshot, j.task.options)
		j.snapshot = r.snapshot
		j.identity = r.snapshot.Identity
		j.layout = layout
		j.failure = failure(WrongLayout, err)
		p.checkTies(j)
		j.plan, j.next, j.refusals, j.withheld = nil, nil, nil, false
	}
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.failure != nil })
	now := p.Now()
	a.plan(jobs, now)

	r.jobs = jobs
	err = r.more(ctx, func(j *job) cloud.Query {
		if why == onlyInspecting {
			return cloud.Query{Lists: policy.Needs(j.view(j.plan), true)}
		}
		return cloud.Query{Lists: append(j.task.judge.needs(j.view(j.plan)), j.policyNeeds()...)}
	})
	if len(r.snapshot.Lists) > 0 { // Whether a rule is too wide to be kept depends on its addresses.
		a.plan(jobs, now)
	}
	for _, j := range jobs {
		var findings []finding.Finding
		all := len(j.plan.Changes())
		j.plan, findings = j.task.judge.withhold(j.view(j.plan))
		j.withheld = findings != nil
		j.leftOver = !j.withheld && len(j.plan.Changes()) < all
		j.forbid(why)
		j.next = j.plan
		j.layout.Findings = append(j.layout.Findings, findings...)
	}
	a.readAt = p.Now()
	return err
}

// plan plans some of the account's jobs from their layouts.
func (a *account) plan(jobs []*job, now time.Time) {
	var neighbours plan.Neighbours
	for _, j := range a.jobs {
		neighbours.Add(j.task.ref.Name, j.layout.Claims)
	}
	for _, j := range jobs {
		// The clock stops once a grant is being written. If it ended midway, that would look like another writer's work.
		giving := j.outcomes != nil && j.task.exceptions.Grants.Give != nil
		if j.task.cluster != nil && !giving { // A reversal leaves grants to the next sync.
			j.task.exceptions.Grants.Now = now
		}
		j.plan = plan.Compute(neighbours.Spare(j.layout.Claims), j.task.exceptions)
	}
}

func (j *job) view(p plan.Plan) policy.View {
	return policy.View{Layout: &j.layout, Plan: p, Snapshot: j.snapshot}
}

// reader builds one snapshot for several jobs, with one call of the driver for each step.
type reader struct {
	driver   cloud.Driver
	jobs     []*job
	asked    cloud.Asked
	snapshot *cloud.Snapshot
}

func (r *reader) query(of func(*job) cloud.Query) cloud.Query {
	var q cloud.Query
	for _, j := range r.jobs {
		q.Add(of(j))
	}
	return r.asked.New(q)
}

// first also asks what the jobs had to follow up the last time, which saves them doing so again.
func (r *reader) first(ctx context.Context, why purpose) (err error) {
	q := r.query(func(j *job) cloud.Query {
		q := j.task.placer.Query()
		q.Add(j.followUp)
		return q
	})
	q.BeforeWriting = why == beforeWriting || why == afterCreating
	q.Fresh = why != afterWriting
	r.snapshot, err = r.driver.Read(ctx, q)
	return err
}

// more reads until the jobs ask for nothing new.
func (r *reader) more(ctx context.Context, of func(*job) cloud.Query) error {
	for q := r.query(of); !q.Empty(); q = r.query(of) {
		answer, err := r.driver.Read(ctx, q)
		if err != nil {
			return err
		}
		r.snapshot.Merge(answer)
	}
	return nil
}

// judge has every guard judge what the jobs are to write next. Clusters that share a quota use it up in order.
func (p *pass) judge(ctx context.Context, a *account, jobs []*job) {
	taken := map[string]int{}
	for _, j := range jobs {
		if j.failure != nil {
			continue
		}
		refusals, err := j.task.judge.guards(j.view(j.next))
		j.refusals = append(j.policyRefusals(), refusals...)
		j.failure = failure(InvalidSpec, err)
		if j.failure != nil {
			continue
		}
		j.checkApproval()
		if j.task.reportOnly || !adds(j.next) {
			continue
		}
		quotas := a.driver.Quotas(ctx, j.next)
		for _, q := range quotas {
			q.Used += taken[q.What]
			if refusal, over := policy.OverQuota(q, p.work.overrides().RemoveFirst); over {
				j.refusals = append(j.refusals, refusal)
			}
		}
		for _, q := range quotas {
			if j.runnable() {
				taken[q.What] += q.Adds
			}
		}
	}
}

func adds(p plan.Plan) bool {
	return slices.ContainsFunc(p, func(e plan.Edit) bool {
		return slices.ContainsFunc(e.Changes, func(c plan.Change) bool { return c.Kind.Action() != plan.Remove })
	})
}

// lookBack finds the last run of each cluster that a spec is about to add to. It only informs, so it cannot fail.
func (p *pass) lookBack(ctx context.Context, jobs []*job) {
	each(jobs, maxNotes, func(_ int, j *job) {
		if j.task.cluster == nil || j.lastRun != nil || !adds(j.plan) {
			return
		}
		key := journal.KeyOf(j.task.ref, j.identity)
		if last, _ := p.Journal.Last(ctx, key); last != nil && last.Entry(key) != nil {
			j.lastRun = last
			j.removals = last.Entry(key).Removals()
		}
	})
}

// failRivals stops clusters that would each undo the other's work.
func failRivals(all []*job) {
	byAccount := map[cloud.Identity][]*job{}
	for _, j := range all {
		byAccount[j.identity] = append(byAccount[j.identity], j)
	}
	for _, jobs := range byAccount {
		plans := make([]plan.Plan, len(jobs))
		for i, j := range jobs {
			plans[i] = j.plan
		}
		for i, rivalry := range plan.Rivals(plans) {
			rival := jobs[rivalry.Rival].task.ref
			jobs[i].failure = failure(RivalSpec, fmt.Errorf("%s (%s) wants other rules in %s %s; make the two agree, or leave one out",
				rival.Name, rival.Location, rivalry.Target.Kind, rivalry.Target.Name))
		}
	}
}
