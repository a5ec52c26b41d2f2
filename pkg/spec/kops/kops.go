// Package kops reads kOps clusters, and places their access lists as kOps does on OpenStack, AWS and Azure.
package kops

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

const (
	// Group is kOps's API group.
	Group = "kops.k8s.io"
	// ClusterLabel ties an InstanceGroup to its cluster.
	ClusterLabel = Group + "/cluster"

	v1alpha2 = "v1alpha2"
	v1alpha3 = "v1alpha3"
)

// The traffic of the SSH and API lists.
var (
	ssh   = rule.TCPPort(22)
	https = rule.TCPPort(443)
)

// etcd holds the ports on which kOps's etcd clusters serve their clients.
var etcd = plan.Port{Traffic: rule.Traffic{Protocol: rule.TCP, Ports: rule.Ports{From: 4001, To: 4004}}, Name: "etcd", Watch: plan.Unlisted}

// cluster is what the three clouds' layouts share.
type cluster struct {
	spec.Defaults
	spec.Draft
	view
	instanceGroups      []instanceGroup
	ssh, api, nodePorts accessList
	nodePortRange       rule.Ports
}

// The kinds of object that this package reads. Old specs spell the group "kops".
var (
	ClusterResource = spec.Resource{
		Group: Group, FormerGroup: "kops", Kind: "Cluster", Plural: "clusters",
		Versions: []string{v1alpha2, v1alpha3},
		Outdated: []string{"v1alpha1"},
	}
	InstanceGroupResource = spec.Resource{
		Group: Group, FormerGroup: "kops", Kind: "InstanceGroup", Plural: "instancegroups",
		Versions: []string{v1alpha2, v1alpha3},
		For:      []string{"Cluster"},
	}
)

// Reader reads kOps clusters.
var Reader = spec.Reader{Resources: []spec.Resource{ClusterResource, InstanceGroupResource}, Read: read}

func read(objects []*document.Object) []spec.Reading {
	clusterObjects := slices.DeleteFunc(slices.Clone(objects), func(o *document.Object) bool { return !ClusterResource.Has(o) })
	members := assign(objects, clusterObjects)
	readings := make([]spec.Reading, len(clusterObjects))
	for i, o := range clusterObjects {
		c := &cluster{Draft: spec.NewDraft(o, "kOps")}
		readings[i] = c.Read("", func() error { return c.read(members[o]) })
	}
	return readings
}

// description is what we write on the cluster's rules. Users' clouds store it, so it must not change.
func (c *cluster) description() string {
	const maxName = 200 // Names are ASCII.
	return descriptionPrefix + c.Name[:min(len(c.Name), maxName)] + ")"
}

const descriptionPrefix = rule.Mark + " ("

func (c *cluster) read(members *membership) error {
	o := c.Object
	if o.Version() != v1alpha2 && o.Version() != v1alpha3 {
		return o.Errorf("apiVersion", "%q is not supported; use %s/%s or %s", o.APIVersion, Group, v1alpha2, v1alpha3)
	}
	var err error
	if err = checkSpelling(o); err != nil {
		return err
	}
	if c.view, err = decode(o); err != nil {
		return err
	}
	if o.Applied != nil && NeedsCompleted(o) {
		if err := c.complete(o.Applied); err != nil {
			return err
		}
	}
	if err := c.readInstanceGroups(members); err != nil {
		return err
	}

	c.Account.Cloud = map[string]cloud.Kind{"openstack": cloud.OpenStack, "aws": cloud.AWS, "azure": cloud.Azure}[c.CloudProvider.name]
	if err := c.readLists(); err != nil {
		return err
	}
	c.RemovesGrants.Who = "kops update cluster"
	c.Intent = make([]plan.Claim, len(plan.Lists))
	for i, l := range c.lists() {
		c.Intent[i].Target = &rule.Target{Ref: rule.GroupRef(string(l.list))}
		c.intend(&c.Intent[i], l)
	}
	if o.Applied != nil {
		c.readLastLive(o.Applied)
	}
	switch c.Account.Cloud {
	case cloud.OpenStack:
		c.Installer = newOpenStack(c)
	case cloud.AWS:
		c.Installer = newAWS(c)
	case cloud.Azure:
		c.Installer = newAzure(c)
	default:
		c.Installer = newUnsupported(c)
	}
	return nil
}

// readLastLive reads the lists that kOps last applied. If they cannot be read, there is no such evidence.
func (c *cluster) readLastLive(applied *document.Object) {
	reading := read([]*document.Object{applied})[0]
	if reading.Err == nil && spec.Invalid(applied, reading.Cluster.Findings) == nil {
		c.LastLive = reading.Cluster.Firewall()
	}
}

func (c *cluster) lists() []*accessList { return []*accessList{&c.ssh, &c.api, &c.nodePorts} }

// traffic returns what a list opens in every topology.
func (c *cluster) traffic(l *accessList) []rule.Traffic {
	switch l.list {
	case plan.SSH:
		return []rule.Traffic{ssh}
	case plan.API:
		return []rule.Traffic{https}
	case plan.NodePorts:
	}
	return []rule.Traffic{{Protocol: rule.TCP, Ports: c.nodePortRange}, {Protocol: rule.UDP, Ports: c.nodePortRange}}
}

// intend makes a claim of the intent ask for a list, which all its ports share.
func (c *cluster) intend(claim *plan.Claim, l *accessList) {
	list := rule.List{Sources: make([]rule.Source, 0, len(l.entries)), Fields: make([]string, 0, len(l.entries))}
	for _, e := range l.entries {
		list.Add(e.source, e.field)
	}

	claim.Desired = nil
	claim.Watched = nil
	for _, traffic := range c.traffic(l) {
		claim.Watched = append(claim.Watched, plan.Port{Traffic: traffic, List: l.list, Field: l.field})
		if len(l.entries) > 0 {
			r := rule.Rule{Traffic: traffic, Origin: rule.Origin{Field: l.field}}
			claim.Desired = append(claim.Desired, r.ForList(list))
		}
	}
}

// place gives a list its slots in a claim. They exist even if the list is not there today, and must then be empty.
func (c *cluster) place(claim *plan.Claim, l *accessList, there bool, traffic ...rule.Traffic) {
	description := c.description()
	for _, t := range traffic {
		claim.Scope.Slots = append(claim.Scope.Slots, plan.Slot{Traffic: t, List: l.name(), Elsewhere: !there})
		if !t.Protocol.IsICMP() {
			claim.Watched = append(claim.Watched, plan.Port{Traffic: t, List: l.list, Field: l.field, Unused: !there})
		}
		if !there {
			continue
		}
		claim.Desired = slices.Grow(claim.Desired, len(l.entries))
		for _, e := range l.entries {
			if t.Protocol == rule.ICMP && e.source.Family == rule.IPv6 || t.Protocol == rule.ICMPv6 && e.source.Family == rule.IPv4 {
				continue
			}
			r := rule.Allow(t, e.source)
			r.Description, r.Origin = description, rule.Origin{Field: e.field, Reason: l.name()}
			claim.Desired = append(claim.Desired, r)
		}
	}
}
