package plan

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Op is a kind of write.
type Op string

// The kinds of write.
const (
	OpCreateGroup   Op = "creating"
	OpDescribeGroup Op = "marking"
	OpAddRules      Op = "adding rules to"
	OpDescribeRules Op = "marking rules in"
	OpReplaceRules  Op = "updating"
	OpRemoveRules   Op = "removing rules from"
	OpDeleteGroup   Op = "deleting"
)

// Step is one kind of write to one target.
type Step struct {
	Op      Op
	Target  *rule.Target
	Changes []Change
	// Rules is the target's new content, for OpReplaceRules.
	Rules []rule.Rule
}

// With returns the step with only some of its changes.
func (s Step) With(changes []Change) Step {
	s.Changes = changes
	return s
}

func (s Step) onlyRemoves() bool {
	return !slices.ContainsFunc(s.Changes, func(c Change) bool { return c.Kind != RemoveRule })
}

// Phases returns the plan's steps in phases. The steps of a phase may run together, and a phase may start only when
// the one before it has succeeded: additions come first, so that no one in both specs ever loses access.
//
// If groups must be created or described, that is all there is. Rules need the new IDs, and a run that races ours may
// have created the same groups, so the caller has to read and plan again.
func (p Plan) Phases(removeFirst bool) [][]Step {
	steps := p.steps()
	if groups := slices.Concat(steps[OpCreateGroup], steps[OpDescribeGroup]); len(groups) > 0 {
		return [][]Step{groups}
	}

	// A whole write both adds and removes, so each is a phase, and those that only remove come last.
	var adding, removing [][]Step
	for _, s := range steps[OpReplaceRules] {
		if s.onlyRemoves() {
			removing = append(removing, []Step{s})
		} else {
			adding = append(adding, []Step{s})
		}
	}
	phases := slices.Concat([][]Step{slices.Concat(steps[OpAddRules], steps[OpDescribeRules])}, adding, removing)
	if removeFirst {
		phases = slices.Insert(phases, 0, steps[OpRemoveRules])
	} else {
		phases = append(phases, steps[OpRemoveRules])
	}
	phases = append(phases, steps[OpDeleteGroup])
	return slices.DeleteFunc(phases, func(phase []Step) bool { return len(phase) == 0 })
}

// steps returns the steps of each kind of write, in the order of their targets.
func (p Plan) steps() map[Op][]Step {
	steps := map[Op][]Step{}
	for i := range p {
		changes := map[Op][]Change{}
		for _, c := range p[i].Changes {
			changes[c.op()] = append(changes[c.op()], c)
		}
		for op, list := range changes {
			steps[op] = append(steps[op], Step{Op: op, Target: p[i].Target, Changes: list, Rules: p[i].After.Rules})
		}
	}
	return steps
}

func (c Change) op() Op {
	switch c.Kind {
	case CreateGroup:
		return OpCreateGroup
	case DescribeGroup:
		return OpDescribeGroup
	case DeleteGroup:
		return OpDeleteGroup
	case AddRule:
		if !c.Target.WrittenWhole {
			return OpAddRules
		}
	case RemoveRule:
		if !c.Target.WrittenWhole {
			return OpRemoveRules
		}
	case UpdateRule:
		if !c.Target.WrittenWhole { // Its rules have no names, so only their descriptions can change.
			return OpDescribeRules
		}
	}
	return OpReplaceRules
}
