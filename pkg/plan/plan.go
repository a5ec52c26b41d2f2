package plan

import (
	"cmp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Action is what a change does.
type Action string

// The actions.
const (
	Add    Action = "add"
	Update Action = "update"
	Remove Action = "remove"
)

// Change is one line of a plan. With neither Before nor After, it is about the group itself.
type Change struct {
	Action        Action
	Target        *rule.Target
	Before, After *rule.Rule
	// Description is the new description of a group that is added or updated.
	Description string
	Reason      string
	// Duplicate marks the removal of a mere copy, which changes no one's access.
	Duplicate bool
}

// Rule returns the rule as it will be, or as it was if it is removed. It is nil for a change to the group itself.
func (c Change) Rule() *rule.Rule { return cmp.Or(c.After, c.Before) }

// Signature is equal for the same change in two plans, even if the groups have since been created.
func (c Change) Signature() string {
	parts := []string{string(c.Action), string(c.Target.Kind), c.Target.Parent, c.Target.Name}
	if r := c.Rule(); r != nil {
		direction := "in"
		if r.Egress {
			direction = "out"
		}
		parts = append(parts, r.Name, direction, r.TrafficText(), r.SourceText())
	}
	return strings.Join(parts, "\x00")
}

// Edit is the plan for one target.
type Edit struct {
	Claim
	// Before and After are the target's states. Each rule in them has its status.
	Before, After *rule.Target
	Changes       []Change
}

// Plan is everything that one cluster needs.
type Plan []Edit

// Changes returns all changes, target by target.
func (p Plan) Changes() []Change {
	var changes []Change
	for i := range p {
		changes = append(changes, p[i].Changes...)
	}
	return changes
}

// Empty reports whether there is nothing to do.
func (p Plan) Empty() bool {
	return !slices.ContainsFunc(p, func(e Edit) bool { return len(e.Changes) > 0 })
}

// Compute plans the claims of one cluster.
func Compute(claims []Claim, exceptions Exceptions) Plan {
	p := make(Plan, len(claims))
	for i := range claims {
		p[i] = edit(&claims[i], exceptions)
	}
	return p
}

func edit(c *Claim, exceptions Exceptions) Edit {
	wanted := c.Desired
	if c.Target.Kind.EmptyIsOpen() && c.Scope.Ingress && len(wanted) == 0 {
		closing := rule.Allow(rule.TCPPort(c.Target.Port), rule.Closed)
		closing.Origin.Reason = "closes the listener; an empty list would admit everyone"
		wanted = []rule.Rule{closing}
	}
	desired := make(map[rule.Key]*rule.Rule, len(wanted))
	for i := range slices.Backward(wanted) { // backward, so that the first of two equal entries wins
		desired[wanted[i].Key()] = &wanted[i]
	}

	e := Edit{Claim: *c, Before: c.Target.With(classify(c, desired, exceptions)).Indexed()}
	if c.Delete != "" {
		for i := range e.Before.Rules {
			e.Before.Rules[i].Status = rule.Stale
		}
		e.After = c.Target.With(nil)
		e.Changes = []Change{{Action: Remove, Target: c.Target, Reason: c.Delete, Duplicate: c.Duplicate}}
		return e
	}

	live := keepers(e.Before.Rules)
	after := make([]rule.Rule, 0, len(e.Before.Rules))
	for i := range e.Before.Rules {
		r := &e.Before.Rules[i]
		want := desired[r.Key()]
		switch {
		case r.Status == rule.Stale:
			e.change(Change{Action: Remove, Before: r, Reason: r.Origin.Reason})
		case r.Status == rule.Wanted && live[r.Key()] != r && c.Scope.owns(r) && !accepted(r):
			e.change(Change{Action: Remove, Before: r, Reason: "repeats another rule", Duplicate: true})
		case r.Status == rule.Wanted && c.Scope.drifted(r, want):
			e.change(Change{Action: Update, Before: r, After: want, Reason: want.Origin.Reason})
			after = append(after, withStatus(*want, rule.Wanted))
		default:
			after = append(after, *r)
		}
	}
	for i := range wanted {
		if want := &wanted[i]; desired[want.Key()] == want && live[want.Key()] == nil {
			e.change(Change{Action: Add, After: want, Reason: want.Origin.Reason})
			after = insert(after, withStatus(*want, cmp.Or(want.Status, rule.Wanted)), c.Order)
		}
	}
	e.After = c.Target.With(after).Indexed()

	slices.SortStableFunc(e.Changes, compareChanges)
	if group, ok := groupChange(c); ok {
		e.Changes = slices.Insert(e.Changes, 0, group)
	}
	return e
}

func (e *Edit) change(c Change) {
	c.Target = e.Target
	e.Changes = append(e.Changes, c)
}

func withStatus(r rule.Rule, status rule.Status) rule.Rule {
	r.Status = status
	return r
}

func accepted(r *rule.Rule) bool { return strings.Contains(r.Description, rule.IgnoreMark) }

func groupChange(c *Claim) (Change, bool) {
	switch {
	case c.Description == nil:
		return Change{}, false
	case c.Target.ID == "":
		return Change{Action: Add, Target: c.Target, Description: *c.Description, Reason: "new group"}, true
	}
	reason := "new description"
	if !strings.HasPrefix(c.Target.Description, rule.Mark) {
		reason = "adopted"
	}
	change := Change{Action: Update, Target: c.Target, Description: *c.Description, Reason: reason}
	return change, *c.Description != c.Target.Description
}

// keepers picks the one rule to keep for each key. Runs that race must pick the same, so only what never changes
// counts: a canonical spelling, which the installer would not replace, then the lowest ID.
func keepers(rules []rule.Rule) map[rule.Key]*rule.Rule {
	odd := func(r *rule.Rule) int { return len(r.Spelling.Sources) }
	keep := make(map[rule.Key]*rule.Rule, len(rules))
	for i := range rules {
		r := &rules[i]
		if other := keep[r.Key()]; other == nil || cmp.Or(cmp.Compare(odd(r), odd(other)), cmp.Compare(r.ID, other.ID)) < 0 {
			keep[r.Key()] = r
		}
	}
	return keep
}

// drifted reports whether a named rule differs from the spec's. A rule with no name is its meaning, and cannot.
func (s *Scope) drifted(live, want *rule.Rule) bool {
	if live.Name == "" {
		return false
	}
	return !live.Same(want) ||
		s.Descriptions && (live.Description != want.Description || live.Spelling.Ports != want.Spelling.Ports)
}

// insert puts a rule ahead of the first one that the order places later or does not name.
func insert(rules []rule.Rule, r rule.Rule, order []string) []rule.Rule {
	rank := func(r rule.Rule) int {
		return slices.IndexFunc(order, func(name string) bool { return strings.EqualFold(name, r.Name) })
	}
	if own := rank(r); own >= 0 {
		if i := slices.IndexFunc(rules, func(o rule.Rule) bool { n := rank(o); return n < 0 || n > own }); i >= 0 {
			return slices.Insert(rules, i, r)
		}
	}
	return append(rules, r)
}

func compareChanges(a, b Change) int {
	order := []Action{Add, Update, Remove}
	if c := cmp.Compare(slices.Index(order, a.Action), slices.Index(order, b.Action)); c != 0 {
		return c
	}
	return a.Rule().Compare(b.Rule())
}
