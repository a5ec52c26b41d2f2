package capo

import (
	"cmp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/neutron"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// readRules converts a list of rules, spelt exactly as CAPO would write them: it compares text, descriptions included.
// A managed group stands in a source by its role.
func (c *cluster) readRules(path string, list []securityRule) ([]rule.Rule, error) {
	var rules []rule.Rule
	for i, in := range list {
		field := document.Index(path, i)
		if err := spec.CheckKeys(c.Object, field, "name", "description", "direction", "etherType", "protocol", "portRangeMin",
			"portRangeMax", "remoteIPPrefix", "remoteGroupID", "remoteManagedGroups"); err != nil {
			return nil, err
		}
		rules = append(rules, c.readRule(field, in)...)
	}
	return rules, nil
}

func (c *cluster) readRule(field string, in securityRule) []rule.Rule {
	invalid := func(key, format string, args ...any) []rule.Rule {
		c.Report(finding.InvalidEntry, field+"."+key, format, args...)
		return nil
	}
	if in.Direction != "ingress" && in.Direction != "egress" {
		return invalid("direction", "%q is not a direction; use ingress or egress", in.Direction)
	}
	family, err := rule.ParseFamily(cmp.Or(in.EtherType, "IPv4"))
	if err != nil {
		return invalid("etherType", "%v", err)
	}
	if in.EtherType == "" {
		c.Report(finding.IgnoredField, field+".etherType", "CAPO cannot create rule %q without it; set IPv4 or IPv6", in.Name)
	}
	protocol, err := rule.ParseProtocol(string(in.Protocol))
	if err != nil {
		return invalid("protocol", "%v", err)
	}
	traffic, err := neutron.Traffic(protocol.In(family), port(in.PortRangeMin), port(in.PortRangeMax))
	if err != nil {
		return invalid("portRangeMin", "%v", err)
	}
	base := rule.Rule{Egress: in.Direction == "egress", Traffic: traffic, Description: string(in.Description),
		Spelling: rule.Spelling{Protocol: string(in.Protocol)}, Origin: rule.Origin{Field: field, Reason: cmp.Or(string(in.Name), "in the spec")}}
	c.checkStored(field, in, &base)

	var sources []rule.Source
	for _, role := range slices.Compact(slices.Sorted(slices.Values(in.RemoteManagedGroups))) {
		if !slices.Contains(c.roles, role) {
			return invalid("remoteManagedGroups", "%q is not one of this cluster's groups; use %s", role, strings.Join(c.roles, ", "))
		}
		sources = append(sources, rule.Source{Kind: rule.Group, Name: role, Family: family})
	}
	switch {
	case in.RemoteIPPrefix != "" && (in.RemoteGroupID != "" || sources != nil), in.RemoteGroupID != "" && sources != nil:
		return invalid("name", "rule %q has several kinds of source; keep one of remoteIPPrefix, remoteGroupID and remoteManagedGroups", in.Name)
	case in.RemoteGroupID == self:
		sources = []rule.Source{{Kind: rule.Group, Name: self, Family: family}}
	case in.RemoteGroupID != "":
		sources = []rule.Source{{Kind: rule.Group, ID: string(in.RemoteGroupID), Family: family}}
	case in.RemoteIPPrefix != "":
		source, ok := c.Range(field+".remoteIPPrefix", in.RemoteIPPrefix)
		if !ok {
			return nil
		}
		if source.Family != family {
			return invalid("etherType", "%s is not an %s range; set etherType to %s", source, family, source.Family)
		}
		if source.String() != string(in.RemoteIPPrefix) {
			c.Report(finding.IgnoredField, field+".remoteIPPrefix", "Neutron stores %q as %s, so CAPO recreates the rule on every pass; write it that way", in.RemoteIPPrefix, source)
		}
		sources = []rule.Source{source}
	case sources == nil:
		sources = []rule.Source{rule.From(family.Everywhere())}
		base.Spelling.NoSource, base.Origin.Implied = true, "a rule with no source"
	}

	rules := make([]rule.Rule, len(sources))
	for i, source := range sources {
		rules[i] = base
		rules[i].Sources = []rule.Source{source}
	}
	return rules
}

// self is the remoteGroupID that stands for the rule's own group.
const self = "self"

// withSelf returns the rules of one role's group, with self replaced by that role.
func withSelf(role string, rules []rule.Rule) []rule.Rule {
	for i := range rules {
		if source := rules[i].Source(); source.Kind == rule.Group && source.Name == self {
			source.Name = role
			rules[i].Sources = []rule.Source{source}
		}
	}
	return rules
}

// checkStored reports what Neutron refuses or stores in another form. CAPO compares text, so it would delete and
// recreate such a rule on every pass. We write the form that Neutron takes.
func (c *cluster) checkStored(field string, in securityRule, r *rule.Rule) {
	const churn = "so CAPO recreates the rule on every pass"
	typed := string(in.Protocol)
	stored := strings.ToLower(strings.TrimSpace(typed))
	if r.Protocol == rule.ICMPv6 && (stored == "icmp" || stored == "icmpv6") {
		stored = "ipv6-icmp"
	}
	switch {
	case r.Protocol == rule.AnyProtocol && typed != "" && typed != "0":
		r.Spelling.Protocol = ""
		c.Report(finding.IgnoredField, field+".protocol", "Neutron refuses %q, so CAPO cannot create the rule; leave the protocol out", typed)
	case stored != typed:
		r.Spelling.Protocol = stored
		c.Report(finding.IgnoredField, field+".protocol", "Neutron stores %q as %s, %s; write it that way", typed, stored, churn)
	}
	if r.Ports == rule.AllPorts && port(in.PortRangeMin) != rule.Unset {
		c.Report(finding.IgnoredField, field+".portRangeMin", "Neutron stores all ports as no range, %s; leave both ends out", churn)
	}
}

// port reads a bound as CAPO does, for which 0 is none.
func port(p *int) int {
	if p == nil || *p == 0 {
		return rule.Unset
	}
	return *p
}

const nodePortsDescription = "Node Port Services"

var nodePorts = []rule.Traffic{
	{Protocol: rule.TCP, Ports: rule.Ports{From: 30000, To: 32767}}, {Protocol: rule.UDP, Ports: rule.Ports{From: 30000, To: 32767}},
}

// builtIn returns the rules that CAPO gives a group by itself. It holds the rules of both settings of
// allowAllInClusterTraffic: we do not create built-in rules, so we must not remove the ones that they would replace.
func (c *cluster) builtIn(role string) []rule.Rule {
	rules := neutron.OpenEgress()
	world := func(port int, field, description string) {
		r := rule.Allow(rule.TCPPort(port), rule.From(rule.IPv4.Everywhere()))
		r.Origin = rule.Origin{Field: field, Implied: "CAPO's built-in rule " + description, BuiltIn: true}
		rules = append(rules, r)
	}
	from := func(traffic rule.Traffic, roles ...string) {
		for _, role := range roles {
			rules = append(rules, rule.Allow(traffic, rule.Source{Kind: rule.Group, Name: role, Family: rule.IPv4}))
		}
	}
	if role == bastion {
		world(22, c.paths.root+".bastion", `"SSH"`)
		return rules
	}
	from(rule.TCPPort(22), bastion)
	from(rule.TCPPort(10250), controlPlane, worker)
	from(rule.Traffic{Protocol: rule.AnyProtocol, Ports: rule.AllPorts}, controlPlane, worker)
	if role == controlPlane {
		from(rule.Traffic{Protocol: rule.TCP, Ports: rule.Ports{From: 2379, To: 2380}}, controlPlane)
		world(defaultAPIPort, c.paths.groups, `"Kubernetes API"`)
		for _, port := range c.ports[1:] {
			world(port, c.paths.balancer+".additionalPorts", `"Additional port"`)
		}
		return rules
	}
	for _, traffic := range nodePorts {
		from(traffic, controlPlane, worker)
		for _, subnet := range c.status.Network.Subnets {
			if p, err := rule.ParseLiveRange(subnet.CIDR); err == nil {
				rules = append(rules, rule.Allow(traffic, rule.From(p)))
			}
		}
	}
	return rules
}
