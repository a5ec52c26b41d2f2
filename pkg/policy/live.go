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
func Warnings(c *spec.Cluster, l *spec.Layout, p plan.Plan) []finding.Finding {
	return locate(c, slices.Concat(c.Findings, l.Findings, exposureFindings(exposures(p, false), &c.Settings), bypasses(p), blocked(p)))
}

func hasStatus(statuses ...rule.Status) func(rule.Permit) bool {
	return func(g rule.Permit) bool { return slices.Contains(statuses, g.Rule.Status) }
}

// bypasses reads every port after the plan, and reports each rule that is not ours and lets in more than the port's
// list does. The risk is a list that looks enforced and is not.
func bypasses(p plan.Plan) []finding.Finding {
	listed := map[plan.List]rule.Admission{}
	for _, list := range plan.Lists {
		for _, portAccess := range accessOf(p, list) {
			listed[list] = append(listed[list], portAccess.after.Where(hasStatus(rule.Wanted))...)
		}
	}
	var findings []finding.Finding
	for i := range p {
		for _, port := range p[i].Watched {
			admitted := p[i].After.Admit(port.Traffic, port.Host)
			others := admitted.Where(func(g rule.Permit) bool {
				return hasStatus(rule.Foreign, rule.Accepted, rule.Shared)(g) && !g.Source.Internal()
			})
			if len(others) == 0 {
				continue
			}
			for _, g := range others.Beyond(slices.Concat(listed[port.List], admitted.Where(hasStatus(rule.Wanted, rule.Reserved)))) {
				accepted := g.Rule.Status == rule.Accepted
				whose := "a rule that is not ours"
				if accepted {
					whose = "a rule that you accepted"
				}
				if g.Rule.Status == rule.Shared {
					whose = fmt.Sprintf("a rule that stays because %s may need it; sync the clusters that share the group together",
						some(p[i].Scope.Shared.Others))
				}
				if g.Rule.Name == "" {
					whose += " (" + g.Rule.ID + ")"
				}
				findings = append(findings, finding.Finding{ID: finding.Bypassed, Field: port.Field, Accepted: accepted, Open: !accepted,
					Message: fmt.Sprintf("%s can still reach %s through %s on %s, %s", g.Who(), serviceOf(port), g.Rule.Label(), p[i].Target.Name, whose)})
			}
		}
	}
	return findings
}

// blocked reports the sources that the spec admits and a foreign Deny stops first.
func blocked(p plan.Plan) []finding.Finding {
	var findings []finding.Finding
	for i := range p {
		if !slices.ContainsFunc(p[i].After.Rules, func(r rule.Rule) bool { return r.Deny && r.Status == rule.Foreign }) {
			continue
		}
		wanted := p[i].Target.With(p[i].Desired)
		for _, port := range p[i].Watched {
			for _, g := range wanted.Admit(port.Traffic, port.Host).Beyond(p[i].After.Admit(port.Traffic, port.Host)) {
				findings = append(findings, finding.Finding{ID: finding.NotEnforced, Field: g.Rule.Origin.Field,
					Message: fmt.Sprintf("%s cannot reach %s: a Deny on %s that is not ours comes first", g.Who(), serviceOf(port), p[i].Target.Name)})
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
