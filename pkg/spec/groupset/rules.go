package groupset

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/neutron"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/groupset/v1alpha1"
)

const maxDescription = 255

func (s *set) readRules(p part) error {
	for i, in := range p.Groups {
		if g := s.groups[in.Name]; g != nil {
			g.claim.Desired = slices.Grow(g.claim.Desired, len(in.Rules))
		}
		for j, r := range in.Rules {
			field := p.field(document.Index(document.Index("groups", i)+".rules", j))
			if g := s.groups[in.Name]; g != nil {
				s.readRule(g, field, r)
			}
			// Rules multiply with the lists that they name, so the size of the file does not bound them.
			if s.rules > spec.MaxRules {
				return s.Object.OverLimit(field, "the set asks for more than %d rules; use fewer, wider ranges", spec.MaxRules)
			}
		}
	}
	return nil
}

// readTraffic returns what a rule matches, and the one family that it can apply to, if there is only one.
func readTraffic(in v1alpha1.Rule) (traffic rule.Traffic, family rule.Family, key string, err error) {
	protocol, err := rule.ParseProtocol(in.Protocol.String())
	if err != nil {
		return traffic, family, "protocol", err
	}
	if protocol == rule.AnyProtocol && !strings.EqualFold(in.Protocol.String(), "any") {
		return traffic, family, "protocol", errors.New("missing; use tcp, udp, icmp, a number, or any for all traffic")
	}
	if in.Family != "" {
		if family, err = rule.ParseFamily(in.Family); err != nil {
			return traffic, family, "family", err
		}
	}
	ports := rule.AllPorts
	switch {
	case protocol.IsICMP() && in.Ports != nil:
		return traffic, family, "ports", errors.New("ICMP has no ports; use icmpType and icmpCode")
	case !protocol.IsICMP() && (in.ICMPType != nil || in.ICMPCode != nil):
		return traffic, family, "icmpType", errors.New("only icmp and icmpv6 have types; use ports")
	case protocol == rule.ICMPv6 && family == rule.IPv4:
		return traffic, family, "family", errors.New("icmpv6 is IPv6; use icmp for IPv4")
	case in.Ports != nil:
		if ports, err = rule.ParsePorts(in.Ports.String()); err != nil {
			return traffic, family, "ports", err
		}
	case in.ICMPType != nil || in.ICMPCode != nil:
		ports = rule.Ports{From: orUnset(in.ICMPType), To: orUnset(in.ICMPCode)}
		if ports == rule.AllPorts {
			return traffic, family, "icmpType", errors.New("a type is from 0 to 255; leave it out for all types")
		}
		family = cmp.Or(family, rule.IPv4) // the two versions number their types differently
	}
	if protocol == rule.ICMPv6 {
		family = rule.IPv6
	}
	traffic, err = neutron.Traffic(protocol, ports.From, ports.To)
	return traffic, family, "ports", err
}

func orUnset(n *int) int {
	if n == nil {
		return rule.Unset
	}
	return *n
}

func (s *set) readRule(g *group, field string, in v1alpha1.Rule) {
	invalid := func(key, format string, args ...any) { s.Report(finding.InvalidEntry, field+"."+key, format, args...) }
	egress := in.Direction == "egress"
	key, addresses, groups, misplaced := "from", in.From, in.FromGroups, len(in.To)+len(in.ToGroups)
	if egress {
		key, addresses, groups, misplaced = "to", in.To, in.ToGroups, len(in.From)+len(in.FromGroups)
	}
	traffic, family, badKey, err := readTraffic(in)
	switch {
	case err != nil:
		invalid(badKey, "%v", err)
	case !egress && cmp.Or(in.Direction, "ingress") != "ingress":
		invalid("direction", "%q is not a direction; use ingress or egress", in.Direction)
	case misplaced > 0:
		invalid("direction", "an ingress rule takes from and fromGroups, and an egress rule takes to and toGroups")
	case len(addresses)+len(groups) == 0:
		invalid(key, "the rule names no one; give %s or %sGroups, with 0.0.0.0/0 for everyone", key, key)
	case utf8.RuneCountInString(in.Description) > maxDescription:
		invalid("description", "Neutron takes %d characters at most; shorten it", maxDescription)
	default:
		g.claim.Scope.Egress = g.claim.Scope.Egress || egress
		g.claim.Desired = slices.Grow(g.claim.Desired, len(addresses)+len(rule.Families)*len(groups))
		b := ruleBuilder{s, g, family, rule.Rule{Egress: egress, Traffic: traffic, Description: cmp.Or(in.Description, rule.Mark)}}
		for i, text := range addresses {
			b.addAddress(document.Index(field+"."+key, i), text)
		}
		for i, name := range groups {
			b.addGroup(document.Index(field+"."+key+"Groups", i), name)
		}
	}
}

// ruleBuilder turns one rule of the spec into a Neutron rule per source and family.
type ruleBuilder struct {
	set    *set
	group  *group
	family rule.Family
	base   rule.Rule
}

// add reports whether the source is of a family that the rule applies to.
func (b ruleBuilder) add(source rule.Source, field string) bool {
	list := rule.List{Sources: []rule.Source{source}}
	return b.addAll(list, rule.Origin{Field: field, Reason: "in the set"})
}

// addAll is add for sources of one family.
func (b ruleBuilder) addAll(list rule.List, origin rule.Origin) bool {
	family := list.Sources[0].Family
	if b.family != rule.AnyFamily && family != b.family {
		return false
	}

	r := b.base.ForList(list)
	r.Origin = origin
	r.Protocol = r.Protocol.In(family)
	b.group.claim.Desired = append(b.group.claim.Desired, r)
	b.set.rules += len(list.Sources)
	return true
}

func (b ruleBuilder) addAddress(field, text string) {
	if l := b.set.lists[strings.TrimSpace(text)]; l != nil {
		b.addList(l)
		return
	}
	if _, err := rule.ParseRange(text); err != nil && b.reportName(field, text) {
		return
	}
	if source, ok := b.set.Range(field, document.Text(text)); ok && !b.add(source, field) {
		b.set.Report(finding.InvalidEntry, field, "the rule applies only to %s; give %s a rule of its own", b.family, source)
	}
}

// reportName reports an entry that is a group's name, or nearly a list's, and says whether it did.
func (b ruleBuilder) reportName(field, text string) bool {
	nearest, distance := spec.Nearest(text, []string{"sshAccess", "kubernetesAPIAccess", "nodePortAccess"})
	switch {
	case distance <= 3:
		b.set.Report(finding.InvalidEntry, field, "%q is not an access list; did you mean %s?", text, nearest)
	case b.set.groups[text] != nil:
		b.set.Report(finding.InvalidEntry, field, "%q is a group; name it in fromGroups or toGroups", text)
	default:
		return false
	}
	return true
}

func (b ruleBuilder) addList(l *accessList) {
	l.used = true
	if len(l.entries) == 0 {
		b.set.rules++ // Its port costs as much as a rule.
	}
	for _, family := range rule.Families {
		if entries, ok := l.entries[family]; ok {
			b.addAll(entries, rule.Origin{Field: l.field, Reason: strings.TrimPrefix(l.field, "spec.")})
		}
	}

	port := plan.Port{Traffic: b.base.Traffic, List: l.list, Field: l.field}
	if !b.base.Egress && port.Traffic.Protocol.HasPorts() && !b.group.watched[port] {
		b.group.watched[port] = true
		b.group.claim.Watched = append(b.group.claim.Watched, port)
	}
}

func (b ruleBuilder) addGroup(field, name string) {
	other := b.set.group(field, name)
	switch {
	case other == nil:
	case b.group.shared && !other.shared:
		b.set.Report(finding.InvalidEntry, field, "a shared group can refer only to shared groups, and %q is this set's own", name)
	default:
		for _, family := range rule.Families {
			b.add(rule.Source{Kind: rule.Group, Name: other.name, Family: family}, field)
		}
	}
}
