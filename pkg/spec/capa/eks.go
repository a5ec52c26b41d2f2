package capa

import (
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// endpoint names the target that stands for EKS's public endpoint, which is no group.
const endpoint = "public-endpoint"

var eksAPI = rule.TCPPort(443)

// readEKS reads the public endpoint's list, and the one group that takes the user's rules.
func (c *cluster) readEKS() {
	access, field := c.in.EndpointAccess, c.field(endpointPath)
	rules := c.readList(field, access.Ranges, eksAPI)
	switch {
	case access.Public != nil && !*access.Public:
		rules = nil // A list that is left here is not reported, because emptying it breaks CAPA's updates.
	case len(access.Ranges) == 0:
		origin := emptyList(field)
		origin.Advice += " or set public: false and private: true"
		rules = open(eksAPI, origin, c.families()...)
	}
	// An emptied list does not shut the endpoint, so it is only ever shut on purpose.
	c.addGroup(endpoint, rules, plan.Port{Traffic: eksAPI, List: plan.API, Field: field, Watch: plan.Optional})

	network := c.in.Network
	c.addGroup(eksAdditional, c.readAdditional(eksAdditional, controlPlanePath, network.ControlPlane),
		plan.Port{Traffic: eksAPI, List: plan.API, Field: c.field(controlPlanePath), Watch: plan.Optional})

	const why = "it makes no node group for EKS"
	c.ignored(c.field(nodePortsPath), len(network.NodePorts), why)
	c.ignored(c.field(nodePath), len(network.Node), why)
}

// emptiedEndpointList reports the one edit that CAPA cannot apply. It sends no ranges, which EKS takes for no change.
func (c *cluster) emptiedEndpointList(before []*rule.Target) []finding.Finding {
	narrows := func(r rule.Rule) bool { return !isEveryone(r.Source()) }
	if len(c.in.EndpointAccess.Ranges) > 0 || !hasRule(before, endpoint, narrows) {
		return nil
	}
	return []finding.Finding{finding.New(finding.NotEnforced, c.field(endpointPath),
		"emptying this list leaves the old ranges in EKS, and CAPA's updates then fail; keep or replace them")}
}
