// Package v1alpha1 holds the Firewall API. The CRD in manifests is generated from it.
//
// +groupName=secgroups.dev
package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Firewall shows the state of one cluster's firewall. "kubectl secgroups watch" writes it, and it has no spec.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=.status.state
// +kubebuilder:printcolumn:name=Open,type=string,JSONPath=.status.openPorts
// +kubebuilder:printcolumn:name=Grants,type=integer,JSONPath=.status.grantCount
// +kubebuilder:printcolumn:name=Checked,type=date,JSONPath=.status.lastCheckTime
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Firewall struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// status is the result of the last check.
	// +optional
	Status Status `json:"status,omitzero"`
}

// The types of condition.
const (
	// Ready is true if the state is in-sync, and unknown from an edit until it has been judged.
	Ready = "Ready"
	// Checked is false if the last try failed. The ports, findings and grants are then those of lastCheckTime.
	Checked = "Checked"
)

// Status is the result of the last check.
type Status struct {
	// state is failed, refused, drifted, still-open, unverified or in-sync.
	State string `json:"state,omitempty"`
	// observedGeneration is the generation of the cluster's object that state is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready and Checked. Each carries the generation of the cluster's object that it judged.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// openPorts lists the ports that admit everyone, or is "none".
	OpenPorts string `json:"openPorts,omitempty"`
	// findings holds the worst findings that are not accepted.
	Findings []Finding `json:"findings,omitempty"`
	// grants holds the access that ends by itself.
	Grants []Grant `json:"grants,omitempty"`
	// grantCount is the number of grants.
	GrantCount *int `json:"grantCount,omitempty"`
	// lastChange is what the watcher last wrote to the cloud.
	LastChange *Change `json:"lastChange,omitempty"`
	// lastCheckTime is when the cluster was last judged. While nothing changes, it is renewed every few minutes.
	LastCheckTime *metav1.Time `json:"lastCheckTime,omitempty"`
}

// Finding is one thing that is wrong.
type Finding struct {
	// id is the kind of finding, such as world-open.
	ID string `json:"id"`
	// message says what is wrong.
	Message string `json:"message"`
}

// Grant is access that ends by itself.
type Grant struct {
	// source is the range that gets in.
	Source string `json:"source"`
	// list is the access list whose ports it reaches.
	List string `json:"list"`
	// until is when it ends.
	Until metav1.Time `json:"until"`
	// by is who made it.
	By string `json:"by,omitempty"`
	// reason is why.
	Reason string `json:"reason,omitempty"`
}

// Change is one run that wrote to the cloud.
type Change struct {
	// time is when it ended.
	Time metav1.Time `json:"time"`
	// run is its ID in the record.
	Run string `json:"run,omitempty"`
	// summary says what it changed.
	Summary string `json:"summary"`
}
