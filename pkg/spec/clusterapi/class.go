package clusterapi

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// FromClass reports whether an object is a Cluster whose provider's object is made from a ClusterClass.
func FromClass(o *document.Object) bool {
	if o.Group() != Group || o.Kind != "Cluster" {
		return false
	}
	var s struct {
		Topology *struct{} `json:"topology"`
	}
	_ = o.DecodeSpec(&s) // The fields before a mistake are set.
	return s.Topology != nil
}

// classPatch is an entry in a ClusterClass's patches.
type classPatch struct {
	// External names a service that makes the patch, which may be to anything.
	External    *struct{}         `json:"external"`
	Definitions []patchDefinition `json:"definitions"`
}

type patchDefinition struct {
	Selector reference `json:"selector"`
}

// PatchesClusters reports whether an object is a ClusterClass with a patch that may change a cluster's template.
func PatchesClusters(o *document.Object) bool {
	if o.Group() != Group || o.Kind != "ClusterClass" {
		return false
	}
	var s struct {
		Patches []classPatch `json:"patches"`
	}
	_ = o.DecodeSpec(&s) // One that Cluster API would refuse patches nothing.
	return slices.ContainsFunc(s.Patches, func(p classPatch) bool {
		return p.External != nil || slices.ContainsFunc(p.Definitions, func(d patchDefinition) bool { return hasFirewall(d.Selector.Kind) })
	})
}
