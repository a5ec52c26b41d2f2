package azure

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	jsonv2 "github.com/go-json-experiment/json"

	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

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

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// either returns what a singular and a plural field hold between them.
func either(one *string, many []*string) []string {
	var texts []string
	for _, text := range append([]*string{one}, many...) {
		if value(text) != "" {
			texts = append(texts, *text)
		}
	}
	return texts
}

func modelRule(raw json.RawMessage) (rule.Rule, error) {
	var in armnetwork.SecurityRule
	if err := in.UnmarshalJSON(raw); err != nil {
		return rule.Rule{}, err
	}
	p := value(in.Properties)
	r := rule.Rule{
		ID: strings.ToLower(value(in.Name)), Name: value(in.Name), Priority: int(value(p.Priority)), Description: value(p.Description), Raw: raw,
		Egress:   strings.EqualFold(string(value(p.Direction)), string(armnetwork.SecurityRuleDirectionOutbound)),
		Deny:     strings.EqualFold(string(value(p.Access)), string(armnetwork.SecurityRuleAccessDeny)),
		Spelling: rule.Spelling{Ports: value(p.DestinationPortRange)},
	}
	r.Protocol, _ = rule.ParseProtocol(string(value(p.Protocol))) // an unknown one is OtherProtocol, which opens no port
	var errs [4]error
	var destinations []rule.Source
	errs[0] = nsg.SetPorts(&r, either(p.DestinationPortRange, p.DestinationPortRanges))
	r.SourcePorts, errs[1] = nsg.ParsePorts(either(p.SourcePortRange, p.SourcePortRanges))
	r.Sources, errs[2] = modelEnd(either(p.SourceAddressPrefix, p.SourceAddressPrefixes), p.SourceApplicationSecurityGroups)
	destinations, errs[3] = modelEnd(either(p.DestinationAddressPrefix, p.DestinationAddressPrefixes), p.DestinationApplicationSecurityGroups)
	nsg.SetDestinations(&r, destinations)
	return r, errors.Join(errs[:]...)
}

// modelEnd reads one end of a rule. An application security group goes by its name, in lower case.
func modelEnd(texts []string, groups []*armnetwork.ApplicationSecurityGroup) ([]rule.Source, error) {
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
		sources = append(sources, rule.Source{Kind: rule.Group, Name: strings.ToLower(path.Base(value(value(group).ID)))})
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
			if raw, err = wireRule(read.ID, &rules[i]).MarshalJSON(); err != nil {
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
func wireRule(groupID string, r *rule.Rule) armnetwork.SecurityRule {
	p := &armnetwork.SecurityRulePropertiesFormat{
		Access: to.Ptr(armnetwork.SecurityRuleAccessAllow), Direction: to.Ptr(armnetwork.SecurityRuleDirectionInbound),
		Priority: to.Ptr(int32(r.Priority)), Description: &r.Description,
		Protocol: to.Ptr(map[rule.Protocol]armnetwork.SecurityRuleProtocol{
			rule.TCP: armnetwork.SecurityRuleProtocolTCP, rule.UDP: armnetwork.SecurityRuleProtocolUDP,
			rule.ICMP: armnetwork.SecurityRuleProtocolIcmp, rule.AnyProtocol: armnetwork.SecurityRuleProtocolAsterisk,
		}[r.Protocol]),
		DestinationPortRange: to.Ptr(cmp.Or(r.Spelling.Ports, r.PortText(), "*")), SourcePortRange: to.Ptr("*"),
	}
	if r.Deny {
		p.Access = to.Ptr(armnetwork.SecurityRuleAccessDeny)
	}
	if r.Egress {
		p.Direction = to.Ptr(armnetwork.SecurityRuleDirectionOutbound)
	}
	if len(r.SourcePorts) > 0 {
		p.SourcePortRange = to.Ptr(rule.Traffic{Ports: r.SourcePorts[0]}.PortText())
	}
	if r.Spelling.Plural {
		p.SourceAddressPrefixes = to.SliceOfPtrs(r.SourceSpellings()...)
	} else {
		p.SourceAddressPrefix = &r.SourceSpellings()[0]
	}
	if len(r.Destinations) == 0 {
		p.DestinationAddressPrefix = to.Ptr("*")
	}
	for _, d := range r.Destinations {
		if d.Kind != rule.Group {
			p.DestinationAddressPrefix = to.Ptr(d.String())
			continue
		}
		id := path.Join(groupID, "..", "..", "applicationSecurityGroups", d.Name) // in the group's own resource group
		p.DestinationApplicationSecurityGroups = append(p.DestinationApplicationSecurityGroups, &armnetwork.ApplicationSecurityGroup{ID: &id})
	}
	return armnetwork.SecurityRule{Name: &r.Name, Properties: p}
}
