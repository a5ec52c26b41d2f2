package policy

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func TestLossesAgainstAModel(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		// Some rules stay, some go and some come. As in a spec, each has one range of ports.
		all := property.Firewall().Draw(t, "rules")
		e := plan.Edit{Before: all.With(nil), After: all.With(nil)}
		for _, r := range all.Rules {
			r.MorePorts = nil
			for _, side := range []*rule.Target{e.Before, e.After} {
				if rapid.Bool().Draw(t, "there") {
					side.Rules = append(side.Rules, r)
				}
			}
		}
		found := slices.Collect(losses(&e))
		for _, addr := range property.Addresses() {
			named := slices.DeleteFunc(slices.Clone(found), func(l loss) bool { return !l.Addresses.Overlaps(rule.SetOf(netip.PrefixFrom(addr, addr.BitLen()))) })
			loses := false
			for _, packet := range packets() {
				passes := func(side *rule.Target) bool {
					return property.Passes(side.Rules, addr, packet.Protocol, packet.Ports.From)
				}
				if passes(e.Before) && !passes(e.After) {
					if loses = true; !slices.ContainsFunc(named, func(l loss) bool { return l.traffic.Overlaps(packet) }) {
						t.Fatalf("%s loses %s, and is not named for it", addr, packet)
					}
				}
			}
			if !loses && len(named) > 0 {
				t.Fatalf("%s loses nothing, and is named for %s", addr, named[0].traffic)
			}
		}
	})
}

func packets() []rule.Traffic {
	all := []rule.Traffic{{Protocol: rule.ICMP, Ports: rule.AllPorts}}
	for port := 19; port <= 26; port++ {
		all = append(all, rule.TCPPort(port), rule.NewTraffic(rule.UDP, port, port))
	}
	return all
}
