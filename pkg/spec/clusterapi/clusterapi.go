// Package clusterapi reads Cluster API's own Cluster, for the providers whose objects it owns.
package clusterapi

import (
	"cmp"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Group is the API group of Cluster API's own Cluster.
const Group = "cluster.x-k8s.io"

// DefaultAPIPort is the API's port unless the Cluster sets another.
const DefaultAPIPort = 6443

// Resource is the Cluster, as needed beside a provider's kind.
func Resource(providerKind string) spec.Resource {
	return spec.Resource{
		Group: Group, Kind: "Cluster", Plural: "clusters",
		Versions: []string{"v1beta1", "v1beta2"},
		For:      []string{providerKind},
	}
}

// Owner is what a provider takes from the Cluster that owns their object.
type Owner struct {
	Name   string
	Paused bool
	// APIPort is 0 unless the Cluster sets it.
	APIPort int
	// Found means that the Cluster itself is in the input.
	Found bool
	err   error
}

// Port returns the API's port. With no Cluster in the input, that is the port of the provider's controlPlaneEndpoint,
// which is 0 until its controller fills it in.
func (o Owner) Port(endpoint int) int {
	if o.Found {
		return cmp.Or(o.APIPort, DefaultAPIPort)
	}
	return endpoint
}

type reference struct {
	Kind string        `json:"kind"`
	Name document.Text `json:"name"`
}

type ownerKey struct{ namespace, kind, name string }

// Owners indexes the Cluster API Clusters of the input.
type Owners map[ownerKey]Owner

// FindOwners indexes each Cluster by its own name and by the objects that it refers to.
func FindOwners(objects []*document.Object) Owners {
	owners := Owners{}
	for _, o := range objects {
		if o.Group() != Group || o.Kind != "Cluster" {
			continue
		}
		var s struct {
			Paused         bool `json:"paused"`
			ClusterNetwork struct {
				APIServerPort int `json:"apiServerPort"`
			} `json:"clusterNetwork"`
			InfrastructureRef reference `json:"infrastructureRef"`
			ControlPlaneRef   reference `json:"controlPlaneRef"`
		}
		err := o.Err
		if len(o.Spec) > 0 {
			err = o.DecodeSpec(&s)
		}
		owner := Owner{Name: o.Name(), Paused: s.Paused, APIPort: s.ClusterNetwork.APIServerPort, Found: true, err: err}
		owners[ownerKey{namespace(o), o.Kind, o.Name()}] = owner
		for _, ref := range []reference{s.InfrastructureRef, s.ControlPlaneRef} {
			owners[ownerKey{namespace(o), ref.Kind, string(ref.Name)}] = owner
		}
	}
	return owners
}

func namespace(o *document.Object) string { return cmp.Or(o.Namespace(), "default") }

// Apply finds the cluster's owner, and sets its Alias and its Unmanaged. With no Cluster in the input, the owner's name is
// that in the owner reference, the cluster-name label or the object itself.
func (owners Owners) Apply(c spec.Draft) (Owner, error) {
	o := c.Object
	owner, ok := owners[ownerKey{namespace(o), o.Kind, o.Name()}]
	if !ok {
		name := cmp.Or(o.Label(Group+"/cluster-name"), o.Name())
		for _, ref := range o.Metadata.OwnerReferences {
			if ref.Kind == "Cluster" {
				name = ref.Name
			}
		}
		owner = owners[ownerKey{namespace(o), "Cluster", name}]
		owner.Name = name
	}
	c.Alias = owner.Name
	if _, paused := o.Annotation(Group + "/paused"); paused || owner.Paused {
		c.Unmanaged = "paused"
	}
	if ExternallyManaged(o) {
		c.Unmanaged = "externally managed"
	}
	return owner, owner.err
}

// ExternallyManaged reports whether something other than the provider's controller builds the object's infrastructure.
func ExternallyManaged(o *document.Object) bool {
	_, ok := o.Annotation(Group + "/managed-by")
	return ok
}

func isTemplate(o *document.Object) bool { return strings.HasSuffix(o.Kind, "Template") }

// SpecPath returns the path of a provider's cluster spec, which in a template lies deeper.
func SpecPath(o *document.Object) string {
	if isTemplate(o) {
		return "spec.template.spec"
	}
	return "spec"
}

// DecodeSpec reads a provider's cluster spec from a cluster or a template.
func DecodeSpec[Spec any](o *document.Object) (Spec, error) {
	var wrapped struct {
		Template struct {
			Spec Spec `json:"spec"`
		} `json:"template"`
	}
	var err error
	if isTemplate(o) {
		err = o.DecodeSpec(&wrapped)
	} else {
		err = o.DecodeSpec(&wrapped.Template.Spec)
	}
	return wrapped.Template.Spec, err
}

// IsProviderCluster reports whether an object is some provider's cluster or its template, by the providers' convention.
func IsProviderCluster(o *document.Object) bool {
	return hasFirewall(o.Kind) && strings.HasSuffix(o.Group(), "."+Group)
}

func hasFirewall(kind string) bool {
	kind = strings.TrimSuffix(kind, "Template")
	return strings.HasSuffix(kind, "Cluster") || strings.HasSuffix(kind, "ManagedControlPlane") || kind == "KopsControlPlane"
}
