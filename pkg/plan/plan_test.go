package plan_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const a, b = "192.0.2.0/24", "203.0.113.0/24"

func tcp(id string, port int, source, description string) rule.Rule {
	r := rule.Allow(rule.TCPPort(port), rule.From(netip.MustParsePrefix(source)))
	r.ID, r.Description = id, description
	return r
}

// steps gives a line for each phase.
func steps(p plan.Plan, removeFirst bool) (phases []string) {
	for _, phase := range p.Phases(removeFirst) {
		text := ""
		for _, step := range phase {
			for _, c := range step.Changes {
				text += fmt.Sprintf("[%s %s%s]", c.Kind.Action(), c.Rule().SourceText(), c.Rule().ID)
			}
		}
		phases = append(phases, text)
	}
	return phases
}

func TestCompute(t *testing.T) {
	wanted := tcp("#1", 22, a, "")
	egress, hostBits := tcp("#2", 22, b, ""), tcp("#0", 22, a, "")
	egress.Egress, hostBits.Spelling.Sources = true, []string{"192.0.2.7/24"}
	for name, c := range map[string]struct {
		live []rule.Rule
		want []string
	}{
		"adds before it removes":                   {[]rule.Rule{tcp("#2", 22, b, "")}, []string{"[add " + a + "]", "[remove " + b + "#2]"}},
		"ignores the description of a wanted rule": {[]rule.Rule{tcp("#1", 22, a, "by hand")}, nil},
		"keeps a rule on another port":             {[]rule.Rule{wanted, tcp("#2", 80, b, "")}, nil},
		"removes our mark on another port":         {[]rule.Rule{wanted, tcp("#2", 80, b, rule.Mark)}, []string{"[remove " + b + "#2]"}},
		"keeps egress":                             {[]rule.Rule{wanted, egress}, nil},
		"keeps a group source":                     {[]rule.Rule{wanted, rule.Allow(rule.TCPPort(22), rule.Source{Kind: rule.Group, ID: "lb"})}, nil},
		"keeps a reserved rule":                    {[]rule.Rule{wanted, tcp("#2", 22, "10.0.0.0/16", "")}, nil},
		"keeps an accepted rule":                   {[]rule.Rule{wanted, tcp("#2", 22, b, "x "+rule.IgnoreMark), tcp("#Kept", 22, "198.51.100.0/24", "")}, nil},
		"keeps the twin with the lowest ID":        {[]rule.Rule{tcp("#2", 22, a, ""), wanted}, []string{"[remove " + a + "#2]"}},
		"prefers the twin without host bits":       {[]rule.Rule{hostBits, wanted}, []string{"[remove " + a + "#0]"}},
		"does not let a wider rule stand in":       {[]rule.Rule{tcp("#2", 22, "192.0.0.0/16", rule.IgnoreMark)}, []string{"[add " + a + "]"}},
	} {
		t.Run(name, func(t *testing.T) {
			claim := plan.Claim{Target: &rule.Target{Kind: rule.SecurityGroup, ID: "g", Rules: c.live},
				Scope:   plan.Scope{Slots: []plan.Slot{{Traffic: rule.TCPPort(22)}}, Marked: true},
				Desired: []rule.Rule{tcp("", 22, a, rule.Mark), tcp("", 22, a, rule.Mark)}, Reserved: []rule.Rule{tcp("", 22, "10.0.0.0/16", "")}}
			if diff := cmp.Diff(c.want, steps(plan.Compute([]plan.Claim{claim}, plan.Exceptions{Keep: []string{"#kept"}}), false)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestListenerIsWrittenBetweenAdditionsAndRemovals(t *testing.T) {
	live := []rule.Rule{tcp("", 443, b, "")}
	p := plan.Compute([]plan.Claim{
		{Target: &rule.Target{Kind: "listener", ID: "l", WrittenWhole: true, EmptyIsOpen: true, Port: 443, Rules: live}, Scope: plan.Scope{Ingress: true}},
		{Target: &rule.Target{Kind: rule.SecurityGroup, ID: "g", Rules: live}, Scope: plan.Scope{Ingress: true}, Desired: []rule.Rule{tcp("", 443, a, "")}},
	}, plan.Exceptions{})
	add, closing, remove := "[add "+a+"]", "[add 127.0.0.1/32][remove "+b+"]", "[remove "+b+"]"
	if diff := cmp.Diff([][]string{{add, closing, remove}, {remove, add, closing}}, [][]string{steps(p, false), steps(p, true)}); diff != "" {
		t.Error(diff)
	}
}
