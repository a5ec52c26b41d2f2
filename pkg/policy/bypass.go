package policy

import (
	"cmp"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// bypasses reads every watched port of every door after the plan, and reports each rule that is not ours and lets in
// more than the port's list does. The risk is a list that looks enforced and is not.
func bypasses(c *spec.Cluster, v View, doors plan.Plan) []finding.Finding {
	var listed map[plan.List]rule.Admission
	var findings []finding.Finding
	for i := range doors {
		e := &doors[i]
		for _, port := range e.Watched {
			suspect := func(g rule.Permit) bool { return suspect(g, port) && v.unread(g.Source) == nil }
			if port.Watch == plan.Unlisted || !slices.ContainsFunc(e.After.Admit(port.Traffic, port.Host), suspect) {
				continue
			}
			if listed == nil {
				listed = listedSources(c, v.Plan)
			}
			// Port by port, since a rule for one node port excuses nothing on the others.
			reported := map[[2]string]bool{}
			for _, piece := range rule.Split(port.Traffic, e.After) {
				admitted := e.After.Admit(piece, port.Host)
				own := admitted.Where(func(g rule.Permit) bool { return hasStatus(rule.Wanted, rule.Reserved)(g) && !suspect(g) })
				for _, g := range admitted.Where(suspect).Beyond(slices.Concat(listed[port.List], own)) {
					if key := [2]string{g.Rule.ID, g.Source.String()}; !reported[key] && !onlyPrivate(g) {
						reported[key] = true
						findings = append(findings, bypass(v, e, port, g))
					}
				}
			}
		}
	}
	return findings
}

// suspect reports whether a permit may defeat a port's list. A description can be forged, so on SSH and the API it
// does not vouch for a rule.
func suspect(g rule.Permit, port plan.Port) bool {
	if g.Rule.Status == rule.Reserved {
		return g.Rule.Origin.ByDescription && !g.Source.Internal() && (port.List == plan.SSH || port.List == plan.API)
	}
	return hasStatus(rule.Foreign, rule.Accepted, rule.Shared)(g) && !g.Source.Internal()
}

// onlyPrivate reports whether a reserved rule admits only private addresses, as a load balancer's health checks need.
func onlyPrivate(g rule.Permit) bool {
	public := slices.ContainsFunc(rule.Families[:], func(f rule.Family) bool { return g.Addresses.Overlaps(rule.Public(f)) })
	return g.Rule.Status == rule.Reserved && !g.Addresses.Empty() && !public
}

// listedSources returns the entries of each list. The spec has them all, and the plan has the addresses of those that
// the cloud keeps.
func listedSources(c *spec.Cluster, p plan.Plan) map[plan.List]rule.Admission {
	listed := map[plan.List]rule.Admission{}
	add := func(t *rule.Target, watched []plan.Port) {
		for _, port := range watched {
			if port.List == "" {
				continue
			}
			listed[port.List] = append(listed[port.List], t.Admit(port.Traffic, port.Host).Where(func(g rule.Permit) bool {
				return g.Rule.Status == rule.Wanted && !g.Rule.Origin.Predicted && g.Rule.Traffic.Covers(port.Traffic)
			})...)
		}
	}
	for i := range p {
		add(p[i].After, p[i].Watched)
	}
	for i := range c.Intent {
		add(c.Intent[i].Wanted(), c.Intent[i].Watched)
	}
	return listed
}

// howToRemove says how a foreign rule goes. Only the installer's groups are ever written.
func howToRemove(v View, r *rule.Rule, target string) string {
	writable := slices.ContainsFunc(v.Plan, func(e plan.Edit) bool { return e.Target.Name == target && !e.ReadOnly })
	if !writable || r.ID == "" {
		return "remove it in the cloud"
	}
	return "remove it with sync --remove-rule " + spec.ShellWord(r.ID)
}

func bypass(v View, e *plan.Edit, port plan.Port, g rule.Permit) finding.Finding {
	r := g.Rule
	id := ""
	if r.Name == "" {
		id = " (" + r.ID + ")"
	}
	var whose string
	switch r.Status {
	case rule.Accepted:
		whose = "a rule that you accepted" + id
	case rule.Reserved:
		whose = "a rule that only says that it is a Service's" + id
	case rule.Shared:
		whose = fmt.Sprintf("a rule%s that stays because %s may need it; sync the clusters that share the group together", id, r.Origin.Reason)
	default:
		whose = "a rule that is not ours" + id
	}
	message := fmt.Sprintf("%s can still reach %s through %s on %s, %s", g.Who(), port.Service(), r.Label(), cmp.Or(r.In, e.Target.Name), whose)
	if r.Origin.Implied != "" {
		message = fmt.Sprintf("%s lets %s reach %s%s", r.Origin.Implied, g.Who(), port.Service(), id)
	}
	if r.Status == rule.Foreign && r.Origin.Implied == "" {
		message += fmt.Sprintf("; %s, or accept it in %s", howToRemove(v, r, cmp.Or(r.In, e.Target.Name)), spec.IgnoreRules)
	}
	accepted := r.Status == rule.Accepted
	return finding.Finding{ID: finding.Bypassed, Field: port.Field, Message: message, Accepted: accepted, Open: !accepted}
}
