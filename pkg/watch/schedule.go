package watch

import (
	"cmp"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// maxBackOff bounds the wait of a cluster that keeps failing.
const maxBackOff = 15 * time.Minute

// lane is an account. It has one pass at a time, and waits for no other. Until a login has been seen to lead to an
// account, the login stands for it.
type lane struct {
	login    cloud.Account
	identity cloud.Identity
}

func (w *Watcher) loginOf(c *cluster) cloud.Account {
	login := c.reading.Cluster.Account
	if c.hasTurnedFaulty() {
		login = c.lastGood.Cluster.Account
	}
	login.Insecure = login.Insecure && w.Engine.Trust == engine.Operator
	return w.Engine.Complete(login)
}

func (w *Watcher) laneOf(c *cluster) lane {
	if identity, known := w.identities[w.loginOf(c)]; known {
		return lane{identity: identity}
	}
	return lane{login: w.loginOf(c)}
}

// batch is the clusters of one pass.
type batch struct {
	lane     lane
	clusters []*cluster
}

// takeDue returns a batch for each lane that is free and has work, and how long it is until the next grant ends.
func (w *Watcher) takeDue() (batches []batch, nextGrant time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()

	nextGrant = time.Hour
	lanes := map[lane][]*cluster{}
	for _, c := range w.clusters {
		lanes[w.laneOf(c)] = append(lanes[w.laneOf(c)], c)
		switch left := time.Until(c.grantEnds); {
		case c.grantEnds.IsZero():
		case left <= 0:
			c.due, c.grantEnds = true, time.Time{}
		default:
			nextGrant = min(nextGrant, left)
		}
	}

	for l, clusters := range lanes {
		if w.busy[l] {
			continue
		}
		if due := withNeighbours(clusters); due != nil {
			w.busy[l] = true
			batches = append(batches, batch{l, due})
		}
	}
	return batches, nextGrant
}

// withNeighbours takes the due clusters of a lane, and those that may share a target with them, so that the engine sees
// rivals and shared groups. A cluster waits while the spec of such a neighbour is in doubt.
func withNeighbours(clusters []*cluster) []*cluster {
	inDoubt := map[rule.Ref]bool{}
	for _, c := range clusters {
		for _, target := range c.targets {
			inDoubt[target] = inDoubt[target] || !c.usable()
		}
	}
	clusters = slices.DeleteFunc(clusters, func(c *cluster) bool { return !c.usable() || sharesAny(c, inDoubt) })

	written := map[rule.Ref]bool{}
	unknown := false
	for _, c := range clusters {
		if !c.due {
			continue
		}
		unknown = unknown || c.targets == nil
		for _, target := range c.targets {
			written[target] = true
		}
	}

	var due []*cluster
	for _, c := range clusters {
		if c.due || unknown || sharesAny(c, written) {
			c.due = false
			due = append(due, c)
		}
	}
	slices.SortFunc(due, func(a, b *cluster) int {
		return cmp.Or(cmp.Compare(a.shownAs, b.shownAs), cmp.Compare(a.Namespace, b.Namespace))
	})
	return due
}

func sharesAny(c *cluster, targets map[rule.Ref]bool) bool {
	return slices.ContainsFunc(c.targets, func(target rule.Ref) bool { return targets[target] })
}

// backOff doubles a failing cluster's wait. An edit, or the end of a grant, does not wait.
func (w *Watcher) backOff(c *cluster, failed bool) {
	if !failed {
		c.failures, c.notBefore = 0, time.Time{}
		return
	}
	const maxDoublings = 10
	c.notBefore = time.Now().Add(min(w.Interval<<min(c.failures, maxDoublings), max(maxBackOff, w.Interval)))
	c.failures++
}
