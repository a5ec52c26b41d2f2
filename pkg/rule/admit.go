package rule

import (
	"cmp"
	"slices"
)

// Grant is one source that one rule lets in.
type Grant struct {
	Rule   *Rule
	Source Source
	// Addresses is the part of the source that no Deny stops. It is empty if the source's addresses are unknown.
	Addresses Set
}

// Admission answers "who does this target admit?".
type Admission []Grant

// Admit returns who can reach at least one port of the traffic. With a host, which is the name of an application
// security group, it answers for that group's members; without, for any host behind the target.
func (t *Target) Admit(traffic Traffic, host string) Admission {
	var rules, denies []*Rule
	for i := range t.Rules {
		if r := &t.Rules[i]; !r.Egress && r.Matches(traffic) && r.mayReach(host) {
			rules = append(rules, r)
			if r.Deny {
				denies = append(denies, r)
			}
		}
	}
	if len(denies) == 0 {
		return t.firstMatch(rules, traffic, host)
	}
	slices.SortStableFunc(rules, func(a, b *Rule) int { return cmp.Compare(a.Priority, b.Priority) })

	// Within a piece, each Deny covers all ports or none.
	type grantKey struct {
		rule   *Rule
		source Source
	}
	var all Admission
	index := map[grantKey]int{}
	for _, piece := range split(traffic, denies) {
		for _, g := range t.firstMatch(rules, piece, host) {
			if i, ok := index[grantKey{g.Rule, g.Source}]; ok {
				all[i].Addresses = Union(all[i].Addresses, g.Addresses)
				continue
			}
			index[grantKey{g.Rule, g.Source}] = len(all)
			all = append(all, g)
		}
	}
	return all
}

// firstMatch walks rules in order of priority.
func (t *Target) firstMatch(rules []*Rule, traffic Traffic, host string) Admission {
	admitted := make(Admission, 0, len(rules))
	var denied barrier
	var partial []*Rule // Denies that stop only some Allows
	for _, r := range rules {
		switch {
		case !r.Matches(traffic):
		case r.Deny && r.stops(&Rule{}, host):
			denied = denied.with(r)
		case r.Deny:
			partial = append(partial, r)
		default:
			ahead := denied
			for _, deny := range partial {
				if deny.stops(r, host) {
					ahead = ahead.with(deny)
				}
			}
			for _, s := range r.Sources {
				if addresses, ok := ahead.pass(s, t.addresses(s)); ok {
					admitted = append(admitted, Grant{r, s, addresses})
				}
			}
		}
	}
	return admitted
}

func (t *Target) addresses(s Source) Set {
	if s.Listed() {
		return t.Lists[s.ID]
	}
	return s.Addresses()
}

// barrier is what the Denies so far stop.
type barrier struct {
	addresses Set
	named     []Source
}

func (b barrier) with(deny *Rule) barrier {
	sets := []Set{b.addresses}
	for _, s := range deny.Sources {
		sets = append(sets, s.Addresses())
		if s.Kind != Range {
			b.named = append(slices.Clip(b.named), s.Key())
		}
	}
	return barrier{Union(sets...), b.named}
}

func (b barrier) pass(s Source, addresses Set) (Set, bool) {
	if addresses.Empty() {
		return Set{}, !slices.Contains(b.named, s.Key()) && !b.addresses.Covers(everything)
	}
	left := addresses.Minus(b.addresses)
	return left, !left.Empty()
}

// mayReach reports whether the rule can apply to the host. A public destination cannot: Azure filters after it has
// translated a host's public address, so such a rule is about the front end of a Service.
func (r *Rule) mayReach(host string) bool {
	return len(r.Destinations) == 0 || slices.ContainsFunc(r.Destinations, func(d Source) bool {
		if d.Kind == Group {
			return host == "" || d.Name == host
		}
		return d.Kind != Range || !public4.Covers(d.Addresses())
	})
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

// Split cuts traffic into pieces within which the targets treat all ports alike.
func Split(traffic Traffic, targets ...*Target) []Traffic {
	if traffic.Ports.From == traffic.Ports.To && traffic.Ports != AllPorts && traffic.Protocol != AnyProtocol {
		return []Traffic{traffic}
	}
	var rules []*Rule
	for _, t := range targets {
		for i := range t.Rules {
			if r := &t.Rules[i]; !r.Egress && r.Matches(traffic) {
				rules = append(rules, r)
			}
		}
	}
	return split(traffic, rules)
}

func split(traffic Traffic, rules []*Rule) []Traffic {
	if traffic.Protocol == AnyProtocol {
		pieces := append(split(Traffic{TCP, traffic.Ports}, rules), split(Traffic{UDP, traffic.Ports}, rules)...)
		if traffic.Ports == AllPorts {
			pieces = append(pieces, Traffic{ICMP, AllPorts})
		}
		return pieces
	}
	if !traffic.Protocol.HasPorts() {
		return []Traffic{traffic}
	}
	first, last := traffic.Ports.Bounds()
	cuts := []int{first, last + 1}
	for _, r := range rules {
		for _, t := range r.AllTraffic() {
			if from, to := t.Ports.Bounds(); t.Overlaps(traffic) {
				cuts = append(cuts, max(from, first), min(to, last)+1)
			}
		}
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	pieces := make([]Traffic, len(cuts)-1)
	for i := range pieces {
		pieces[i] = Traffic{traffic.Protocol, PortRange(cuts[i], cuts[i+1]-1)}
	}
	return pieces
}

// Where returns the grants that pass a test.
func (a Admission) Where(keep func(Grant) bool) Admission {
	var kept Admission
	for _, g := range a {
		if keep(g) {
			kept = append(kept, g)
		}
	}
	return kept
}

// Addresses returns every known address that gets in.
func (a Admission) Addresses() Set {
	sets := make([]Set, len(a))
	for i, g := range a {
		sets[i] = g.Addresses
	}
	return Union(sets...)
}

// Beyond returns what a admits and o does not, with each grant cut down to that part.
func (a Admission) Beyond(o Admission) Admission {
	if len(a) == 0 {
		return nil
	}
	addresses := o.Addresses()
	named := map[Source]bool{}
	for _, g := range o {
		if g.Source.Kind != Range {
			named[g.Source.Key()] = true
		}
	}
	var extra Admission
	for _, g := range a {
		if g.Addresses.Empty() {
			if !named[g.Source.Key()] && !addresses.Covers(everything) {
				extra = append(extra, g)
			}
		} else if g.Addresses = g.Addresses.Minus(addresses); !g.Addresses.Empty() {
			extra = append(extra, g)
		}
	}
	return extra
}

// Who names the grant's source, or the part of it that gets in.
func (g Grant) Who() string {
	if g.Source.Kind != Range || g.Addresses.Covers(g.Source.Addresses()) {
		return g.Source.String()
	}
	if part := g.Addresses.Prefixes(); len(part) == 1 {
		return part[0].String() + " (part of " + g.Source.String() + ")"
	}
	return "part of " + g.Source.String()
}
