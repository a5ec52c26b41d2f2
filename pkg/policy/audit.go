package policy

import (
	"fmt"
	"net/netip"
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
	open := exposureFindings(exposures(asItIs(p).ByDoor(l.Doors), false), &c.Settings, rule.Foreign, rule.Shared, rule.Reserved)
	findings := slices.Concat(open, liveFindings(c, v, v.doors()))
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
					all = append(all, Access{port.Service(), port.Traffic, e.Target, g, g.Rule != nil && removed(g, after)})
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

// removed reports whether the permit's rule is gone after the plan, or no longer has the source.
func removed(g rule.Permit, after map[rule.Key]*rule.Rule) bool {
	next := after[g.Rule.Key()]
	return g.Rule.Status == rule.Stale || next == nil || next.Deny || !next.Matches(g.Rule.Traffic) ||
		!slices.ContainsFunc(next.Sources, func(s rule.Source) bool { return s.Key() == g.Source.Key() })
}

// From lists each rule that lets some of a range in today, on any port. A rule that opens no port counts only if it
// singles the range out: Calico's IP-in-IP rule would otherwise answer for every address.
// The findings say what could not be read, through which the range may get in as well.
func From(c *spec.Cluster, v View, from netip.Prefix) ([]Access, []finding.Finding) {
	edits := v.Plan
	who := rule.SetOf(from)
	var all []Access
	for i := range edits {
		e := &edits[i]
		after := rule.ByKey(e.After.Rules)
		denies := slices.DeleteFunc(slices.Clone(e.Before.Rules), func(r rule.Rule) bool { return !r.Deny })
		for _, r := range e.Before.Rules {
			if r.Deny || !slices.ContainsFunc(r.Sources, func(s rule.Source) bool { return s.Kind != rule.Range || s.Prefix.Overlaps(from) }) {
				continue
			}
			alone := e.Before.With(append(slices.Clip(denies), r))
			for _, traffic := range r.AllTraffic() {
				for _, g := range alone.Admit(traffic, "") {
					if g.Addresses.Overlaps(who) && (traffic.Protocol.HasPorts() || g.Source.Prefix.Bits() > 0) {
						all = append(all, Access{services(e, traffic), traffic, e.Target, g, removed(g, after)})
					}
				}
			}
		}
	}
	unknown := slices.DeleteFunc(slices.Clone(v.Layout.Findings), func(f finding.Finding) bool { return f.ID != finding.Unverified })
	return all, locate(c, append(unknown, unverified(v, true)...))
}

// services names the sensitive ports within some traffic.
func services(e *plan.Edit, traffic rule.Traffic) string {
	var names []string
	for _, port := range e.Sensitive() {
		if port.Traffic.Overlaps(traffic) && !slices.Contains(names, port.Service()) {
			names = append(names, port.Service())
		}
	}
	return some(names)
}
