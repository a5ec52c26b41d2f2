// Package capo reads the OpenStackCluster of Cluster API's OpenStack provider, which owns its groups and listeners whole.
package capo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/neutron"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// The objects that this package reads.
const (
	Group        = "infrastructure.cluster.x-k8s.io"
	Kind         = "OpenStackCluster"
	TemplateKind = "OpenStackClusterTemplate"
)

// The roles, which also end the groups' names.
const (
	controlPlane = "controlplane"
	worker       = "worker"
	bastion      = "bastion"
)

const defaultAPIPort = 6443

type cluster struct {
	spec.Defaults
	spec.Draft
	paths  paths
	status clusterStatus
	// id is the part of the cloud's names that tells clusters apart.
	id string
	// roles lists the groups that CAPO manages. The first claims of Intent are theirs, in this order.
	roles []string
	// balancer is nil unless it is on.
	balancer *loadBalancer
	// ports holds the API's port and the additional ones.
	ports   []int
	allowed []rule.Rule
	// unfiltered means that port security is off on the cluster's network.
	unfiltered bool
}

var (
	versions = []string{"v1beta1", "v1beta2"}
	outdated = []string{"v1alpha2", "v1alpha3", "v1alpha4", "v1alpha5", "v1alpha6", "v1alpha7"}
)

// Reader reads CAPO's clusters.
var Reader = spec.Reader{
	Resources: []spec.Resource{
		{Group: Group, Kind: Kind, Plural: "openstackclusters", Versions: versions, Outdated: outdated},
		{Group: Group, Kind: TemplateKind, Plural: "openstackclustertemplates", Versions: versions, Outdated: outdated, Template: true},
		clusterapi.Resource(Kind),
	},
	Read: read,
}

func read(objects []*document.Object) []spec.Reading {
	owners := clusterapi.FindOwners(objects)
	var readings []spec.Reading
	for _, o := range objects {
		if o.Group() != Group || o.Kind != Kind && o.Kind != TemplateKind {
			continue
		}
		c := &cluster{Draft: spec.NewDraft(o, "CAPO")}
		c.Installer = c
		c.RemovesGrants = spec.Remover{Who: "CAPO's controller", AtOnce: true}
		c.Template = o.Kind == TemplateKind
		readings = append(readings, c.Read(cloud.OpenStack, func() error { return c.read(owners) }))
	}
	return readings
}

func (c *cluster) read(owners clusterapi.Owners) error {
	o := c.Object
	if !slices.Contains(versions, o.Version()) {
		return o.Errorf("apiVersion", "%q is not supported; use v1beta1 or v1beta2", o.APIVersion)
	}
	c.paths = pathsOf(o, o.Version())
	s, errSpec := clusterapi.DecodeSpec[clusterSpec](o)
	owner, errOwner := owners.Apply(c.Draft)
	if err := cmp.Or(errOwner, checkSpelling(o, c.paths), errSpec, o.DecodeStatus(&c.status)); err != nil {
		return err
	}
	c.id = cmp.Or(o.Namespace(), "default") + "-" + owner.Name
	c.Account.Region = string(s.IdentityRef.Region)
	c.ports = []int{cmp.Or(s.ControlPlaneEndpoint.Port, s.PortV1, s.APIServer.Port, defaultAPIPort)}
	switch lb := cmp.Or(s.BalancerV1, s.APIServer.Balancer); {
	case lb == nil:
	case enabled(lb.Enabled):
		c.balancer = lb
		c.ports = append(c.ports, lb.AdditionalPorts...)
	case len(lb.AllowedCIDRs) > 0:
		c.Findings = append(c.Findings, notEnforced(c.allowedField(), "the load balancer is off, so this list does not restrict the API"))
	}
	if s.Groups == nil {
		c.Unseen = append(c.Unseen, finding.New(finding.Unverified, c.paths.groups,
			"CAPO manages no groups, so the spec does not say who reaches the hosts; kubectl secgroups audit does"))
	} else if err := c.readGroups(s); err != nil {
		return err
	}
	if c.balancer != nil {
		c.readAllowed()
	}
	if c.unfiltered = s.NoPortSecurityV1 || !enabled(s.Network.PortSecurity); c.unfiltered {
		c.Intent = append(c.Intent, c.unfilteredClaim())
	}
	return nil
}

func (c *cluster) readGroups(s clusterSpec) error {
	c.roles = []string{controlPlane, worker}
	if s.Bastion != nil && enabled(s.Bastion.Enabled) {
		c.roles = append(c.roles, bastion)
	}
	all, errAll := c.readRules(c.paths.allNodes, slices.Concat(s.Groups.AllNodesV1, s.Groups.AllNodesV2))
	forControlPlane, errControlPlane := c.readRules(c.paths.groups+".controlPlaneNodesSecurityGroupRules", s.Groups.ControlPlane)
	forWorker, errWorker := c.readRules(c.paths.groups+".workerNodesSecurityGroupRules", s.Groups.Worker)
	desired := map[string][]rule.Rule{controlPlane: slices.Concat(forControlPlane, all), worker: slices.Concat(forWorker, all)}
	for _, role := range c.roles {
		c.Intent = append(c.Intent, plan.Claim{
			Target: &rule.Target{Ref: rule.GroupRef(role)}, Scope: plan.Scope{Ingress: true, Egress: true},
			Desired: withSelf(role, desired[role]), Reserved: c.builtIn(role),
			Watched: c.watched(role),
		})
	}
	return errors.Join(errAll, errControlPlane, errWorker)
}

// watched returns the ports of a role's hosts that the spec's rules are the list for.
func (c *cluster) watched(role string) []plan.Port {
	ports := []plan.Port{{Traffic: rule.TCPPort(22), List: plan.SSH, Field: c.paths.groups, Unused: role != bastion}}
	switch role {
	case controlPlane:
		api := plan.Port{Traffic: rule.TCPPort(c.ports[0]), List: plan.API, Field: c.paths.groups}
		if c.balancer != nil {
			api.Watch = plan.Behind
		}
		ports = append(ports, api)
	case worker:
		for _, traffic := range nodePorts {
			ports = append(ports, plan.Port{Traffic: traffic, List: plan.NodePorts, Field: c.paths.groups, Watch: plan.Optional})
		}
	}
	return ports
}

// Predict returns nothing stale for a running CAPO, which deletes every rule that it does not want.
func (c *cluster) Predict(before spec.Baseline) ([]*rule.Target, []finding.Finding) {
	if c.Unmanaged != "" && !c.Template {
		return before.Targets, nil
	}
	return nil, nil
}

func (c *cluster) groupRef(role string) rule.Ref {
	known := map[string]resource{controlPlane: c.status.ControlPlane, worker: c.status.Worker, bastion: c.status.BastionGroup}[role]
	return rule.Ref{Kind: rule.SecurityGroup, ID: known.ID, Name: cmp.Or(known.Name, fmt.Sprintf("k8s-cluster-%s-secgroup-%s", c.id, role))}
}

func (c *cluster) Query() cloud.Query {
	q := cloud.Query{Hosts: []cloud.HostFilter{c.described()}}
	if c.roles != nil {
		for _, role := range []string{controlPlane, worker, bastion} {
			ref := c.groupRef(role)
			q.Targets = append(q.Targets, ref)
			q.Hosts = append(q.Hosts, spec.Carriers(&rule.Target{Ref: ref})...)
		}
	}
	if c.balancer != nil {
		for _, port := range c.ports {
			q.Targets = append(q.Targets, c.listenerRef(port))
		}
	}
	return q
}

func (c *cluster) findGroups(s *cloud.Snapshot) (map[string]*rule.Target, error) {
	groups := map[string]*rule.Target{}
	for _, role := range []string{controlPlane, worker, bastion} {
		ref := c.groupRef(role)
		t, err := s.Find(ref)
		switch {
		case err != nil:
			return nil, err
		case t == nil && slices.Contains(c.roles, role):
			return nil, c.Missing(s, ref)
		case t != nil && ref.ID != "" && t.ID != ref.ID:
			return nil, fmt.Errorf("group %q is %s in %s, but %s in the object's status; are these the right credentials?", t.Name, t.ID, s.Identity, ref.ID)
		}
		groups[role] = t
	}
	return groups, nil
}

func (c *cluster) Layout(s *cloud.Snapshot, _ spec.Options) (spec.Layout, error) {
	var l spec.Layout
	if c.roles != nil {
		groups, err := c.findGroups(s)
		if err != nil {
			return l, err
		}
		for i, role := range c.roles {
			l.Claims = append(l.Claims, c.groupClaim(c.Intent[i], groups[role], groups))
			l.AddRole(role, groups[role])
		}
		if groups[bastion] != nil && !slices.Contains(c.roles, bastion) {
			l.LeftBehind = []*rule.Target{groups[bastion]}
		}
	}
	if c.balancer != nil {
		if err := c.layOutListeners(s, &l); err != nil {
			return l, err
		}
	}
	c.addDoors(s, &l)
	return l, nil
}

func (c *cluster) groupClaim(claim plan.Claim, t *rule.Target, groups map[string]*rule.Target) plan.Claim {
	claim.Target = t
	claim.Desired = neutron.ResolveGroups(claim.Desired, groups)
	claim.Reserved = neutron.ResolveGroups(claim.Reserved, groups)
	for _, r := range t.Rules {
		switch {
		case r.Description != nodePortsDescription || !slices.Contains(nodePorts, r.Traffic):
			continue
		case r.Spelling.NoSource:
			r.Origin = rule.Origin{
				Implied: fmt.Sprintf("CAPO 0.10's rule %q", nodePortsDescription),
				Advice:  "CAPO 0.11 narrows it to the cluster, so upgrade",
			}
		case len(c.status.Network.Subnets) > 0:
			continue
		}
		// Otherwise it may be for a subnet: a manifest in git has no status to name them.
		r.Origin.ByDescription = true
		claim.Reserved = append(claim.Reserved, r)
	}
	return claim
}
