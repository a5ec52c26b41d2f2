// Package watch keeps firewalls true all the time. It decides when the engine runs and for which clusters, and tells
// people what came of it. It never decides a change.
package watch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/source"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Enforce says what a watcher may write.
type Enforce string

// The levels.
const (
	None   Enforce = "none"
	Grants Enforce = "grants"
	All    Enforce = "all"
)

// Source is where the specs are. source.Selection implements it.
type Source interface {
	Follow(ctx context.Context, interval time.Duration, report func(source.Update) (again bool))
	MarkApplied(context.Context, *spec.Cluster) error
}

// Watcher runs the engine whenever clusters are due: after an edit, at each interval, and when a grant ends.
type Watcher struct {
	Source Source
	// Engine is copied for each pass, which gets the current policy and record.
	Engine engine.Engine
	// Forget drops a login that has failed.
	Forget func(cloud.Account)
	// PolicyFile is followed, unless it is nil.
	PolicyFile *access.File
	// OpenRecord is called again after the record has been down.
	OpenRecord func(context.Context) (journal.Store, error)
	Author     journal.Author
	Enforce    Enforce
	CloseWorld bool
	Interval   time.Duration

	Log     *slog.Logger
	Metrics *Metrics
	// Firewalls is nil if there is no API server to show the clusters in.
	Firewalls *Firewalls

	// mu guards the Engine's policy and record, and all below.
	mu       sync.Mutex
	clusters map[key]*cluster
	// identities holds where each login has been seen to lead.
	identities map[cloud.Account]cloud.Identity
	busy       map[lane]bool
	// problems holds the text of each lasting problem that has been logged.
	problems map[string]string
	wake     chan struct{}
}

const (
	// passPatience bounds a pass, so that an account that hangs gets its turn again.
	passPatience = 15 * time.Minute
	// stopPatience is how long the passes under way may go on after the watcher is told to stop.
	stopPatience = 20 * time.Second
)

// Start watches until the context ends, and then lets the passes under way finish.
func (w *Watcher) Start(ctx context.Context) error {
	w.clusters = map[key]*cluster{}
	w.identities = map[cloud.Account]cloud.Identity{}
	w.busy = map[lane]bool{}
	w.problems = map[string]string{}
	w.wake = make(chan struct{}, 1)
	w.Log.Info("watching", "enforce", w.Enforce, "interval", w.Interval.String())

	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, cancel) })
	defer w.Firewalls.start(lingering, w.Interval)()
	defer w.showStop()
	if w.PolicyFile != nil {
		w.takePolicy(w.Engine.Policy, nil)
		w.PolicyFile.Changed = w.takePolicy
		go w.PolicyFile.Follow(ctx)
	}

	var passes sync.WaitGroup
	defer passes.Wait()
	go w.Source.Follow(ctx, w.Interval, func(u source.Update) bool { return ctx.Err() == nil && w.update(u) })
	for ctx.Err() == nil {
		batches, nextGrant := w.takeDue()
		for _, b := range batches {
			passes.Go(func() { w.run(lingering, b) })
		}
		select {
		case <-ctx.Done():
		case <-w.wake:
		case <-time.After(nextGrant):
		}
	}
	return nil
}

// takePolicy judges every cluster by a new policy. After an error, the last good one stays.
func (w *Watcher) takePolicy(policy *access.Policy, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.wakeUp()
	w.problem("policy", err)
	if err != nil {
		return
	}
	w.Engine.Policy = policy
	for _, c := range w.clusters {
		c.due = true
	}
}

// showStop takes back every Ready, since no one is left to keep it true.
func (w *Watcher) showStop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.clusters {
		w.Firewalls.edit(c, showNotWatched)
	}
}

func (w *Watcher) wakeUp() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// problem logs a problem when it starts or changes, and when it ends.
func (w *Watcher) problem(what string, err error) {
	switch {
	case err == nil && w.problems[what] != "":
		delete(w.problems, what)
		w.Log.Info("recovered", "what", what)
	case err != nil && w.problems[what] != err.Error():
		w.problems[what] = err.Error()
		w.Log.Error("failing", "what", what, "error", err.Error())
	}
	w.Metrics.setFailing(what, err != nil)
}
