package groupset

import (
	"regexp"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// A set's TCP 443 may be the API's or a web server's. This file tells which, for the access policy.

var (
	suspectedPort    = plan.Port{Traffic: rule.TCPPort(443), List: plan.API, Field: "spec.groups"}
	controlPlaneName = regexp.MustCompile(`(?i)master|control[-_.]?plane|api[-_.]?server`)
)

const (
	usualAPIPort = 6443
	etcdPort     = 2379
)

// SuspectedAPI returns TCP 443, and the groups on which it may be the API although no rule says so.
func (s *set) SuspectedAPI() (plan.Port, map[string]bool) { return suspectedPort, s.apiSuspects }

// findAPISuspects returns every group of a set that does not say where its API is, and otherwise those of the control
// plane on which 443 is not watched as the API's already.
func (s *set) findAPISuspects() map[string]bool {
	controlPlane := map[*group]bool{}
	for name, g := range s.groups {
		controlPlane[g] = g.servesAPI() || g.hasRuleFor(etcdPort) || controlPlaneName.MatchString(name)
	}
	for role, groups := range s.roles {
		for _, g := range groups {
			controlPlane[g] = controlPlane[g] || controlPlaneName.MatchString(role)
		}
	}

	known := slices.ContainsFunc(s.order, (*group).servesAPI)
	isWatched := func(p plan.Port) bool { return p.List == plan.API && p.Traffic.Covers(suspectedPort.Traffic) }
	suspects := map[string]bool{}
	for _, g := range s.order {
		if !known || controlPlane[g] && !slices.ContainsFunc(g.claim.Watched, isWatched) {
			suspects[g.name] = true
		}
	}
	return suspects
}

// servesAPI reports whether a rule of the group takes the API's list, or is for the API's usual port.
func (g *group) servesAPI() bool {
	takesList := func(p plan.Port) bool { return p.List == plan.API && !p.Unused }
	return slices.ContainsFunc(g.claim.Watched, takesList) || g.hasRuleFor(usualAPIPort)
}

// hasRuleFor reports whether an ingress rule starts at a TCP port. One that merely spans the port says nothing of it.
func (g *group) hasRuleFor(port int) bool {
	return slices.ContainsFunc(g.claim.Desired, func(r rule.Rule) bool {
		return !r.Egress && r.Protocol == rule.TCP && r.Ports.From == port
	})
}
