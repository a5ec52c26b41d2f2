package policy

import (
	"net/netip"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// passage is who gets through one door of a list, before and after an edit.
type passage struct {
	door          plan.Door
	before, after rule.Admission
}

type passages []passage

func passagesOf(edits []plan.Edit, list plan.List) passages {
	var all passages
	for i := range edits {
		for _, door := range edits[i].Doors {
			if door.List == list {
				all = append(all, passage{door, edits[i].Before.Admit(door.Traffic, door.Host), edits[i].After.Admit(door.Traffic, door.Host)})
			}
		}
	}
	return all
}

// ofList reports whether a grant is one of an access list's entries, past or present, and takes effect.
func ofList(g rule.Grant) bool {
	return (g.Rule.Status == rule.Wanted || g.Rule.Status == rule.Stale) && g.Source.Kind != rule.Group && g.Source != rule.Closed
}

// door returns a door by which to name the list, in use today if there is one.
func (all passages) door() plan.Door {
	return all[max(0, slices.IndexFunc(all, func(p passage) bool { return !p.door.Idle }))].door
}

// closes reports whether a list that admits someone would admit no one, altogether or at a door that is in use.
// Foreign rules do not count: the risk is a list lost to a typo or a file that was cut short.
func (all passages) closes() bool {
	var anyBefore, anyAfter bool
	for _, p := range all {
		before, after := slices.ContainsFunc(p.before, ofList), slices.ContainsFunc(p.after, ofList)
		if before && !after && !p.door.Idle {
			return true
		}
		anyBefore, anyAfter = anyBefore || before, anyAfter || after
	}
	return anyBefore && !anyAfter
}

// replaced reports whether the list admits someone before and after, but no one both times.
func (all passages) replaced() bool {
	var before, after rule.Admission
	for _, p := range all {
		before, after = append(before, p.before.Where(ofList)...), append(after, p.after.Where(ofList)...)
	}
	unknown := func(g rule.Grant) bool { return g.Addresses.Empty() }
	return len(before) > 0 && len(after) > 0 && !before.Addresses().Overlaps(after.Addresses()) &&
		len(before.Where(unknown).Beyond(after)) == len(before.Where(unknown))
}

// cutsOff returns the required ranges that would lose access, wholly or in part. Here every rule counts.
func (all passages) cutsOff(required []netip.Prefix) []netip.Prefix {
	if len(required) == 0 {
		return nil
	}
	var inUse, lost []rule.Set
	for _, p := range all {
		if !p.door.Idle {
			inUse = append(inUse, p.after.Addresses())
		}
	}
	elsewhere := rule.Union(inUse...)
	for _, p := range all {
		gone := p.before.Addresses().Minus(p.after.Addresses())
		if p.door.Idle {
			gone = gone.Minus(elsewhere)
		}
		lost = append(lost, gone)
	}
	allLost := rule.Union(lost...)
	return slices.DeleteFunc(slices.Clone(required), func(p netip.Prefix) bool { return !rule.SetOf(p).Overlaps(allLost) })
}
