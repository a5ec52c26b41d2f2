package plan

import (
	"fmt"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func hasIgnoreMark(r *rule.Rule) bool { return strings.Contains(r.Description, rule.IgnoreMark) }

// acceptedByMark returns the places of the rules that their description accepts. Anyone with the cloud's console can
// write one, so it cannot accept rules that, alone or together, open a sensitive port to a broad range.
func acceptedByMark(c *Claim) map[int]bool {
	var marked []rule.Rule
	var places []int
	for i := range c.Target.Rules {
		if hasIgnoreMark(&c.Target.Rules[i]) {
			marked = append(marked, c.Target.Rules[i])
			places = append(places, i)
		}
	}
	if marked == nil {
		return nil
	}
	tooWide := map[*rule.Rule]bool{}
	for _, port := range c.Sensitive() {
		for _, g := range wide(c.Target.With(marked).Admit(port.Traffic, port.Host), rule.Set.Broad) {
			tooWide[g.Rule] = true
		}
	}
	accepted := map[int]bool{}
	for i, place := range places {
		accepted[place] = !tooWide[&marked[i]]
	}
	return accepted
}

// wide returns the permits that make an admission pass a test, in either family: the broad ones, or if it takes more
// than those, all that have public addresses.
func wide(admitted rule.Admission, test func(rule.Set, rule.Family) bool) rule.Admission {
	var found rule.Admission
	for _, family := range rule.Families {
		public := admitted.Where(func(g rule.Permit) bool { return g.Addresses.Overlaps(rule.Public(family)) })
		if !test(public.Addresses(), family) {
			continue
		}
		broad := public.Where(func(g rule.Permit) bool { return g.Addresses.Broad(family) })
		rest := public.Where(func(g rule.Permit) bool { return !g.Addresses.Broad(family) })
		if len(broad) == 0 || test(rest.Addresses(), family) {
			broad = public
		}
		found = append(found, broad...)
	}
	return found
}

// closeWorld selects the foreign and stale rules that open a sensitive port to everyone. In a group that is not the
// installer's own, a foreign rule is someone else's to remove.
func closeWorld(c *Claim, rules []rule.Rule, closes func(Port) bool) {
	t := c.Target.With(rules)
	for _, port := range c.Sensitive() {
		if !closes(port) {
			continue
		}
		unwanted := t.Admit(port.Traffic, port.Host).Where(func(g rule.Permit) bool {
			return g.Rule.Status == rule.Stale || g.Rule.Status == rule.Foreign && c.Scope.Shared == nil
		})
		for _, g := range wide(unwanted, rule.Set.World) {
			r := g.Rule
			if r.Status == rule.Foreign {
				r.Status = rule.Stale
				r.Origin.Reason = "opens " + port.Service() + " to everyone" + otherPorts(r, port)
			}
			r.Origin.Selected = true
		}
	}
}

// otherPorts names what closes with a rule, beside the port that it is removed for.
func otherPorts(r *rule.Rule, port Port) string {
	switch {
	case len(r.MorePorts) == 0 && port.Traffic.Covers(r.Traffic):
		return ""
	case r.Traffic == rule.AllTraffic:
		return "; all other traffic from there closes with it"
	case r.Ports == rule.AllPorts:
		return fmt.Sprintf("; every other %s port closes with it", r.Protocol)
	}
	return fmt.Sprintf("; the rest of %s closes with it", r.TrafficText())
}
