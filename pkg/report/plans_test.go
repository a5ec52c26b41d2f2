package report

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func sshRuleFrom(cidr string) *rule.Rule {
	return new(rule.Allow(rule.TCPPort(22), rule.From(netip.MustParsePrefix(cidr))))
}

// swappingFleet returns n clusters that all replace one range with another.
func swappingFleet(n int) []engine.Proposal {
	fleet := make([]engine.Proposal, n)
	for i := range fleet {
		name := fmt.Sprintf("c%d.example.com", i)
		target := &rule.Target{Ref: rule.GroupRef("nodes." + name)}
		fleet[i] = engine.Proposal{
			Name: name, Product: "kOps", Location: "store/" + name + "/config",
			Account: cloud.Identity{Cloud: "aws", ID: "111"},
			State:   engine.Drifted,
			Changes: []plan.Change{
				{Kind: plan.AddRule, Target: target, After: sshRuleFrom("203.0.113.0/24"), Reason: "sshAccess"},
				{Kind: plan.RemoveRule, Target: target, Before: sshRuleFrom("192.0.2.0/24"), Reason: "stale"},
			},
		}
	}
	return fleet
}

func briefOf(fleet []engine.Proposal) string {
	var out strings.Builder
	NewPlans(fleet).WriteBrief(&out)
	return out.String()
}

func TestBriefSaysASharedEditOnce(t *testing.T) {
	fleet := swappingFleet(6)
	fleet[4].Account.ID = "222"
	fleet[5].Changes = nil
	want := `Replace 192.0.2.0/24 with 203.0.113.0/24 in 5 clusters
  nodes.<cluster>
    + tcp/22   203.0.113.0/24   sshAccess
    - tcp/22   192.0.2.0/24     stale
  4 clusters (kOps on aws, account 111):
    {c0, c1, c2, c3}.example.com
  1 cluster (kOps on aws, account 222):
    c4.example.com
  from store/<cluster>/config

1 cluster unchanged
`
	if diff := cmp.Diff(want, briefOf(fleet)); diff != "" {
		t.Error(diff)
	}
}

func TestBriefMergesNoDifferentEdit(t *testing.T) {
	elsewhere := sshRuleFrom("10.0.0.0/8")
	for name, differ := range map[string]func(*engine.Proposal){
		"another source":      func(p *engine.Proposal) { p.Changes[0].After = elsewhere },
		"another port":        func(p *engine.Proposal) { p.Changes[0].After.Traffic = rule.TCPPort(23) },
		"another destination": func(p *engine.Proposal) { p.Changes[0].After.Destinations = elsewhere.Sources },
		"an old destination":  func(p *engine.Proposal) { p.Changes[1].Before.Destinations = elsewhere.Sources },
		"a described rule":    func(p *engine.Proposal) { p.Changes[1].Before.Description = "the VPN" },
		"a deny":              func(p *engine.Proposal) { p.Changes[0].After.Deny = true },
		"one change fewer":    func(p *engine.Proposal) { p.Changes = p.Changes[:1] },
		"a neighbour's group": func(p *engine.Proposal) { p.Changes[0].Target.Name = "nodes.c1.example.com" },
		"a false placeholder": func(p *engine.Proposal) { p.Changes[0].Target.Name = "nodes.<cluster>" },
		"refused":             func(p *engine.Proposal) { p.State = engine.Refused },
		"report-only":         func(p *engine.Proposal) { p.ReportOnly = true },
	} {
		t.Run(name, func(t *testing.T) {
			fleet := swappingFleet(3)
			differ(&fleet[0])
			got := briefOf(fleet)
			if !strings.Contains(got, " in 2 clusters\n") || !strings.Contains(got, briefOf(fleet[:1])) {
				t.Errorf("the first cluster is not shown in full:\n%s", got)
			}
		})
	}
}

func TestBriefIgnoresTheOrderOfTargets(t *testing.T) {
	fleet := swappingFleet(2)
	for _, p := range fleet {
		p.Changes[1].Target = &rule.Target{Ref: rule.GroupRef("masters." + p.Name)}
	}
	slices.Reverse(fleet[0].Changes)
	if got := briefOf(fleet); !strings.HasPrefix(got, "The same 2 changes in 2 clusters") {
		t.Errorf("the clusters are not shown together:\n%s", got)
	}
}

func TestHeadlineOfASharedEdit(t *testing.T) {
	for _, c := range []struct {
		name, want string
		edit       func(*engine.Proposal)
	}{
		{"an addition", "Add 203.0.113.0/24 in", func(p *engine.Proposal) { p.Changes = p.Changes[:1] }},
		{"a removal", "Remove 192.0.2.0/24 in", func(p *engine.Proposal) { p.Changes = p.Changes[1:] }},
		{"two ports", "The same 2 changes", func(p *engine.Proposal) { p.Changes[0].After.Traffic = rule.TCPPort(1) }},
		{"a mere copy", "The same 2 changes", func(p *engine.Proposal) { p.Changes[1].Duplicate = true }},
		{"an update", "Replace 192.0.2.0/24 with 203.0.113.0/24 in", func(p *engine.Proposal) {
			p.Changes[0].Kind = plan.UpdateRule
			p.Changes[0].Before = p.Changes[1].Before
			p.Changes = p.Changes[:1]
		}},
	} {
		fleet := swappingFleet(2)
		c.edit(&fleet[0])
		c.edit(&fleet[1])
		if got := briefOf(fleet); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: want %q first:\n%s", c.name, c.want, got)
		}
	}
}

func TestSharedRemarksComeOnce(t *testing.T) {
	fleet := swappingFleet(3)
	fleet[0].Notes = []string{"nodes.c0.example.com is odd", "again"}
	fleet[1].Notes = []string{"nodes.c1.example.com is odd", "again"}
	fleet[2].Notes = []string{"nodes.c1.example.com is odd"}
	var out strings.Builder
	WriteRemarks(&out, "Note: ", NewPlans(fleet).Notes(false))
	want := `Note: in 2 clusters:
    c0.example.com, c1.example.com
  * nodes.<cluster> is odd
  * again
Note: c2.example.com: nodes.c1.example.com is odd
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

// markdownCode matches the code blocks and spans of a comment, provided that none holds a backtick.
var markdownCode = regexp.MustCompile("(?m)^```diff\n[^`]*\n```$|^- ` [^`\r\n]* `$")

func TestCommentKeepsTextAsText(t *testing.T) {
	for _, text := range []string{
		"@mark", "`@mark`", "\n```\n@mark", "\r\r@mark", "</details><b>mark", "[mark](https://example.com)",
		strings.Repeat("`", 300) + "mark",
	} {
		fleet := swappingFleet(2)
		fleet[0].Name = text
		fleet[0].Account.Name = text
		fleet[0].Changes[0].Target.Name = text
		fleet[0].Changes[1].Before.Description = text
		fleet[0].Notes = []string{text}
		fleet[0].Refusals = []policy.Refusal{{Message: text}}
		got := Comment{Plans: NewPlans(fleet), Errors: []string{text}, Warnings: []string{text}}.Markdown()
		outside := markdownCode.ReplaceAllString(got, "")
		if !strings.Contains(got, "mark") || strings.Contains(outside, "mark") || strings.Contains(outside, "`") {
			t.Errorf("%q is missing, or stands outside code:\n%s", text, got)
		}
	}
}

func TestCommentFitsGitHub(t *testing.T) {
	for _, c := range []struct {
		name, failure string
		clusters      int
		says          []string
		omits         string
	}{
		{"a small plan is whole", "broken", 3, []string{"broken", "locked out", "</details>"}, "to fit a comment"},
		{"details go first", "broken", 900, []string{"broken", "locked out", "lines of the details", "</details>"},
			"lines of the plan"},
		{"an error outlasts all else", strings.Repeat("é", 70000), 3,
			[]string{"éé [cut]", "1 of 1 errors, 1 of 1 refusals"}, "<details>"},
	} {
		t.Run(c.name, func(t *testing.T) {
			fleet := swappingFleet(c.clusters)
			fleet[c.clusters-1].Refusals = []policy.Refusal{{Message: "locked out"}}
			got := Comment{Plans: NewPlans(fleet), Errors: []string{c.failure}}.Markdown()
			if len(got) > 65536 || !utf8.ValidString(got) || strings.Count(got, "```")%2 != 0 {
				t.Errorf("the comment of %d bytes is too long or broken", len(got))
			}
			for _, text := range c.says {
				if !strings.Contains(got, text) {
					t.Errorf("the comment lacks %q", text)
				}
			}
			if strings.Contains(got, c.omits) {
				t.Errorf("the comment holds %q", c.omits)
			}
		})
	}
}
