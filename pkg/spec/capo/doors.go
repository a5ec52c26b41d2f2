package capo

import (
	"fmt"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// described finds the ports that have CAPO's default description, whatever groups they carry.
func (c *cluster) described() cloud.HostFilter {
	return cloud.HostFilter{By: cloud.ByDescription, Value: "Created by cluster-api-provider-openstack cluster " + c.id}
}

// hostFilters also finds ports by the managed groups, since a machine may give its ports another description.
func (c *cluster) hostFilters(s *cloud.Snapshot) []cloud.HostFilter {
	filters := []cloud.HostFilter{c.described()}
	if c.roles == nil {
		return filters
	}
	for _, role := range []string{controlPlane, worker, bastion} {
		filters = append(filters, spec.Carriers(s.Named(c.groupRef(role))...)...)
	}
	return filters
}

// FollowUp asks for the cluster's ports, and for the other groups on them and on its load balancer.
func (c *cluster) FollowUp(s *cloud.Snapshot) cloud.Query {
	q := spec.HostsQuery(s, c.hostFilters(s)...)
	for _, port := range c.ports {
		q.Add(spec.OverridingGroups(s, s.Named(c.listenerRef(port))...))
	}
	return q
}

// unlisted returns the ports to watch on a host that no managed group speaks for.
func (c *cluster) unlisted() []plan.Port {
	ports := []plan.Port{{Traffic: rule.TCPPort(c.ports[0]), List: plan.API, Field: "spec", Watch: plan.Unlisted}}
	if c.balancer != nil {
		ports[0].Unused = true
	}
	return append(ports, plan.Port{Traffic: rule.TCPPort(22), List: plan.SSH, Field: "spec", Watch: plan.Unlisted})
}

// unfilteredClaim stands for the hosts of a network that has port security off.
func (c *cluster) unfilteredClaim() plan.Claim {
	open := rule.Allow(rule.AllTraffic, rule.Source{Kind: rule.Anyone})
	open.Origin = rule.Origin{Field: c.paths.portSecurity, Implied: "having port security off"}
	return plan.Claim{Target: &rule.Target{Name: "the cluster's network"}, Reserved: []rule.Rule{open}}
}

// addDoors adds the cluster's ports. If none was found, the spec stands for them.
func (c *cluster) addDoors(s *cloud.Snapshot, l *spec.Layout) {
	known := len(l.Findings)
	hosts := l.Hosts(s, c.hostFilters(s)...)
	switch {
	case len(hosts) > 0:
	case c.unfiltered:
		hosts = []*cloud.Door{{Name: "the cluster's network", Unfiltered: true}}
	case c.roles == nil && len(l.Findings) == known:
		l.Unverified("the groups on the cluster's hosts",
			fmt.Errorf("CAPO manages none, and no port is described as %q", c.described().Value))
	}
	var managed []*rule.Target
	for _, groups := range l.Roles {
		managed = append(managed, groups...)
	}
	for _, host := range hosts {
		var watched []plan.Port
		if !slices.ContainsFunc(managed, host.Carries) {
			watched = c.unlisted()
		}
		l.AddDoor(s, host, watched)
	}
}

// Ties takes the names that CAPO derives from the namespace and the cluster's name, and no other that status gives.
func (c *cluster) Ties(t *rule.Target) bool {
	role, isGroup := strings.CutPrefix(t.Name, "k8s-cluster-"+c.id+"-secgroup-")
	return isGroup && slices.Contains(c.roles, role) || t.Parent == "k8s-clusterapi-cluster-"+c.id+"-kubeapi"
}
