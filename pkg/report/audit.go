package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Made says where a report comes from.
type Made struct {
	Time           time.Time
	Actor, Version string
	// Asked is the command, with the flags that chose what to look at.
	Asked string
}

// When is the time as reports show it.
func (m Made) When() string { return m.Time.UTC().Format(time.RFC3339) }

// Audit is the answer to "who gets in?". The text, the page and the spreadsheet are renderings of it.
type Audit struct {
	*Result
	Made Made
	// From holds the ranges that were asked about, if any were.
	From []netip.Prefix
}

// NeverInspected is what no audit reads.
const NeverInspected = "Network ACLs, routes and firewalls on the hosts, which can only admit less, " +
	"and the members of a group that a rule names as its source."

// concern is the worst thing about a cluster. The lowest is the worst.
type concern int

const (
	worldOpen concern = iota
	unread
	breaksPolicy
	bypassed
	otherHole
	drifted
	unverified
	otherFinding
	fine
)

func (c *Cluster) has(id finding.ID) bool {
	return slices.ContainsFunc(c.Findings, func(f finding.Finding) bool { return f.ID == id && !f.Accepted })
}

func (c *Cluster) concern() concern {
	switch {
	case c.has(finding.WorldOpen) || c.askedWays() != nil:
		return worldOpen
	case c.Error != "":
		return unread
	case c.has(finding.Policy):
		return breaksPolicy
	case c.has(finding.Bypassed) || c.has(finding.BroadRange) || c.State == engine.StillOpen && !c.Evidence.ofRanges:
		return bypassed
	case c.otherHoles() != nil:
		return otherHole
	case c.State == engine.Drifted && !c.Evidence.ofRanges:
		return drifted
	case policy.Unverified(c.Findings):
		return unverified
	case c.HasFindings():
		return otherFinding
	}
	return fine
}

// otherHoles returns the ports that are not sensitive, and are holes all the same, each with who gets in.
func (c *Cluster) otherHoles() []string {
	var ports []string
	for _, a := range c.Evidence.Ways {
		if a.hole() && a.Service == "" {
			ports = appendNew(ports, a.traffic()+" to "+a.who())
		}
	}
	return ports
}

// HasFindings reports whether the cluster has a finding that is not accepted, other than what could not be read.
func (c *Cluster) HasFindings() bool {
	return slices.ContainsFunc(c.Findings, func(f finding.Finding) bool { return !f.Accepted && f.ID != finding.Unverified })
}

// Problems says in a line each what is wrong with the cluster, worst first.
func (c *Cluster) Problems() []string {
	if c.Error != "" {
		return []string{"could not be read: " + strings.ReplaceAll(strings.TrimSpace(c.Error), "\n", "; ")}
	}
	var problems []string
	for _, f := range c.Findings {
		if !f.Accepted {
			problems = append(problems, f.TextWithID())
		}
	}
	if ports := c.otherHoles(); ports != nil {
		problems = append(problems, "a rule that is not in the spec opens "+strings.Join(ports, ", "))
	}
	if ways := c.askedWays(); ways != nil {
		return append([]string{"lets in " + strings.Join(ways, ", ")}, problems...)
	}
	if c.State == engine.Drifted && !c.Evidence.ofRanges && !c.has(finding.StaleRule) {
		problems = append(problems, "the spec has changes that are not synced yet")
	}
	return problems
}

// askedWays names how the ranges that were asked about get in.
func (c *Cluster) askedWays() []string {
	var ways []string
	for _, a := range c.Access {
		if a.From != "" {
			ways = appendNew(ways, a.From+" on "+a.traffic())
		}
	}
	return ways
}

// WorstFirst returns the clusters in the order in which to look at them.
func (a *Audit) WorstFirst() []*Cluster {
	concerns := make(map[*Cluster]concern, len(a.Clusters))
	for _, c := range a.Clusters {
		concerns[c] = c.concern()
	}
	return slices.SortedStableFunc(slices.Values(a.Clusters), func(x, y *Cluster) int {
		return cmp.Compare(concerns[x], concerns[y])
	})
}

// Summary gives the answer in a line, or in a line for each range that was asked about.
func (a *Audit) Summary() []string {
	failed := len(a.Where(func(c *Cluster) bool { return c.Error != "" }))
	read := Plural(len(a.Clusters)-failed, "cluster")
	caveats := ""
	if n := len(a.Where(func(c *Cluster) bool { return policy.Unverified(c.Findings) })); n > 0 {
		caveats += fmt.Sprintf("; %d could not be read in full", n)
	}
	if failed > 0 {
		caveats += fmt.Sprintf("; %d more could not be read", failed)
	}
	caveats += a.LeftOut()

	if a.From == nil {
		found := fmt.Sprintf("Findings in %d of %s", len(a.Where((*Cluster).HasFindings)), read)
		if n := len(a.Where(func(c *Cluster) bool { return c.otherHoles() != nil })); n > 0 {
			found += fmt.Sprintf("; %d with another port wide open", n)
		}
		if n := len(a.Where(func(c *Cluster) bool { return c.State == engine.Drifted })); n > 0 {
			found += fmt.Sprintf("; %d not synced", n)
		}
		return []string{found + caveats}
	}

	var lines []string
	for _, from := range a.From {
		entered := a.Where(func(c *Cluster) bool {
			return c.Error == "" && slices.ContainsFunc(c.Access, func(row Access) bool { return row.From == from.String() })
		})
		lines = append(lines, fmt.Sprintf("%s gets into %d of %s%s", from, len(entered), read, caveats))
	}
	return lines
}

// NotInspected says what could not be read of a cluster.
func (c *Cluster) NotInspected() []string {
	if c.Error != "" {
		return c.Problems()
	}
	var texts []string
	for _, f := range c.Findings {
		if f.ID == finding.Unverified {
			texts = append(texts, f.Text())
		}
	}
	return texts
}

// whoReaches names in a few words who gets to a list's ports today. What was not read is never "no one".
func (c *Cluster) whoReaches(list plan.List) string {
	var sources []string
	seen := map[string]bool{}
	for _, a := range c.Evidence.Ways {
		switch {
		case a.inside || a.Pending || !slices.Contains(a.lists, list) || seen[a.Source]:
		case a.everyone:
			return "everyone"
		case a.unlisted(): // There is room for one source, and it should be the surprising one.
			seen[a.Source] = true
			sources = slices.Insert(sources, 0, cmp.Or(a.SourceName, a.Source))
		default:
			seen[a.Source] = true
			sources = append(sources, cmp.Or(a.SourceName, a.Source))
		}
	}

	complete := c.NotInspected() == nil && (list != plan.API || !c.Evidence.apiUncertain)
	switch {
	case sources == nil && complete:
		return "<none>"
	case sources == nil:
		return "unknown"
	}
	text, _, _ := strings.Cut(sources[0], " (")
	if runes := []rune(text); len(runes) > len("255.255.255.255/32") {
		text = string(runes[:15]) + "..."
	}
	if len(sources) > 1 {
		text += fmt.Sprintf(" +%d", len(sources)-1)
	}
	if !complete {
		text += " +?"
	}
	return text
}

// alsoOpen names the ports outside the lists that admit all or much of the internet today.
func (c *Cluster) alsoOpen() []string {
	var ports []string
	for _, a := range c.Evidence.Ways {
		if a.broad && a.hasPorts() && !a.Pending && (len(a.lists) == 0 || !a.whole) {
			ports = appendNew(ports, a.traffic())
		}
	}
	return ports
}

// Shut names the services of the lists that no one outside reaches, if all was read.
func (c *Cluster) Shut() string {
	var services []string
	for _, list := range plan.Lists {
		if c.whoReaches(list) == "<none>" {
			services = append(services, list.Service())
		}
	}
	return strings.Join(services, ", ")
}

// entry is one way in for a range that was asked about.
type entry struct {
	Cluster                          *Cluster
	Reaches, Through, Verdict, Where string
}

// Entries sums up how a range gets in: a row for each source and cause.
func (a *Audit) Entries(from netip.Prefix) []entry {
	var entries []entry
	for _, c := range a.Clusters {
		var order []entry
		reaches := map[entry][]string{}
		for _, row := range c.Access {
			if row.From != from.String() {
				continue
			}
			e := entry{Cluster: c, Through: row.through(), Verdict: row.verdict(), Where: row.where()}
			if c.Error != "" {
				e.Verdict = "in the spec"
			}
			if reaches[e] == nil {
				order = append(order, e)
			}
			reaches[e] = appendNew(reaches[e], row.reaches())
		}
		for _, e := range order {
			e.Reaches = strings.Join(reaches[e], ", ")
			entries = append(entries, e)
		}
	}
	return entries
}

func (a Access) through() string {
	switch a.Match {
	case policy.Exact:
		return "exact entry"
	case policy.Wider:
		return "wider " + a.from()
	case policy.Part:
	}
	return "part: " + a.from()
}

// syncAction is what a sync does to the access.
func (a Access) syncAction() string {
	switch {
	case a.Pending:
		return "adds"
	case a.Removed:
		return "removes"
	}
	return "keeps"
}

// ruleName is how the cloud's console finds the rule. A listener's entry has only its source.
func (a Access) ruleName() string {
	if a.ID == a.Source || a.Status == rule.Wanted && a.Pending {
		return ""
	}
	return cmp.Or(a.Name, a.ID)
}
