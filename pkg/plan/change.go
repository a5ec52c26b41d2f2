package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Kind is what a change does. Saved plans store it.
type Kind string

// The kinds of change.
const (
	AddRule       Kind = "add-rule"
	UpdateRule    Kind = "update-rule"
	RemoveRule    Kind = "remove-rule"
	CreateGroup   Kind = "create-group"
	DescribeGroup Kind = "describe-group"
	DeleteGroup   Kind = "delete-group"
)

// Action is the verb of a change, whether it is about a rule or a group.
type Action string

// The actions.
const (
	Add    Action = "add"
	Update Action = "update"
	Remove Action = "remove"
)

// Action returns the kind's verb.
func (k Kind) Action() Action {
	switch k {
	case AddRule, CreateGroup:
		return Add
	case UpdateRule, DescribeGroup:
		return Update
	case RemoveRule, DeleteGroup:
		return Remove
	}
	return ""
}

// OfRule reports whether the change is about one rule, and not about the group itself.
func (k Kind) OfRule() bool { return k == AddRule || k == UpdateRule || k == RemoveRule }

// Change is one line of a plan.
type Change struct {
	Kind   Kind
	Target *rule.Target
	// Before is the rule that is updated or removed, and After the one that is added or takes its place.
	Before, After *rule.Rule
	// Description is the new description of a group that is created or described.
	Description string
	Reason      string
	// Duplicate marks the removal of a mere copy, which changes no one's access.
	Duplicate bool
	Grant     GrantPart
}

// GrantPart is what a change does to a grant.
type GrantPart int

// The parts.
const (
	NoGrant GrantPart = iota
	// GivesGrant makes or extends one.
	GivesGrant
	// EndsGrant removes the rule of one that no longer holds, or only its mark if the spec wants the rule.
	EndsGrant
)

// Rule returns the rule as it will be, or as it was if it is removed. It is only for a change of a rule.
func (c Change) Rule() *rule.Rule { return cmp.Or(c.After, c.Before) }

// Identity spells out all that a change does, in words that a reviewer can read. It is equal for the same change in
// two plans, even if the groups have been created in between. Saved plans store it.
type Identity struct {
	Kind       Kind            `json:"kind"`
	TargetKind rule.TargetKind `json:"targetKind"`
	Target     string          `json:"target"`
	Parent     string          `json:"parent,omitzero"`
	Before     string          `json:"before,omitzero"`
	After      string          `json:"after,omitzero"`
	Duplicate  bool            `json:"duplicate,omitzero"`
}

// Identity returns the change's identity.
func (c Change) Identity() Identity {
	id := Identity{
		Kind:       c.Kind,
		TargetKind: c.Target.Kind,
		Target:     c.Target.Name,
		Parent:     c.Target.Parent,
		Duplicate:  c.Duplicate,
	}
	switch c.Kind {
	case AddRule:
		id.After = spell(c.After)
	case UpdateRule:
		id.Before = spell(c.Before)
		id.After = spell(c.After)
	case RemoveRule:
		id.Before = spell(c.Before)
	case CreateGroup:
		id.After = c.Description
	case DescribeGroup:
		id.Before = c.Target.Description
		id.After = c.Description
	case DeleteGroup:
		id.Before = spellAll(c.Target.Rules)
	}
	return id
}

// spell gives every field of a rule that bears on access or on who owns it.
func spell(r *rule.Rule) string {
	text := r.Meaning()
	if r.Description != "" {
		text += fmt.Sprintf(" described %q", r.Description)
	}
	for _, key := range slices.Sorted(maps.Keys(r.Tags)) {
		text += fmt.Sprintf(" tag %q=%q", key, r.Tags[key])
	}
	return text
}

func spellAll(rules []rule.Rule) string {
	texts := make([]string, len(rules))
	for i := range rules {
		texts[i] = spell(&rules[i])
	}
	slices.Sort(texts)
	return strings.Join(texts, "; ")
}
