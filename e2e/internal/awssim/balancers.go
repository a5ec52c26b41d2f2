package awssim

import (
	"cmp"
	"fmt"
	"regexp"
)

// This file holds what both versions of Elastic Load Balancing have in common.

// maxBalancersPerCall is how many load balancers one call can name.
const maxBalancersPerCall = 20

// A name has at most 32 letters, digits and hyphens, and neither starts nor ends with a hyphen.
var validBalancerName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,30}[a-zA-Z0-9])?$`)

// balancerSettings are the parameters of CreateLoadBalancer that both versions share.
type balancerSettings struct {
	name, scheme string
	vpc          *vpc
	subnets      []*subnet
	groupIDs     []string
	tags         []balancerTag
}

// parseBalancerSettings reads and checks the settings. The name is passed in, since its parameter differs by version.
func (c *Cloud) parseBalancerSettings(p params, name string) (*balancerSettings, error) {
	if !validBalancerName.MatchString(name) {
		return nil, refuse("ValidationError", "The load balancer name '%s' is not valid", name)
	}
	scheme := cmp.Or(p["Scheme"], "internet-facing")
	if scheme != "internet-facing" && scheme != "internal" {
		return nil, refuse("InvalidScheme", "The scheme '%s' is not valid", scheme)
	}
	subnets, err := c.balancerSubnets(p.list("Subnets.member"))
	if err != nil {
		return nil, err
	}
	v := subnets[0].vpc
	groupIDs := p.list("SecurityGroups.member")
	if err := c.checkBalancerGroups(groupIDs, v.ID); err != nil {
		return nil, err
	}
	tags, err := balancerTags(p)
	if err != nil {
		return nil, err
	}
	return &balancerSettings{name: name, scheme: scheme, vpc: v, subnets: subnets, groupIDs: groupIDs, tags: tags}, nil
}

// balancerSubnets returns at least one subnet. They are all in one VPC, and each is in a zone of its own.
func (c *Cloud) balancerSubnets(ids []string) ([]*subnet, error) {
	if len(ids) == 0 {
		return nil, refuse("ValidationError", "At least one subnet must be specified")
	}
	subnets, err := findEach(ids, c.subnet)
	if err != nil {
		return nil, refuse("SubnetNotFound", "One or more of the subnets %v do not exist", ids)
	}
	zones := map[string]bool{}
	for _, s := range subnets {
		if s.vpc != subnets[0].vpc || zones[s.Zone] {
			return nil, refuse("InvalidConfigurationRequest", "The subnets must be in one VPC and in different zones")
		}
		zones[s.Zone] = true
	}
	return subnets, nil
}

func (c *Cloud) checkBalancerGroups(ids []string, vpcID string) error {
	for _, id := range ids {
		g, err := c.group(id)
		if err != nil {
			return refuse("InvalidSecurityGroup", "The security group '%s' does not exist", id)
		}
		if g.vpc.ID != vpcID {
			return refuse("InvalidConfigurationRequest", "The security group '%s' is not in the VPC '%s'", id, vpcID)
		}
	}
	return nil
}

// describeTagsKeys returns the list parameter of DescribeTags, which must name from 1 to 20 load balancers.
func describeTagsKeys(p params, name string) ([]string, error) {
	keys := p.list(name + ".member")
	if len(keys) == 0 || len(keys) > maxBalancersPerCall {
		return nil, refuse("ValidationError", "%s must have from 1 to %d members", name, maxBalancersPerCall)
	}
	return keys, nil
}

// dnsName returns a name in the reserved domain .invalid, so that no test can reach a real host by it.
func dnsName(balancerName string) string {
	return fmt.Sprintf("%s.%s.elb.invalid", balancerName, Region)
}
