// Package octavia holds what Octavia's listeners are like, for their driver and for the installers that fill them.
// It imports no SDK.
package octavia

import (
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Kind is the kind of target.
const Kind rule.TargetKind = "listener"

// OVN is the provider that ignores a listener's list.
const OVN = "ovn"

// FirstWithLists is the minor version of API 2 that brought allowed_cidrs.
const FirstWithLists = 12

// Ref names a listener of a load balancer.
func Ref(balancer, listener string) rule.Ref {
	return rule.Ref{Kind: Kind, Name: listener, Parent: balancer}
}

// New returns a listener with no rules.
func New(ref rule.Ref, port int) *rule.Target {
	return &rule.Target{Ref: ref, Port: port, WrittenWhole: true, EmptyIsOpen: true}
}

// Version returns the minor version of Octavia's API 2. It is 0 if the cloud has no Octavia, or it was not asked.
func Version(s *cloud.Snapshot) int { return s.Versions[Kind] }
