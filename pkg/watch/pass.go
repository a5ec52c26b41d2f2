package watch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// pass is one run of the engine over some clusters. It is the engine's source for them.
type pass struct {
	*Watcher
	engine   engine.Engine
	clusters []*cluster
	// read holds each cluster's spec as the engine last loaded it.
	read []seen
	// fromLastGood replaces each faulty spec with the last one that was not.
	fromLastGood bool
}

// seen is a spec at one time.
type seen struct {
	spec.Reading
	version string
}

// Load implements engine.Source. The engine calls it again if its plan has grown old.
func (p *pass) Load(context.Context) ([]spec.Reading, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.read = make([]seen, len(p.clusters))
	readings := make([]spec.Reading, len(p.clusters))
	for i, c := range p.clusters {
		c.passBegan, c.onLastGood = time.Now(), false
		readings[i] = c.reading
		if p.fromLastGood && c.hasTurnedFaulty() {
			readings[i] = c.lastGood
		}
		if !c.usable() || p.Watcher.clusters[c.key] != c {
			readings[i].Err = errors.New("its spec is changing, or cannot be read")
		}
		p.read[i] = seen{readings[i], c.version}
	}
	return readings, nil
}

// MarkApplied implements engine.Source.
func (p *pass) MarkApplied(ctx context.Context, c *spec.Cluster) error {
	return p.Source.MarkApplied(ctx, c)
}

func (w *Watcher) run(ctx context.Context, b batch) {
	ctx, cancel := context.WithTimeout(ctx, passPatience)
	defer cancel()

	p := &pass{Watcher: w, clusters: b.clusters}
	err := p.prepare(ctx)
	// Two logins may lead to one account, and their clusters be rivals. So the first pass of a login only reads.
	mayWrite := b.lane.identity != cloud.Identity{}
	var proposals []engine.Proposal
	switch {
	case err != nil:
	case mayWrite && w.Enforce == All:
		proposals, err = p.sync(ctx)
	default:
		proposals, err = p.check(ctx)
	}
	if err == nil && mayWrite && w.Enforce != None {
		err = cmp.Or(p.endGrants(ctx, proposals), p.endGrantsOfFaultySpecs(ctx))
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.wakeUp()
	delete(w.busy, b.lane)
	w.Metrics.passes.Inc()
	for i, c := range p.clusters {
		if err != nil {
			w.conclude(c, c.version, engine.Proposal{State: engine.Failed, Failure: &engine.Failure{Reason: engine.Interrupted, Err: err}})
			continue
		}
		if p.read[i].Err == nil && proposals[i].Failure == nil {
			c.lastGood = p.read[i].Reading
		}
		w.conclude(c, p.read[i].version, proposals[i])
		c.due = c.due || !mayWrite && w.Enforce != None && len(proposals[i].Changes) > 0 && w.laneOf(c) != b.lane
	}
}

// prepare gives the pass its own copy of the engine.
func (p *pass) prepare(ctx context.Context) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Engine.Journal == nil {
		p.Engine.Journal, err = p.OpenRecord(context.WithoutCancel(ctx))
	}
	p.engine = p.Engine
	return err
}

func (p *pass) work() engine.Specs {
	return engine.Specs{Source: p, CloseWorld: p.CloseWorld, FindOpen: true, Veto: p.veto}
}

// check writes nothing to the cloud. It still notes which specs are live, so that the webhook's warnings end.
func (p *pass) check(ctx context.Context) ([]engine.Proposal, error) {
	proposals, err := p.engine.Plan(ctx, p.work())
	for i, proposal := range proposals {
		if !proposal.Matches {
			continue
		}
		if err := p.MarkApplied(ctx, p.read[i].Cluster); err != nil {
			p.Log.Warn("setting "+spec.LastApplied, "cluster", proposal.Name, "namespace", proposal.Namespace, "error", err.Error())
		}
	}
	return proposals, err
}

func (p *pass) sync(ctx context.Context) ([]engine.Proposal, error) {
	results, err := p.write(ctx, p.work())
	proposals := make([]engine.Proposal, len(results))
	for i, r := range results {
		proposals[i] = r.Proposal
		proposals[i].Changes = changesWith(r, func(outcome engine.Outcome) bool { return outcome != engine.Done })
	}
	return proposals, err
}

// changesWith returns the changes of a result whose outcome passes a test.
func changesWith(r engine.Result, keep func(engine.Outcome) bool) []plan.Change {
	var changes []plan.Change
	for i, c := range r.Changes {
		if r.Outcomes == nil && keep(engine.NotDone) || r.Outcomes != nil && keep(r.Outcomes[i]) {
			changes = append(changes, c)
		}
	}
	return changes
}

// endGrants removes the grants that have ended and are still there, also where a guard stops the rest of a sync. It
// then judges the clusters again.
func (p *pass) endGrants(ctx context.Context, proposals []engine.Proposal) error {
	hasEnded := func(proposal engine.Proposal) bool {
		ends := slices.ContainsFunc(proposal.Changes, func(c plan.Change) bool { return c.Grant == plan.EndsGrant })
		return ends && !proposal.ReportOnly && proposal.Failure == nil
	}
	if !slices.ContainsFunc(proposals, hasEnded) {
		return nil
	}

	results, err := p.write(ctx, engine.Grants{Source: p})
	if err != nil {
		return err
	}
	judged, err := p.check(ctx)
	copy(proposals, judged)
	for i, r := range results {
		if r.Failure != nil {
			proposals[i] = r.Proposal
		}
	}
	return err
}

func (c *cluster) hasTurnedFaulty() bool {
	isInvalid := func(f finding.Finding) bool { return f.ID == finding.InvalidEntry }
	faulty := c.reading.Err != nil || slices.ContainsFunc(c.reading.Cluster.Findings, isInvalid)
	return faulty && c.lastGood.Cluster != nil
}

// endGrantsOfFaultySpecs keeps a typo in a spec from holding the cluster's grants open. It writes nothing else.
func (p *pass) endGrantsOfFaultySpecs(ctx context.Context) error {
	p.mu.Lock()
	needed := slices.ContainsFunc(p.clusters, (*cluster).hasTurnedFaulty)
	p.mu.Unlock()
	if !needed {
		return nil
	}

	earlier := *p
	earlier.fromLastGood = true
	results, err := earlier.write(ctx, engine.Grants{Source: &earlier})

	p.mu.Lock()
	defer p.mu.Unlock()
	for i, r := range results {
		if c := p.clusters[i]; r.Failure == nil {
			c.grantEnds = firstEnd(r.Grants, c.passBegan)
			c.onLastGood = c.hasTurnedFaulty()
		}
	}
	return err
}

// write runs work that writes, and tells people of each change.
func (p *pass) write(ctx context.Context, work engine.Work) ([]engine.Result, error) {
	run, err := p.engine.Sync(ctx, work, engine.WriteOptions{Author: p.Author, Planned: p.warnBeforeWriting})
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, warning := range run.Warnings {
		p.Log.Warn("after a pass", "error", warning.Error())
		p.Engine.Journal = nil // A shared record that has been down stays given up on until it is opened again.
	}
	for i, r := range run.Results {
		// A write with no clear answer may have closed a hole too.
		if done := changesWith(r, func(outcome engine.Outcome) bool { return outcome != engine.NotDone }); done != nil {
			p.tellChanges(p.clusters[i], p.read[i].version, done, run.Record)
		}
	}
	return run.Results, nil
}

// warnBeforeWriting tells of the lists that are about to be replaced. After the write, no plan shows that any more.
func (p *pass) warnBeforeWriting(proposals []engine.Proposal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, proposal := range proposals {
		if len(proposal.Replaced) > 0 {
			p.tellReplaced(p.clusters[i], proposal.Replaced)
		}
	}
}

// conclude takes in what a pass has found for a version of a cluster's spec.
func (w *Watcher) conclude(c *cluster, version string, p engine.Proposal) {
	login := w.loginOf(c)
	if p.Account.ID != "" {
		w.identities[login] = p.Account
	}
	if p.Failure != nil && (p.Failure.Reason == engine.LoginFailed || p.Failure.Reason == engine.ReadFailed) {
		w.Forget(login)
	}
	if p.Failure == nil || p.Targets != nil || c.targets == nil {
		c.targets = append([]rule.Ref{}, p.Targets...)
	}
	if p.Failure == nil {
		c.grantEnds = firstEnd(p.Grants, c.passBegan)
	}
	if p.Matches {
		c.matched = version
	}

	// A verdict on a spec that has changed since would pass for one on the edit.
	if w.clusters[c.key] == c && c.version == version && c.usable() {
		w.backOff(c, p.Failure != nil && !c.onLastGood) // A typo must not delay the look for new grants.
		w.tell(c, p)
	}
}

// firstEnd returns when the first grant ends that was live when a pass began, or no time.
func firstEnd(grants []plan.Grant, began time.Time) time.Time {
	var first time.Time
	for _, g := range grants {
		// One that had ended is in a group that another cluster shares, and waking again would not remove it.
		if g.Until.After(began) && (first.IsZero() || g.Until.Before(first)) {
			first = g.Until
		}
	}
	return first
}
