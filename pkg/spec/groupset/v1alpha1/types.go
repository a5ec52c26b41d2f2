// Package v1alpha1 holds the SecurityGroupSet API. The CRD in manifests is generated from it.
//
// +groupName=secgroups.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// SecurityGroupSet declares all of a cluster's OpenStack security groups in one place.
// No controller acts on it: "kubectl secgroups sync" makes Neutron match it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sgset
// +kubebuilder:printcolumn:name=Profile,type=string,JSONPath=.spec.profile
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type SecurityGroupSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the groups, and who may use them.
	Spec Spec `json:"spec"`
}

// Spec holds the groups, and who may use them.
type Spec struct {
	// profile stands for a ready set of groups, roles and features. Those given here are added to it.
	// +kubebuilder:validation:Enum=tectonic
	Profile string `json:"profile,omitempty"`
	// sshAccess lists the address ranges that rules mean by "sshAccess". Empty admits no one.
	SSHAccess []string `json:"sshAccess,omitempty"`
	// kubernetesAPIAccess lists the address ranges that rules mean by "kubernetesAPIAccess". Empty admits no one.
	KubernetesAPIAccess []string `json:"kubernetesAPIAccess,omitempty"`
	// nodePortAccess lists the address ranges that rules mean by "nodePortAccess". Empty admits no one.
	NodePortAccess []string `json:"nodePortAccess,omitempty"`
	// features are switches that a role's "when" can name. They never decide which groups exist.
	Features map[string]bool `json:"features,omitempty"`
	// groups are always all created. The set owns them whole: an ingress rule that is not declared is removed.
	// +listType=map
	// +listMapKey=name
	Groups []Group `json:"groups,omitempty"`
	// roles list the groups that each kind of host is in, for "kubectl secgroups groups".
	Roles map[string][]Member `json:"roles,omitempty"`
}

// Group is one Neutron security group.
type Group struct {
	// name is how rules and roles refer to the group. In the cloud it is named <set>_<name>, unless it is shared.
	Name string `json:"name"`
	// shared lets several sets declare one group, which has just this name in the cloud. They must define it alike,
	// and none of them ever deletes it.
	Shared bool `json:"shared,omitempty"`
	// rules are what the group admits. Egress is left alone unless one of them is an egress rule.
	Rules []Rule `json:"rules,omitempty"`
}

// Rule admits one kind of traffic. It needs at least one source, or for egress one destination.
type Rule struct {
	// direction is ingress unless it says egress.
	// +kubebuilder:validation:Enum=ingress;egress
	Direction string `json:"direction,omitempty"`
	// protocol is tcp, udp, icmp, icmpv6, any, another of Neutron's names, or a number.
	Protocol intstr.IntOrString `json:"protocol"`
	// ports is one port, such as 22, or a range, such as 30000-32767. Without it, all ports match.
	Ports *intstr.IntOrString `json:"ports,omitempty"`
	// icmpType narrows icmp (IPv4) or icmpv6 to one type. Without it, icmp means ICMP of both families.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=255
	ICMPType *int `json:"icmpType,omitempty"`
	// icmpCode narrows icmpType to one code.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=255
	ICMPCode *int `json:"icmpCode,omitempty"`
	// family narrows the rule to one IP version. Without it, a group is admitted over both.
	// +kubebuilder:validation:Enum=IPv4;IPv6
	Family string `json:"family,omitempty"`
	// from lists the sources of ingress: address ranges, sshAccess, kubernetesAPIAccess or nodePortAccess.
	From []string `json:"from,omitempty"`
	// fromGroups lists the groups of this set whose members are admitted.
	FromGroups []string `json:"fromGroups,omitempty"`
	// to lists the destinations of egress, in the same form as from.
	To []string `json:"to,omitempty"`
	// toGroups lists the groups of this set whose members may be reached.
	ToGroups []string `json:"toGroups,omitempty"`
	// description is written on new rules. Changing it alone rewrites nothing.
	// +kubebuilder:validation:MaxLength=255
	Description string `json:"description,omitempty"`
}

// Member puts a role's hosts in a group.
type Member struct {
	// group names one of the set's groups.
	Group string `json:"group"`
	// when names a feature that must be true.
	When string `json:"when,omitempty"`
}
