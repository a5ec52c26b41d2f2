package kops

import (
	"cmp"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// aws follows kOps's pkg/model/awsmodel.
type aws struct{ *cluster }

var (
	// pathMTU is what kOps opens beside each load balancer entry. For IPv6 it really is every type.
	pathMTU = []rule.Traffic{{Protocol: rule.ICMP, Ports: rule.Ports{From: 3, To: 4}}, {Protocol: rule.ICMPv6, Ports: rule.AllPorts}}
	// secondaryAPI is the port that passes TLS through when the load balancer has a certificate of its own.
	secondaryAPI = rule.TCPPort(8443)
)

const clusterTag = "KubernetesCluster"

func newAWS(c *cluster) *aws {
	c.StaleNote = "kops update leaves it"
	c.RemovesGrants.Who = "kops reconcile cluster, or an update with --prune,"
	for _, s := range c.network.Subnets {
		if s.Zone != "" {
			c.Account.Region = string(s.Zone[:len(s.Zone)-1])
			break
		}
	}
	for _, l := range c.lists() {
		for _, e := range l.repeats {
			c.Report(finding.IgnoredField, e.field, "kOps aborts on a repeated entry; remove this %s", e.source)
		}
	}
	for _, l := range []*accessList{&c.ssh, &c.api} {
		clashing := slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return tagSource(e.source) != "0.0.0.0/0" })
		if len(clashing) > 1 {
			c.Report(finding.IgnoredField, clashing[1].field, "kOps gives %s and %s the same rule name and aborts; keep one",
				clashing[0].source, clashing[1].source)
		}
	}
	return &aws{c}
}

func (c *aws) Query() cloud.Query {
	q := cloud.Query{Hosts: c.hostFilters(), Balancers: true}
	for _, name := range append(c.hostGroupNames(), "api-elb."+c.Name, "bastion-elb."+c.Name) {
		q.Targets = append(q.Targets, rule.GroupRef(name))
	}
	overrides := []string{c.balancer().SecurityGroupOverride}
	q.Attached = slices.Concat(c.balancer().AdditionalGroups, c.network.Topology.Bastion.LoadBalancer.AdditionalGroups)
	for _, ig := range c.instanceGroups {
		overrides = append(overrides, ig.SecurityGroupOverride)
		q.Attached = append(q.Attached, ig.AdditionalGroups...)
	}
	for _, id := range overrides {
		if id != "" {
			q.Targets = append(q.Targets, rule.Ref{Kind: rule.SecurityGroup, ID: id})
			q.Hosts = append(q.Hosts, cloud.HostFilter{By: cloud.ByGroup, Value: id})
		}
	}
	return q
}

// hostGroupNames returns the names of the groups that kOps makes for the cluster's hosts.
func (c *aws) hostGroupNames() []string {
	return []string{"masters." + c.Name, "nodes." + c.Name, "bastion." + c.Name}
}

// hostFilters finds the instances that kOps has tagged, and any other that carries one of the cluster's groups.
func (c *aws) hostFilters() []cloud.HostFilter {
	filters := []cloud.HostFilter{{By: cloud.ByTag, Value: clusterTag + "=" + c.Name}}
	for _, name := range c.hostGroupNames() {
		filters = append(filters, cloud.HostFilter{By: cloud.ByGroupName, Value: name})
	}
	return filters
}

// FollowUp asks for the other groups that the cluster's hosts and load balancers carry.
func (c *aws) FollowUp(s *cloud.Snapshot) cloud.Query {
	// The layout reports what could not be read.
	api, _ := c.balancersFor(s, "api.", "")
	bastion, _ := c.balancersFor(s, "bastion.", "")
	q := spec.HostsQuery(s, c.hostFilters()...)
	masters, _ := c.groupsOf(s, controlPlane, "masters.")
	q.Add(s.Unseen(slices.Concat(api, bastion, c.otherBalancers(s, targetsOf(masters)))))
	return q
}

// otherBalancers returns the load balancers that are not kOps's, and whose group the control plane admits to the API.
// The groups of the cluster's hosts do not count, since a load balancer for the nodes may borrow them.
func (c *aws) otherBalancers(s *cloud.Snapshot, masters []*rule.Target) []*cloud.Door {
	admitted := map[string]bool{}
	for _, t := range masters {
		for _, r := range t.Rules {
			if !r.Egress && r.Matches(https) && r.Source().Kind == rule.Group && !c.ofHosts(s, r.Source().ID) {
				admitted[r.Source().ID] = true
			}
		}
	}
	others, _ := s.Balancers(func(b *cloud.Door) bool { // The layout reports the error.
		return !c.isBalancer(b, "api.") && slices.ContainsFunc(b.Groups, func(id string) bool { return admitted[id] })
	})
	return others
}

// ofHosts reports whether a group is that of one of the cluster's roles.
func (c *aws) ofHosts(s *cloud.Snapshot, id string) bool {
	t := s.ByID(id)
	isOverride := slices.ContainsFunc(c.instanceGroups, func(ig instanceGroup) bool { return ig.SecurityGroupOverride == id })
	return isOverride || t != nil && slices.Contains(c.hostGroupNames(), t.Name)
}

func (c *aws) isBalancer(b *cloud.Door, prefix string) bool {
	return b.Tags[clusterTag] == c.Name && b.Tags["Name"] == prefix+c.Name
}

// balancersFor returns the cluster's load balancers with a name, in a VPC if that is known. During an upgrade there are two.
func (c *aws) balancersFor(s *cloud.Snapshot, prefix, vpc string) ([]*cloud.Door, error) {
	return s.Balancers(func(b *cloud.Door) bool {
		return c.isBalancer(b, prefix) && inNetwork(b, vpc)
	})
}

func inNetwork(d *cloud.Door, vpc string) bool {
	return vpc == "" || d.Network == "" || d.Network == vpc
}

func (c *aws) balancer() *apiLoadBalancer { return cmp.Or(c.API.LoadBalancer, &apiLoadBalancer{}) }

// awsGroup is a group with the name by which kOps tags its rules.
type awsGroup struct {
	*rule.Target
	tagName string
	// override marks a group that kOps does not own. Its rules get the cluster's tags only if it is the load balancer's.
	override, clusterTags bool
}

// find returns kOps's own group with that prefix. Its Target is nil if there is none.
func (c *aws) find(s *cloud.Snapshot, prefix string) (awsGroup, error) {
	name := prefix + c.Name
	t, err := cloud.Only(slices.DeleteFunc(s.Named(rule.GroupRef(name)), func(t *rule.Target) bool {
		return t.Tags[clusterTag] != c.Name || t.Tags["Name"] != name || c.network.ID != "" && t.Network != string(c.network.ID)
	}))
	return awsGroup{Target: t, tagName: name, clusterTags: true}, err
}

// groupsOf returns the groups of a role. kOps's own counts only if some InstanceGroup of the role has no override.
func (c *aws) groupsOf(s *cloud.Snapshot, r role, prefix string) ([]awsGroup, error) {
	var groups []awsGroup
	instanceGroups := c.withRole(r)
	if r == controlPlane && instanceGroups != nil {
		instanceGroups = append(instanceGroups, c.withRole(apiServer)...)
	}
	needsOwn := len(instanceGroups) == 0
	for _, ig := range instanceGroups {
		id := ig.SecurityGroupOverride
		switch {
		case id == "":
			needsOwn = true
		case s.ByID(id) == nil:
			return nil, c.Missing(s, rule.GroupRef(id))
		case !slices.ContainsFunc(groups, func(g awsGroup) bool { return g.ID == id }):
			groups = append(groups, awsGroup{Target: s.ByID(id), tagName: id + "-" + string(ig.role), override: true})
		}
	}
	own, err := c.find(s, prefix)
	switch {
	case err != nil || !needsOwn:
		return groups, err
	case own.Target != nil:
		return append(groups, own), nil
	case len(instanceGroups) == 0 && (r == bastion || r == node && len(c.instanceGroups) > 0):
		return groups, nil
	}
	return nil, c.Missing(s, rule.GroupRef(own.tagName))
}

func targetsOf(groups []awsGroup) []*rule.Target {
	targets := make([]*rule.Target, len(groups))
	for i, g := range groups {
		targets[i] = g.Target
	}
	return targets
}

// impliesBalancer tells whether kOps adds a load balancer to a spec whose api block says nothing.
func (c *aws) impliesBalancer() bool {
	serving := c.withRole(apiServer)
	if len(serving) == 0 {
		serving = c.withRole(controlPlane)
	}
	return slices.ContainsFunc(serving, func(ig instanceGroup) bool {
		return slices.ContainsFunc(c.network.Subnets, func(s subnet) bool {
			return s.Type == "Private" && slices.Contains(ig.Subnets, s.Name)
		})
	})
}
