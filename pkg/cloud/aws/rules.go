package aws

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func modelRule(in types.SecurityGroupRule) (rule.Rule, error) {
	protocol, _ := rule.ParseProtocol(aws.ToString(in.IpProtocol)) // an unknown one is OtherProtocol, which is in no slot
	r := rule.Rule{ID: aws.ToString(in.SecurityGroupRuleId), Egress: aws.ToBool(in.IsEgress), Description: aws.ToString(in.Description),
		Tags: tagsOf(in.Tags), Protocol: protocol, Ports: rule.AllPorts}
	// EC2 ignores the ports of every other protocol.
	if in.FromPort != nil && in.ToPort != nil && (protocol == rule.TCP || protocol == rule.UDP || protocol.IsICMP()) {
		r.Traffic = rule.NewTraffic(protocol, int(*in.FromPort), int(*in.ToPort))
	}
	switch {
	case in.ReferencedGroupInfo != nil:
		r.Sources = []rule.Source{{Kind: rule.Group, ID: aws.ToString(in.ReferencedGroupInfo.GroupId)}}
	case aws.ToString(in.PrefixListId) != "":
		r.Sources = []rule.Source{{Kind: rule.PrefixList, ID: *in.PrefixListId}}
	default:
		p, err := rule.ParseLiveRange(cmp.Or(aws.ToString(in.CidrIpv4), aws.ToString(in.CidrIpv6)))
		if err != nil {
			return r, err
		}
		r.Sources = []rule.Source{rule.From(p)}
	}
	return r, nil
}

func permission(r *rule.Rule) types.IpPermission {
	from, to := r.Ports.From, r.Ports.To
	protocol := r.Protocol.String()
	switch {
	case r.Protocol == rule.TCP || r.Protocol == rule.UDP:
		from, to = r.Ports.Bounds()
	case r.Protocol == rule.AnyProtocol:
		protocol = "-1"
	case !r.Protocol.IsICMP():
		protocol = strconv.Itoa(int(r.Protocol))
	}
	p := types.IpPermission{IpProtocol: &protocol, FromPort: aws.Int32(int32(from)), ToPort: aws.Int32(int32(to))}
	var description *string
	if r.Description != "" {
		description = &r.Description
	}
	switch source := r.Source(); {
	case source.Kind == rule.Group:
		p.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &source.ID, Description: description}}
	case source.Kind == rule.PrefixList:
		p.PrefixListIds = []types.PrefixListId{{PrefixListId: &source.ID, Description: description}}
	case source.Family == rule.IPv6:
		p.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: aws.String(source.String()), Description: description}}
	default:
		p.IpRanges = []types.IpRange{{CidrIp: aws.String(source.String()), Description: description}}
	}
	return p
}

func tagsOf(in []types.Tag) map[string]string {
	if len(in) == 0 {
		return nil
	}
	tags := make(map[string]string, len(in))
	for _, tag := range in {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

func wireTags(tags map[string]string) []types.Tag {
	var out []types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if !strings.HasPrefix(key, "aws:") { // only AWS may set these
			out = append(out, types.Tag{Key: &key, Value: aws.String(tags[key])})
		}
	}
	return out
}
