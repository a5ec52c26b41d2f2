package groupset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/neutron"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// marks returns the descriptions that the set's groups may have. The cloud finds only an exact description, so a set
// with no namespace learns the namespace from the groups that it declares, once those have been read.
func (s *set) marks(snapshot *cloud.Snapshot) []string {
	marks := []string{s.mark(), ownMark + s.Name}
	for _, g := range s.order {
		for _, t := range snapshot.Named(g.claim.Target.Ref) {
			if s.owns(t) {
				marks = append(marks, t.Description)
			}
		}
	}
	slices.Sort(marks)
	return slices.Compact(marks)
}

func (s *set) Query() cloud.Query {
	q := cloud.Query{Described: []string{s.mark(), ownMark + s.Name}}
	for _, g := range s.order {
		q.Targets = append(q.Targets, g.claim.Target.Ref)
	}
	return q
}

// leaving returns the groups that the set made and no longer declares.
func (s *set) leaving(snapshot *cloud.Snapshot) []*rule.Target {
	declared := make(map[string]bool, len(s.order))
	for _, g := range s.order {
		declared[g.name] = true
	}
	var marked []*rule.Target
	for _, mark := range s.marks(snapshot) {
		marked = append(marked, snapshot.Described(mark)...)
	}
	return slices.DeleteFunc(marked, func(t *rule.Target) bool { return declared[t.Name] })
}

// hostFilters finds the set's hosts by its own groups. A shared group is also on other sets' hosts, so it counts only for
// a set that has no others.
func (s *set) hostFilters(snapshot *cloud.Snapshot) []cloud.HostFilter {
	hasOwn := slices.ContainsFunc(s.order, func(g *group) bool { return !g.shared })
	groups := s.leaving(snapshot)
	for _, g := range s.order {
		if !g.shared || !hasOwn {
			groups = append(groups, snapshot.Named(g.claim.Target.Ref)...)
		}
	}
	return spec.Carriers(groups...)
}

// FollowUp asks for the set's hosts and their other groups, and what uses each group that might be deleted.
func (s *set) FollowUp(snapshot *cloud.Snapshot) cloud.Query {
	targets := s.leaving(snapshot)
	for _, g := range s.order {
		if duplicates := snapshot.Named(g.claim.Target.Ref); len(duplicates) > 1 {
			targets = append(targets, duplicates...)
		}
	}
	q := spec.HostsQuery(snapshot, s.hostFilters(snapshot)...)
	q.Described = s.marks(snapshot)
	for _, t := range targets {
		q.UsersOf = append(q.UsersOf, t.ID)
	}
	return q
}

func (s *set) Layout(snapshot *cloud.Snapshot, options spec.Options) (spec.Layout, error) {
	l := spec.Layout{Roles: map[string][]*rule.Target{}}
	live := map[string]*rule.Target{}
	var deletions []plan.Claim
	var errs []error
	for _, g := range s.order {
		claim := g.claim
		claim.Desired = rule.Expand(claim.Desired)
		duplicates, err := s.choose(snapshot, g, &claim, options.Adopt)
		errs = append(errs, err)
		for _, t := range duplicates {
			deletions = append(deletions, plan.Claim{Target: t, Delete: "repeats group " + claim.Target.ID, Duplicate: true})
		}
		live[g.name], l.Claims = claim.Target, append(l.Claims, claim)
	}
	if err := errors.Join(errs...); err != nil {
		return l, err
	}
	for i := range l.Claims {
		l.Claims[i].Desired = neutron.ResolveGroups(l.Claims[i].Desired, live)
	}
	for role, groups := range s.roles {
		l.Roles[role] = []*rule.Target{}
		for _, g := range groups {
			l.AddRole(role, live[g.name])
		}
	}
	for _, t := range s.leaving(snapshot) {
		deletions = append(deletions, plan.Claim{Target: t, Delete: "left the set", Watched: s.unusedPorts()})
	}

	free, held := snapshot.Deletable(deletions, plan.Compute(l.Claims, plan.Exceptions{Keep: s.Settings.IgnoreRules}))
	l.Claims = append(l.Claims, free...)
	for _, h := range held {
		if h.Duplicate {
			return l, fmt.Errorf("two groups named %q are in use, %s and %s; move %s to the first", h.Target.Name, live[h.Target.Name].ID, h.Target.ID, h.Users)
		}
		// Nothing in the group is touched, but it still lets people in.
		l.Claims = append(l.Claims, plan.Claim{Target: h.Target, Watched: h.Watched})
		l.Notes = append(l.Notes, fmt.Sprintf("group %s left the set, but stays because it is used by %s", h.Target.Name, h.Users))
		l.LeftBehind = append(l.LeftBehind, h.Target)
	}
	for _, host := range l.Hosts(snapshot, s.hostFilters(snapshot)...) {
		l.AddDoor(snapshot, host, nil)
	}
	return l, nil
}

// unusedPorts returns the ports of the set's lists, for a group that none of them is on.
func (s *set) unusedPorts() []plan.Port {
	var ports []plan.Port
	seen := map[rule.Traffic]bool{}
	for _, g := range s.order {
		for _, port := range g.claim.Watched {
			port.Unused = true
			if !seen[port.Traffic] {
				seen[port.Traffic], ports = true, append(ports, port)
			}
		}
	}
	return ports
}

// choose points a claim at the live group, or at one to create, and returns the group's needless duplicates.
func (s *set) choose(snapshot *cloud.Snapshot, g *group, claim *plan.Claim, adopt bool) (duplicates []*rule.Target, err error) {
	found := snapshot.Named(g.claim.Target.Ref)
	stranger := slices.IndexFunc(found, func(t *rule.Target) bool {
		return !s.owns(t) && (!g.shared || !strings.HasPrefix(t.Description, sharedMark))
	})
	switch {
	case len(found) == 0:
		found = []*rule.Target{g.claim.Target.With(neutron.OpenEgress())}
	case stranger >= 0 && len(found) > 1:
		_, err = cloud.Only(found)
		return nil, err
	case stranger >= 0 && strings.HasPrefix(found[0].Description, ownMark):
		return nil, fmt.Errorf("group %q (%s) belongs to set %s; rename one of the two", g.name, found[0].ID, strings.TrimPrefix(found[0].Description, ownMark))
	case stranger >= 0 && !adopt:
		return nil, fmt.Errorf("group %q (%s) exists, and this set did not create it; pass --adopt to take it over and keep its ID", g.name, found[0].ID)
	}

	// Neutron allows duplicate names, so runs that race each create the group. All must agree on which stays: one
	// that has a port, which no one can delete, and then the oldest.
	unused := func(t *rule.Target) int {
		if slices.ContainsFunc(snapshot.Users[t.ID], func(u cloud.User) bool { return u.Port != "" }) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(found, func(a, b *rule.Target) int {
		return cmp.Or(cmp.Compare(unused(a), unused(b)), cmp.Compare(a.Created, b.Created), cmp.Compare(a.ID, b.ID))
	})
	description := s.mark()
	if s.owns(found[0]) {
		description = found[0].Description
	}
	if g.shared {
		description, err = s.sharedDescription(g, found[0].Description, adopt)
	}
	claim.Target, claim.Description = found[0], &description
	return found[1:], err
}
