package rule

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var serviceTag = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*([._][A-Za-z0-9]+)*$`)

// ParseAzureWord reads the addresses of an NSG rule that are not ranges: "*" and service tags.
func ParseAzureWord(text string) (Source, bool) {
	if text == "*" || strings.EqualFold(text, "any") {
		return Source{Kind: Anyone}, true
	}
	return Source{Kind: ServiceTag, Name: text}, serviceTag.MatchString(text)
}

// SetDestinations stores the hosts that an NSG rule applies to, with "anyone" reduced to none.
func (r *Rule) SetDestinations(destinations []Source) {
	r.Destinations = destinations
	if slices.Contains(destinations, Source{Kind: Anyone}) {
		r.Destinations = nil
	}
}

// SetPorts stores an NSG rule's port ranges in canonical order. The protocol must be set already.
func (r *Rule) SetPorts(texts []string) error {
	ports, err := ParsePortList(texts)
	r.Ports, r.MorePorts = AllPorts, nil
	if len(ports) > 0 && r.Protocol.HasPorts() {
		r.Ports, r.MorePorts = ports[0], ports[1:]
	}
	return err
}

// ParsePortList reads port ranges into canonical order. The result is empty if they hold every port.
func ParsePortList(texts []string) ([]Ports, error) {
	if len(texts) == 0 {
		return nil, fmt.Errorf("no ports; write * for all")
	}
	list := make([]Ports, len(texts))
	for i, text := range texts {
		var err error
		if list[i], err = ParsePorts(text); err != nil {
			return nil, err
		}
	}
	if slices.Contains(list, AllPorts) {
		return nil, nil
	}
	slices.SortFunc(list, func(a, b Ports) int { return Traffic{Ports: a}.Compare(Traffic{Ports: b}) })
	return slices.Compact(list), nil
}
