// Package neutron holds what Neutron's security groups are like, for their driver and for the installers that fill
// them. It imports no SDK.
package neutron

import (
	"errors"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Traffic builds traffic from a spec's two numbers, and refuses what Neutron would.
func Traffic(protocol rule.Protocol, from, to int) (rule.Traffic, error) {
	const maxPort, maxICMP = 65535, 255
	var err error
	switch {
	case from == rule.Unset && to == rule.Unset:
	case protocol.IsICMP() && (from < 0 || from > maxICMP || to < rule.Unset || to > maxICMP):
		err = errors.New("an ICMP type and code are from 0 to 255, and a code needs a type")
	case protocol.IsICMP():
	case protocol == rule.AnyProtocol || !protocol.HasPorts():
		err = errors.New("ports need a protocol that has them, such as tcp or udp")
	case from < 1 || to < from || to > maxPort:
		err = errors.New("a range needs both ends, from 1 to 65535, the lower one first")
	}
	return rule.NewTraffic(protocol, from, to), err
}

// ResolveGroups returns the rules with each group that is known only by name replaced by the live one. A rule whose
// group is not among them is left out.
func ResolveGroups(rules []rule.Rule, groups map[string]*rule.Target) []rule.Rule {
	resolved := make([]rule.Rule, 0, len(rules))
	for _, r := range rules {
		if source := r.Source(); source.Kind == rule.Group && source.ID == "" {
			if groups[source.Name] == nil {
				continue
			}
			r.Sources = []rule.Source{groups[source.Name].AsSource(source.Family)}
		}
		resolved = append(resolved, r)
	}
	return resolved
}

// OpenEgress returns the two rules that Neutron gives every new group.
func OpenEgress() []rule.Rule {
	var rules []rule.Rule
	for _, family := range rule.Families {
		r := rule.Allow(rule.AllTraffic, rule.From(family.Everywhere()))
		r.Egress = true
		r.Spelling.NoSource = true
		rules = append(rules, r)
	}
	return rules
}
