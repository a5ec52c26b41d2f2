package plan

import (
	"cmp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Exceptions are the user's word on single rules, each named by its ID or its name.
type Exceptions struct {
	// Keep rules are accepted.
	Keep []string
	// Remove rules are stale although they would be foreign.
	Remove []string
	// CloseWorld, if set, also makes stale the foreign rules that open a sensitive port to everyone, for each port that it
	// returns true for.
	CloseWorld func(Port) bool
	Grants     Grants
}

// nameSet holds rule IDs and names, which ignore case.
type nameSet map[string]bool

func newNameSet(names []string) nameSet {
	set := make(nameSet, len(names))
	for _, name := range names {
		set[strings.ToLower(name)] = true
	}
	return set
}

func (s nameSet) has(r *rule.Rule) bool { return len(s) > 0 && r.ID != "" && s[strings.ToLower(r.ID)] }

// classify returns the live rules with their status. A stale rule has the reason in its origin.
func classify(c *Claim, desired map[rule.Key]*rule.Rule, exceptions Exceptions) []rule.Rule {
	reserved := make(map[rule.Key]*rule.Rule, len(c.Reserved))
	for i := range c.Reserved {
		reserved[c.Reserved[i].Key()] = &c.Reserved[i]
	}
	keep, remove, ids := newNameSet(exceptions.Keep), newNameSet(exceptions.Remove), newNameSet(c.Scope.IDs)

	if c.ReadOnly {
		remove = nil
	}
	marked := acceptedByMark(c)

	rules := slices.Clone(c.Target.Rules)
	for i := range rules {
		r := &rules[i]
		want, isDesired := desired[r.Key()]
		kept := marked[i] || keep.has(r)
		reservation := reserved[r.Key()]
		if reservation != nil && reservation.Origin.ByDescription && (isDesired || remove.has(r) || keep.has(r)) {
			reservation = nil
		}
		switch {
		case r.Fixed:
			r.Status = rule.Reserved
		case reservation != nil:
			r.Status, r.Origin = rule.Reserved, reservation.Origin
		case isDesired && (!kept || remove.has(r) || r.Same(want)):
			r.Status, r.Origin = rule.Wanted, want.Origin
		case remove.has(r):
			r.Status, r.Origin = rule.Stale, rule.Origin{Reason: "named for removal", Selected: true}
		case exceptions.Grants.judges(c, r) && !keep.has(r):
			exceptions.Grants.classify(c, r)
		case kept:
			r.Status = rule.Accepted
		case ids.has(r) || c.Scope.owns(r):
			r.Status, r.Origin.Reason = rule.Stale, c.Scope.reason(r)
		default:
			r.Status = rule.Foreign
		}
	}
	if c.Scope.Shared != nil {
		c.Scope.claimCompanions(rules)
		c.Scope.Shared.spare(rules)
	}
	if exceptions.CloseWorld != nil && !c.ReadOnly {
		closeWorld(c, rules, exceptions.CloseWorld)
	}
	return rules
}

func (s *Scope) owns(r *rule.Rule) bool {
	_, inSlot := s.slot(r)
	switch {
	case r.Egress && s.Egress, !r.Egress && s.Ingress:
		return true
	case s.Shared != nil:
		return r.Description == s.Shared.Description || inSlot && s.Shared.Installers[r.ID]
	}
	return inSlot || s.Marked && strings.HasPrefix(r.Description, rule.Mark)
}

func (s *Scope) slot(r *rule.Rule) (Slot, bool) {
	kind := r.Source().Kind
	if !r.Egress && (kind == rule.Range || kind == rule.Anyone || kind == rule.PrefixList) {
		for _, slot := range s.Slots {
			if slot.Traffic == r.Traffic {
				return slot, true
			}
		}
	}
	return Slot{}, false
}

func (s *Scope) reason(r *rule.Rule) string {
	slot, ok := s.slot(r)
	switch {
	case !ok:
		return cmp.Or(s.Reason, "not in the spec")
	case slot.Elsewhere:
		return slot.List + " goes elsewhere"
	}
	return "not in " + slot.List
}

// spare keeps the stale rules while another cluster, whose spec we do not have, uses the group. A group holds each rule
// once, so that cluster may depend on a rule that has our mark.
func (s *Shared) spare(rules []rule.Rule) {
	if len(s.Others) == 0 {
		return
	}
	for i := range rules {
		if r := &rules[i]; r.Status == rule.Stale && !r.Origin.Selected {
			r.Status = rule.Shared
			r.Origin.Reason = strings.Join(s.Others, " or ")
		}
	}
}

// claimCompanions makes the unmarked ICMP rules of a shared group stale with the marked rule of the same source,
// unless a port in a slot stays open to that source and still needs them.
func (s *Scope) claimCompanions(rules []rule.Rule) {
	leaving, staying := map[rule.Source]bool{}, map[rule.Source]bool{}
	for i := range rules {
		r := &rules[i]
		if _, inSlot := s.slot(r); inSlot && !r.Protocol.IsICMP() {
			if r.Status == rule.Stale {
				leaving[r.Source().Key()] = true
			} else {
				staying[r.Source().Key()] = true
			}
		}
	}
	for i := range rules {
		r := &rules[i]
		_, inSlot := s.slot(r)
		unmarked := r.Description == "" && len(r.Tags) == 0
		if source := r.Source().Key(); r.Status == rule.Foreign && inSlot && r.Protocol.IsICMP() && unmarked &&
			leaving[source] && !staying[source] {
			r.Status, r.Origin.Reason = rule.Stale, s.reason(r)
		}
	}
}
