package azure

import (
	"cmp"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// securityRule is a rule as Azure spells it. Each end has a singular field, a plural one, and one for groups.
type securityRule struct {
	Name       string `json:"name"`
	Properties struct {
		Access      string `json:"access"`
		Direction   string `json:"direction"`
		Priority    int    `json:"priority"`
		Protocol    string `json:"protocol"`
		Description string `json:"description"`

		Source       string      `json:"sourceAddressPrefix,omitzero"`
		Sources      []string    `json:"sourceAddressPrefixes,omitzero"`
		SourceGroups []reference `json:"sourceApplicationSecurityGroups,omitzero"`
		SourcePort   string      `json:"sourcePortRange,omitzero"`
		SourcePorts  []string    `json:"sourcePortRanges,omitzero"`

		Destination       string      `json:"destinationAddressPrefix,omitzero"`
		Destinations      []string    `json:"destinationAddressPrefixes,omitzero"`
		DestinationGroups []reference `json:"destinationApplicationSecurityGroups,omitzero"`
		Port              string      `json:"destinationPortRange,omitzero"`
		Ports             []string    `json:"destinationPortRanges,omitzero"`
	} `json:"properties"`
}

// protocolNames holds the protocols that a spec can name.
var protocolNames = map[rule.Protocol]string{rule.TCP: "Tcp", rule.UDP: "Udp", rule.ICMP: "Icmp", rule.AnyProtocol: "*"}

func modelGroup(ref rule.Ref, body []byte) (*rule.Target, error) {
	var group struct {
		ID         string            `json:"id"`
		ETag       string            `json:"etag"`
		Tags       map[string]string `json:"tags"`
		Properties struct {
			State    string            `json:"provisioningState"`
			Rules    []json.RawMessage `json:"securityRules"`
			Defaults []json.RawMessage `json:"defaultSecurityRules"`
		} `json:"properties"`
	}
	if err := jsonv2.Unmarshal(body, &group); err != nil {
		return nil, err
	}
	if group.ID == "" || group.Properties.Rules == nil {
		return nil, errors.New("the reply leaves the group's ID or its rules out")
	}
	ref.ID = strings.ToLower(group.ID)
	t := nsg.New(ref)
	t.Version = group.ETag
	t.Tags = group.Tags
	t.Raw = body
	if state := group.Properties.State; state != "" && state != "Succeeded" {
		t.NotInForce = inState(state)
	}
	t.Rules = make([]rule.Rule, 0, len(group.Properties.Rules)+len(group.Properties.Defaults))
	for i, raw := range append(group.Properties.Rules, group.Properties.Defaults...) {
		r, err := modelRule(raw)
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", r.Name, err)
		}
		r.Fixed = i >= len(group.Properties.Rules)
		t.Rules = append(t.Rules, r)
	}
	return t, nil
}

// either returns what a singular and a plural field hold between them.
func either(one string, many []string) []string {
	return slices.DeleteFunc(append([]string{one}, many...), func(text string) bool { return text == "" })
}

func modelRule(raw json.RawMessage) (rule.Rule, error) {
	var in securityRule
	if err := jsonv2.Unmarshal(raw, &in); err != nil {
		return rule.Rule{}, err
	}
	p := &in.Properties
	r := rule.Rule{
		ID:          strings.ToLower(in.Name),
		Name:        in.Name,
		Priority:    p.Priority,
		Description: p.Description,
		Egress:      strings.EqualFold(p.Direction, "Outbound"),
		Deny:        strings.EqualFold(p.Access, "Deny"),
		Spelling:    rule.Spelling{Ports: p.Port},
		Raw:         raw,
	}
	r.Protocol, _ = rule.ParseProtocol(p.Protocol) // An unknown one is OtherProtocol, which opens no port.
	var errs [4]error
	var destinations []rule.Source
	errs[0] = nsg.SetPorts(&r, either(p.Port, p.Ports))
	r.SourcePorts, errs[1] = nsg.ParsePorts(either(p.SourcePort, p.SourcePorts))
	r.Sources, errs[2] = modelEnd(either(p.Source, p.Sources), p.SourceGroups)
	destinations, errs[3] = modelEnd(either(p.Destination, p.Destinations), p.DestinationGroups)
	nsg.SetDestinations(&r, destinations)
	return r, errors.Join(errs[:]...)
}

// modelEnd reads one end of a rule. An application security group goes by its name, in lower case.
func modelEnd(texts []string, groups []reference) ([]rule.Source, error) {
	var sources []rule.Source
	for _, text := range texts {
		if p, err := rule.ParseLiveRange(text); err == nil {
			sources = append(sources, rule.From(p))
		} else if word, ok := nsg.ParseWord(text); ok {
			sources = append(sources, word)
		} else {
			return nil, fmt.Errorf("%q is neither a range nor a service tag", text)
		}
	}
	for _, group := range groups {
		sources = append(sources, rule.Source{Kind: rule.Group, Name: strings.ToLower(path.Base(group.ID))})
	}
	return sources, nil
}

// wireGroup returns the group as it was read, with other rules.
func wireGroup(t *rule.Target, rules []rule.Rule) (map[string]json.RawMessage, error) {
	var group, properties map[string]json.RawMessage
	var read struct {
		ID string `json:"id"`
	}
	err := cmp.Or(jsonv2.Unmarshal(t.Raw, &group), jsonv2.Unmarshal(t.Raw, &read))
	if err := cmp.Or(err, jsonv2.Unmarshal(group["properties"], &properties)); err != nil {
		return nil, err
	}
	list := []json.RawMessage{}
	for i := range rules {
		raw := rules[i].Raw
		if raw == nil {
			if raw, err = json.Marshal(wireRule(read.ID, &rules[i])); err != nil {
				return nil, err
			}
		}
		if !rules[i].Fixed {
			list = append(list, raw)
		}
	}
	if properties["securityRules"], err = json.Marshal(list); err != nil {
		return nil, err
	}
	group["properties"], err = json.Marshal(properties)
	return group, err
}

// wireRule spells a rule from a spec, which has one port range and either one destination or application security groups.
func wireRule(groupID string, r *rule.Rule) securityRule {
	out := securityRule{Name: r.Name}
	p := &out.Properties
	p.Priority = r.Priority
	p.Description = r.Description
	p.Protocol = protocolNames[r.Protocol]
	p.Port = cmp.Or(r.Spelling.Ports, r.PortText(), "*")

	p.Access = "Allow"
	if r.Deny {
		p.Access = "Deny"
	}
	p.Direction = "Inbound"
	if r.Egress {
		p.Direction = "Outbound"
	}
	p.SourcePort = "*"
	if len(r.SourcePorts) > 0 {
		p.SourcePort = rule.Traffic{Ports: r.SourcePorts[0]}.PortText()
	}
	if r.Spelling.Plural {
		p.Sources = r.SourceSpellings()
	} else {
		p.Source = r.SourceSpellings()[0]
	}

	if len(r.Destinations) == 0 {
		p.Destination = "*"
	}
	for _, d := range r.Destinations {
		if d.Kind != rule.Group {
			p.Destination = d.String()
			continue
		}
		id := path.Join(groupID, "..", "..", "applicationSecurityGroups", d.Name) // It is in the group's own resource group.
		p.DestinationGroups = append(p.DestinationGroups, reference{id})
	}
	return out
}
