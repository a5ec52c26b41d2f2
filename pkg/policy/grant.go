package policy

import (
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// GrantGuards returns what must stop a plan that only gives or ends grants. The risk is access that is too long or too
// wide, and an operator who is told of a way in that does not work.
func GrantGuards(c *spec.Cluster, v View, grants plan.Grants, now time.Time, o Overrides) []Refusal {
	var all refusals
	for _, g := range grants.Give {
		if err := grants.Bounds.Check(g, now); err != nil {
			all.add(GuardGrant, "%v", err)
		}
	}
	if grants.Give != nil && c.RemovesGrants.AtOnce && c.Unmanaged == "" {
		all.add(GuardGrant, "%s would remove the grant at once; list the range in the spec, or pause the cluster and "+
			"pass --include-unmanaged", c.RemovesGrants.Who)
	}
	if all != nil {
		return all
	}

	for _, g := range grants.Give {
		all.wouldNotWork(v.Plan, g)
	}
	if grants.Give != nil && !v.Plan.Empty() { // A grant that was made has to end, whoever manages the cluster now.
		all.unmanaged(c, v, o)
	}
	return all
}

func (all *refusals) wouldNotWork(p plan.Plan, g plan.Grant) {
	placed := false
	for _, access := range accessOf(p, g.List) {
		e := access.edit
		if !slices.Contains(e.GrantTraffic(g), access.port.Traffic) {
			continue
		}
		placed = true
		if !e.After.Admit(access.port.Traffic, access.port.Host).Addresses().Covers(rule.SetOf(g.Source)) {
			all.add(GuardGrant, "a Deny on %s would stop %s before it reaches %s; a grant does not pass it",
				e.Target.Name, g.Source, g.List.Service())
		}
	}
	if !placed {
		all.add(GuardGrant, "nothing that secgroups writes for this cluster leads an %s range to %s; leave it out of --to",
			rule.FamilyOf(g.Source), g.List.Service())
	}
}
