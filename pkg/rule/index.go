package rule

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

// portIndex finds the rules that may match some traffic. It groups them by how many bits the width of their ports
// has, so that within a group those near a port lie side by side.
type portIndex struct {
	byWidth [17][]span
	hasDeny bool
}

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
		index.hasDeny = index.hasDeny || rules[i].Deny
		for _, traffic := range rules[i].AllTraffic() {
			s := spanOf(traffic, i)
			width := bits.Len16(uint16(s.last - s.first))
			index.byWidth[width] = append(index.byWidth[width], s)
		}
	}
	for _, spans := range index.byWidth {
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	}
	return &index
}

// near yields the places of the rules whose ports are near the traffic's, in no order and perhaps more than once.
func (index *portIndex) near(traffic Traffic) iter.Seq[int] {
	asked := spanOf(traffic, 0)
	byFirst := func(s span, port int) int { return cmp.Compare(s.first, port) }
	return func(yield func(int) bool) {
		for width, spans := range index.byWidth {
			start, _ := slices.BinarySearchFunc(spans, asked.first-1<<width, byFirst)
			for i := start; i < len(spans) && spans[i].first <= asked.last; i++ {
				if spans[i].last >= asked.first && !yield(spans[i].place) {
					return
				}
			}
		}
	}
}

func (t *Target) hasDeny() bool {
	if t.index != nil {
		return t.index.hasDeny
	}
	return slices.ContainsFunc(t.Rules, func(r Rule) bool { return r.Deny })
}

// candidates yields the rules that may apply to the traffic, in no order, for as long as the budget lasts.
func (t *Target) candidates(traffic Traffic) iter.Seq[*Rule] {
	return func(yield func(*Rule) bool) {
		if t.index == nil {
			for place := range t.Rules {
				if !t.Budget.Spend(1) || !yield(&t.Rules[place]) {
					return
				}
			}
			return
		}
		for place := range t.index.near(traffic) {
			if !t.Budget.Spend(1) || !yield(&t.Rules[place]) {
				return
			}
		}
	}
}

// matching returns the ingress rules that apply to some of the traffic, in the target's order.
func (t *Target) matching(traffic Traffic) []*Rule {
	var rules []*Rule
	take := func(place int) {
		if r := &t.Rules[place]; !r.Egress && r.Matches(traffic) {
			rules = append(rules, r)
		}
	}
	if t.Budget.Spent() {
		return nil
	}
	if t.index == nil {
		for place := range t.Rules {
			take(place)
		}
		t.Budget.Spend(len(rules))
		return rules
	}

	places := slices.Compact(slices.Sorted(t.index.near(traffic)))
	t.Budget.Spend(len(places))
	for _, place := range places {
		take(place)
	}
	return rules
}
