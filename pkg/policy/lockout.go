package policy

import (
	"net/netip"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// portAccess is who gets through one port of a list, before and after an edit.
type portAccess struct {
	port          plan.Port
	before, after rule.Admission
}

type listAccess []portAccess

func accessOf(edits []plan.Edit, list plan.List) listAccess {
	var all listAccess
	for i := range edits {
		for _, port := range edits[i].Watched {
			if port.List == list {
				all = append(all, portAccess{port, edits[i].Before.Admit(port.Traffic, port.Host), edits[i].After.Admit(port.Traffic, port.Host)})
			}
		}
	}
	return all
}

// ofList reports whether a permit is one of an access list's entries, past or present, and takes effect.
func ofList(g rule.Permit) bool {
	return (g.Rule.Status == rule.Wanted || g.Rule.Status == rule.Stale) && g.Source.Kind != rule.Group && g.Source != rule.Closed
}

// port returns a port by which to name the list, in use today if there is one.
func (all listAccess) port() plan.Port {
	return all[max(0, slices.IndexFunc(all, func(p portAccess) bool { return !p.port.Unused }))].port
}

// closes reports whether a list that admits someone would admit no one, altogether or at a port that is in use.
// Foreign rules do not count: the risk is a list lost to a typo or a file that was cut short.
func (all listAccess) closes() bool {
	var anyBefore, anyAfter bool
	for _, p := range all {
		before, after := slices.ContainsFunc(p.before, ofList), slices.ContainsFunc(p.after, ofList)
		if before && !after && !p.port.Unused {
			return true
		}
		anyBefore, anyAfter = anyBefore || before, anyAfter || after
	}
	return anyBefore && !anyAfter
}

// replaced reports whether the list admits someone before and after, but no one both times.
func (all listAccess) replaced() bool {
	var before, after rule.Admission
	for _, p := range all {
		before, after = append(before, p.before.Where(ofList)...), append(after, p.after.Where(ofList)...)
	}
	unknown := func(g rule.Permit) bool { return g.Addresses.Empty() }
	return len(before) > 0 && len(after) > 0 && !before.Addresses().Overlaps(after.Addresses()) &&
		len(before.Where(unknown).Beyond(after)) == len(before.Where(unknown))
}

// cutsOff returns the required ranges that would lose access, wholly or in part. Here every rule counts.
func (all listAccess) cutsOff(required []netip.Prefix) []netip.Prefix {
	if len(required) == 0 {
		return nil
	}
	var inUse, lost []rule.Set
	for _, p := range all {
		if !p.port.Unused {
			inUse = append(inUse, p.after.Addresses())
		}
	}
	elsewhere := rule.Union(inUse...)
	for _, p := range all {
		gone := p.before.Addresses().Minus(p.after.Addresses())
		if p.port.Unused {
			gone = gone.Minus(elsewhere)
		}
		lost = append(lost, gone)
	}
	allLost := rule.Union(lost...)
	return slices.DeleteFunc(slices.Clone(required), func(p netip.Prefix) bool { return !rule.SetOf(p).Overlaps(allLost) })
}

// Shut reports whether some list admits no one now, and would if the plan were carried out.
func Shut(p plan.Plan) bool {
	for _, list := range plan.Lists {
		for _, access := range accessOf(p, list) {
			if !slices.ContainsFunc(access.before, ofList) && slices.ContainsFunc(access.after, ofList) {
				return true
			}
		}
	}
	return false
}
