package spec

import (
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Layout is where a cluster's rules go in the cloud as it is.
type Layout struct {
	Claims []plan.Claim
	// Doors holds the hosts and load balancers. A claim that is on none of them is a door by itself.
	Doors []plan.Door
	// Roles lists the groups that a host of each role is in.
	Roles    map[string][]*rule.Target
	Findings []finding.Finding
	Notes    []string
	// LeftBehind holds groups that the installer made and no longer looks at.
	LeftBehind []*rule.Target

	// Unmanaged says why the installer's controller is leaving the cluster alone, if only the cloud shows that.
	// MaybeUnmanaged holds the IDs of the targets for which that could not be ruled out.
	Unmanaged      string
	MaybeUnmanaged []string
	// Nodes holds the listed sources that give the addresses from which the cluster's own nodes reach its API.
	Nodes []rule.Source
	// NodeAddresses holds more of them, which are known without another read.
	NodeAddresses rule.Set

	// doorKeys holds what sets each door apart, since hundreds of hosts are alike.
	doorKeys map[string]bool
}

// AddRole adds the targets that exist to a role.
func (l *Layout) AddRole(role string, targets ...*rule.Target) {
	if l.Roles == nil {
		l.Roles = map[string][]*rule.Target{}
	}
	for _, t := range targets {
		if t != nil {
			l.Roles[role] = append(l.Roles[role], t)
		}
	}
}

// Unverified reports something that bears on access and could not be read.
func (l *Layout) Unverified(what string, err error) {
	l.Findings = append(l.Findings, finding.New(finding.Unverified, "", "%s could not be read: %v", what, err))
}
