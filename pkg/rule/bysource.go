package rule

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"
)

// SourceIndex finds the ingress rules that bear on one source. Judging an edit source by source, and not port by
// port, keeps the work near linear where ranges of ports overlap.
type SourceIndex struct {
	// empty is the target with no rules.
	target, empty *Target
	// ranges is sorted by prefix, so that the ranges inside one lie just after it. lengths holds their lengths.
	ranges  []mention
	lengths []int
	// named holds the sources whose addresses are unknown, by key, and wide all others, such as "*".
	named map[Source][]mention
	wide  []mention
}

// mention is one source of one rule.
type mention struct {
	rule   *Rule
	source *Source
}

// BySource indexes the target's rules, which must not change afterwards.
func (t *Target) BySource() *SourceIndex {
	x := &SourceIndex{target: t, empty: t.With(nil), ranges: make([]mention, 0, Count(t.Rules))}
	for i := range t.Rules {
		r := &t.Rules[i]
		if r.Egress || !r.mayReach("", t.Hosts) {
			continue
		}
		for k := range r.Sources {
			x.add(mention{r, &r.Sources[k]})
		}
	}
	slices.SortFunc(x.ranges, func(a, b mention) int {
		if order := comparePrefixes(a.source.Prefix, b.source.Prefix); order != 0 {
			return order
		}
		return a.rule.Traffic.Compare(b.rule.Traffic)
	})
	return x
}

func (x *SourceIndex) add(m mention) {
	switch {
	case m.source.Kind == Range:
		x.ranges = append(x.ranges, m)
		if length := m.source.Prefix.Bits(); !slices.Contains(x.lengths, length) {
			x.lengths = append(x.lengths, length)
		}
	case x.target.addresses(*m.source).Empty():
		if x.named == nil {
			x.named = map[Source][]mention{}
		}
		x.named[m.source.Key()] = append(x.named[m.source.Key()], m)
	default:
		x.wide = append(x.wide, m)
	}
}

// comparePrefixes is quicker than netip's order, since a source's prefix has no host bits.
func comparePrefixes(a, b netip.Prefix) int {
	return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
}

// from returns the ranges from the first one that is not before a prefix.
func (x *SourceIndex) from(p netip.Prefix) []mention {
	start := sort.Search(len(x.ranges), func(i int) bool { return comparePrefixes(x.ranges[i].source.Prefix, p) >= 0 })
	return x.ranges[start:]
}

// leading returns the mentions at the start of a list whose prefixes pass a test, which those after them all fail.
func leading(list []mention, test func(netip.Prefix) bool) []mention {
	if len(list) == 0 || !test(list[0].source.Prefix) {
		return nil
	}
	return list[:sort.Search(len(list), func(i int) bool { return !test(list[i].source.Prefix) })]
}

func (x *SourceIndex) exactly(p netip.Prefix) []mention {
	return leading(x.from(p), func(other netip.Prefix) bool { return other == p })
}

// Allows reports whether an Allow has just that range and that traffic.
func (x *SourceIndex) Allows(s Source, traffic Traffic) bool {
	if s.Kind != Range {
		return false
	}
	same := x.exactly(s.Prefix)
	byTraffic := func(m mention, traffic Traffic) int { return m.rule.Traffic.Compare(traffic) }
	i, found := slices.BinarySearchFunc(same, traffic, byTraffic)
	return found && !same[i].rule.Deny
}

// near returns the mentions of every source that may share an address with one.
func (x *SourceIndex) near(s Source) []mention {
	switch {
	case s.Kind != Range && x.target.addresses(s).Empty():
		return slices.Concat(x.named[s.Key()], x.wide, x.exactly(IPv4.Everywhere()), x.exactly(IPv6.Everywhere()))
	case s.Kind != Range:
		return slices.Concat(x.wide, x.ranges)
	}

	p := s.Prefix
	found := slices.Concat(x.wide, leading(x.from(p), p.Overlaps))
	for _, length := range x.lengths {
		if length < p.Bits() {
			found = append(found, x.exactly(netip.PrefixFrom(p.Addr(), length).Masked())...)
		}
	}
	return found
}

// About returns a small target that treats a source as the whole one does.
func (x *SourceIndex) About(s Source) *Target {
	near := x.near(s)
	if len(near) == 0 || !x.target.Budget.Spend(len(near)) {
		return x.empty
	}

	hasDeny := slices.ContainsFunc(near, func(m mention) bool { return m.rule.Deny })
	var rules []Rule
	for _, m := range near {
		if last := len(rules) - 1; !hasDeny && last >= 0 && rules[last].absorb(m) {
			continue
		}
		rules = append(rules, m.rule.Only(*m.source))
	}
	const stepsToCopy = 10 // A rule is large, and the caller may keep the copy.
	x.target.Budget.Spend(stepsToCopy * len(rules))
	return x.target.With(rules).Indexed()
}

// DeniesAbout returns the Denies that may stop a source.
func (x *SourceIndex) DeniesAbout(s Source) []Rule {
	return slices.DeleteFunc(x.About(s).Rules, func(r Rule) bool { return !r.Deny })
}

// Only returns the rule with just one of its sources.
func (r *Rule) Only(s Source) Rule {
	return r.ForList(List{Sources: []Source{s}})
}

// absorb widens an Allow by the ports of the next one, if they have one source and their ports overlap or meet.
func (r *Rule) absorb(next mention) bool {
	if r.Source() != *next.source || r.Protocol != next.rule.Protocol || r.Protocol != TCP && r.Protocol != UDP {
		return false
	}
	first, last := r.Ports.Bounds()
	from, to := next.rule.Ports.Bounds()
	if from < first || from > last+1 || len(next.rule.MorePorts) > 0 {
		return false
	}
	if to > last {
		r.Ports.To = to
	}
	return true
}
