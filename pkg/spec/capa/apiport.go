package capa

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// findAPIPort sets the API's port, which is the owning Cluster's. The webhook never sees that object, and a new cluster
// has no endpoint yet. The load balancer listens only on the API's port and the additional ones, so its rules may tell.
func (c *cluster) findAPIPort(owner clusterapi.Owner, rules []rule.Rule) {
	if port := owner.Port(c.in.Endpoint.Port); port != 0 {
		c.api = rule.TCPPort(port)
		return
	}
	c.api = rule.TCPPort(clusterapi.DefaultAPIPort)
	hasUsual := slices.ContainsFunc(rules, func(r rule.Rule) bool { return r.Matches(c.api) })
	others := c.unexplainedPorts(rules)

	single := slices.DeleteFunc(slices.Clone(others), func(t rule.Traffic) bool {
		return t.Ports.From <= 0 || t.Ports.From != t.Ports.To
	})
	if !hasUsual && len(single) == 1 {
		c.api = single[0]
	}
	if c.in.Primary.Type == "disabled" || c.whyUnwritten(apiBalancer) != "" {
		return
	}
	for _, traffic := range others {
		if traffic != c.api {
			c.otherPorts = append(c.otherPorts, plan.Port{Traffic: traffic, List: plan.API})
		}
	}
	if !hasUsual && len(single) != 1 && len(others) > 0 {
		c.Report(finding.Unverified, c.field(primaryPath+".ingressRules"),
			"no rule is for port %d; if that is the Cluster's apiServerPort, none of these rules is for the API",
			clusterapi.DefaultAPIPort)
	}
}

// unexplainedPorts returns the TCP ports of the rules that are neither for the usual port nor an additional listener.
func (c *cluster) unexplainedPorts(rules []rule.Rule) []rule.Traffic {
	seen := map[rule.Traffic]bool{}
	for _, listener := range slices.Concat(c.in.Primary.Listeners, c.in.Secondary.Listeners) {
		seen[rule.TCPPort(listener.Port)] = true
	}
	var ports []rule.Traffic
	for i := range rules {
		r := &rules[i]
		if r.Protocol == rule.TCP && !seen[r.Traffic] && !r.Matches(rule.TCPPort(clusterapi.DefaultAPIPort)) {
			seen[r.Traffic] = true
			ports = append(ports, r.Traffic)
		}
	}
	return ports
}

// PossibleAPIPorts tells a review which ports of the load balancers' group may be the API's in place of our guess.
func (c *cluster) PossibleAPIPorts() (target string, ports []plan.Port) {
	return apiBalancer, c.otherPorts
}
