package kops

import (
	"errors"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/ec2group"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// awsLayout is one cluster's layout while it is worked out. It has one claim per group, although one override may serve
// several roles.
type awsLayout struct {
	*aws
	spec.Layout
	snapshot *cloud.Snapshot

	masters, nodes, bastions []awsGroup
	hosts                    []*cloud.Door
	apiFront, bastionFront   front
}

func (c *aws) Layout(s *cloud.Snapshot, _ spec.Options) (spec.Layout, error) {
	l := &awsLayout{aws: c, snapshot: s}
	if err := l.lookUp(); err != nil {
		return spec.Layout{}, err
	}
	viaBastion, errBastion := l.usesBastion()
	balanced, errAPI := l.usesBalancer()
	if err := errors.Join(errBastion, errAPI); err != nil {
		return spec.Layout{}, err
	}

	for _, g := range l.masters {
		l.place(g, &c.ssh, !viaBastion, ssh)
		l.claim(g).Watched = append(l.claim(g).Watched, etcd)
	}
	for _, g := range l.nodes {
		l.place(g, &c.ssh, !viaBastion, ssh)
		l.place(g, &c.nodePorts, true, c.traffic(&c.nodePorts)...)
	}
	l.AddRole("master", targetsOf(l.masters)...)
	l.AddRole("node", targetsOf(l.nodes)...)
	if err := errors.Join(l.placeAPI(balanced), l.placeBastion(viaBastion)); err != nil {
		return spec.Layout{}, err
	}
	l.LeftBehind = slices.DeleteFunc(l.LeftBehind, func(t *rule.Target) bool { return t == nil })
	l.addDoors(balanced, viaBastion)
	l.addNodeAddresses()
	return l.Layout, nil
}

// lookUp finds the cluster's groups, hosts and load balancers.
func (l *awsLayout) lookUp() (err error) {
	s := l.snapshot
	if l.masters, err = l.groupsOf(s, controlPlane, "masters."); err != nil {
		return err
	}
	var errs [4]error
	l.nodes, errs[0] = l.groupsOf(s, node, "nodes.")
	l.bastions, errs[1] = l.groupsOf(s, bastion, "bastion.")
	l.apiFront.group, errs[2] = l.find(s, "api-elb.")
	l.bastionFront.group, errs[3] = l.find(s, "bastion-elb.")
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if id := l.balancer().SecurityGroupOverride; id != "" {
		l.apiFront.group.Target = s.ByID(id)
		l.apiFront.group.override = true
		if l.apiFront.group.Target == nil {
			return l.Missing(s, rule.GroupRef(id))
		}
	}

	vpc := l.masters[0].Network
	l.hosts = slices.DeleteFunc(l.Hosts(s, l.hostFilters()...), func(host *cloud.Door) bool { return !inNetwork(host, vpc) })
	l.apiFront.balancers, err = l.balancersFor(s, "api.", vpc)
	l.bastionFront.balancers, _ = l.balancersFor(s, "bastion.", vpc) // The error is the same.
	if err != nil {
		l.apiFront.unread, l.bastionFront.unread = true, true
		l.Unverified("the cluster's load balancers", err)
	}
	return nil
}

func (l *awsLayout) claim(g awsGroup) *plan.Claim {
	if i := slices.IndexFunc(l.Claims, func(c plan.Claim) bool { return c.Target == g.Target }); i >= 0 {
		return &l.Claims[i]
	}
	claim := newClaim(g.Target)
	claim.Reserved = ec2group.ServiceRules(g.Target)
	if g.override {
		claim.Scope.Shared = &plan.Shared{
			Description: l.description(),
			Installers:  map[string]bool{},
			Others:      l.otherClusters(l.snapshot, g.Target),
		}
		if _, err := l.snapshot.Hosts(spec.Carriers(g.Target)...); err != nil {
			l.Unverified("the hosts of group "+g.Name, err)
		}
	}
	l.Claims = append(l.Claims, claim)
	return &l.Claims[len(l.Claims)-1]
}

func (l *awsLayout) place(g awsGroup, list *accessList, there bool, traffic ...rule.Traffic) {
	claim := l.claim(g)
	first := len(claim.Desired)
	l.cluster.place(claim, list, there, traffic...)
	if list.list == plan.NodePorts { // kOps tags neither these nor ICMP rules.
		return
	}
	for i := first; i < len(claim.Desired); i++ {
		if r := &claim.Desired[i]; r.Protocol == rule.TCP {
			r.Tags = l.tags(g, r)
		}
	}
	for i := range g.Rules {
		r := &g.Rules[i]
		if g.override && r.Tags["Name"] == ruleName(g, r) && !strings.HasPrefix(r.Description, rule.Mark) {
			claim.Scope.Shared.Installers[r.ID] = true
		}
	}
}

// reserve keeps the rules for some sources, and creates none.
func (l *awsLayout) reserve(g awsGroup, sources []rule.Source, traffic ...rule.Traffic) {
	claim := l.claim(g)
	for _, source := range sources {
		for _, t := range traffic {
			claim.Reserved = append(claim.Reserved, rule.Allow(t, source))
		}
	}
}

// addDoors adds the hosts and load balancers that exist, and those that the spec says will be built.
func (l *awsLayout) addDoors(balanced, viaBastion bool) {
	for _, host := range l.hosts {
		groups := l.roleGroups(roleOfInstance(host))
		watched := []plan.Port{l.ssh.unused(ssh)}
		if !slices.ContainsFunc(groups, host.Carries) {
			watched = plan.MergePorts(watched, l.WatchedOn(groups...))
		}
		l.AddDoor(l.snapshot, host, watched)
	}
	for _, ig := range l.instanceGroups {
		groups := l.roleGroups(ig.role)
		if id := ig.SecurityGroupOverride; id != "" {
			groups = []*rule.Target{l.snapshot.ByID(id)}
		} else if len(groups) > 0 {
			groups = groups[len(groups)-1:] // kOps's own group comes after the overrides.
		}
		addPlanned(l.snapshot, &l.Layout, "InstanceGroup "+ig.name, groups, ig.AdditionalGroups)
	}

	if balanced {
		l.addFront(l.apiFront, &l.api, l.apiTraffic(), l.balancer().AdditionalGroups)
	}
	for _, balancer := range l.otherBalancers(l.snapshot, targetsOf(l.masters)) {
		l.AddDoor(l.snapshot, balancer, []plan.Port{{Traffic: https, List: plan.API, Field: l.api.field}})
	}
	servesAPI := func(host *cloud.Door) bool { return roleOfInstance(host) == controlPlane }
	if balanced && l.balancer().Class == networkClass && !slices.ContainsFunc(l.hosts, servesAPI) {
		// kOps puts an NLB's additional groups on the hosts that serve the API too.
		addPlanned(l.snapshot, &l.Layout, "the control plane", targetsOf(l.masters), l.balancer().AdditionalGroups)
	}
	if viaBastion {
		l.addFront(l.bastionFront, &l.ssh, []rule.Traffic{ssh}, l.network.Topology.Bastion.LoadBalancer.AdditionalGroups)
	}
}

// addFront adds the load balancers that carry groups, or if none was found, the one that the spec describes.
func (l *awsLayout) addFront(f front, list *accessList, traffic []rule.Traffic, additional []string) {
	var watched []plan.Port
	for _, t := range traffic {
		watched = append(watched, plan.Port{Traffic: t, List: list.list, Field: list.field})
	}
	for _, balancer := range f.balancers {
		if len(balancer.Groups) > 0 {
			l.AddDoor(l.snapshot, balancer, watched)
		}
	}
	if len(f.balancers) == 0 && f.onGroup {
		addPlanned(l.snapshot, &l.Layout, "the load balancer", []*rule.Target{f.group.Target}, additional)
	}
}

// roleGroups returns the groups that the hosts of a role may have.
func (l *awsLayout) roleGroups(r role) []*rule.Target {
	switch r {
	case controlPlane, apiServer:
		return targetsOf(l.masters)
	case node:
		return targetsOf(l.nodes)
	case bastion:
		return targetsOf(l.bastions)
	}
	return nil
}

// roleOfInstance returns the role in an instance's tags, or "". One that serves only the API counts as the control plane.
func roleOfInstance(host *cloud.Door) role {
	for key := range host.Tags {
		name, isRole := strings.CutPrefix(key, "k8s.io/role/")
		switch r := roles[name]; {
		case isRole && r == apiServer:
			return controlPlane
		case isRole && r != "":
			return r
		}
	}
	return ""
}
