package capa

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

const natAdvice = "add a private subnet with a NAT gateway, or use scheme internal"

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
	c.api = rule.TCPPort(c.apiPort(owner, rules))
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

// apiPort returns the owning Cluster's port. The webhook never sees that object, and a new cluster has no endpoint
// yet. The load balancer listens only on the API's port and the additional ones, so its rules may then tell.
func (c *cluster) apiPort(owner clusterapi.Owner, rules []rule.Rule) int {
	if port := owner.Port(c.in.Endpoint.Port); port != 0 {
		return port
	}
	additional := map[int]bool{}
	for _, listener := range slices.Concat(c.in.Primary.Listeners, c.in.Secondary.Listeners) {
		additional[listener.Port] = true
	}
	var ports []int
	for i := range rules {
		r := &rules[i]
		if r.Matches(rule.TCPPort(clusterapi.DefaultAPIPort)) {
			return clusterapi.DefaultAPIPort
		}
		if port := r.Ports.From; port > 0 && r.Traffic == rule.TCPPort(port) && !additional[port] {
			ports = append(ports, port)
		}
	}
	if ports = slices.Compact(ports); len(ports) == 1 {
		return ports[0]
	}
	return clusterapi.DefaultAPIPort
}

// lacksNAT reports whether the object shows that CAPA knows no NAT address: the cluster is ready without one, or has
// only public subnets. A new cluster's empty status shows nothing.
func (c *cluster) lacksNAT() bool {
	subnets := c.in.Network.Subnets
	onlyPublic := len(subnets) > 0 && !slices.Contains(subnets, subnet{Public: false})
	return len(c.status.Network.NATAddresses) == 0 && (c.status.Ready || onlyPublic)
}

// opensBesideList reports whether CAPA admits everyone to the API so that the nodes can reach it. A rule that asks
// for the NAT addresses makes it stop with an error instead.
func (c *cluster) opensBesideList() bool {
	fromNAT := func(in ingressRule) bool { return in.FromNAT }
	stops := slices.ContainsFunc(c.in.Primary.Rules, fromNAT) || slices.ContainsFunc(c.in.Secondary.Rules, fromNAT)
	return c.in.Primary.Scheme != "internal" && c.lacksNAT() && !stops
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
