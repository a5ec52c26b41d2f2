package rule

import (
	"cmp"
	"math/bits"
	"slices"
)

// portIndex finds the rules that may match some traffic. It groups them by how many bits the width of their ports
// has, so that within a group those near a port lie side by side.
type portIndex [17][]span

// span is the ports of the rule at a place in its target.
type span struct{ first, last, place int }

func spanOf(t Traffic, place int) span {
	first, last := t.Ports.Bounds()
	if t.Protocol.IsICMP() && t.Ports != AllPorts {
		last = first
	}
	return span{first, min(max(first, last), first+maxPort), place}
}

// Indexed returns the target, made ready to be asked about many ports. Its rules must not change afterwards.
func (t *Target) Indexed() *Target {
	const few = 32
	if len(t.Rules) <= few || !slices.ContainsFunc(t.Rules, func(r Rule) bool { return r.Traffic != t.Rules[0].Traffic }) {
		return t
	}
	indexed := *t
	indexed.index = newPortIndex(t.Rules)
	return &indexed
}

func newPortIndex(rules []Rule) *portIndex {
	var index portIndex
	for i := range rules {
		for _, traffic := range rules[i].AllTraffic() {
			s := spanOf(traffic, i)
			width := bits.Len16(uint16(s.last - s.first))
			index[width] = append(index[width], s)
		}
	}
	for _, spans := range index {
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	}
	return &index
}

// near returns the places, in order, of the rules whose ports are near the traffic's.
func (index *portIndex) near(traffic Traffic) []int {
	var places []int
	asked := spanOf(traffic, 0)
	for width, spans := range index {
		start, _ := slices.BinarySearchFunc(spans, asked.first-1<<width, func(s span, port int) int { return cmp.Compare(s.first, port) })
		for i := start; i < len(spans) && spans[i].first <= asked.last; i++ {
			places = append(places, spans[i].place)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// matching returns the ingress rules that apply to some of the traffic, in the target's order.
func (t *Target) matching(traffic Traffic) []*Rule {
	var rules []*Rule
	take := func(place int) {
		if r := &t.Rules[place]; !r.Egress && r.Matches(traffic) {
			rules = append(rules, r)
		}
	}
	if t.index == nil {
		for place := range t.Rules {
			take(place)
		}
		return rules
	}
	for _, place := range t.index.near(traffic) {
		take(place)
	}
	return rules
}
