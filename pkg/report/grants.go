package report

import (
	"cmp"
	"io"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// Grant is access that ends by itself.
type Grant struct {
	plan.Grant
	// Ended means that the grant no longer holds, and its rules are still there.
	Ended bool `json:"ended,omitzero"`
	// Invalid means that it does not hold because it is out of bounds, although its time may not be up.
	Invalid bool `json:"invalid,omitzero"`
}

// AddEndedGrants adds the grants whose rules a sync would remove.
func (c *Cluster) AddEndedGrants(changes []plan.Change) {
	var ended []plan.Grant
	invalid := map[plan.Grant]bool{}
	for _, change := range changes {
		if change.Grant != plan.EndsGrant || change.Kind != plan.RemoveRule {
			continue
		}
		if g, ok := plan.GrantOf(change.Before); ok {
			ended = append(ended, g)
			invalid[g] = invalid[g] || change.Before.Origin.InvalidGrant
		}
	}
	for _, g := range plan.DistinctGrants(ended) {
		c.Grants = append(c.Grants, Grant{Grant: g, Ended: true, Invalid: invalid[g]})
	}
}

// reasonWithGrant returns a change's reason. That of an undo which puts a grant back also says when the grant ends.
func reasonWithGrant(c plan.Change) string {
	if c.After == nil || c.Grant != plan.NoGrant || c.After.Origin.Field != "" {
		return c.Reason
	}
	g, ok := plan.GrantOf(c.After)
	switch {
	case !ok:
		return c.Reason
	case c.Before != nil && plan.IsGrantMark(c.Before.Description): // The grant was there all along.
		return g.String()
	}
	return "restored: " + g.String()
}

// markGiven marks the changes that make or extend a grant, as the planner did. The record does not keep that mark.
func markGiven(changes []plan.Change) {
	for i, c := range changes {
		if c.After == nil {
			continue
		}
		if g, ok := plan.GrantOf(c.After); ok {
			changes[i].Grant, changes[i].Reason = plan.GivesGrant, g.String()
		}
	}
}

// Text says who reaches what, and until when.
func (g Grant) Text() string {
	return g.Source.String() + " reaches " + g.List.Service() + ", " + g.String()
}

// TimeLeft is like "2h" or "1h30m". It rounds to the minute, and counts seconds only in the last minute.
func TimeLeft(left time.Duration) string {
	if left > time.Minute {
		left = left.Round(time.Minute)
	}
	return plan.Duration(left)
}

// GrantsTable writes every cluster's grants.
func (r *Result) GrantsTable(w io.Writer, now time.Time) {
	rows := [][]string{{"CLUSTER", "SOURCE", "TO", "UNTIL", "LEFT", "BY", "REASON"}}
	for _, c := range r.Clusters {
		for _, g := range c.Grants {
			left := TimeLeft(g.Until.Sub(now))
			switch {
			case g.Invalid:
				left = "not valid"
			case g.Ended || !g.Until.After(now):
				left = "ended"
			}
			until := g.Until.UTC().Format(time.RFC3339)
			rows = append(rows, []string{c.FullName(), g.Source.String(), g.List.Short(), until, left, cmp.Or(g.By, "<none>"), cmp.Or(g.Reason, "<none>")})
		}
	}
	if len(rows) > 1 {
		table(w, "", rows)
	}
}

// grantNotes names the grants that the plan keeps.
func (p Plan) grantNotes() []string {
	var notes []string
	for _, g := range p.Grants {
		shown := slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Source == g.Source.String() && c.Description == g.Mark() })
		if !shown {
			notes = append(notes, g.Text())
		}
	}
	return notes
}

// Grant returns the cluster's grant for the same source and list, or nil.
func (c *Cluster) Grant(like plan.Grant) *Grant {
	for i := range c.Grants {
		if c.Grants[i].For(like) {
			return &c.Grants[i]
		}
	}
	return nil
}
