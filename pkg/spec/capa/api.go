package capa

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

const natAdvice = "add a private subnet in the same zone as a NAT gateway, or use scheme internal"

// balancer is one of the API's load balancers, with its path. One that the spec leaves out has zero values.
type balancer struct {
	*loadBalancer
	path string
}

func (c *cluster) balancers() []balancer {
	return []balancer{{&c.in.Primary, primaryPath}, {&c.in.Secondary, secondaryPath}}
}

// readAPI reads the one group that both load balancers share.
func (c *cluster) readAPI(owner clusterapi.Owner) {
	var rules []rule.Rule
	for _, lb := range c.balancers() {
		rules = append(rules, c.readAdditional(apiBalancer, lb.path+".ingressRules", lb.Rules)...)
	}
	c.findAPIPort(owner, rules)
	port := plan.Port{Traffic: c.api, List: plan.API, Field: c.field(primaryPath + ".ingressRules")}

	// An API that the VPC or some group can reach is not shut, even if no range is listed.
	fromGroup := func(r rule.Rule) bool { return r.Matches(c.api) && r.Source().Kind == rule.Group }
	if c.in.Primary.Scheme == "internal" || slices.ContainsFunc(rules, fromGroup) {
		port.Watch = plan.Optional
	}
	switch {
	case c.in.Primary.Type == "disabled":
		c.ignored(port.Field, len(c.in.Primary.Rules), "loadBalancerType is disabled")
		rules = nil
		port.Watch = plan.Optional
	case len(c.in.Primary.Rules)+len(c.in.Secondary.Rules) == 0:
		rules = open(c.api, emptyList(port.Field), c.families()...)
	case c.opensBesideList():
		origin := rule.Origin{Field: c.field("network.subnets"), Implied: "with no NAT address, CAPA", Advice: natAdvice}
		origin.BuiltIn = true
		rules = append(rules, open(c.api, origin, c.families()...)...)
	}
	c.addGroup(apiBalancer, rules, port)
	c.addGroup(allHosts, c.forClientAddresses(), c.apiOnHosts())
}

// apiOnHosts is the API's port on the machines, which people reach through the load balancer.
func (c *cluster) apiOnHosts() plan.Port {
	return plan.Port{Traffic: c.api, List: plan.API, Field: c.field(controlPlanePath), Watch: plan.Optional}
}

// lacksNAT reports whether the object shows that CAPA knows no NAT address: the cluster is ready without one, or its
// subnets allow none. A new cluster's empty status shows nothing.
func (c *cluster) lacksNAT() bool {
	return len(c.status.Network.NATAddresses) == 0 && (c.status.Ready || rulesOutNAT(c.in.Network.Subnets))
}

// rulesOutNAT reports whether there are public subnets and none shares its zone with a private one. CAPA takes NAT
// addresses only from those that do. A subnet that names no zone may be in any.
func rulesOutNAT(subnets []subnet) bool {
	privateZones := map[document.Text]bool{}
	for _, s := range subnets {
		if !s.Public {
			privateZones[s.Zone] = true
		}
	}
	isPublic := func(s subnet) bool { return s.Public }
	mayHaveNAT := func(s subnet) bool {
		return s.Public && (privateZones[s.Zone] || privateZones[""] || s.Zone == "" && len(privateZones) > 0)
	}
	return slices.ContainsFunc(subnets, isPublic) && !slices.ContainsFunc(subnets, mayHaveNAT)
}

// opensBesideList reports whether CAPA admits everyone to the API so that the nodes can reach it. A rule that asks
// for the NAT addresses makes it stop with an error instead.
func (c *cluster) opensBesideList() bool {
	fromNAT := func(in ingressRule) bool { return in.FromNAT }
	stops := slices.ContainsFunc(c.in.Primary.Rules, fromNAT) || slices.ContainsFunc(c.in.Secondary.Rules, fromNAT)
	return c.in.Primary.Scheme != "internal" && c.noNAT && !stops
}

// uselessFirstList reports an edit that replaces the open default with a list, if the API stays open all the same.
// Such an edit opens nothing new, so no other finding would tell.
func (c *cluster) uselessFirstList(before []*rule.Target) []finding.Finding {
	isDefault := func(r rule.Rule) bool { return r.Origin.Implied != "" && !r.Origin.BuiltIn }
	isBuiltIn := func(r rule.Rule) bool { return r.Origin.BuiltIn }
	if !hasRule(before, apiBalancer, isDefault) || !hasRule(c.Firewall(), apiBalancer, isBuiltIn) {
		return nil
	}
	return []finding.Finding{finding.New(finding.NotEnforced, c.field(primaryPath+".ingressRules"),
		"with no NAT address, CAPA keeps the API open to everyone beside this list; %s", natAdvice)}
}

func hasRule(targets []*rule.Target, name string, test func(rule.Rule) bool) bool {
	return slices.ContainsFunc(targets, func(t *rule.Target) bool {
		return t.Name == name && slices.ContainsFunc(t.Rules, test)
	})
}

// forClientAddresses returns the rules that open the API's port on the machines for an NLB that preserves its clients'
// addresses. CAPA writes them only when it creates the group, so for a group that exists the status decides.
func (c *cluster) forClientAddresses() []rule.Rule {
	origin := rule.Origin{Field: c.field(primaryPath + ".preserveClientIP"), BuiltIn: true}
	origin.Implied = "on the machines, CAPA's rule for this setting"
	if group, exists := c.status.Network.Groups[allHosts]; exists {
		isOpen := func(in ingressRule) bool {
			return in.From != nil && *in.From == c.api.Ports.From && slices.Contains(in.IPv4, "0.0.0.0/0")
		}
		if !slices.ContainsFunc(group.Rules, isOpen) {
			return nil
		}
		origin.Advice = "turn it off and revoke the rule"
		return open(c.api, origin, c.families()...)
	}

	// The first NLB decides. The secondary load balancer is always one.
	first := c.balancers()[0]
	if first.Type != "nlb" {
		first = c.balancers()[1]
	}
	if !first.PreserveClientIP {
		return nil
	}
	origin.Field = c.field(first.path + ".preserveClientIP")
	origin.Advice = "turn it off"
	return open(c.api, origin, c.families()...)
}
