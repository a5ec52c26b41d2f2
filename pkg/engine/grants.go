package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Grants is the work of giving or ending grants. It writes nothing else, whatever has drifted. With nothing to give or
// revoke, it ends the grants whose time is up.
type Grants struct {
	Source Source
	// Give holds the grants to make or extend, and Revoke the sources and lists of those to end now.
	Give, Revoke     []plan.Grant
	IncludeUnmanaged bool
}

func (g Grants) overrides() policy.Overrides {
	return policy.Overrides{IncludeUnmanaged: g.IncludeUnmanaged}
}
func (Grants) synced(context.Context, *task) error { return nil }

func (g Grants) command() journal.Command {
	switch {
	case g.Give != nil:
		return journal.Grant
	case g.Revoke != nil:
		return journal.Revoke
	}
	return journal.Expire
}

func (g Grants) tasks(ctx context.Context, e *Engine) ([]*task, error) {
	tasks, err := Specs{Source: g.Source}.tasks(ctx, e)
	for _, t := range tasks {
		if t.failure != nil {
			continue
		}
		t.exceptions.Grants.Give = g.Give
		t.exceptions.Grants.Revoke = g.Revoke
		t.onlyGrants = true
		t.judge = grantJudge{g, t, e.Now}
		// The record must not take this run for the retry of a sync of the same spec.
		t.digest = fmt.Sprint(g.command(), " ", t.digest)
		if who := t.cluster.RemovesGrants; g.Give != nil && who.Who != "" && !who.AtOnce {
			t.notes = append(t.notes, who.Who+" would remove the grant before its time")
		}
	}
	return tasks, err
}

type grantJudge struct {
	work Grants
	task *task
	now  func() time.Time
}

func (grantJudge) needs(v policy.View) []rule.Source { return policy.Needs(v, false) }

// withhold keeps only what was asked for. Writing the end of another grant would be safe, but would surprise.
func (j grantJudge) withhold(v policy.View) (plan.Plan, []finding.Finding) {
	v.Plan = v.Plan.OnlyGrants(func(c plan.Change) bool {
		if j.work.Give != nil {
			return c.Grant == plan.GivesGrant
		}
		g, _ := plan.GrantOf(c.Before)
		return j.work.Revoke == nil || slices.ContainsFunc(j.work.Revoke, g.For)
	})
	return policy.Withhold(j.task.cluster, v, j.work.overrides())
}

func (j grantJudge) guards(v policy.View) ([]policy.Refusal, error) {
	return policy.GrantGuards(j.task.cluster, v, j.task.exceptions.Grants, j.now(), j.work.overrides()), nil
}

func (j grantJudge) findings(v policy.View) []finding.Finding {
	return policy.Warnings(j.task.cluster, v)
}

// grantBounds returns the bounds on the grants of a cluster with those names.
func (e *Engine) grantBounds(names ...string) plan.GrantBounds {
	terms := e.Policy.For(names...)
	bounds := plan.DefaultGrantBounds()
	bounds.Banned = terms.Banned
	if terms.MaxGrant > 0 {
		bounds.Longest = min(bounds.Longest, terms.MaxGrant)
	}
	for family, bits := range bounds.Bits {
		bounds.Bits[family] = max(bits, terms.GrantBits(family))
	}
	return bounds
}
