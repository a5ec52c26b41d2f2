// Package capa reads the AWSCluster and the AWSManagedControlPlane of Cluster API's AWS provider. They are judged
// offline only: CAPA removes stale and foreign rules itself, and would undo what a second writer adds.
package capa

import (
	"cmp"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// The objects that this package reads. Each kind also has a template.
const (
	Group    = "infrastructure.cluster.x-k8s.io"
	Kind     = "AWSCluster"
	EKSGroup = "controlplane.cluster.x-k8s.io"
	EKSKind  = "AWSManagedControlPlane"
)

const checkOnly = "CAPA keeps its own firewall in step, and would undo a sync; judge the spec with kubectl secgroups check"

var (
	versions = []string{"v1beta2"}
	outdated = []string{"v1alpha2", "v1alpha3", "v1alpha4", "v1beta1"}

	clusterKinds = []spec.Resource{
		{Group: Group, Kind: Kind, Plural: "awsclusters"},
		{Group: Group, Kind: Kind + "Template", Plural: "awsclustertemplates", Template: true},
		{Group: EKSGroup, Kind: EKSKind, Plural: "awsmanagedcontrolplanes"},
		{Group: EKSGroup, Kind: EKSKind + "Template", Plural: "awsmanagedcontrolplanetemplates", Template: true},
	}
)

// Reader reads CAPA's clusters.
var Reader = spec.Reader{Resources: resources(), Read: read}

func resources() []spec.Resource {
	all := []spec.Resource{clusterapi.Resource(Kind), clusterapi.Resource(EKSKind)}
	for _, r := range clusterKinds {
		r.Versions = versions
		r.Outdated = outdated
		r.CheckOnly = checkOnly
		all = append(all, r)
	}
	// These stand beside an EKS control plane and hold no firewall, so they are not clusters that we failed to check.
	for _, kind := range []string{"AWSManagedCluster", "AWSManagedClusterTemplate"} {
		all = append(all, spec.Resource{Group: Group, Kind: kind, Versions: versions, Template: true,
			For: []string{EKSKind}})
	}
	return all
}

type cluster struct {
	spec.Defaults
	spec.Draft
	// root is the path of the cluster's spec, which in a template lies deeper.
	root   string
	in     clusterSpec
	status clusterStatus
	// api is the port of an AWSCluster's API.
	api rule.Traffic
	// otherPorts holds the ports that may be the API's instead, if api is a guess.
	otherPorts []plan.Port
	// noNAT means that CAPA knows no NAT address, as far as the object shows.
	noNAT bool
}

func read(objects []*document.Object) []spec.Reading {
	owners := clusterapi.FindOwners(objects)
	var readings []spec.Reading
	for _, o := range objects {
		i := slices.IndexFunc(clusterKinds, func(r spec.Resource) bool { return r.Has(o) })
		if i < 0 {
			continue
		}
		c := &cluster{Draft: spec.NewDraft(o, "CAPA"), root: clusterapi.SpecPath(o)}
		c.Installer = c
		c.Template = clusterKinds[i].Template
		readings = append(readings, c.Read(cloud.AWS, func() error { return c.read(owners) }))
	}
	return readings
}

func (c *cluster) read(owners clusterapi.Owners) error {
	o := c.Object
	if !slices.Contains(versions, o.Version()) {
		return o.Errorf("apiVersion", "%q is not supported; use v1beta2", o.APIVersion)
	}
	owner, errOwner := owners.Apply(c.Draft)
	if err := cmp.Or(errOwner, c.decode()); err != nil {
		return err
	}

	c.noNAT = c.lacksNAT()
	c.readBastion()
	if c.isEKS() {
		c.readEKS()
		return nil
	}
	c.readAPI(owner)
	c.readHosts()
	return nil
}

func (c *cluster) isEKS() bool { return c.Object.Group() == EKSGroup }

// field returns the path of a field of the cluster's spec.
func (c *cluster) field(path string) string { return c.root + "." + path }

// families returns the address families of the cluster's VPC.
func (c *cluster) families() []rule.Family {
	if c.in.Network.VPC.IPv6 != nil {
		return rule.Families[:]
	}
	return []rule.Family{rule.IPv4}
}

// Predict returns nothing stale, since CAPA revokes every rule that it does not want. It reports the edits that do not
// do what they seem to.
func (c *cluster) Predict(before spec.Baseline) ([]*rule.Target, []finding.Finding) {
	if c.Template || before.Synced {
		return nil, nil
	}
	if c.isEKS() {
		return nil, c.emptiedEndpointList(before.Targets)
	}
	return nil, c.uselessFirstList(before.Targets)
}

// Unsupported implements spec.Installer.
func (c *cluster) Unsupported() error { return c.Object.Errorf("kind", checkOnly) }

// Query implements spec.Installer. There is nothing to read for a cluster that is never written.
func (c *cluster) Query() cloud.Query { return cloud.Query{} }

// Layout implements spec.Installer.
func (c *cluster) Layout(*cloud.Snapshot, spec.Options) (spec.Layout, error) {
	return spec.Layout{}, c.Unsupported()
}
