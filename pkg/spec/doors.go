package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// claim returns the claim on the target with that ID, or nil.
func (l *Layout) claim(id string) *plan.Claim {
	for i := range l.Claims {
		if l.Claims[i].Target.ID == id {
			return &l.Claims[i]
		}
	}
	return nil
}

// WatchedOn returns the watched ports of the claims on some targets.
func (l *Layout) WatchedOn(targets ...*rule.Target) []plan.Port {
	var ports []plan.Port
	for _, t := range targets {
		if t != nil && l.claim(t.ID) != nil {
			ports = plan.MergePorts(ports, l.claim(t.ID).Watched)
		}
	}
	return ports
}

// UnfilteredRule is the ID by which the user can accept that hosts have no firewall.
const UnfilteredRule = "port-security-off"

// AddDoor adds a host or a load balancer, once the installer's own claims are complete. Each group of it that has no
// claim gets one that is only read. Its watched ports are those of its groups, and those given, which its role has.
func (l *Layout) AddDoor(s *cloud.Snapshot, d *cloud.Door, watched []plan.Port) {
	groups := slices.Compact(slices.Sorted(slices.Values(d.Groups)))
	key := fmt.Sprint(groups, d.Unfiltered, watched)
	if l.doorKeys[key] {
		return
	}
	if l.doorKeys == nil {
		l.doorKeys = map[string]bool{}
	}
	l.doorKeys[key] = true

	door := plan.Door{Name: d.String(), Watched: watched}
	if d.Unfiltered {
		groups = []string{l.addUnfiltered(s, d)}
	}
	written := false
	for _, id := range groups {
		if !l.ensureClaim(s, d, id) {
			continue
		}
		door.Targets = append(door.Targets, id)
		door.Watched = plan.MergePorts(door.Watched, l.claim(id).Watched)
		written = written || !l.claim(id).ReadOnly
	}
	for _, id := range door.Targets {
		l.claim(id).Inherited = plan.MergePorts(l.claim(id).Inherited, door.Watched)
	}
	l.Doors = append(l.Doors, door)

	i := slices.IndexFunc(watched, func(p plan.Port) bool { return !p.Unused && p.Watch != plan.Unlisted })
	if i >= 0 && !written {
		l.Findings = append(l.Findings, finding.New(finding.NotEnforced, watched[i].Field,
			"the list has no effect on %s, which has none of the groups that we write; attach the installer's group to it", d))
	}
}

// ensureClaim reports whether a door's group has a claim, and gives it one if it has been read.
func (l *Layout) ensureClaim(s *cloud.Snapshot, d *cloud.Door, id string) bool {
	if l.claim(id) != nil {
		return true
	}
	t := s.ByID(id)
	if t == nil {
		err := cmp.Or(s.Unread[id], errors.New("these credentials do not see it; have it shared with them, or detach it"))
		l.Unverified(fmt.Sprintf("group %s of %s", id, d), err)
		return false
	}
	l.Claims = append(l.Claims, plan.Claim{Target: t, ReadOnly: true})
	return true
}

// addUnfiltered adds a claim that stands for having no firewall, and returns its ID.
func (l *Layout) addUnfiltered(s *cloud.Snapshot, d *cloud.Door) string {
	open := rule.Allow(rule.AllTraffic, rule.Source{Kind: rule.Anyone})
	open.ID = UnfilteredRule
	open.Description = "port security is off"
	open.Origin.Implied = d.String() + ", which has port security off,"
	open.Origin.Advice = "turn it on"
	t := &rule.Target{Kind: rule.TargetKind(d.Kind), Name: d.String(), ID: "unfiltered " + d.ID, Lists: s.Lists}
	t.Rules = []rule.Rule{open}
	l.Claims = append(l.Claims, plan.Claim{Target: t, ReadOnly: true})
	return t.ID
}

// AddOverridden adds the door of a target whose own rules have no effect, since groups filter in their place.
func (l *Layout) AddOverridden(s *cloud.Snapshot, t *rule.Target, port plan.Port) {
	l.AddDoor(s, overridden(t), []plan.Port{port})
}

// AddBeside adds the other listeners of a listener's load balancer. They are only read, and the port's list is to hold
// on them too, since they lead to the same hosts.
func (l *Layout) AddBeside(s *cloud.Snapshot, listener *rule.Target, port plan.Port) {
	for _, t := range s.Beside[listener.ID] {
		if l.claim(t.ID) != nil {
			continue
		}
		port.Traffic = rule.TCPPort(t.Port)
		if len(t.OverriddenBy) > 0 {
			l.AddOverridden(s, t, port)
		} else {
			l.Claims = append(l.Claims, plan.Claim{Target: t, ReadOnly: true, Watched: []plan.Port{port}})
		}
	}
}

// OverridingGroups returns a query for the groups that filter in place of some targets.
func OverridingGroups(s *cloud.Snapshot, targets ...*rule.Target) cloud.Query {
	var doors []*cloud.Door
	for _, t := range targets {
		doors = append(doors, overridden(t))
	}
	return s.Unseen(doors)
}

func overridden(t *rule.Target) *cloud.Door {
	return &cloud.Door{Kind: string(t.Kind), Name: t.Name, ID: t.ID, Groups: t.OverriddenBy}
}

// Carriers returns the filters for the hosts that carry groups. It skips those that are nil or do not exist yet.
func Carriers(groups ...*rule.Target) []cloud.HostFilter {
	var filters []cloud.HostFilter
	for _, t := range groups {
		if t != nil && t.ID != "" {
			filters = append(filters, cloud.HostFilter{By: cloud.ByGroup, Value: t.ID})
		}
	}
	return filters
}

// HostsQuery returns a query for hosts, and for the groups of those that have been found.
func HostsQuery(s *cloud.Snapshot, filters ...cloud.HostFilter) cloud.Query {
	hosts, _ := s.Hosts(filters...) // The layout reports the error.
	q := s.Unseen(hosts)
	q.Hosts = slices.DeleteFunc(slices.Clone(filters), s.HasHosts)
	return q
}

// Hosts returns the hosts that pass any of the filters, and reports it if they could not be read.
func (l *Layout) Hosts(s *cloud.Snapshot, filters ...cloud.HostFilter) []*cloud.Door {
	hosts, err := s.Hosts(filters...)
	if err != nil {
		l.Unverified("the groups on the cluster's hosts", err)
	}
	return hosts
}
