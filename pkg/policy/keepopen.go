package policy

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// This file decides what becomes of a port's old entries when a policy forbids those that were to replace them.

// keepOpen holds a port's old entries back if all that was to replace them is forbidden, since removing them would lock
// everyone out. It holds no hole back, and reports whether it kept a way in.
func keepOpen(e plan.Edit, found []breach, holes holes, isEntry func(rule.Permit) bool) (plan.Edit, bool) {
	shut := shutPorts(e.After, found, isEntry)
	held := map[rule.Source]bool{}
	e = without(e, func(c plan.Change) bool {
		if c.Before == nil || c.Before.Egress || c.Grant == plan.EndsGrant || holes.isAll(c.Before) {
			return false
		}
		needed := slices.ContainsFunc(shut, func(s shutPort) bool { return s.needs(c.Before) })
		if needed && c.Before.Source() != rule.Closed { // A listener's closing entry stays too, and lets no one in.
			held[c.Before.Source().Key()] = true
		}
		return needed
	})
	e = without(e, func(c plan.Change) bool { return c.Kind == plan.RemoveRule && accompanies(c.Before, held) })
	return e, len(held) > 0
}

// shutPort is a port at which no entry would admit anyone of an address family.
type shutPort struct {
	traffic rule.Traffic
	family  rule.Family
}

func (s shutPort) needs(r *rule.Rule) bool {
	ofFamily := func(source rule.Source) bool { return mayHold(source.Addresses(), s.family) }
	return r.Matches(s.traffic) && slices.ContainsFunc(r.Sources, ofFamily)
}

// mayHold reports whether some of the addresses are of a family. Those that are not known may be of either.
func mayHold(addresses rule.Set, family rule.Family) bool {
	return addresses.Empty() || addresses.Overlaps(rule.SetOf(family.Everywhere()))
}

// shutPorts returns the families that lose all their entries at a port to the policy. If a port has no entry left at
// all, that is both.
func shutPorts(after *rule.Target, found []breach, isEntry func(rule.Permit) bool) []shutPort {
	forbidden := map[plan.Port][]rule.Set{}
	for _, b := range found {
		forbidden[b.port] = append(forbidden[b.port], b.Addresses)
	}

	var shut []shutPort
	for port, sets := range forbidden {
		entries := after.Admit(port.Traffic, port.Host).Where(isEntry)
		for _, family := range rule.Families {
			wanted := slices.ContainsFunc(sets, func(s rule.Set) bool { return mayHold(s, family) })
			served := slices.ContainsFunc(entries, func(g rule.Permit) bool { return mayHold(g.Addresses, family) })
			if len(entries) == 0 || wanted && !served {
				shut = append(shut, shutPort{port.Traffic, family})
			}
		}
	}
	return shut
}

// holes holds the live sources that break a policy, and that the spec no longer admits.
type holes map[permitKey]bool

// holesOf takes an edit as it was planned, with its forbidden additions still in it.
func holesOf(terms access.Terms, e *plan.Edit) holes {
	all := holes{}
	eachBreach(terms, &e.Claim, e.Before, func(found []breach) {
		var live rule.Admission
		for _, b := range found {
			if !b.unread {
				live = append(live, b.Permit)
			}
		}
		port := found[0].port
		listed := e.After.Admit(port.Traffic, port.Host).Where(hasStatus(rule.Wanted))
		for _, g := range live.Beyond(listed) {
			all[keyOf(g)] = true
		}
	})
	return all
}

// cutFrom returns a rule without its holes.
func (h holes) cutFrom(r *rule.Rule) rule.Rule {
	key := r.Key()
	return r.WithoutSources(func(s rule.Source) bool { return h[permitKey{key, s.Key()}] })
}

// isAll reports whether a rule admits nothing but holes.
func (h holes) isAll(r *rule.Rule) bool { return len(h.cutFrom(r).Sources) == 0 }

// closeIn cuts the holes out of the rules that stay because their planned change was left out.
func (h holes) closeIn(e *plan.Edit, planned []plan.Change) {
	changing := map[*rule.Rule]bool{}
	for _, c := range e.Changes {
		changing[c.Before] = true
	}

	after := slices.Clone(e.After.Rules)
	for _, c := range planned {
		if c.Before == nil || c.Duplicate || changing[c.Before] {
			continue
		}
		rest := h.cutFrom(c.Before)
		if len(rest.Sources) == len(c.Before.Sources) {
			continue
		}

		change := plan.Change{Kind: plan.RemoveRule, Target: c.Target, Before: c.Before, Reason: "breaks the policy"}
		after = slices.DeleteFunc(after, func(r rule.Rule) bool { return r.Key() == c.Before.Key() })
		if len(rest.Sources) > 0 {
			rest.Status, rest.Origin = rule.Stale, rule.Origin{}
			change.Kind, change.After = plan.UpdateRule, &rest
			after = append(after, rest)
		}
		e.Changes = append(e.Changes, change)
	}
	e.After = e.Target.With(after).Indexed()
}
