package capa

import (
	"net/netip"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// The roles of CAPA's groups, by which we name the targets.
const (
	bastion       = "bastion"
	apiBalancer   = "apiserver-lb"
	allHosts      = "lb"
	controlPlane  = "controlplane"
	node          = "node"
	eksAdditional = "node-eks-additional"
)

var (
	roles     = []string{bastion, apiBalancer, allHosts, controlPlane, node, eksAdditional}
	ssh       = rule.TCPPort(22)
	nodePorts = rule.Traffic{Protocol: rule.TCP, Ports: rule.Ports{From: 30000, To: 32767}}
)

// whyUnwritten says why CAPA writes no rule in a role's group. It returns "" if CAPA does write them.
func (c *cluster) whyUnwritten(role string) string {
	switch {
	case !c.isEKS() && clusterapi.ExternallyManaged(c.Object):
		return "the cluster is externally managed"
	case c.in.Network.Overrides[role] != "":
		return "network.securityGroupOverrides names a group for " + role
	}
	return ""
}

// ignored reports a list that has entries and no effect.
func (c *cluster) ignored(field string, entries int, why string) {
	if entries > 0 && why != "" {
		c.Report(finding.NotEnforced, field, "CAPA ignores this list, since %s", why)
	}
}

// addGroup claims a role's group. One that CAPA does not write is unknown to us, and a finding says so.
func (c *cluster) addGroup(role string, rules []rule.Rule, watched ...plan.Port) {
	if why := c.whyUnwritten(role); why != "" {
		unseen := finding.New(finding.Unverified, c.field("network"), "%s, so the spec does not say who gets in; look at the rules in EC2", why)
		c.Unseen = append(c.Unseen, unseen)
		rules = nil
		for i := range watched {
			watched[i].Watch = plan.Optional
		}
	}
	target := &rule.Target{Ref: rule.GroupRef(role)}
	c.Intent = append(c.Intent, plan.Claim{Target: target, Desired: rules, Watched: watched})
}

// readAdditional reads a list of rules for a role's group.
func (c *cluster) readAdditional(role, path string, entries []ingressRule) []rule.Rule {
	c.ignored(c.field(path), len(entries), c.whyUnwritten(role))
	return c.readRules(c.field(path), entries)
}

func (c *cluster) readBastion() {
	in, field := c.in.Bastion, c.field(bastionPath)
	rules := c.readList(field, in.Ranges, ssh)
	if in.NoRules && len(in.Ranges) > 0 {
		c.Report(finding.InvalidEntry, field, "CAPA refuses this list beside disableIngressRules; remove one of the two")
	}

	// CAPA's webhook writes 0.0.0.0/0 and ::/0 here even with no bastion, so only other entries are the user's.
	chosen := slices.DeleteFunc(slices.Clone(rules), func(r rule.Rule) bool { return isEveryone(r.Source()) })
	switch {
	case !in.Enabled:
		c.ignored(field, len(chosen), "bastion.enabled is not true")
		rules = nil
	case len(in.Ranges) == 0 && !in.NoRules:
		rules = open(ssh, emptyList(field), c.families()...)
	default:
		c.ignored(field, len(chosen), c.whyUnwritten(bastion))
		rules = c.withoutUnusedIPv6(rules)
	}
	// An emptied list opens the bastion, so it is only ever shut on purpose.
	c.addGroup(bastion, rules, plan.Port{Traffic: ssh, List: plan.SSH, Field: field, Watch: plan.Optional})
}

// readHosts reads the groups of an AWSCluster's machines.
func (c *cluster) readHosts() {
	network := c.in.Network
	c.addGroup(controlPlane, c.readAdditional(controlPlane, controlPlanePath, network.ControlPlane), c.apiOnHosts())

	field := c.field(nodePortsPath)
	c.ignored(field, len(network.NodePorts), c.whyUnwritten(node))
	rules := slices.Concat(
		c.withoutUnusedIPv6(c.readList(field, network.NodePorts, nodePorts)),
		c.defaultNodePorts(field),
		c.readAdditional(node, nodePath, network.Node))
	// The control plane's machines carry this group too.
	c.addGroup(node, rules,
		plan.Port{Traffic: nodePorts, List: plan.NodePorts, Field: field, Watch: plan.Optional}, c.apiOnHosts())
}

// defaultNodePorts opens node ports in each family of which the list has no range.
func (c *cluster) defaultNodePorts(field string) []rule.Rule {
	list := c.in.Network.NodePorts
	if len(list) == 0 {
		return open(nodePorts, emptyList(field), c.families()...)
	}
	var rules []rule.Rule
	for _, family := range c.families() {
		listed := slices.ContainsFunc(list, func(text document.Text) bool {
			p, err := netip.ParsePrefix(string(text))
			return err == nil && rule.FamilyOf(p) == family
		})
		if !listed {
			origin := rule.Origin{Field: field, Advice: "add one"}
			origin.Implied = "CAPA's default for a list with no " + family.String() + " range"
			rules = append(rules, open(nodePorts, origin, family)...)
		}
	}
	return rules
}
