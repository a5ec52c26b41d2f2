package policy_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func TestForbid(t *testing.T) {
	from := func(text string) rule.Rule {
		return rule.Allow(rule.TCPPort(22), rule.From(netip.MustParsePrefix(text)))
	}
	granted := func(r rule.Rule) rule.Rule {
		r.Description = plan.Grant{List: plan.SSH}.Mark()
		return r
	}
	list := func(id string) rule.Rule {
		return rule.Allow(rule.TCPPort(22), rule.Source{Kind: rule.PrefixList, ID: id})
	}
	lists := map[string]rule.Set{"pl-in": rule.LiveSet("192.0.2.0/25"), "pl-out": rule.LiveSet("198.18.0.0/24")}
	office, outside, everyone := from("192.0.2.0/24"), from("198.18.0.0/24"), from("0.0.0.0/0")
	old6, new6, outside6 := from("2001:db8:1::/64"), from("2001:db8:2::/64"), from("3fff::/64")
	named := func(parts ...rule.Rule) rule.Rule {
		r := rule.Rule{Traffic: rule.TCPPort(22), Name: "ssh", Priority: 300}
		for _, part := range parts {
			r.Sources = append(r.Sources, part.Source())
		}
		return r
	}
	deny, allow := outside, outside
	deny.Deny, deny.Name, deny.Priority = true, "deny", 100
	allow.Name, allow.Priority = "allow", 200

	p, err := access.Parse(strings.NewReader(companyPolicy), "p.yaml")
	if err != nil {
		t.Fatal(err)
	}
	type rules = []rule.Rule
	for _, c := range []struct {
		name          string
		live, desired rules
		want          string
		forbidden     int
	}{
		{"closes a hole", rules{everyone}, rules{office, outside}, "+192.0.2.0/24 -0.0.0.0/0", 1},
		{"keeps the last entry", rules{office}, rules{outside}, "", 1},
		{"keeps no hole", rules{everyone}, rules{outside}, "-0.0.0.0/0", 1},
		{"keeps only what is within", rules{everyone, office}, rules{outside}, "-0.0.0.0/0", 1},
		{"keeps a breach that the spec widens", rules{outside}, rules{from("198.18.0.0/16")}, "", 1},
		{"keeps a list that was not read", rules{list("pl-unread")}, rules{outside}, "", 1},
		{"removes a named hole", rules{named(everyone)}, rules{named(outside)}, "-0.0.0.0/0", 1},
		{"cuts a hole out of a rule", rules{named(office, everyone)}, rules{named(outside)}, "~192.0.2.0/24", 1},
		{"keeps the last IPv4 entry", rules{office, old6}, rules{outside, new6}, "+2001:db8:2::/64 -2001:db8:1::/64", 1},
		{"keeps the last IPv6 entry", rules{old6}, rules{office, outside6}, "+192.0.2.0/24", 1},
		{"keeps the last entry of another family", rules{office}, rules{outside6}, "", 1},
		{"lets a family go", rules{office}, rules{new6, outside6}, "+2001:db8:2::/64 -192.0.2.0/24", 1},
		{"leaves an old breach alone", rules{outside}, rules{outside, office}, "+192.0.2.0/24", 0},
		{"lets a grant past within", nil, rules{granted(outside)}, "+198.18.0.0/24", 0},
		{"holds a grant to the ban", nil, rules{granted(from("203.0.113.9/32"))}, "", 1},
		{"reads lists", nil, rules{list("pl-in"), list("pl-out"), list("pl-unread")}, "+pl-in", 2},
		{"keeps a Deny that holds a range back", rules{deny, allow}, rules{allow}, "", 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			target := &rule.Target{Name: "a", ID: "1", Rules: c.live, Lists: lists}
			claim := plan.Claim{Target: target, Desired: c.desired, Scope: plan.Scope{Ingress: true}}
			rest, findings := policy.Forbid(p.For("prod"), nil, plan.Compute([]plan.Claim{claim}, plan.Exceptions{}))

			var got []string
			for _, change := range rest.Changes() {
				got = append(got, spectest.Line(change)[:1]+change.Rule().SourceText())
			}
			if diff := cmp.Diff(c.want, strings.Join(got, " ")); diff != "" || len(findings) != c.forbidden {
				t.Errorf("changes (-want +got):\n%s\nfindings: %v", diff, findings)
			}
		})
	}
}
