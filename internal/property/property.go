// Package property holds what the property tests share: a fixed seed, a small universe of addresses, and a naive
// model of a firewall that uses none of the product's arithmetic.
package property

import (
	"flag"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Check runs a property with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, holds)
}

// Addresses returns the universe: sixteen addresses of each family.
func Addresses() (all []netip.Addr) {
	for _, first := range []string{"192.0.2.0", "2001:db8::"} {
		for addr, i := netip.MustParseAddr(first), 0; i < 16; addr, i = addr.Next(), i+1 {
			all = append(all, addr)
		}
	}
	return all
}

// Prefix draws a range within the universe.
func Prefix() *rapid.Generator[netip.Prefix] {
	return rapid.Custom(func(t *rapid.T) netip.Prefix {
		addr := rapid.SampledFrom(Addresses()).Draw(t, "address")
		return netip.PrefixFrom(addr, addr.BitLen()-rapid.IntRange(0, 4).Draw(t, "size")).Masked()
	})
}

// Contains reports whether any of the ranges holds the address.
func Contains(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Matches reports whether a rule applies to an incoming packet.
func Matches(r rule.Rule, from netip.Addr, protocol rule.Protocol, port int) bool {
	return !r.Egress && (r.Protocol == protocol || r.Protocol == rule.AnyProtocol) &&
		slices.ContainsFunc(append([]rule.Ports{r.Ports}, r.MorePorts...), func(p rule.Ports) bool { return p == rule.AllPorts || p.From <= port && port <= p.To }) &&
		slices.ContainsFunc(r.Sources, func(s rule.Source) bool { return s.Kind == rule.Anyone || s.Prefix.Contains(from) })
}

// Passes reports whether a packet gets in: of the rules that match it, the one of the lowest priority decides.
func Passes(rules []rule.Rule, from netip.Addr, protocol rule.Protocol, port int) bool {
	var first *rule.Rule
	for i, r := range rules {
		if Matches(r, from, protocol, port) && (first == nil || r.Priority < first.Priority) {
			first = &rules[i]
		}
	}
	return first != nil && !first.Deny
}

// Firewall draws a group, or an NSG with Denies, whose ports are from 20 to 25.
func Firewall() *rapid.Generator[*rule.Target] {
	ports := rapid.Custom(func(t *rapid.T) rule.Ports {
		from := rapid.IntRange(19, 25).Draw(t, "from")
		if from == 19 {
			return rule.AllPorts
		}
		return rule.Ports{From: from, To: rapid.IntRange(from, 25).Draw(t, "to")}
	})
	return rapid.Custom(func(t *rapid.T) *rule.Target {
		target := &rule.Target{Name: "firewall", ID: "firewall", Kind: rule.SecurityGroup}
		target.FirstMatch = rapid.Bool().Draw(t, "first match")
		for _, priority := range rapid.SliceOfNDistinct(rapid.IntRange(100, 200), 0, 8, rapid.ID).Draw(t, "priorities") {
			r := rule.Allow(rule.Traffic{Protocol: rapid.SampledFrom([]rule.Protocol{rule.TCP, rule.UDP, rule.AnyProtocol}).Draw(t, "protocol"), Ports: ports.Draw(t, "ports")},
				rule.From(Prefix().Draw(t, "source")))
			r.Egress = rapid.IntRange(0, 9).Draw(t, "egress") == 9
			if target.FirstMatch {
				r.Priority, r.Deny = priority, rapid.Bool().Draw(t, "deny")
				r.Sources = append(r.Sources, rule.From(Prefix().Draw(t, "second source")))
				if rapid.IntRange(0, 5).Draw(t, "anyone") == 5 {
					r.Sources = []rule.Source{{Kind: rule.Anyone}}
				}
				if more := ports.Draw(t, "more ports"); more != rule.AllPorts && r.Ports != rule.AllPorts {
					r.MorePorts = []rule.Ports{more}
				}
			}
			target.Rules = append(target.Rules, r)
		}
		return target
	})
}
