// Package journal keeps what a sync changed, and turns it back into claims for undo. A journal holds no secret.
package journal

import (
	"cmp"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Users keep journals, so every later release must read this version.
const (
	kind    = "SecgroupsJournal"
	version = 1
)

// Journal is the record of one sync.
type Journal struct {
	Kind     string    `json:"kind"`
	Version  int       `json:"version"`
	Time     time.Time `json:"time"`
	Clusters []*Entry  `json:"clusters"`

	path  string
	saved bool
}

// Entry is what the sync changed, or was about to change when it was killed, in one cluster.
type Entry struct {
	Name      string         `json:"name"`
	Namespace string         `json:"namespace,omitzero"`
	Product   string         `json:"installer"`
	Account   cloud.Account  `json:"account"`
	Identity  cloud.Identity `json:"identity"`
	Targets   []*target      `json:"targets"`
	Undone    bool           `json:"undone,omitzero"`
}

// Compare orders entries by name.
func (e *Entry) Compare(o *Entry) int {
	return cmp.Or(cmp.Compare(e.Name, o.Name), cmp.Compare(e.Namespace, o.Namespace))
}

type target struct {
	Ref   rule.Ref     `json:"ref"`
	Rules []ruleChange `json:"rules,omitzero"`
	// Order holds the names that the rules had before, in order.
	Order []string `json:"order,omitzero"`
	// Group is set if the group itself changed.
	Group *groupChange `json:"group,omitzero"`
}

// ruleChange is the net effect on one rule. Before is nil if it was added, and After if it was removed.
type ruleChange struct {
	Before *rule.Rule `json:"before,omitzero"`
	After  *rule.Rule `json:"after,omitzero"`
}

// groupChange holds the group's description, which is nil on the side where the group does not exist.
type groupChange struct {
	Before *string `json:"before,omitzero"`
	After  *string `json:"after,omitzero"`
}

// SetChanges replaces the entry's content with the net effect of changes, which may repeat.
func (e *Entry) SetChanges(changes []plan.Change) {
	type ruleAt struct {
		target *target
		key    rule.Key
	}
	e.Targets = nil
	targets, index := map[rule.Ref]*target{}, map[ruleAt]int{}
	add := func(t *target, before, after *rule.Rule) {
		at := ruleAt{t, cmp.Or(before, after).Key()}
		if i, ok := index[at]; ok {
			t.Rules[i].After = after
			return
		}
		index[at], t.Rules = len(t.Rules), append(t.Rules, ruleChange{before, after})
	}
	for _, c := range changes {
		if c.Duplicate {
			continue
		}
		t := targets[c.Target.Lookup()]
		if t == nil {
			t = &target{Order: names(c.Target.Rules)}
			targets[c.Target.Lookup()], e.Targets = t, append(e.Targets, t)
		}
		t.Ref = c.Target.Ref
		switch {
		case c.Rule() != nil:
			// A rule that refers to a group which does not exist yet is planned again once it does.
			if source := c.Rule().Source(); c.Target.ID != "" && (source.Kind != rule.Group || source.ID != "") {
				add(t, c.Before, c.After)
			}
		case c.Action == plan.Add:
			t.Group = &groupChange{After: &c.Description}
		case c.Action == plan.Update:
			t.Group = cmp.Or(t.Group, &groupChange{Before: &c.Target.Description})
			t.Group.After = &c.Description
		default:
			t.Group = &groupChange{Before: &c.Target.Description}
			for i := range c.Target.Rules {
				add(t, &c.Target.Rules[i], nil)
			}
		}
	}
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
