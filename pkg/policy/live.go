package policy

import (
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Warnings judges the firewall as it will be once the plan is carried out.
func Warnings(c *spec.Cluster, v View) []finding.Finding {
	doors := v.doors()
	open := exposureFindings(exposures(doors, false), &c.Settings, rule.Foreign, rule.Shared, rule.Reserved, rule.Stale)
	return locate(c, slices.Concat(open, liveFindings(c, v, doors)))
}

// liveFindings returns all that is wrong after the plan, except exposures.
func liveFindings(c *spec.Cluster, v View, doors plan.Plan) []finding.Finding {
	return slices.Concat(c.Findings, v.Layout.Findings, bypasses(c, v, doors), blocked(v.Plan), unverified(v, false))
}

func hasStatus(statuses ...rule.Status) func(rule.Permit) bool {
	return func(g rule.Permit) bool { return slices.Contains(statuses, g.Rule.Status) }
}

// blocked reports the sources that the spec admits and a foreign Deny stops first.
func blocked(p plan.Plan) []finding.Finding {
	var findings []finding.Finding
	for i := range p {
		if !slices.ContainsFunc(p[i].After.Rules, func(r rule.Rule) bool { return r.Deny && r.Status == rule.Foreign }) {
			continue
		}
		// A plan may leave some of the spec's rules unwritten, and no Deny is to blame for those.
		wanted := p[i].Target.With(slices.DeleteFunc(slices.Clone(p[i].After.Rules), func(r rule.Rule) bool { return r.Status != rule.Wanted }))
		for _, port := range p[i].Watched {
			for _, g := range wanted.Admit(port.Traffic, port.Host).Beyond(p[i].After.Admit(port.Traffic, port.Host)) {
				findings = append(findings, finding.Finding{ID: finding.NotEnforced, Field: g.Rule.Origin.Field,
					Message: fmt.Sprintf("%s cannot reach %s: a Deny on %s that is not ours comes first", g.Who(), port.Service(), p[i].Target.Name)})
			}
		}
	}
	return findings
}

// StillOpen reports whether a port admits sources that its list does not, whatever we do.
func StillOpen(findings []finding.Finding) bool {
	return slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Open })
}

// Replaced returns the lists of which no source that is admitted now would survive the plan. That may be a typo.
func Replaced(p plan.Plan) []plan.List {
	return slices.DeleteFunc(slices.Clone(plan.Lists[:]), func(list plan.List) bool { return p.Empty() || !accessOf(p, list).replaced() })
}
