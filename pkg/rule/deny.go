package rule

import (
	"slices"
	"sort"
)

// barrier holds the sources of Denies by prefix length, which is -1 for those that are no range. Prefixes of one
// length never nest, so the ones that overlap a range lie side by side.
type barrier map[int][]Permit

func newBarrier(denies []*Rule, traffic Traffic) barrier {
	b := barrier{}
	for _, r := range denies {
		if !r.Matches(traffic) {
			continue
		}
		for _, s := range r.Sources {
			b[s.Prefix.Bits()] = append(b[s.Prefix.Bits()], Permit{r, s, s.Addresses()})
		}
	}
	for _, denied := range b {
		slices.SortFunc(denied, func(x, y Permit) int { return x.Source.Compare(y.Source) })
	}
	return b
}

// pass returns what is left of a permit behind the Denies that come before its rule, and whether anything is.
func (b barrier) pass(g Permit, host string, budget *Budget) (Permit, bool) {
	var sets []Set
	for length, denied := range b {
		if p := g.Source.Prefix; length >= 0 && g.Source.Kind == Range {
			reached := func(i int) bool { return denied[i].Source.Prefix.Overlaps(p) }
			past := func(i int) bool { return p.Addr().Less(denied[i].Source.Prefix.Addr()) }
			start := sort.Search(len(denied), func(i int) bool { return reached(i) || past(i) })
			denied = denied[start:sort.Search(len(denied), func(i int) bool { return !reached(i) && past(i) })]
		}
		if !budget.Spend(len(denied)) {
			return g, false
		}
		for _, d := range denied {
			if d.Rule.Priority >= g.Rule.Priority || !d.Rule.stops(g.Rule, host) {
				continue
			}
			if d.Source.Key() == g.Source.Key() {
				return g, false
			}
			sets = append(sets, d.Addresses)
		}
	}
	stopped := Union(sets...)
	if g.Addresses.Empty() {
		return g, !stopped.Covers(everything)
	}
	g.Addresses = g.Addresses.Minus(stopped)
	return g, !g.Addresses.Empty()
}

// stops reports whether a Deny applies to every source port and destination that an Allow does. A Deny that stops
// less is taken to stop nothing, so that we never report an open port as closed.
func (r *Rule) stops(allow *Rule, host string) bool {
	if len(r.SourcePorts) > 0 && !slices.Equal(r.SourcePorts, allow.SourcePorts) {
		return false
	}
	reachesAll := func(d Source) bool {
		return d.Kind == Group && d.Name == host || d.isTag("VirtualNetwork") || d == From(IPv4.Everywhere())
	}
	if len(r.Destinations) == 0 || slices.ContainsFunc(r.Destinations, reachesAll) {
		return true
	}
	for _, d := range allow.Destinations {
		if !slices.ContainsFunc(r.Destinations, func(own Source) bool {
			return own.Key() == d.Key() || d.Kind == Range && own.Addresses().Covers(d.Addresses())
		}) {
			return false
		}
	}
	return len(allow.Destinations) > 0
}
