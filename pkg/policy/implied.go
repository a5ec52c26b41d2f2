package policy

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// This file holds the ways to the API that a spec does not spell out, and that an AccessPolicy binds all the same.

// openCreator is an installer that may create a target which admits more than the spec lists.
type openCreator interface {
	// CreatesOpen returns such a target as the installer would create it, or nil.
	CreatesOpen() *plan.Claim
}

// creationBreaches judges what the installer would create, although a sync would close it afterwards.
func creationBreaches(terms access.Terms, c *spec.Cluster) []finding.Finding {
	if c == nil {
		return nil
	}
	creator, ok := c.Installer.(openCreator)
	if !ok {
		return nil
	}
	claim := creator.CreatesOpen()
	if claim == nil {
		return nil
	}
	return breachFindings(terms, claim, claim.Wanted())
}

// apiSuspecter is an installer whose spec may open the API's port without calling it that.
type apiSuspecter interface {
	// SuspectedAPI returns such a port, and the names of the targets on which the API may be behind it.
	SuspectedAPI() (port plan.Port, targets map[string]bool)
}

func suspectedAPI(c *spec.Cluster) (port plan.Port, targets map[string]bool) {
	if c != nil {
		if suspecter, ok := c.Installer.(apiSuspecter); ok {
			return suspecter.SuspectedAPI()
		}
	}
	return plan.Port{}, nil
}

// APIIsUncertain reports whether the API may be behind a port that no list guards.
func APIIsUncertain(c *spec.Cluster) bool {
	_, targets := suspectedAPI(c)
	return len(targets) > 0
}

// withSuspectedAPI returns a claim as a policy judges it. No other guard sees the added port, which may be a web
// server's.
func withSuspectedAPI(c *spec.Cluster, claim plan.Claim) plan.Claim {
	if port, targets := suspectedAPI(c); targets[claim.Target.Name] {
		claim.Inherited = append(slices.Clip(claim.Inherited), port)
	}
	return claim
}
