package kops

import (
	"encoding/base32"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// neutronTag returns a tag as kOps writes it. One that is too long for Neutron is cut, and ends in a hash of all of it.
func neutronTag(key, value string) string {
	const maxTag, hashLength = 60, 6
	tag := key + "=" + value
	if len(tag) <= maxTag {
		return tag
	}
	hash := fnv.New32a()
	hash.Write([]byte(tag))
	suffix := strings.ToLower(base32.HexEncoding.EncodeToString(hash.Sum(nil)))[:hashLength]
	return tag[:maxTag-hashLength-1] + "-" + suffix
}

func (c *openStack) tagged() cloud.HostFilter {
	return cloud.HostFilter{By: cloud.ByTag, Value: neutronTag(clusterTag, c.Name)}
}

// hostFilters finds the ports that kOps has tagged, and any other that carries one of the cluster's groups. Older
// releases did not tag them, and none tags a load balancer's.
func (c *openStack) hostFilters(s *cloud.Snapshot) []cloud.HostFilter {
	filters := []cloud.HostFilter{c.tagged()}
	if _, err := s.Hosts(c.tagged()); err != nil {
		return filters
	}
	for _, ref := range append(c.groupRefs(), rule.GroupRef("api."+c.Name)) {
		isAPI := ref.Name == c.publicName || ref.Name == "api."+c.Name
		for _, group := range s.Named(ref) {
			if !isAPI || holdsList(group, https) {
				filters = append(filters, spec.Carriers(group)...)
			}
		}
	}
	return filters
}

// addDoors adds the cluster's ports, and those that the spec says will be built.
func (c *openStack) addDoors(s *cloud.Snapshot, l *spec.Layout, t openStackTargets) {
	roleGroups := map[role][]*rule.Target{controlPlane: {t.masters}, apiServer: {t.masters}, node: {t.nodes}}
	if t.bastion != nil {
		roleGroups[bastion] = []*rule.Target{t.bastion}
	}
	if t.api != nil && !c.hasBalancer { // With no load balancer, the control plane carries the API's group.
		roleGroups[controlPlane] = append(roleGroups[controlPlane], t.api)
		addPlanned(s, l, "the control plane", []*rule.Target{t.masters}, []string{t.api.ID})
	}

	hosts := l.Hosts(s, c.hostFilters(s)...)
	for _, host := range hosts {
		var groups []*rule.Target
		for _, ig := range c.instanceGroups {
			if "KopsInstanceGroup="+host.Tags["KopsInstanceGroup"] == neutronTag("KopsInstanceGroup", ig.name) {
				groups = roleGroups[ig.role]
			}
		}
		hasRole := slices.ContainsFunc([]*rule.Target{t.masters, t.nodes, t.bastion}, host.Carries)
		if groups == nil && !hasRole && (host.Unfiltered || host.Tags["KopsInstanceGroup"] != "") { // It may have any role.
			groups = []*rule.Target{t.masters, t.nodes}
		}
		l.AddDoor(s, host, plan.MergePorts([]plan.Port{c.ssh.unused(ssh)}, l.WatchedOn(groups...)))
	}

	for _, ig := range c.instanceGroups {
		var ids []string
		for _, name := range ig.AdditionalGroups {
			found := s.Named(rule.GroupRef(name))
			for _, group := range found {
				ids = append(ids, group.ID)
			}
			if len(found) == 0 && len(hosts) == 0 {
				l.Unverified(fmt.Sprintf("additional group %q of InstanceGroup %s", name, ig.name), errors.New("the project has none of that name"))
			}
		}
		addPlanned(s, l, "InstanceGroup "+ig.name, roleGroups[ig.role], ids)
	}
}
