package plan

import (
	"cmp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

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

// Repeats reports whether both plans would send the same calls, down to the IDs in them.
func (p Plan) Repeats(o Plan) bool {
	return slices.EqualFunc(p.Changes(), o.Changes(), func(a, b Change) bool {
		return a.Identity() == b.Identity() && a.Target.ID == b.Target.ID && (!a.Kind.OfRule() || a.Rule().Key() == b.Rule().Key())
	})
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
	if c.Target.EmptyIsOpen && c.Scope.Ingress && len(wanted) == 0 {
		wanted = []rule.Rule{closingRule(c.Target)}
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
		e.Changes = []Change{{Kind: DeleteGroup, Target: c.Target, Reason: c.Delete, Duplicate: c.Duplicate}}
		return e
	}

	live := keepers(e.Before.Rules)
	after := make([]rule.Rule, 0, len(e.Before.Rules))
	for i := range e.Before.Rules {
		r := &e.Before.Rules[i]
		want := desired[r.Key()]
		switch {
		case r.Status == rule.Stale && r.Origin.EndedGrant:
			e.change(Change{Kind: RemoveRule, Before: r, Reason: r.Origin.Reason, Grant: EndsGrant})
		case r.Status == rule.Stale:
			e.change(Change{Kind: RemoveRule, Before: r, Reason: r.Origin.Reason})
		case r.Status == rule.Wanted && live[r.Key()] != r && c.Scope.owns(r) && !hasIgnoreMark(r):
			e.change(Change{Kind: RemoveRule, Before: r, Reason: "repeats another rule", Duplicate: true})
		case r.Status == rule.Wanted && c.Scope.drifted(r, want):
			e.change(Change{Kind: UpdateRule, Before: r, After: want, Reason: want.Origin.Reason})
			after = append(after, withStatus(*want, rule.Wanted))
		default:
			after = append(after, *r)
		}
	}
	for i := range wanted {
		if want := &wanted[i]; desired[want.Key()] == want && live[want.Key()] == nil {
			e.change(Change{Kind: AddRule, After: want, Reason: want.Origin.Reason})
			after = insert(after, withStatus(*want, cmp.Or(want.Status, rule.Wanted)), c.Order)
		}
	}
	exceptions.Grants.unmark(&e, after, desired)
	after = exceptions.Grants.give(&e, after)
	if len(e.Changes) == 0 && exceptions.Grants.Give == nil {
		e.After = e.Before // Most targets of a fleet are like this, and rules are large.
	} else {
		e.After = c.Target.With(after).Indexed()
	}

	slices.SortStableFunc(e.Changes, CompareChanges)
	if group, ok := groupChange(c); ok {
		e.Changes = slices.Insert(e.Changes, 0, group)
	}
	return e
}

func closingRule(t *rule.Target) rule.Rule {
	closing := rule.Allow(rule.TCPPort(t.Port), rule.Closed)
	closing.Origin.Reason = "closes the " + string(t.Kind) + "; an empty list would admit everyone"
	return closing
}

func (e *Edit) change(c Change) {
	c.Target = e.Target
	e.Changes = append(e.Changes, c)
}

func withStatus(r rule.Rule, status rule.Status) rule.Rule {
	r.Status = status
	return r
}

func groupChange(c *Claim) (Change, bool) {
	switch {
	case c.Description == nil:
		return Change{}, false
	case c.Target.ID == "":
		return Change{Kind: CreateGroup, Target: c.Target, Description: *c.Description, Reason: "new group"}, true
	}
	reason := "new description"
	if !strings.HasPrefix(c.Target.Description, rule.Mark) {
		reason = "adopted"
	}
	change := Change{Kind: DescribeGroup, Target: c.Target, Description: *c.Description, Reason: reason}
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

// drifted reports whether a named rule differs from the spec's. Only named rules can drift: an unnamed rule is
// identified by its content, and its description matters only if it is a grant's.
func (s *Scope) drifted(live, want *rule.Rule) bool {
	if live.Name == "" {
		ofGrant := IsGrantMark(live.Description) || IsGrantMark(want.Description)
		return s.Descriptions && ofGrant && live.Description != want.Description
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

// CompareChanges gives the changes of rules in one target the order in which we show them.
func CompareChanges(a, b Change) int {
	order := []Kind{AddRule, UpdateRule, RemoveRule}
	if c := cmp.Compare(slices.Index(order, a.Kind), slices.Index(order, b.Kind)); c != 0 {
		return c
	}
	return a.Rule().Compare(b.Rule())
}
