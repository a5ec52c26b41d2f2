package kops

import (
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// link is the evidence that a group, a bastion's or a load balancer's, stands in front of the control plane.
type link int

const (
	// absent: the group does not exist, or the control plane admits other groups and not this one.
	absent link = iota
	// unproven: the group exists, and the control plane admits no group at all.
	unproven
	linked
)

func linkOf(front *rule.Target, traffic rule.Traffic, behind ...*rule.Target) link {
	if front == nil {
		return absent
	}
	evidence := unproven
	for _, t := range behind {
		for i := range t.Rules {
			r := &t.Rules[i]
			switch {
			case r.Egress || r.Source().Kind != rule.Group:
			case r.Source().ID == front.ID && r.Matches(traffic):
				return linked
			default:
				evidence = absent
			}
		}
	}
	return evidence
}

// usesBastion decides where SSH goes. An InstanceGroup decides it for kOps, but the input may have none, and
// SSH must never open on the nodes because they were left out.
func (c *cluster) usesBastion(group *rule.Target, controlPlanes ...*rule.Target) (bool, error) {
	evidence := linkOf(group, ssh, controlPlanes...)
	wanted := len(c.withRole(bastion)) > 0
	switch {
	case len(c.instanceGroups) == 0:
		return evidence == linked, nil
	case wanted && evidence == absent:
		return false, c.RunFirst("the spec has a bastion and the cloud does not")
	case !wanted && evidence == linked:
		return false, c.RunFirst("the cloud has a bastion (%s) and the input has no InstanceGroup for one (add it, if it was only left out)", group.Name)
	}
	return wanted, nil
}

// holdsList reports whether a group has a rule that looks like an access list's.
func holdsList(t *rule.Target, traffic rule.Traffic) bool {
	return t != nil && slices.ContainsFunc(t.Rules, func(r rule.Rule) bool {
		return !r.Egress && r.Traffic == traffic && (r.Source().Kind == rule.Range || r.Source().Kind == rule.PrefixList)
	})
}

// apiBehind reports whether API traffic reaches the control plane through the group.
func apiBehind(front *rule.Target, controlPlanes ...*rule.Target) bool {
	direct := slices.ContainsFunc(controlPlanes, func(t *rule.Target) bool { return holdsList(t, https) })
	return linkOf(front, https, controlPlanes...) == linked || holdsList(front, https) && !direct
}

// addPlanned adds a door that the spec describes, whether or not it exists: the groups of a role, and the IDs of those
// that the spec attaches beside them.
func addPlanned(s *cloud.Snapshot, l *spec.Layout, name string, groups []*rule.Target, additional []string) {
	if len(additional) == 0 {
		return
	}
	door := &cloud.Door{Name: name}
	for _, t := range groups {
		door.Groups = append(door.Groups, t.ID)
	}
	for _, id := range additional {
		if s.ByID(id) == nil && s.Unread[id] == nil {
			l.Notes = append(l.Notes, fmt.Sprintf("additional group %s of %s does not exist, so nothing can carry it", id, name))
		} else {
			door.Groups = append(door.Groups, id)
		}
	}
	l.AddDoor(s, door, nil)
}
