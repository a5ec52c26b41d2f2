package policy_test

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

func TestAuditAgainstAModel(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		target := property.Firewall().Draw(t, "firewall")
		p := plan.Compute([]plan.Claim{{Target: target}}, plan.Exceptions{})
		c := &spec.Cluster{Object: &document.Object{}}
		view := policy.View{Layout: &spec.Layout{}, Plan: p}
		table, _ := policy.Audit(c, view)
		for _, addr := range property.Addresses() {
			host := netip.PrefixFrom(addr, addr.BitLen())
			listed := slices.ContainsFunc(table, func(a policy.Access) bool { return a.Service == "SSH" && a.Addresses.Overlaps(rule.SetOf(host)) })
			if want := property.Passes(target.Rules, addr, rule.TCP, 22); listed != want {
				t.Fatalf("%s is listed for SSH: got %v, want %v", addr, listed, want)
			}

			// With --from, a rule is listed just if it would let the address in were it the only Allow.
			ways := slices.DeleteFunc(policy.WaysIn(view), func(a policy.Access) bool { return a.Match(host) == "" })
			denies := slices.DeleteFunc(slices.Clone(target.Rules), func(r rule.Rule) bool { return !r.Deny })
			for _, r := range target.Rules {
				want := false
				for port := 19; port <= 26; port++ {
					for _, protocol := range []rule.Protocol{rule.TCP, rule.UDP} {
						want = want || property.Passes(append(slices.Clip(denies), r), addr, protocol, port)
					}
				}
				if r.Ports == rule.AllPorts { // it also lets ICMP in
					want = want || property.Passes(append(slices.Clip(denies), r), addr, rule.ICMP, rule.Unset)
				}
				if got := slices.ContainsFunc(ways, func(a policy.Access) bool { return a.Rule.Same(&r) }); got != want {
					t.Fatalf("%s from %s is listed for %s: got %v, want %v", r.TrafficText(), r.SourceText(), addr, got, want)
				}
			}
		}
	})
}
