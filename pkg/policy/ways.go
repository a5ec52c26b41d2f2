package policy

import (
	"net/netip"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// WaysIn lists each source that each rule lets in on any port: today, and then after a sync.
func WaysIn(v View) []Access {
	own := map[string]bool{}
	for i := range v.Plan {
		own[v.Plan[i].Target.ID] = true
	}

	var live, pending []Access
	for i := range v.Plan {
		e := &v.Plan[i]
		before, after := rule.ByKey(e.Before.Rules), rule.ByKey(e.After.Rules)
		for _, a := range waysThrough(&e.Claim, e.Before, own) {
			a.Removed = removed(a.Permit, after)
			live = append(live, a)
		}
		if len(e.Changes) == 0 {
			continue
		}
		for _, a := range waysThrough(&e.Claim, e.After, own) {
			// What a sync adds is what going back would remove.
			if a.Rule.Status == rule.Wanted && removed(a.Permit, before) {
				a.Pending = true
				pending = append(pending, a)
			}
		}
	}
	return append(live, pending...)
}

// Pending lists what a spec asks for, for a cluster whose cloud could not be read.
func Pending(c *spec.Cluster) []Access {
	var all []Access
	for i := range c.Intent {
		t := c.Intent[i].Wanted()
		for _, a := range waysThrough(&c.Intent[i], t.With(rule.Expand(t.Rules)), nil) {
			if a.Rule.Status == rule.Wanted && !a.Rule.Origin.Predicted {
				a.Pending = true
				all = append(all, a)
			}
		}
	}
	return all
}

// waysThrough lists the permits of a target rule by rule. own holds the IDs of the cluster's groups.
func waysThrough(claim *plan.Claim, t *rule.Target, own map[string]bool) []Access {
	ports := claim.Sensitive()
	roleKnown := len(claim.Watched)+len(claim.Inherited) > 0
	denies := slices.DeleteFunc(slices.Clone(t.Rules), func(r rule.Rule) bool { return !r.Deny })

	var all []Access
	for _, r := range t.Rules {
		if r.Deny || r.Egress {
			continue
		}
		alone := t.With(append(slices.Clip(denies), r))
		for _, traffic := range r.AllTraffic() {
			for _, g := range alone.Admit(traffic, "") {
				a := Access{Traffic: traffic, Target: claim.Target, Permit: g, Inside: inside(g, own)}
				a.nameServices(ports, roleKnown)
				all = append(all, a)
			}
		}
	}
	markEveryone(all)
	return all
}

// inside reports whether a permit is for the cluster's own hosts and load balancers. Another team's group is not.
func inside(g rule.Permit, own map[string]bool) bool {
	if g.Source.Kind == rule.Group {
		return g.Source.ID == "" || own[g.Source.ID]
	}
	return g.Source.Internal() || onlyPrivate(g) && !g.Rule.Origin.ByDescription
}

// usualNodePorts stands in for the node ports of a cluster whose spec has no list for them.
var usualNodePorts = plan.Port{
	Traffic: rule.Traffic{Protocol: rule.AnyProtocol, Ports: rule.Ports{From: 30000, To: 32767}},
	List:    plan.NodePorts,
}

// nameServices says which sensitive ports lie within the traffic. A target whose role is known watches the API's port if
// it has one. On any other target, the usual port may be the API's.
func (a *Access) nameServices(ports []plan.Port, roleKnown bool) {
	if !a.Traffic.Protocol.HasPorts() {
		return
	}
	var names []string
	for _, port := range ports {
		if !port.Traffic.Overlaps(a.Traffic) {
			continue
		}
		a.Whole = a.Whole || port.Traffic == a.Traffic
		if !roleKnown || !isOnlyUsualAPI(port) {
			a.addList(port)
		}
		if !slices.Contains(names, port.Service()) {
			names = append(names, port.Service())
		}
	}
	a.Service = joinFirstFew(names)

	listed := slices.ContainsFunc(ports, func(p plan.Port) bool { return p.List == plan.NodePorts })
	if !listed && usualNodePorts.Traffic.Overlaps(a.Traffic) {
		a.addList(usualNodePorts)
	}
}

// isOnlyUsualAPI reports whether a port has the API's usual number, although the spec does not put the API there.
func isOnlyUsualAPI(port plan.Port) bool { return port.List == "" && port.Traffic == rule.UsualAPI }

func (a *Access) addList(port plan.Port) {
	if list := port.Guards(); list != "" && !forOneService(a.Permit, port) && !slices.Contains(a.Lists, list) {
		a.Lists = append(a.Lists, list)
	}
}

// markEveryone also finds ranges that add up to everyone, such as two halves of the internet.
func markEveryone(all []Access) {
	for _, family := range rule.Families {
		broad := map[rule.Traffic][]*Access{}
		for i := range all {
			a := &all[i]
			a.Everyone = a.Everyone || a.Addresses.World(family)
			a.Broad = a.Broad || a.Addresses.Broad(family)
			if a.Source.Prefix.Bits() <= family.BroadBits() && a.Addresses.Overlaps(rule.Public(family)) && !a.Everyone {
				broad[a.Traffic] = append(broad[a.Traffic], a)
			}
		}
		for _, parts := range broad {
			sets := make([]rule.Set, len(parts))
			for i, a := range parts {
				sets[i] = a.Addresses
			}
			everyone := rule.Union(sets...).World(family)
			for _, a := range parts {
				a.Everyone = everyone
			}
		}
	}
}

// Match is how a source relates to a range that it lets in.
type Match string

// The matches.
const (
	Exact Match = "exact"
	// Wider is a source that holds the range and more, so removing it shuts others out too.
	Wider Match = "wider"
	// Part is a source that holds only some of the range.
	Part Match = "part"
)

// Match returns how the access lets a range in, or "" if it does not. A rule that opens no port counts only if it
// singles the range out: Calico's IP-in-IP rule would otherwise answer for every address.
func (a *Access) Match(from netip.Prefix) Match {
	who := rule.SetOf(from)
	switch {
	case !a.Addresses.Overlaps(who) || !a.Traffic.Protocol.HasPorts() && a.Source.Prefix.Bits() <= 0:
		return ""
	case a.Source.Prefix == from:
		return Exact
	case a.Addresses.Covers(who):
		return Wider
	}
	return Part
}

// OpenNow returns the ports that admit everyone before a plan is carried out, and the findings on the sensitive ones.
func OpenNow(c *spec.Cluster, v View) ([]rule.Traffic, []finding.Finding) {
	var ports []rule.Traffic
	for i := range v.Plan {
		e := &v.Plan[i]
		if mayBeWide(e.Before) == nil {
			continue
		}
		for _, a := range waysThrough(&e.Claim, e.Before, nil) {
			if a.Everyone && a.Traffic.Protocol.HasPorts() {
				ports = append(ports, a.Traffic)
			}
		}
	}
	slices.SortFunc(ports, rule.Traffic.Compare)
	return slices.Compact(ports), exposedNow(c, v)
}

func exposedNow(c *spec.Cluster, v View) []finding.Finding {
	found := exposures(asItIs(v.Plan).ByDoor(v.Layout.Doors), false)
	return exposureFindings(found, &c.Settings, rule.Foreign, rule.Shared, rule.Reserved)
}
