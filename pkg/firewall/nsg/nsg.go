// Package nsg holds what Azure's network security groups are like, for their driver and for the installers that fill
// them. It imports no SDK.
package nsg

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Kind is the kind of target.
const Kind rule.TargetKind = "nsg"

// Azure's limits for one group. A cloud with lower ones refuses the write as a whole, which changes nothing.
const (
	MaxRules   = 2000
	MaxSources = 6000
)

// Ref names a group.
func Ref(resourceGroup, name string) rule.Ref {
	return rule.Ref{Kind: Kind, Name: name, Parent: resourceGroup}
}

// Resource names another of the network's resources, such as one of the type "virtualNetworks", for a query.
func Resource(resourceGroup, resourceType, name string) string {
	return resourceGroup + "/" + resourceType + "/" + name
}

// ServiceRules returns the Allows of a group whose names say that they are a Service's, as reserved rules.
func ServiceRules(group *rule.Target) []rule.Rule {
	var rules []rule.Rule
	for _, r := range group.Rules {
		if strings.HasPrefix(r.Name, "k8s-azure-lb") && !r.Deny {
			r.Origin.ByDescription = true
			rules = append(rules, r)
		}
	}
	return rules
}

// New returns a group with no rules.
func New(ref rule.Ref) *rule.Target {
	return &rule.Target{Ref: ref, WrittenWhole: true, FirstMatch: true}
}

var serviceTag = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*([._][A-Za-z0-9]+)*$`)

// ParseWord reads the addresses of a rule that are not ranges: "*" and service tags.
func ParseWord(text string) (rule.Source, bool) {
	if text == "*" || strings.EqualFold(text, "any") {
		return rule.Source{Kind: rule.Anyone}, true
	}
	return rule.Source{Kind: rule.ServiceTag, Name: text}, serviceTag.MatchString(text)
}

// SetDestinations stores the hosts that a rule applies to, with "anyone" reduced to none.
func SetDestinations(r *rule.Rule, destinations []rule.Source) {
	r.Destinations = destinations
	if slices.Contains(destinations, rule.Source{Kind: rule.Anyone}) {
		r.Destinations = nil
	}
}

// SetPorts stores a rule's port ranges in canonical order. The protocol must be set already.
func SetPorts(r *rule.Rule, texts []string) error {
	ports, err := ParsePorts(texts)
	r.Ports, r.MorePorts = rule.AllPorts, nil
	if len(ports) > 0 && r.Protocol.HasPorts() {
		r.Ports, r.MorePorts = ports[0], ports[1:]
	}
	return err
}

// ParsePorts reads port ranges into canonical order. The result is empty if they hold every port.
func ParsePorts(texts []string) ([]rule.Ports, error) {
	if len(texts) == 0 {
		return nil, errors.New("no ports; write * for all")
	}
	list := make([]rule.Ports, len(texts))
	for i, text := range texts {
		ports, err := rule.ParsePorts(text)
		if err != nil {
			return nil, err
		}
		list[i] = ports
	}
	if slices.Contains(list, rule.AllPorts) {
		return nil, nil
	}
	slices.SortFunc(list, func(a, b rule.Ports) int { return rule.Traffic{Ports: a}.Compare(rule.Traffic{Ports: b}) })
	return slices.Compact(list), nil
}
