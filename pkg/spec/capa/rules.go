package capa

import (
	"net/netip"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

var protocols = []document.Text{"tcp", "udp", "icmp", "-1", "4", "50", "58"}

// readRange is stricter than Draft.Range, since CAPA takes neither a bare address nor spaces around a range.
func (c *cluster) readRange(field string, text document.Text) (rule.Source, bool) {
	source, ok := c.Range(field, text)
	if _, err := netip.ParsePrefix(string(text)); ok && err != nil {
		c.Report(finding.InvalidEntry, field, "CAPA does not take %.60q for a range; write %s", text, source)
		return source, false
	}
	return source, ok
}

// readList returns a rule for each valid range of a list.
func (c *cluster) readList(field string, texts []document.Text, traffic rule.Traffic) []rule.Rule {
	rules := make([]rule.Rule, 0, len(texts))
	for i, text := range texts {
		at := document.Index(field, i)
		if source, ok := c.readRange(at, text); ok {
			r := rule.Allow(traffic, source)
			r.Origin.Field = at
			rules = append(rules, r)
		}
	}
	return rules
}

// withoutUnusedIPv6 drops the IPv6 entries that CAPA leaves out of a list if the VPC has no IPv6.
func (c *cluster) withoutUnusedIPv6(rules []rule.Rule) []rule.Rule {
	var kept []rule.Rule
	for _, r := range rules {
		switch source := r.Source(); {
		case slices.Contains(c.families(), source.Family):
			kept = append(kept, r)
		case !isEveryone(source): // CAPA's own webhook writes ::/0 into the bastion's list.
			c.Report(finding.NotEnforced, r.Origin.Field, "CAPA ignores %s unless network.vpc.ipv6 is set", source)
		}
	}
	return kept
}

func isEveryone(s rule.Source) bool { return s.Kind == rule.Range && s.Prefix.Bits() == 0 }

// readRules returns a rule for each source of each entry.
func (c *cluster) readRules(field string, entries []ingressRule) []rule.Rule {
	var rules []rule.Rule
	for i, in := range entries {
		at := document.Index(field, i)
		if traffic, ok := c.readTraffic(at, in); ok {
			rules = append(rules, c.readSources(at, in, traffic)...)
		}
	}
	return rules
}

func (c *cluster) readTraffic(field string, in ingressRule) (rule.Traffic, bool) {
	protocol, err := rule.ParseProtocol(string(in.Protocol))
	switch {
	case err != nil || !slices.Contains(protocols, in.Protocol):
		c.Report(finding.InvalidEntry, field+".protocol",
			`CAPA does not know the protocol %.60q; use tcp, udp, icmp, "-1", "4", "50" or "58"`, in.Protocol)
	case protocol != rule.TCP && protocol != rule.UDP:
		// Protocol "-1" opens every port whatever the numbers say, and the others have no ports.
		return rule.Traffic{Protocol: protocol, Ports: rule.AllPorts}, true
	case in.From == nil || in.To == nil:
		c.Report(finding.InvalidEntry, field, "a %s rule needs both fromPort and toPort", protocol)
	case *in.From < 0 || *in.From > *in.To || *in.To > 65535:
		c.Report(finding.InvalidEntry, field+".fromPort",
			"%d to %d is not a range of ports; use 0 to 65535, the lower one first", *in.From, *in.To)
	default:
		return rule.NewTraffic(protocol, *in.From, *in.To), true
	}
	return rule.Traffic{}, false
}

func (c *cluster) readSources(field string, in ingressRule, traffic rule.Traffic) []rule.Rule {
	hasRanges := len(in.IPv4)+len(in.IPv6) > 0
	hasGroups := len(in.Groups)+len(in.Roles) > 0
	if hasRanges && hasGroups || in.FromNAT && (hasRanges || hasGroups) {
		c.Report(finding.InvalidEntry, field,
			"CAPA takes ranges, groups or natGatewaysIPsSource in one rule; give each kind of source its own rule")
	}
	if in.FromNAT && !c.isEKS() && c.noNAT {
		c.Report(finding.NotEnforced, field+".natGatewaysIPsSource",
			"CAPA knows no NAT address, so it stops at this rule and updates none of the group's rules; list ranges instead")
	}
	if !hasRanges {
		// The sources are inside the cluster or its account. So is a rule with none, which admits the control plane.
		return []rule.Rule{rule.Allow(traffic, rule.Source{Kind: rule.Group, Name: "internal"})}
	}
	return slices.Concat(
		c.readFamily(field+".cidrBlocks", in.IPv4, traffic, rule.IPv4, "ipv6CidrBlocks"),
		c.readFamily(field+".ipv6CidrBlocks", in.IPv6, traffic, rule.IPv6, "cidrBlocks"))
}

// readFamily reads a list that takes one address family. The key other is where the other family belongs.
func (c *cluster) readFamily(field string, texts []document.Text, traffic rule.Traffic, family rule.Family,
	other string) []rule.Rule {
	rules := c.readList(field, texts, traffic)
	for _, r := range rules {
		if r.Source().Family != family {
			c.Report(finding.InvalidEntry, r.Origin.Field, "%s is not an %s range; move it to %s", r.Source(), family, other)
		}
	}
	return rules
}

// open returns the rules by which CAPA admits everyone in some families.
func open(traffic rule.Traffic, origin rule.Origin, families ...rule.Family) []rule.Rule {
	rules := make([]rule.Rule, len(families))
	for i, family := range families {
		rules[i] = rule.Allow(traffic, rule.From(family.Everywhere()))
		rules[i].Origin = origin
	}
	return rules
}

// emptyList is the origin of the default that takes the place of a list.
func emptyList(field string) rule.Origin {
	return rule.Origin{Field: field, Implied: "CAPA's default for an empty list", Advice: "list your ranges here"}
}
