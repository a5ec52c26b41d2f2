package policy

import (
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Access is one source that gets in somewhere today. Its Rule is nil for a port that admits no one.
type Access struct {
	Service string
	Traffic rule.Traffic
	Target  *rule.Target
	rule.Permit
	// Removed tells whether a sync takes this access away.
	Removed bool

	// The rest is set by WaysIn and Pending, whose traffic is that of a whole rule.

	// Lists holds the access lists whose ports the traffic reaches.
	Lists []plan.List
	// Whole means that the traffic is just that of the service.
	Whole bool
	// Inside means that the source is a part of the cluster.
	Inside bool
	// Everyone means that the source, alone or with others for the same traffic, holds every public address.
	Everyone bool
	// Broad means that it holds a large part of the internet.
	Broad bool
	// Pending means that the spec asks for this access, and the cloud does not give it yet.
	Pending bool
}

// asItIs returns the plan with nothing carried out.
func asItIs(p plan.Plan) plan.Plan {
	now := slices.Clone(p)
	for i := range now {
		now[i].After = now[i].Before
	}
	return now
}

// Audit judges the firewall as it is, and lists who reaches each sensitive port.
func Audit(c *spec.Cluster, v View) ([]Access, []finding.Finding) {
	p, l := v.Plan, v.Layout
	findings := slices.Concat(exposedNow(c, v), comingExposures(c, v), liveFindings(c, v, v.doors()))
	var all []Access
	for i := range p {
		e := &p[i]
		after := rule.ByKey(e.After.Rules)
		type row struct {
			traffic rule.Traffic
			rule    *rule.Rule
			source  rule.Source
		}
		listed := map[row]bool{} // the ports of an NSG repeat for each group of hosts
		for _, port := range e.Sensitive() {
			admitted := e.Before.Admit(port.Traffic, port.Host)
			slices.SortStableFunc(admitted, func(a, b rule.Permit) int { return a.Source.Compare(b.Source) })
			if len(admitted) == 0 && port.List != "" && !port.Unused {
				admitted = rule.Admission{{}}
			}
			for _, g := range admitted {
				if key := (row{port.Traffic, g.Rule, g.Source}); !listed[key] {
					listed[key] = true
					all = append(all, Access{
						Service: port.Service(),
						Traffic: port.Traffic,
						Target:  e.Target,
						Permit:  g,
						Removed: g.Rule != nil && removed(g, after),
					})
				}
			}
			for _, g := range admitted.Where(func(g rule.Permit) bool { return g.Rule != nil }).Beyond(e.After.Admit(port.Traffic, port.Host)) {
				findings = append(findings, finding.Finding{ID: finding.StaleRule, Field: port.Field,
					Message: fmt.Sprintf("%s still reaches %s; run %s", g.Who(), port.Service(), spec.SyncCommand(c))})
			}
		}
	}
	for _, t := range l.LeftBehind {
		findings = append(findings, finding.Finding{ID: finding.LeftBehind,
			Message: fmt.Sprintf("group %s (%s) is no longer part of the cluster, and nothing keeps its rules up to date; delete it", t.Name, t.ID)})
	}
	slices.SortStableFunc(all, func(a, b Access) int { return a.Traffic.Compare(b.Traffic) })
	return all, locate(c, findings)
}

// comingExposures reports what the spec would open at the next sync or installer run.
func comingExposures(c *spec.Cluster, v View) []finding.Finding {
	if v.Plan.Empty() {
		return nil
	}
	findings := exposureFindings(exposures(v.doors(), true), &c.Settings)
	for i := range findings {
		findings[i].Message = "not synced yet: " + findings[i].Message
	}
	return findings
}

// removed reports whether the permit's rule is gone after the plan, or no longer has the source.
func removed(g rule.Permit, after map[rule.Key]*rule.Rule) bool {
	next := after[g.Rule.Key()]
	return g.Rule.Status == rule.Stale || next == nil || next.Deny || !next.Matches(g.Rule.Traffic) ||
		!slices.ContainsFunc(next.Sources, func(s rule.Source) bool { return s.Key() == g.Source.Key() })
}

// Unread returns the findings that say what could not be read, through which anyone may get in on any port.
func Unread(c *spec.Cluster, v View) []finding.Finding {
	unknown := slices.DeleteFunc(slices.Clone(v.Layout.Findings), func(f finding.Finding) bool { return f.ID != finding.Unverified })
	return locate(c, append(unknown, unverified(v, true)...))
}
