package rule_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func TestParseRange(t *testing.T) {
	for typed, want := range map[string]string{
		"192.0.2.7":          "192.0.2.7/32",
		" 192.0.2.0/24\t":    "192.0.2.0/24",
		"\u00a0192.0.2.0/24": "192.0.2.0/24",
		"2001:DB8:0::/32":    "2001:db8::/32",
		"2001:db8::1":        "2001:db8::1/128",

		"198.51.100.7/24":            "use 198.51.100.0/24 or 198.51.100.7/32",
		"1.2.3.4/0":                  "has host bits set",
		"0.0.0.0":                    "for everyone, write 0.0.0.0/0",
		"::ffff:192.0.2.0/120":       "write it as IPv4",
		"192.0.2.0/24, 192.0.3.0/24": "give each range its own entry",
		"192.0.2.010/32":             "not an address range",
		"192.0.2.0/33":               "not an address range",
		"fe80::1%eth0":               "not an address range",
		"":                           "not an address range",
	} {
		p, err := rule.ParseRange(typed)
		if got := fmt.Sprint(p, " ", err); err == nil && p.String() != want || !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", typed, got, want)
		}
	}
}

func TestTraffic(t *testing.T) {
	for want, traffic := range map[string]rule.Traffic{
		"icmp/0":      rule.NewTraffic(rule.ICMP, 0, rule.Unset),
		"icmp/3:0":    rule.NewTraffic(rule.ICMP, 3, 0),
		"icmp":        rule.NewTraffic(rule.ICMP, rule.Unset, rule.Unset),
		"tcp":         rule.NewTraffic(rule.TCP, 1, 65535),
		"udp":         rule.NewTraffic(rule.UDP, 0, 65535),
		"tcp/2-65535": rule.NewTraffic(rule.TCP, 2, 65535),
	} {
		if traffic.String() != want {
			t.Errorf("got %s, want %s", traffic, want)
		}
	}
	if rule.NewTraffic(rule.ICMP, 0, rule.Unset).Overlaps(rule.NewTraffic(rule.ICMP, 8, rule.Unset)) {
		t.Error("ICMP type 0 matches type 8")
	}
}

func TestSetAgainstAModel(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		a, b := rapid.SliceOfN(property.Prefix(), 0, 6).Draw(t, "a"), rapid.SliceOfN(property.Prefix(), 0, 6).Draw(t, "b")
		x, y := rule.SetOf(a...), rule.SetOf(b...)
		covers, overlaps := true, false
		for _, addr := range property.Addresses() {
			inA, inB := property.Contains(a, addr), property.Contains(b, addr)
			covers, overlaps = covers && (inA || !inB), overlaps || inA && inB
			got := [3]bool{property.Contains(rule.Union(x, y).Prefixes(), addr), property.Contains(x.Minus(y).Prefixes(), addr), property.Contains(x.Intersect(y).Prefixes(), addr)}
			if want := [3]bool{inA || inB, inA && !inB, inA && inB}; got != want {
				t.Fatalf("%s in union, difference and intersection: got %v, want %v", addr, got, want)
			}
		}
		if x.Covers(y) != covers || x.Overlaps(y) != overlaps {
			t.Fatalf("covers and overlaps should be %v and %v", covers, overlaps)
		}
	})
}

func TestAdmitAgainstAModel(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		target, from := property.Firewall().Draw(t, "firewall"), rapid.IntRange(19, 26).Draw(t, "from")
		to := rapid.IntRange(from, 26).Draw(t, "to")
		admitted := target.Admit(rule.Traffic{Protocol: rule.TCP, Ports: rule.Ports{From: from, To: to}}, "").Addresses()
		for _, addr := range property.Addresses() {
			want := false
			for port := from; port <= to; port++ {
				want = want || property.Passes(target.Rules, addr, rule.TCP, port)
			}
			if got := admitted.Covers(rule.SetOf(netip.PrefixFrom(addr, addr.BitLen()))); got != want {
				t.Fatalf("%s gets in: got %v, want %v", addr, got, want)
			}
		}
	})
}

func TestAnIndexChangesNoAnswer(t *testing.T) {
	traffic := rapid.Custom(func(t *rapid.T) rule.Traffic {
		protocol := rapid.SampledFrom([]rule.Protocol{rule.TCP, rule.UDP, rule.AnyProtocol, rule.ICMP}).Draw(t, "protocol")
		from := rapid.IntRange(rule.Unset, 65535).Draw(t, "from")
		return rule.NewTraffic(protocol, from, min(65535, from+rapid.IntRange(0, 65535).Draw(t, "width")))
	})
	property.Check(t, func(t *rapid.T) {
		plain := &rule.Target{}
		for _, each := range rapid.SliceOfN(traffic, 40, 80).Draw(t, "rules") {
			r := rule.Allow(each, rule.Source{Kind: rule.Anyone})
			if more := traffic.Draw(t, "more"); more.Protocol == rule.TCP && each.Protocol == rule.TCP {
				r.MorePorts = []rule.Ports{more.Ports}
			}
			plain.Rules = append(plain.Rules, r)
		}
		indexed := plain.Indexed()
		for _, asked := range rapid.SliceOfN(traffic, 20, 20).Draw(t, "asked") {
			got, want := indexed.Admit(asked, ""), plain.Admit(asked, "")
			if !slices.EqualFunc(got, want, func(a, b rule.Permit) bool { return a.Rule == b.Rule }) {
				t.Fatalf("%s: %d rules admit it, and should be %d", asked, len(got), len(want))
			}
		}
	})
}

func TestADenyStopsATagOnlyByNameOrWithEveryone(t *testing.T) {
	tag := func(name string) rule.Source { return rule.Source{Kind: rule.ServiceTag, Name: name} }
	for denied, stops := range map[rule.Source]bool{tag("storage"): true, {Kind: rule.Anyone}: true, tag("Sql"): false, rule.From(rule.IPv4.Everywhere()): false} {
		deny, allow := rule.Allow(rule.TCPPort(22), denied), rule.Allow(rule.TCPPort(22), tag("Storage"))
		deny.Deny, deny.Priority, allow.Priority = true, 100, 200
		if got := (&rule.Target{Rules: []rule.Rule{allow, deny}}).Admit(rule.TCPPort(22), ""); (len(got) == 0) != stops {
			t.Errorf("behind a Deny of %s, %d sources get in", denied, len(got))
		}
	}
}
