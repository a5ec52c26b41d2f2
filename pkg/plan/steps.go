package plan

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Op is a kind of write.
type Op int

// The kinds of write, in the order of their phases.
const (
	CreateGroup Op = iota
	DescribeGroup
	AddRules
	ReplaceRules
	RemoveRules
	DeleteGroup
)

// Step is one kind of write to one target.
type Step struct {
	Op      Op
	Target  *rule.Target
	Changes []Change
	// Rules is the target's new content, for ReplaceRules.
	Rules []rule.Rule
}

// With returns the step with only some of its changes.
func (s Step) With(changes []Change) Step {
	s.Changes = changes
	return s
}

// Phases returns the plan's steps in phases. The steps of a phase may run together, and a phase may start only when
// the one before it has succeeded: additions come first, so that no one in both specs ever loses access.
//
// If groups must be created or described, that is all there is. Rules need the new IDs, and a run that races ours may
// have created the same groups, so the caller has to read and plan again.
func (p Plan) Phases(removeFirst bool) [][]Step {
	var steps [DeleteGroup + 1][]Step
	for i := range p {
		e := &p[i]
		var changes [DeleteGroup + 1][]Change
		for _, c := range e.Changes {
			changes[c.op()] = append(changes[c.op()], c)
		}
		for op := range changes {
			if len(changes[op]) > 0 {
				steps[op] = append(steps[op], Step{Op(op), e.Target, changes[op], e.After.Rules})
			}
		}
	}
	if groups := slices.Concat(steps[CreateGroup], steps[DescribeGroup]); len(groups) > 0 {
		return [][]Step{groups}
	}

	// A whole write both adds and removes, so each is a phase, and those that only remove come last. The listeners
	// of one load balancer could not be written together anyway.
	phases := [][]Step{steps[AddRules]}
	for _, adding := range []bool{true, false} {
		for _, s := range steps[ReplaceRules] {
			if adding == slices.ContainsFunc(s.Changes, func(c Change) bool { return c.Action != Remove }) {
				phases = append(phases, []Step{s})
			}
		}
	}
	if removeFirst {
		phases = slices.Insert(phases, 0, steps[RemoveRules])
	} else {
		phases = append(phases, steps[RemoveRules])
	}
	return slices.DeleteFunc(append(phases, steps[DeleteGroup]), func(phase []Step) bool { return len(phase) == 0 })
}

func (c Change) op() Op {
	switch {
	case c.Rule() == nil && c.Action == Add:
		return CreateGroup
	case c.Rule() == nil && c.Action == Update:
		return DescribeGroup
	case c.Rule() == nil:
		return DeleteGroup
	case c.Target.Kind.WrittenWhole():
		return ReplaceRules
	case c.Action == Add:
		return AddRules
	}
	return RemoveRules
}
