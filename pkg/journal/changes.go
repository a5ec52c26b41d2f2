package journal

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// target is the net effect of a run on one target.
type target struct {
	Ref   rule.Ref     `json:"ref"`
	Rules []ruleChange `json:"rules,omitzero"`
	// Order holds the names that the rules had before, in order.
	Order []string `json:"order,omitzero"`
	// Group is set if the group itself changed.
	Group *groupChange `json:"group,omitzero"`
	// Start is nil in version 1.
	Start *start `json:"start,omitzero"`
}

// start is what undo's guards need to know of a target as it was before the run.
type start struct {
	// Digest covers who it admitted.
	Digest string `json:"digest"`
	// Ports holds the ports of the access lists. One that admitted no one from outside is marked as unused.
	Ports []plan.Port `json:"ports,omitzero"`
	// Reserved holds the IDs of the installer's own rules that name addresses.
	Reserved []string `json:"reserved,omitzero"`
}

// ruleChange is the net effect on one rule. Before is nil if it was added, and After if it was removed.
type ruleChange struct {
	Before *rule.Rule `json:"before,omitzero"`
	After  *rule.Rule `json:"after,omitzero"`
}

func (c ruleChange) key() rule.Key { return cmp.Or(c.Before, c.After).Key() }

// groupChange holds the group's description, which is nil on the side where the group does not exist.
type groupChange struct {
	Before *string `json:"before,omitzero"`
	After  *string `json:"after,omitzero"`
}

func (t *target) created() bool { return t.Group != nil && t.Group.Before == nil }
func (t *target) deleted() bool { return t.Group != nil && t.Group.After == nil }

// SetChanges replaces the entry's content with the net effect of changes, which may repeat. The plan is the first that
// the run wrote, and shows the targets as they were.
func (e *Entry) SetChanges(first plan.Plan, changes []plan.Change) {
	var steps []*target
	for _, c := range changes {
		if !c.Duplicate {
			steps = append(steps, targetOf(c))
		}
	}
	e.Targets = net(steps)

	edits := make(map[rule.Ref]*plan.Edit, len(first))
	for i := range first {
		edits[first[i].Target.Lookup()] = cmp.Or(edits[first[i].Target.Lookup()], &first[i])
	}
	for _, t := range e.Targets {
		if edit := edits[t.Ref.Lookup()]; edit != nil {
			t.Order = names(edit.Before.Rules)
			t.Start = startOf(edit)
		}
	}
}

// targetOf returns the effect of a single change.
func targetOf(c plan.Change) *target {
	t := &target{Ref: c.Target.Ref}
	switch c.Kind {
	case plan.AddRule, plan.UpdateRule, plan.RemoveRule:
		// A rule that involves a group which does not exist yet is planned again once it does.
		if source := c.Rule().Source(); c.Target.ID != "" && (source.Kind != rule.Group || source.ID != "") {
			t.Rules = []ruleChange{{c.Before, c.After}}
		}
	case plan.CreateGroup:
		t.Group = &groupChange{After: &c.Description}
	case plan.DescribeGroup:
		t.Group = &groupChange{Before: &c.Target.Description, After: &c.Description}
	case plan.DeleteGroup:
		t.Group = &groupChange{Before: &c.Target.Description}
		for i := range c.Target.Rules {
			t.Rules = append(t.Rules, ruleChange{Before: &c.Target.Rules[i]})
		}
	}
	return t
}

// net folds effects, oldest first, into one for each target: what was there first, and what was there last.
func net(steps []*target) []*target {
	type ruleAt struct {
		target *target
		key    rule.Key
	}
	var all []*target
	byRef := map[rule.Ref]*target{}
	places := map[ruleAt]int{}
	for _, step := range steps {
		t := byRef[step.Ref.Lookup()]
		if t == nil {
			t = &target{Order: step.Order, Start: step.Start}
			byRef[step.Ref.Lookup()] = t
			all = append(all, t)
		}
		t.Ref = step.Ref
		if step.Group != nil {
			t.Group = &groupChange{Before: cmp.Or(t.Group, step.Group).Before, After: step.Group.After}
		}
		for _, c := range step.Rules {
			at := ruleAt{t, c.key()}
			if i, ok := places[at]; ok {
				t.Rules[i].After = c.After
				continue
			}
			places[at] = len(t.Rules)
			t.Rules = append(t.Rules, c)
		}
	}
	for _, t := range all {
		t.Rules = slices.DeleteFunc(t.Rules, func(c ruleChange) bool { return c.Before == nil && c.After == nil })
	}
	return all
}

func names(rules []rule.Rule) []string {
	var all []string
	for i := range rules {
		if rules[i].Name != "" && !rules[i].Fixed {
			all = append(all, rules[i].Name)
		}
	}
	return all
}

func startOf(e *plan.Edit) *start {
	s := &start{}
	for _, port := range e.Watched {
		if port.List != "" {
			port.Unused = port.Watch == plan.Optional || !slices.ContainsFunc(e.Before.Admit(port.Traffic, port.Host), rule.Permit.FromOutside)
			s.Ports = append(s.Ports, port)
		}
	}
	s.Digest = s.digest(e.Before)
	for i := range e.After.Rules {
		if r := &e.After.Rules[i]; r.Status == rule.Reserved && !r.Fixed && !r.Egress && !r.Source().Internal() {
			s.Reserved = append(s.Reserved, cmp.Or(r.ID, r.SourceText())) // An entry of a plain list is its own ID.
		}
	}
	return s
}

// digest is equal for targets that admit the same addresses on the sensitive ports. It leaves groups out, whose IDs
// change when they come back.
func (s *start) digest(t *rule.Target) string {
	ports := (&plan.Claim{Watched: s.Ports}).Sensitive()
	var lines []string
	for i := range t.Rules {
		r := &t.Rules[i]
		sensitive := slices.ContainsFunc(ports, func(port plan.Port) bool { return r.Matches(port.Traffic) })
		if sensitive && !r.Egress && r.Source().Kind != rule.Group {
			lines = append(lines, r.Meaning())
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(slices.Compact(lines), "\n"))))
}

// Changes returns the entry's net effect as the changes of a plan.
func (e *Entry) Changes() []plan.Change {
	var changes []plan.Change
	byName := func(a, b *target) int { return cmp.Compare(a.Ref.Name, b.Ref.Name) }
	for _, t := range slices.SortedFunc(slices.Values(e.Targets), byName) {
		live := &rule.Target{Ref: t.Ref}
		switch {
		case t.deleted():
			changes = append(changes, plan.Change{Kind: plan.DeleteGroup, Target: live})
		case t.created():
			changes = append(changes, plan.Change{Kind: plan.CreateGroup, Target: live, Description: *t.Group.After})
		case t.Group != nil:
			changes = append(changes, plan.Change{Kind: plan.DescribeGroup, Target: live, Description: *t.Group.After})
		}
		first := len(changes)
		for _, c := range t.Rules {
			kind := plan.UpdateRule
			switch {
			case c.Before == nil:
				kind = plan.AddRule
			case c.After == nil:
				kind = plan.RemoveRule
			case untouched(c.Before, c.After): // The run put back what it had removed.
				continue
			}
			changes = append(changes, plan.Change{Kind: kind, Target: live, Before: c.Before, After: c.After})
		}
		slices.SortStableFunc(changes[first:], plan.CompareChanges)
	}
	return changes
}

// Removals holds the sources that an entry took away, to tell when a plan brings one back.
type Removals map[removal]bool

type removal struct {
	target rule.Ref
	rule   rule.Key
	source rule.Source
}

// Removals returns the sources that the entry took away.
func (e *Entry) Removals() Removals {
	removed := Removals{}
	for _, t := range e.Targets {
		for _, c := range t.Rules {
			for _, source := range onlyIn(c.Before, c.After) {
				removed[removal{t.Ref.Lookup(), c.key(), source}] = true
			}
		}
	}
	return removed
}

// Returning returns the removed sources that a change brings back.
func (removed Removals) Returning(c plan.Change) []rule.Source {
	return slices.DeleteFunc(onlyIn(c.After, c.Before), func(source rule.Source) bool {
		return !removed[removal{c.Target.Lookup(), c.After.Key(), source}]
	})
}

// onlyIn returns the sources from outside that one rule has and the other lacks. Either may be nil.
func onlyIn(r, other *rule.Rule) []rule.Source {
	if r == nil {
		return nil
	}
	inBoth := map[rule.Source]bool{}
	if other != nil {
		for _, source := range other.Sources {
			inBoth[source] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.Sources), func(s rule.Source) bool { return s.Internal() || inBoth[s] })
}
