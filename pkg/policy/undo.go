package policy

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// UndoGuards returns what must stop the reversal of a run. Restoring a state that existed meets no guard, so a port
// counts only if it admitted someone before that run, and only the edits that make a new state may not open the world.
func UndoGuards(v View, newStates plan.Plan, o Overrides) []Refusal {
	var refusals refusals
	for _, list := range plan.Lists {
		if accessOf(v.Plan, list).shutsOutsidersOut() && !o.AllowLockout {
			refusals.add(GuardLockout, "the firewall is not as that run left it, and reversing it would let no one reach %s; "+
				"if that is on purpose, pass --allow-lockout", list.Service())
		}
	}
	for _, x := range exposures(newStates, true) {
		if x.id == finding.WorldOpen && !o.AllowWorld {
			refusals.add(GuardWorld, "others have written since that run, and %s would open %s to everyone; "+
				"if that is on purpose, pass --allow-world", x.subject(), x.port.Service())
		}
	}
	if !o.AllowWorld {
		v.Plan = newStates
		refusals.unreadLists(v, spec.Allowance{})
	}
	return refusals
}

// shutsOutsidersOut reports whether a port in use would admit no one from outside, whoever's rules admit them now.
func (all listAccess) shutsOutsidersOut() bool {
	return slices.ContainsFunc(all, func(p portAccess) bool {
		return !p.port.Unused && p.anyBefore(rule.Permit.FromOutside) && !p.anyAfter(rule.Permit.FromOutside)
	})
}

// UndoWarnings reports the ports that a reversal opens to everyone, or to very many.
func UndoWarnings(p plan.Plan) []finding.Finding {
	return finding.Sorted(exposureFindings(exposures(p, true), &spec.Settings{}))
}
