package kops

import (
	"cmp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// azure follows kOps's pkg/model/azuremodel: one NSG, with a rule per list and address family.
type azure struct {
	*cluster
	ref rule.Ref
	// claim lacks only its target.
	claim plan.Claim
}

// azureOwnRules are kOps's other rules that name addresses.
var azureOwnRules = []string{"AllowPodCIDRToNodes", "AllowPodCIDRToKubernetesAPI", "AllowNodesToKubernetesAPI",
	"AllowNodesToKopsController", "AllowAzureLoadBalancer"}

func newAzure(c *cluster) *azure {
	settings := c.settings.Azure
	c.Account.Subscription = string(cmp.Or(settings.SubscriptionV2, settings.SubscriptionV3))
	a := &azure{cluster: c, ref: nsg.Ref(cmp.Or(string(settings.ResourceGroup), c.Name), cmp.Or(string(c.network.ID), c.Name))}

	controlPlane, nodes := "control-plane."+c.Name, "nodes."+c.Name
	a.add(&c.ssh, "AllowSSH", 100, ssh, controlPlane, nodes)
	a.add(&c.api, "AllowKubernetesAPI", 200, https, controlPlane)
	a.add(&c.nodePorts, "AllowNodePortTCP", 300, rule.Traffic{Protocol: rule.AnyProtocol, Ports: defaultNodePorts}, nodes)
	return a
}

func (c *azure) add(l *accessList, name string, priority int, traffic rule.Traffic, hosts ...string) {
	var destinations []rule.Source
	for _, host := range hosts {
		host = strings.ToLower(host)
		destinations = append(destinations, rule.Source{Kind: rule.Group, Name: host})
		c.claim.Watched = append(c.claim.Watched, plan.Port{Traffic: traffic, Host: host, List: l.list, Field: l.field})
	}
	for i, family := range rule.Families {
		r := rule.Rule{Name: name + []string{"", "_v6"}[i], Priority: priority + i, Traffic: traffic, Destinations: destinations,
			Description: rule.Mark, Origin: rule.Origin{Field: l.field, Reason: l.name()}}
		c.claim.Order = append(c.claim.Order, r.Name)
		var entries []nsg.Entry
		for _, e := range l.only(family).entries {
			entries = append(entries, nsg.Entry{Source: e.source, Field: e.field, Text: e.text})
		}
		c.Findings = append(c.Findings, nsg.SetSources(&r, entries, c.Product)...)
		// kOps leaves the rule out rather than empty it, and its deny rules take over.
		if len(r.Sources) > 0 {
			c.claim.Desired = append(c.claim.Desired, r)
		}
	}
}

func (c *azure) Query() cloud.Query { return cloud.Query{Targets: []rule.Ref{c.ref}} }

func (c *azure) Layout(s *cloud.Snapshot, _ spec.Options) (spec.Layout, error) {
	t, err := c.Require(s, c.ref)
	if err != nil {
		return spec.Layout{}, err
	}
	claim := c.claim
	claim.Target = t.With(t.Rules)
	claim.Target.Hosts = rule.LiveSet(append([]string{string(c.network.CIDR)}, c.network.MoreCIDRs...)...)
	claim.Scope = plan.Scope{IDs: claim.Order, Reason: "its list has no entry of this family"}
	claim.Reserved = nsg.ServiceRules(t)
	for _, r := range t.Rules {
		if slices.ContainsFunc(azureOwnRules, func(name string) bool { return strings.EqualFold(name, r.Name) }) {
			r.Origin = rule.Origin{BuiltIn: true, Implied: "kOps's own rule " + r.Name}
			if strings.HasPrefix(r.Name, "AllowNodesTo") {
				r.Origin.Advice = "kOps 1.36 narrows it to the nodes' own address, so upgrade"
			}
			claim.Reserved = append(claim.Reserved, r)
		}
	}
	l := spec.Layout{Claims: []plan.Claim{claim}}
	l.AddRole("master", t)
	l.AddRole("node", t)
	return l, nil
}
