package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Access is one source that gets in. Its Rule has no source if a list's port admits no one.
type Access struct {
	Service string `json:"service"`
	Target  string `json:"target"`
	Rule
	Status rule.Status `json:"status,omitzero"`
	// Removed tells whether a sync takes this access away, and Pending whether only a sync would give it.
	Removed bool `json:"removedBySync"`
	Pending bool `json:"addedBySync,omitzero"`
	// File and Line lead to the entry in the spec, if there is one.
	File string `json:"file,omitzero"`
	Line int    `json:"line,omitzero"`
	// From is the range that was asked about, and Match how the source relates to it.
	From  string       `json:"from,omitzero"`
	Match policy.Match `json:"match,omitzero"`

	lists                          []plan.List
	whole, inside, everyone, broad bool
	// guarded means that the traffic reaches a list's port, or the API's usual one.
	guarded bool
	// allowed means that an annotation accepts that the port is open to everyone.
	allowed bool
	// grant says until when a grant holds the rule open.
	grant string
}

// Evidence is what an audit saw of a cluster, beyond the fields of its JSON.
type Evidence struct {
	// Caller is the cloud identity that read it.
	Caller string
	// Ways holds a row for each source of each rule that admits someone, or that admits a range that was asked about.
	Ways []Access
	// Others holds the Denies and the egress rules.
	Others []Kept
	// Exceptions says what the spec's annotations and the rules' marks accept.
	Exceptions []string

	// ofRanges means that only some ranges were asked about.
	ofRanges bool
	// apiUncertain means that the API may be behind a port that no list guards.
	apiUncertain bool
}

// Audit fills in who gets into a cluster, or with ranges, how those do.
func (c *Cluster) Audit(in engine.Inspection, from []netip.Prefix) {
	if in.Failure != nil {
		// The spec alone shows who would get in.
		if in.Failure.Reason != engine.InvalidSpec {
			c.Access = matching(in, policy.Pending(in.Cluster), from)
			c.Evidence.Ways = c.Access
		}
		return
	}

	c.Evidence.apiUncertain = policy.APIIsUncertain(in.Cluster)
	ways := policy.WaysIn(in.View)
	if from != nil {
		c.Evidence.ofRanges = true
		c.Findings = policy.Unread(in.Cluster, in.View)
		c.Access = append([]Access{}, matching(in, ways, from)...)
		c.Evidence.Ways = c.Access
	} else {
		c.listAll(in, ways)
	}
	c.listExceptions(in)
}

func matching(in engine.Inspection, ways []policy.Access, from []netip.Prefix) []Access {
	var rows []Access
	for _, asked := range from {
		for _, a := range ways {
			if match := a.Match(asked); match != "" {
				row := newAccess(in, a)
				row.From, row.Match = asked.String(), match
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func (c *Cluster) listAll(in engine.Inspection, ways []policy.Access) {
	var byPort []policy.Access
	byPort, c.Findings = policy.Audit(in.Cluster, in.View)
	breaches := policy.AuditBreaches(policy.TermsOf(in.Policy, in.Cluster), in.Cluster, in.View)
	c.Findings = finding.Sorted(append(breaches, c.Findings...))
	c.Access = make([]Access, len(byPort))
	for i, a := range byPort {
		c.Access[i] = newAccess(in, a)
	}

	for _, a := range ways {
		row := newAccess(in, a)
		c.Evidence.Ways = append(c.Evidence.Ways, row)
		if a.Service == "" && !a.Inside && !a.Pending {
			c.Access = append(c.Access, row)
		}
	}
	for i := range in.Plan {
		t := in.Plan[i].Before
		for k := range t.Rules {
			if r := &t.Rules[k]; r.Deny || r.Egress {
				c.Evidence.Others = append(c.Evidence.Others, Kept{t.Name, t.Kind, NewRule(r)})
			}
		}
	}
}

func (c *Cluster) listExceptions(in engine.Inspection) {
	e := &c.Evidence
	for _, key := range []string{spec.AllowWorld, spec.AllowLockout, spec.IgnoreRules, spec.ReportOnly} {
		if value, ok := in.Cluster.Object.Annotation(key); ok {
			e.Exceptions = append(e.Exceptions, fmt.Sprintf("annotation %s: %s", key, value))
		}
	}
	for _, g := range c.Grants {
		e.Exceptions = append(e.Exceptions, g.Text())
	}
	for _, kept := range in.Kept {
		r := NewRule(kept.Rule)
		e.Exceptions = append(e.Exceptions, r.described(fmt.Sprintf("rule %s from %s on %s", r.label(), r.Source, kept.Target.Name)))
	}
	for _, f := range c.Findings {
		if f.Accepted {
			e.Exceptions = append(e.Exceptions, f.TextWithID())
		}
	}
}

func newAccess(in engine.Inspection, a policy.Access) Access {
	c := in.Cluster
	out := Access{Service: a.Service, Target: a.Target.Name, Pending: a.Pending}
	out.lists, out.whole, out.inside, out.everyone = a.Lists, a.Whole, a.Inside, a.Everyone
	out.broad = a.Broad || a.Everyone
	out.guarded = len(a.Lists) > 0 || a.Traffic.Overlaps(rule.UsualAPI)
	out.allowed = c.Settings.AllowWorld.Covers(plan.Port{Traffic: a.Traffic}.Guards(), a.Traffic) ||
		a.Whole && slices.ContainsFunc(a.Lists, func(list plan.List) bool { return c.Settings.AllowWorld.Covers(list, a.Traffic) })
	// Sync leaves such a cluster alone, whatever its plan says.
	out.Removed = a.Removed && !c.Settings.ReportOnly && c.Unmanaged == "" && in.Layout.Unmanaged == ""

	if a.Rule != nil {
		out.Rule, out.Status = NewRule(a.Rule), a.Rule.Status
		out.Source = a.Who()
		if g, ok := plan.GrantOf(a.Rule); ok && a.Rule.Status == rule.Granted {
			out.grant = strings.TrimPrefix(g.String(), "granted ")
		}
		out.SourceName = in.Policy.NameOf(a.Source)
		if a.Source.Listed() && !a.Addresses.Empty() {
			out.Source += " (" + a.Addresses.String() + ")"
		}
		if field := a.Field(); field != "" && a.Rule.Status == rule.Wanted {
			out.File, out.Line = c.Object.Location, c.Object.Line(field)
		}
	}
	out.Protocol, out.Ports = a.Traffic.Protocol.String(), a.Traffic.PortText()
	return out
}

// reaches names the service behind the rule's ports, or else the ports.
func (a Access) reaches() string {
	switch {
	case a.whole:
		return a.Service
	case a.Service == "" || a.Ports == "":
		return a.traffic()
	}
	return a.traffic() + " (" + a.Service + ")"
}

func (a Access) hasPorts() bool {
	protocol, _ := rule.ParseProtocol(a.Protocol) // We wrote the name.
	return protocol.HasPorts()
}

// verdict says whose the rule is, and what a sync would do about it.
func (a Access) verdict() string {
	switch {
	case a.Pending:
		return "not synced yet"
	case a.Removed:
		return "sync removes"
	}
	return string(a.Status)
}

// unlisted reports whether the spec does not ask for the access, and nobody has accepted it.
func (a Access) unlisted() bool {
	return !a.inside && (a.Removed || slices.Contains([]rule.Status{rule.Stale, rule.Foreign, rule.Shared}, a.Status))
}

// hole reports whether a port is open to all or much of the internet, or will be, and nobody vouches for that.
func (a Access) hole() bool {
	return a.broad && a.hasPorts() && !a.allowed && (a.unlisted() || a.Status == rule.Wanted && a.guarded)
}

// who is the source, with what it means if that is everyone.
func (a Access) who() string {
	if a.everyone {
		return a.Source + " (everyone)"
	}
	return a.from()
}

// where leads to the entry in the spec, or else to the rule in the cloud.
func (a Access) where() string {
	switch {
	case a.Line > 0:
		return fmt.Sprintf("%s:%d", a.File, a.Line)
	case a.File != "":
		return a.File
	case a.grant != "":
		return a.grant
	}
	return a.described(strings.TrimSpace(a.Name + " on " + a.Target))
}

// reach is one line of a cluster's summary: the sources that get the same access for the same reason.
type reach struct {
	Reaches, Verdict string
	Sources          []string
	// Where is empty for what the spec or the installer asks for.
	Where          string
	Hole, Unlisted bool
}

// Reaches sums up the ways in from outside the cluster, worst first.
func (c *Cluster) Reaches() []reach {
	type sourceKey struct {
		who, verdict, note string
		hole, unlisted     bool
	}
	var sources []sourceKey
	reaches, targets := map[sourceKey][]string{}, map[sourceKey][]string{}
	for _, a := range c.Evidence.Ways {
		if a.inside {
			continue
		}
		key := sourceKey{who: a.who(), verdict: a.verdict(), hole: a.hole(), unlisted: a.unlisted()}
		if a.Status != rule.Wanted && a.Status != rule.Reserved {
			key.note = cmp.Or(a.grant, a.described(a.Name))
			targets[key] = appendNew(targets[key], a.Target)
		}
		if reaches[key] == nil {
			sources = append(sources, key)
		}
		reaches[key] = appendNew(reaches[key], a.reaches())
	}

	var rows []reach
	places := map[[3]string]int{}
	for _, key := range sources {
		row := reach{Reaches: strings.Join(reaches[key], ", "), Verdict: key.verdict, Hole: key.hole, Unlisted: key.unlisted}
		if targets[key] != nil {
			row.Where = strings.TrimSpace(key.note + " on " + strings.Join(targets[key], ", "))
		}
		same := [3]string{row.Reaches, fmt.Sprint(row.Verdict, row.Hole), row.Where}
		if _, seen := places[same]; !seen {
			places[same] = len(rows)
			rows = append(rows, row)
		}
		rows[places[same]].Sources = append(rows[places[same]].Sources, key.who)
	}
	slices.SortStableFunc(rows, func(a, b reach) int { return cmp.Or(first(a.Hole, b.Hole), first(a.Unlisted, b.Unlisted)) })
	return rows
}

// first orders true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
