package access_test

import (
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const header = "apiVersion: secgroups.dev/v1alpha1\nkind: AccessPolicy\n"

func parse(t *testing.T, spec string) *access.Policy {
	t.Helper()
	p, err := access.Parse(strings.NewReader(header+"spec:\n"+spec), "p.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestFaultyFilesAreRefused(t *testing.T) {
	withRule := func(text string) string { return header + "spec:\n  rules:\n  - " + text + "\n" }
	for text, want := range map[string]string{
		"":                          "p.yaml: holds no policy",
		"# nothing\n":               "p.yaml: holds no policy",
		"kind: Cluster\n":           "p.yaml:1: kind:",
		"kind: AccessPolicy\n":      "apiVersion:",
		header:                      "has no spec",
		header + "spec: {}\n":       "p.yaml:3: spec: is empty",
		header + "rules: []\n":      "p.yaml:3: rules: unknown field",
		header + "metadata: {a: b}": "p.yaml:3: metadata.a: unknown field",

		header + "spec: {banned: [10.0.0.1/8]}":   "p.yaml:3: spec.banned[0]: \"10.0.0.1/8\" has host bits",
		header + "spec: {ranges: {1a: []}}":       "a name starts with a letter",
		withRule("account: a") + "---\n" + header: "p.yaml:8: kind: a policy file holds one document",

		withRule("ssh: {}"):                      "p.yaml:5: spec.rules[0].ssh: unknown field",
		withRule("sshAccess:"):                   "p.yaml:5: spec.rules[0].sshAccess: has no value",
		withRule("sshAccess: {}"):                `has no "within"`,
		withRule("sshAccess: {within: [vpn]}"):   `p.yaml:5: spec.rules[0].sshAccess.within[0]: "vpn" is not defined`,
		withRule("sshAccess: {within: [1.2.3]}"): "is not an address range",
		withRule("clusters: []"):                 "is empty",
		withRule(`clusters: ["prod*["]`):         "is not a pattern",
		withRule(`clusters: ["a, b"]`):           "is not a pattern",
		withRule("namespaces: []"):               "is empty",
		withRule(`namespaces: ["team-*"]`):       "is not a namespace",
		withRule(`account: ""`):                  "is not the ID",
		withRule("account: 222222222222"):        "put it in quotes",
		withRule("grants: {max: 0}"):             "is not a time above zero",
		withRule("grants: {max: 1d}"):            "write it like 4h",
		withRule("grants: {widestIPv4: 33}"):     "from 1 to 32",
	} {
		p, err := access.Parse(strings.NewReader(text), "p.yaml")
		if p != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := access.Load(filepath.Join(t.TempDir(), "gone.yaml")); err == nil {
		t.Error("a missing file was read as a policy")
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		glob, name string
		want       bool
	}{
		{"prod", "prod", true}, {"prod", "prod2", false}, {"prod*", "prod", true}, {"prod*", "my-prod", false},
		{"*.example.com", "a.b.example.com", true}, {"*.example.com", "example.com", false},
		{"*prod*", "my-prod-1", true}, {"p[0-9]-eu", "p1-eu", true}, {"p?", "p12", false}, {"*", "any", true},
		{"Prod*", "prod-1", true}, {"prod*", "Prod-1", true}, {"*.COM", "a.com", true}, {"Prod*", "dev", false},
	} {
		p := parse(t, `  rules: [{clusters: ["`+c.glob+`"], account: a}]`)
		if p.For(c.name).HasAccount() != c.want || p.For("", c.name).HasAccount() != c.want {
			t.Errorf("%q on %q: want %v", c.glob, c.name, c.want)
		}
	}
}

func TestEveryMatchingRuleApplies(t *testing.T) {
	p := parse(t, `
  ranges: {all: [192.0.2.0/24], vpn: [192.0.2.0/28]}
  banned: [203.0.113.9]
  rules:
  - {grants: {max: 8h, widestIPv4: 28}, sshAccess: {within: [all]}}
  - {clusters: ["prod*"], namespaces: [a, b], account: AB, grants: {max: 4h, widestIPv4: 24}}
  - {clusters: [owner], namespaces: [b, c], sshAccess: {within: [vpn, 10.0.0.0/8]}}`)
	prod, dev := p.For("prod-1", "owner"), p.For("dev")
	name := func(text string) string { return p.NameOf(rule.From(netip.MustParsePrefix(text))) }
	var none *access.Policy

	for claim, holds := range map[string]bool{
		"the shortest grant wins":       prod.MaxGrant == 4*time.Hour && dev.MaxGrant == 8*time.Hour,
		"the narrowest grant wins":      prod.GrantBits(rule.IPv4) == 28 && prod.GrantBits(rule.IPv6) == 0,
		"bounds add up":                 len(prod.Bounds(access.SSH)) == 2 && len(prod.Bounds(access.API)) == 0,
		"a ban binds every cluster":     dev.Banned.Overlaps(rule.LiveSet("203.0.113.0/24")),
		"every rule must list a tie":    prod.Ties("b") && !prod.Ties("a") && !prod.Ties("c"),
		"silence is no tie":             !dev.Ties("a") && dev.CheckNamespace("a") == nil,
		"no namespace passes, untied":   prod.CheckNamespace("") == nil && !prod.Ties(""),
		"an account matches, any case":  prod.CheckAccount("ab") == nil && prod.CheckAccount("cd") != nil,
		"an unknown account is refused": prod.CheckAccount("") != nil && dev.CheckAccount("") == nil,
		"the narrowest name is shown":   name("192.0.2.1/32") == "vpn" && name("192.0.2.0/25") == "all",
		"a wider range has no name":     name("192.0.0.0/16") == "",
		"no policy asks nothing":        !none.For("prod").LimitsSources() && none.NameOf(rule.Closed) == "",
	} {
		if !holds {
			t.Errorf("not true: %s", claim)
		}
	}
}
