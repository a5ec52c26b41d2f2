package plan

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Grant is access that ends by itself. It lives in the cloud, as the description of the rules that give it.
type Grant struct {
	Source netip.Prefix `json:"source"`
	List   List         `json:"list"`
	Until  time.Time    `json:"until"`
	By     string       `json:"by"`
	Reason string       `json:"reason"`
}

// A grant's mark is stored in users' clouds, so every later release must read version 1:
//
//	managed by secgroups; grant=1 to=ssh until=2027-01-31T12:00:00Z by=USER for=REASON
//
// It has only the characters that EC2 takes, and fits in Azure's 140. The record has the user and reason whole.
const (
	grantMark   = rule.Mark + "; grant="
	maxGrantBy  = 36
	maxGrantLen = 140
)

var (
	grantPattern = regexp.MustCompile(`^` + grantMark + `1 to=(\S+) until=(\S+) by=(\S*) for=(.*)$`)
	notInAMark   = regexp.MustCompile(`[^A-Za-z0-9 ._:/()#,@+-]`)
	shortNames   = map[List]string{SSH: "ssh", API: "api", NodePorts: "nodeports"}
)

// Short is the list's name in a grant.
func (l List) Short() string { return shortNames[l] }

// ListNamed returns the list with a short name, or "".
func ListNamed(short string) List {
	for list, name := range shortNames {
		if name == short {
			return list
		}
	}
	return ""
}

// Mark returns the description of the grant's rules.
func (g Grant) Mark() string {
	by := strings.ReplaceAll(notInAMark.ReplaceAllString(g.By, "_"), " ", "_")
	text := fmt.Sprintf("%s1 to=%s until=%s by=%.*s for=%s", grantMark, g.List.Short(), g.Until.UTC().Format(time.RFC3339),
		maxGrantBy, by, notInAMark.ReplaceAllString(g.Reason, "_"))
	// A release that knows no grants would keep a rule with that word for ever.
	text = strings.ReplaceAll(text, rule.IgnoreMark, "secgroups_ignore")
	return strings.TrimSpace(text[:min(len(text), maxGrantLen)])
}

// IsGrantMark reports whether a description claims to be a grant's, in any version.
func IsGrantMark(description string) bool { return strings.HasPrefix(description, grantMark) }

// GrantOf reads the grant that a rule gives. It reports false if the rule has no mark that we can read, or does
// anything other than admit one range.
func GrantOf(r *rule.Rule) (Grant, bool) {
	if !IsGrantMark(r.Description) || r.Deny || r.Egress || len(r.Sources) != 1 || r.Source().Kind != rule.Range {
		return Grant{}, false
	}
	fields := grantPattern.FindStringSubmatch(r.Description)
	if fields == nil {
		return Grant{}, false
	}
	until, err := time.Parse(time.RFC3339, fields[2])
	g := Grant{Source: r.Source().Prefix, List: ListNamed(fields[1]), Until: until, By: fields[3], Reason: fields[4]}
	return g, err == nil && g.List != ""
}

// String says until when the grant holds, and whose it is.
func (g Grant) String() string {
	text := "granted until " + g.Until.UTC().Format(time.RFC3339)
	if g.By != "" {
		text += " by " + g.By
	}
	if g.Reason != "" {
		text += fmt.Sprintf(" (%q)", g.Reason)
	}
	return text
}

// GrantBounds say how long and how wide a grant may be. Anyone with the cloud's console can imitate a mark, so they
// are checked whenever one is read.
type GrantBounds struct {
	Longest time.Duration
	// Bits holds the length of the widest prefix of each family.
	Bits   map[rule.Family]int
	Banned rule.Set
}

// DefaultGrantBounds returns the bounds that a policy may only tighten.
func DefaultGrantBounds() GrantBounds {
	return GrantBounds{Longest: 24 * time.Hour, Bits: map[rule.Family]int{rule.IPv4: 24, rule.IPv6: 56}}
}

// Check says which bound a grant breaks, or returns nil.
func (b GrantBounds) Check(g Grant, now time.Time) error {
	family := rule.FamilyOf(g.Source)
	switch {
	case g.Until.Sub(now) > b.Longest:
		return fmt.Errorf("a grant may last at most %s", Duration(b.Longest))
	case g.Source.Bits() < b.Bits[family]:
		return fmt.Errorf("%s is too wide: a grant may be at most an %s /%d", g.Source, family, b.Bits[family])
	case b.Banned.Overlaps(rule.SetOf(g.Source)):
		return fmt.Errorf("%s overlaps %s, which the policy bans", g.Source, b.Banned.Intersect(rule.SetOf(g.Source)))
	}
	return nil
}

// Duration is like "4h" or "1h30m", to the second.
func Duration(d time.Duration) string {
	text := d.Round(time.Second).String()
	text = strings.Replace(text, "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}

// For reports whether two grants are for the same source and list.
func (g Grant) For(o Grant) bool { return g.Source == o.Source && g.List == o.List }
