package policy

import (
	"net/netip"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// portAccess is who gets through one port of a list, before and after an edit.
type portAccess struct {
	edit *plan.Edit
	port plan.Port
}

func (p portAccess) before() rule.Admission { return lasting(p.edit.Before, p.port) }
func (p portAccess) after() rule.Admission  { return lasting(p.edit.After, p.port) }

func lasting(t *rule.Target, port plan.Port) rule.Admission {
	return slices.DeleteFunc(t.Admit(port.Traffic, port.Host), temporary)
}

// anyBefore reports whether some permit passes a test before the edit.
func (p portAccess) anyBefore(test func(rule.Permit) bool) bool {
	return p.edit.Before.Admits(p.port.Traffic, p.port.Host, test)
}

// anyAfter reports whether some permit passes a test after the edit.
func (p portAccess) anyAfter(test func(rule.Permit) bool) bool {
	return p.edit.After.Admits(p.port.Traffic, p.port.Host, test)
}

type listAccess []portAccess

func accessOf(edits []plan.Edit, list plan.List) listAccess {
	var all listAccess
	for i := range edits {
		for _, port := range edits[i].Watched {
			if port.List == list {
				all = append(all, portAccess{&edits[i], port})
			}
		}
	}
	return all
}

// ofList reports whether a permit is one of an access list's entries, past or present, and takes effect.
func ofList(g rule.Permit) bool {
	entry := g.Rule.Status == rule.Wanted || g.Rule.Status == rule.Stale
	return entry && !temporary(g) && g.Source.Kind != rule.Group && g.Source != rule.Closed
}

// temporary reports whether a permit comes from a grant. No guard defends such access, or takes it for a way in.
func temporary(g rule.Permit) bool { return g.Rule.Status == rule.Granted || g.Rule.Origin.EndedGrant }

// port returns a port by which to name the list, in use today if there is one.
func (all listAccess) port() plan.Port {
	return all[max(0, slices.IndexFunc(all, func(p portAccess) bool { return !p.port.Unused && p.port.Watch != plan.Behind }))].port
}

// closes reports whether a list that admits someone would admit no one, altogether or at a port that is in use. Of those
// who get in now, only the defended count. Foreign rules never do: the risk is a list lost to a typo or a file that was
// cut short.
func (all listAccess) closes(defended func(portAccess, rule.Permit) bool) bool {
	var openBefore, openAfter bool
	for _, p := range all {
		if p.port.Watch == plan.Optional || p.port.Watch == plan.Unlisted {
			continue
		}
		before := p.anyBefore(func(g rule.Permit) bool { return ofList(g) && defended(p, g) })
		after := p.anyAfter(func(g rule.Permit) bool {
			return ofList(g) || g.Rule.Origin.BuiltIn && g.Addresses.World(rule.IPv4)
		})
		if before && !after && !p.port.Unused {
			return true
		}
		openBefore = openBefore || before
		openAfter = openAfter || after && p.port.Watch != plan.Behind
	}
	return openBefore && !openAfter
}

// everyone defends all who get in.
func everyone(portAccess, rule.Permit) bool { return true }

// defends returns whom the lockout guard defends in a list. It judges the edit, and not the drift: if the list was
// already empty, whoever gets in was added by hand. That never covers a rule with our mark, or an entry that can have no mark.
func defends(c *spec.Cluster, list plan.List) func(portAccess, rule.Permit) bool {
	drift := wasEmpty(c, list)
	return func(p portAccess, g rule.Permit) bool {
		ours := strings.HasPrefix(g.Rule.Description, rule.Mark) || p.edit.Target.EmptyIsOpen && g.Source.Kind != rule.Anyone
		return !g.Rule.Origin.Selected && (ours || !drift)
	}
}

// wasEmpty reports whether there is evidence that a list admitted no one when the spec was last applied.
func wasEmpty(c *spec.Cluster, list plan.List) bool {
	for i := range c.Intent {
		for _, port := range c.Intent[i].Watched {
			for _, t := range c.LastLive {
				if port.List == list && slices.ContainsFunc(t.Admit(port.Traffic, port.Host), ofList) {
					return false
				}
			}
		}
	}
	return c.LastLive != nil
}

// lost returns the addresses that would lose access at some port. One that leaves an unused port for another loses none.
func (all listAccess) lost() rule.Set {
	var inUse, lost []rule.Set
	for _, p := range all {
		if !p.port.Unused && p.port.Watch != plan.Behind {
			inUse = append(inUse, p.after().Addresses())
		}
	}
	elsewhere := rule.Union(inUse...)
	for _, p := range all {
		gone := p.before().Addresses().Minus(p.after().Addresses())
		if p.port.Unused {
			gone = gone.Minus(elsewhere)
		}
		lost = append(lost, gone)
	}
	return rule.Union(lost...)
}

// admittedAfter returns the addresses that get in afterwards. At an unused port, only the spec's own rules count.
func (all listAccess) admittedAfter() rule.Set {
	var sets []rule.Set
	for _, p := range all {
		switch {
		case p.port.Watch == plan.Behind:
		case p.port.Unused:
			sets = append(sets, p.after().Where(hasStatus(rule.Wanted)).Addresses())
		default:
			sets = append(sets, p.after().Addresses())
		}
	}
	return rule.Union(sets...)
}

// grants reports whether a grant lets some of a range in afterwards.
func (all listAccess) grants(who netip.Prefix) bool {
	granted := func(g rule.Permit) bool {
		return g.Rule.Status == rule.Granted && g.Addresses.Overlaps(rule.SetOf(who))
	}
	return slices.ContainsFunc(all, func(p portAccess) bool { return p.anyAfter(granted) })
}

// narrowsAPI reports whether some public address would lose the API.
func narrowsAPI(p plan.Plan) bool {
	lost := accessOf(p, plan.API).lost()
	return lost.Overlaps(rule.Public(rule.IPv4)) || lost.Overlaps(rule.Public(rule.IPv6))
}

// replaced reports whether the list admits someone before and after, but no one both times.
func (all listAccess) replaced() bool {
	var before, after rule.Admission
	for _, p := range all {
		before, after = append(before, p.before().Where(ofList)...), append(after, p.after().Where(ofList)...)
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
	allLost := all.lost()
	return slices.DeleteFunc(slices.Clone(required), func(p netip.Prefix) bool { return !rule.SetOf(p).Overlaps(allLost) })
}

// Shut reports whether some list admits no one now, and would if the plan were carried out.
func Shut(p plan.Plan) bool {
	for _, list := range plan.Lists {
		for _, access := range accessOf(p, list) {
			if !access.anyBefore(ofList) && access.anyAfter(ofList) {
				return true
			}
		}
	}
	return false
}
