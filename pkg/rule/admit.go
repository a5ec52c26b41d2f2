package rule

import (
	"cmp"
	"slices"
)

// Permit is one source that one rule lets in.
type Permit struct {
	Rule   *Rule
	Source Source
	// Addresses is the part of the source that no Deny stops. It is empty if the source's addresses are unknown.
	Addresses Set
}

// Admission answers "who does this target admit?".
type Admission []Permit

// Admit returns who can reach at least one port of the traffic. With a host, which is the name of an application
// security group, it answers for that group's members; without, for any host behind the target.
func (t *Target) Admit(traffic Traffic, host string) Admission {
	rules := slices.DeleteFunc(t.matching(traffic), func(r *Rule) bool { return !r.mayReach(host, t.Hosts) })
	if !slices.ContainsFunc(rules, func(r *Rule) bool { return r.Deny }) {
		return t.permits(rules)
	}
	denies := slices.DeleteFunc(slices.Clone(rules), func(r *Rule) bool { return !r.Deny })
	slices.SortStableFunc(rules, func(a, b *Rule) int { return cmp.Compare(a.Priority, b.Priority) })

	// Within a piece, each Deny covers all ports or none.
	offered := t.permits(rules)
	passed := make(Admission, len(offered))
	const stepsToPass = 3 // Passing a barrier takes about that much longer than listing a permit.
	cost := stepsToPass * (len(offered) + countOf(denies))
	for _, piece := range split(traffic, denies) {
		if !t.Budget.Spend(cost) {
			return nil
		}
		b := newBarrier(denies, piece)
		for i, g := range offered {
			if whole := passed[i].Rule != nil && passed[i].Addresses.Covers(g.Addresses); whole || !g.Rule.Matches(piece) {
				continue
			}
			if g, ok := b.pass(g, host, t.Budget); ok {
				passed[i] = Permit{g.Rule, g.Source, Union(passed[i].Addresses, g.Addresses)}
			}
		}
	}
	return slices.DeleteFunc(passed, func(g Permit) bool { return g.Rule == nil })
}

// permits returns what the Allows among the rules would admit if there were no Deny.
func (t *Target) permits(rules []*Rule) Admission {
	count := countOf(rules)
	if !t.Budget.Spend(count) {
		return nil
	}

	all := make(Admission, 0, count)
	for _, r := range rules {
		if r.Deny {
			continue
		}
		for _, s := range r.Sources {
			all = append(all, Permit{r, s, t.addresses(s)})
		}
	}
	return all
}

func countOf(rules []*Rule) int {
	count := 0
	for _, r := range rules {
		count += len(r.Sources)
	}
	return count
}

// Admits reports whether some permit of Admit passes a test. It stops at the first that does.
func (t *Target) Admits(traffic Traffic, host string, test func(Permit) bool) bool {
	if t.hasDeny() {
		return slices.ContainsFunc(t.Admit(traffic, host), test)
	}
	for r := range t.candidates(traffic) {
		if r.Egress || !r.Matches(traffic) || !r.mayReach(host, t.Hosts) {
			continue
		}
		for _, s := range r.Sources {
			if t.Budget.Spend(1) && test(Permit{r, s, t.addresses(s)}) {
				return true
			}
		}
	}
	return false
}

func (t *Target) addresses(s Source) Set {
	if s.Listed() {
		return t.Lists[s.ID]
	}
	return s.Addresses()
}

// mayReach reports whether the rule can apply to the host. A public destination cannot, unless hosts have such
// addresses: a host's public address is translated before filtering, so the rule is about the front end of a Service.
func (r *Rule) mayReach(host string, hosts Set) bool {
	return len(r.Destinations) == 0 || slices.ContainsFunc(r.Destinations, func(d Source) bool {
		if d.Kind == Group {
			return host == "" || d.Name == host
		}
		return d.Kind != Range || !public4.Covers(d.Addresses()) || d.Addresses().Overlaps(hosts)
	})
}

// Split cuts traffic into pieces within which the targets treat all ports alike.
func Split(traffic Traffic, targets ...*Target) []Traffic {
	if traffic.Ports.From == traffic.Ports.To && traffic.Ports != AllPorts && traffic.Protocol != AnyProtocol {
		return []Traffic{traffic}
	}
	var rules []*Rule
	for _, t := range targets {
		rules = append(rules, t.matching(traffic)...)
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

// Where returns the permits that pass a test.
func (a Admission) Where(keep func(Permit) bool) Admission {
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

// Beyond returns what a admits and o does not, with each permit cut down to that part.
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

// FromOutside reports whether the permit lets in someone other than the cluster itself and its installer.
func (g Permit) FromOutside() bool { return g.Rule.Status != Reserved && !g.Source.Internal() }

// Who names the permit's source, or the part of it that gets in.
func (g Permit) Who() string {
	if g.Source.Kind != Range || g.Addresses.Covers(g.Source.Addresses()) {
		return g.Source.String()
	}
	if part := g.Addresses.Prefixes(); len(part) == 1 {
		return part[0].String() + " (part of " + g.Source.String() + ")"
	}
	return "part of " + g.Source.String()
}
