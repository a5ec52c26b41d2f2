package kops

import (
	"cmp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

type role string

// The roles, as kOps writes them in rule tags.
const (
	controlPlane role = "ControlPlane"
	node         role = "Node"
	bastion      role = "Bastion"
	apiServer    role = "APIServer"
)

var roles = map[string]role{
	"master": controlPlane, "controlplane": controlPlane, "control-plane": controlPlane, "etcd": controlPlane,
	"scheduler": controlPlane, "kubecontrollermanager": controlPlane,
	"node": node, "bastion": bastion, "apiserver": apiServer,
}

type instanceGroup struct {
	instanceGroupSpec
	name string
	role role
}

// membership holds a cluster's InstanceGroups, and one that may or may not be its own.
type membership struct {
	own      []*document.Object
	doubtful *document.Object
}

// assign gives each InstanceGroup to the cluster that its label names. One with no label goes to the only cluster in
// its file, or else in the input.
func assign(objects, clusters []*document.Object) map[*document.Object]*membership {
	byName, byLocation := map[string][]*document.Object{}, map[string][]*document.Object{}
	members := make(map[*document.Object]*membership, len(clusters))
	for _, o := range clusters {
		members[o] = &membership{}
		byName[o.Name()], byLocation[o.Location] = append(byName[o.Name()], o), append(byLocation[o.Location], o)
	}
	for _, ig := range objects {
		if !InstanceGroupResource.Has(ig) {
			continue
		}
		label := ig.Label(ClusterLabel)
		candidates := inNamespace(byName[label], ig.Namespace())
		if label == "" {
			if candidates = inNamespace(byLocation[ig.Location], ig.Namespace()); candidates == nil {
				candidates = inNamespace(clusters, ig.Namespace())
			}
		}
		for _, o := range candidates {
			if m := members[o]; label == "" && len(candidates) > 1 {
				m.doubtful = cmp.Or(m.doubtful, ig)
			} else {
				m.own = append(m.own, ig)
			}
		}
	}
	return members
}

// inNamespace returns the clusters that may be in a namespace. A file may leave it out.
func inNamespace(clusters []*document.Object, namespace string) (found []*document.Object) {
	for _, o := range clusters {
		if o.Namespace() == namespace || o.Namespace() == "" || namespace == "" {
			found = append(found, o)
		}
	}
	return found
}

func (c *cluster) readInstanceGroups(members *membership) error {
	if ig := members.doubtful; ig != nil {
		return ig.Errorf("metadata.labels", "InstanceGroup %q could belong to several clusters; add the label %s", ig.Name(), ClusterLabel)
	}
	c.Parts = members.own
	for _, o := range members.own {
		ig := instanceGroup{name: o.Name()}
		if err := cmp.Or(o.DecodeSpec(&ig.instanceGroupSpec), spec.CheckSpelling(o, "spec", "securityGroupOverride", "additionalSecurityGroups")); err != nil {
			return err
		}
		if ig.role = roles[strings.ToLower(ig.Role)]; ig.role == "" {
			return o.Errorf("spec.role", "%q is not a role; use ControlPlane, Master, Node, Bastion or APIServer", ig.Role)
		}
		c.instanceGroups = append(c.instanceGroups, ig)
	}
	return nil
}

func (c *cluster) withRole(r role) []instanceGroup {
	return slices.DeleteFunc(slices.Clone(c.instanceGroups), func(ig instanceGroup) bool { return ig.role != r })
}
