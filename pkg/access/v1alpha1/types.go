// Package v1alpha1 holds the format of an AccessPolicy file. Its JSON Schema is generated from these types.
//
// +groupName=secgroups.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// What a policy file says that it is.
const (
	APIVersion = "secgroups.dev/v1alpha1"
	Kind       = "AccessPolicy"
)

// AccessPolicy sets bounds on clusters that no annotation or flag passes. It is a file, which --policy names.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type AccessPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the named ranges, the banned ranges and the rules.
	Spec Spec `json:"spec"`
}

// Spec holds the named ranges, the banned ranges and the rules.
//
// +kubebuilder:validation:MinProperties=1
type Spec struct {
	// ranges gives names to lists of address ranges. Rules use the names, and plans and reports show them.
	Ranges map[string][]string `json:"ranges,omitempty"`
	// banned lists address ranges that no entry or grant may overlap, on any port of any cluster.
	Banned []string `json:"banned,omitempty"`
	// rules set bounds on clusters. Every rule that matches a cluster applies to it.
	Rules []Rule `json:"rules,omitempty"`
}

// Rule sets bounds on the clusters that it matches.
type Rule struct {
	// clusters lists names, in which *, ? and [a-z] are wildcards. Without it, the rule matches every cluster.
	// +kubebuilder:validation:MinItems=1
	Clusters []string `json:"clusters,omitempty"`
	// namespaces lists the only namespaces whose objects may speak for these clusters.
	// +kubebuilder:validation:MinItems=1
	Namespaces []string `json:"namespaces,omitempty"`
	// account is the ID of the only AWS account, OpenStack project or Azure subscription that may be written.
	// +kubebuilder:validation:MinLength=1
	Account *string `json:"account,omitempty"`
	// sshAccess bounds who may reach SSH.
	SSHAccess *Bound `json:"sshAccess,omitempty"`
	// kubernetesApiAccess bounds who may reach the Kubernetes API.
	KubernetesAPIAccess *Bound `json:"kubernetesApiAccess,omitempty"`
	// nodePortAccess bounds who may reach the node ports.
	NodePortAccess *Bound `json:"nodePortAccess,omitempty"`
	// grants bounds temporary access.
	Grants *Grants `json:"grants,omitempty"`
}

// Bound says who may be admitted.
type Bound struct {
	// within lists names from spec.ranges, or address ranges. An empty list allows no one.
	Within []string `json:"within"`
}

// Grants bounds temporary access.
type Grants struct {
	// max is the longest that a grant may last, such as 4h or 90m. It must be more than zero.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	Max *document.Text `json:"max,omitempty"`
	// widestIPv4 is the prefix length of the widest IPv4 range that may be granted, such as 28.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32
	WidestIPv4 *int `json:"widestIPv4,omitempty"`
	// widestIPv6 is the prefix length of the widest IPv6 range that may be granted, such as 64.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=128
	WidestIPv6 *int `json:"widestIPv6,omitempty"`
}
