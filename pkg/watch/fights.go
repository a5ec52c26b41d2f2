package watch

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// A change that has been made maxRepeats times within fightMemory is not made again until one of those is that old,
// or the spec changes. Two writers that undo each other would flap the firewall for ever.
const (
	maxRepeats  = 3
	fightMemory = time.Hour
)

// guardFight is the guard that stops a fight.
const guardFight policy.Guard = "another-writer"

func (c *cluster) noteMade(changes []plan.Change) {
	if c.made == nil {
		c.made = map[plan.Identity][]time.Time{}
	}
	for _, change := range changes {
		c.made[change.Identity()] = append(c.made[change.Identity()], time.Now())
	}
	c.forgetOldChanges()
}

func (c *cluster) forgetOldChanges() {
	for id, times := range c.made {
		c.made[id] = slices.DeleteFunc(times, func(at time.Time) bool { return time.Since(at) > fightMemory })
	}
	maps.DeleteFunc(c.made, func(_ plan.Identity, times []time.Time) bool { return len(times) == 0 })
}

// veto refuses a plan that takes up a fight, or whose spec has stopped being readable since the pass began.
func (p *pass) veto(read *spec.Cluster, changes []plan.Change) []policy.Refusal {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.Watcher.clusters[keyOf(read)]
	if c == nil || c.unread != nil {
		return []policy.Refusal{{Guard: policy.GuardPlan, Message: "its spec has gone, or cannot be read"}}
	}

	c.forgetOldChanges()
	for _, change := range changes {
		if times := c.made[change.Identity()]; len(times) >= maxRepeats {
			message := fmt.Sprintf("another writer has undone this %d times, so the cluster is left alone until %s or its next edit: %s",
				len(times), times[0].Add(fightMemory).UTC().Format(time.RFC3339), report.Describe(change))
			return []policy.Refusal{{Guard: guardFight, Message: message}}
		}
	}
	return nil
}
