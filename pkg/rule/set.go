package rule

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sort"
	"strings"

	"go4.org/netipx"
)

// Set is an immutable set of addresses. The zero value is empty.
//
// It holds netipx's sorted ranges itself because IPSet's look-ups scan the whole set, which would make judging each
// entry of a long list quadratic.
type Set struct{ ranges []netipx.IPRange }

var (
	everything = SetOf(IPv4.Everywhere(), IPv6.Everywhere())
	// The documentation ranges count as public, so that examples behave like real addresses.
	public4 = mustSet("0.0.0.0/0").Minus(mustSet("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8",
		"169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3"))
	public6 = mustSet("2000::/3")
	public  = Union(public4, public6)
)

func mustSet(ranges ...string) Set {
	prefixes := make([]netip.Prefix, len(ranges))
	for i, text := range ranges {
		prefixes[i] = netip.MustParsePrefix(text)
	}
	return SetOf(prefixes...)
}

// Public returns the addresses of a family that the internet routes.
func Public(family Family) Set {
	if family == IPv6 {
		return public6
	}
	return public4
}

// SetOf returns the addresses of valid prefixes.
func SetOf(prefixes ...netip.Prefix) Set {
	if len(prefixes) == 1 {
		return Set{[]netipx.IPRange{netipx.RangeOfPrefix(prefixes[0])}}
	}
	var b netipx.IPSetBuilder
	for _, p := range prefixes {
		b.AddPrefix(p)
	}
	return build(&b)
}

// LiveSet returns the addresses of ranges as a cloud or an installer stores them. It skips what is no range.
func LiveSet(texts ...string) Set {
	var prefixes []netip.Prefix
	for _, text := range texts {
		if p, err := ParseLiveRange(text); err == nil {
			prefixes = append(prefixes, p.Masked())
		}
	}
	return SetOf(prefixes...)
}

// Union returns the addresses that are in any of the sets.
func Union(sets ...Set) Set {
	switch len(sets) {
	case 0:
		return Set{}
	case 1:
		return sets[0]
	}
	var b netipx.IPSetBuilder
	for _, s := range sets {
		for _, r := range s.ranges {
			b.AddRange(r)
		}
	}
	return build(&b)
}

func build(b *netipx.IPSetBuilder) Set {
	s, err := b.IPSet()
	if err != nil {
		// The builder skips an invalid prefix and goes on; a firewall must not be judged by what is left.
		panic(fmt.Sprintf("unparsed prefix in an address set: %v", err))
	}
	return Set{s.Ranges()}
}

// Empty reports whether the set has no address.
func (s Set) Empty() bool { return len(s.ranges) == 0 }

// between returns the ranges that have an address from first to last.
func (s Set) between(first, last netip.Addr) []netipx.IPRange {
	start := sort.Search(len(s.ranges), func(i int) bool { return !s.ranges[i].To().Less(first) })
	end := sort.Search(len(s.ranges), func(i int) bool { return last.Less(s.ranges[i].From()) })
	return s.ranges[start:end]
}

// Covers reports whether every address of o is in s.
func (s Set) Covers(o Set) bool {
	for _, r := range o.ranges {
		near := s.between(r.From(), r.To())
		if len(near) != 1 || !near[0].Contains(r.From()) || !near[0].Contains(r.To()) {
			return false
		}
	}
	return true
}

// Overlaps reports whether the sets share an address.
func (s Set) Overlaps(o Set) bool {
	return slices.ContainsFunc(s.ranges, func(r netipx.IPRange) bool { return len(o.between(r.From(), r.To())) > 0 })
}

// Minus returns the addresses of s that are not in o.
func (s Set) Minus(o Set) Set {
	switch {
	case !s.Overlaps(o):
		return s
	case o.Covers(s):
		return Set{}
	}
	var b netipx.IPSetBuilder
	for _, r := range s.ranges {
		b.AddRange(r)
	}
	for _, r := range o.between(s.ranges[0].From(), s.ranges[len(s.ranges)-1].To()) {
		b.RemoveRange(r)
	}
	return build(&b)
}

// Intersect returns the addresses that are in both sets.
func (s Set) Intersect(o Set) Set { return s.Minus(s.Minus(o)) }

// Prefixes returns the shortest list of prefixes that spells the set.
func (s Set) Prefixes() []netip.Prefix {
	var prefixes []netip.Prefix
	for _, r := range s.ranges {
		prefixes = r.AppendPrefixes(prefixes)
	}
	return prefixes
}

// Share returns the part of a family's whole address space that the set holds, from 0 to 1.
func (s Set) Share(family Family) float64 {
	var share float64
	for _, p := range s.Prefixes() {
		if FamilyOf(p) == family {
			share += math.Ldexp(1, -p.Bits())
		}
	}
	return share
}

// World reports whether the set holds every public address of the family.
func (s Set) World(family Family) bool { return s.Covers(Public(family)) }

// BroadBits returns the length of the largest prefix that is not yet broad.
func (f Family) BroadBits() int {
	if f == IPv6 {
		return 16
	}
	return 8
}

// Broad reports whether the set holds more public addresses than a prefix of BroadBits.
func (s Set) Broad(family Family) bool {
	limit := math.Ldexp(1, -family.BroadBits())
	return s.Share(family) > limit && s.Intersect(Public(family)).Share(family) > limit
}

// String names the set's first few prefixes.
func (s Set) String() string {
	const shown = 3
	prefixes := s.Prefixes()
	var names []string
	for _, p := range prefixes[:min(shown, len(prefixes))] {
		names = append(names, p.String())
	}
	text := strings.Join(names, ", ")
	if len(prefixes) > shown {
		text += fmt.Sprintf(" and %d more", len(prefixes)-shown)
	}
	return text
}
