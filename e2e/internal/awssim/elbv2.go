package awssim

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// balancer is a Network Load Balancer. The other types of ELBv2 are not simulated.
type balancer struct {
	ARN      string         `xml:"LoadBalancerArn"`
	Name     string         `xml:"LoadBalancerName"`
	DNSName  string         `xml:"DNSName"`
	Type     string         `xml:"Type"`
	Scheme   string         `xml:"Scheme"`
	State    string         `xml:"State>Code"`
	VPCID    string         `xml:"VpcId"`
	Zones    []balancerZone `xml:"AvailabilityZones>member"`
	GroupIDs []string       `xml:"SecurityGroups>member"`

	createdWith *balancerSettings
}

type balancerZone struct {
	Name     string `xml:"ZoneName"`
	SubnetID string `xml:"SubnetId"`
}

func (c *Cloud) balancerByARN(arn string) (*balancer, error) {
	b := find(c.balancers, func(b *balancer) bool { return b.ARN == arn })
	if b == nil {
		return nil, refuse("LoadBalancerNotFound", "Load balancer '%s' not found", arn)
	}
	return b, nil
}

func (c *Cloud) balancerByName(name string) (*balancer, error) {
	b := find(c.balancers, func(b *balancer) bool { return b.Name == name })
	if b == nil {
		return nil, refuse("LoadBalancerNotFound", "Load balancer '%s' not found", name)
	}
	return b, nil
}

type balancersResult struct {
	Balancers  []*balancer `xml:"LoadBalancers>member"`
	NextMarker string      `xml:"NextMarker,omitempty"`
}

func (c *Cloud) createBalancer(p params) (*balancersResult, error) {
	if p["Type"] != "network" {
		return nil, refuse("ValidationError", "The simulator has only load balancers of the type 'network'")
	}
	if strings.HasPrefix(p["Name"], "internal-") {
		return nil, refuse("ValidationError", "The load balancer name '%s' cannot begin with 'internal-'", p["Name"])
	}
	settings, err := c.parseBalancerSettings(p, p["Name"])
	if err != nil {
		return nil, err
	}

	// The call is idempotent: with the same settings, it returns the load balancer that is already there.
	if existing, err := c.balancerByName(settings.name); err == nil {
		if !reflect.DeepEqual(existing.createdWith, settings) {
			return nil, refuse("DuplicateLoadBalancerName", "A load balancer with the name '%s' exists", settings.name)
		}
		return &balancersResult{Balancers: []*balancer{existing}}, nil
	}

	c.lastID++
	b := &balancer{
		ARN: fmt.Sprintf("arn:aws:elasticloadbalancing:%s:%s:loadbalancer/net/%s/%016x",
			Region, Account, settings.name, c.lastID),
		Name:        settings.name,
		DNSName:     dnsName(settings.name),
		Type:        "network",
		Scheme:      settings.scheme,
		State:       "active",
		VPCID:       settings.vpc.ID,
		GroupIDs:    settings.groupIDs,
		createdWith: settings,
	}
	for _, s := range settings.subnets {
		b.Zones = append(b.Zones, balancerZone{Name: s.Zone, SubnetID: s.ID})
	}
	c.balancers = append(c.balancers, b)
	return &balancersResult{Balancers: []*balancer{b}}, nil
}

type deleteBalancerResult struct{}

// deleteBalancer succeeds also if the load balancer does not exist.
func (c *Cloud) deleteBalancer(p params) (*deleteBalancerResult, error) {
	c.balancers = slices.DeleteFunc(c.balancers, func(b *balancer) bool { return b.ARN == p["LoadBalancerArn"] })
	return &deleteBalancerResult{}, nil
}

type setGroupsResult struct {
	GroupIDs []string `xml:"SecurityGroupIds>member"`
}

// setBalancerGroups replaces the groups. A Network Load Balancer that was created without any can never have one.
func (c *Cloud) setBalancerGroups(p params) (*setGroupsResult, error) {
	b, err := c.balancerByARN(p["LoadBalancerArn"])
	if err != nil {
		return nil, err
	}
	if len(b.createdWith.groupIDs) == 0 {
		return nil, refuse("InvalidConfigurationRequest", "The load balancer was created without security groups")
	}
	ids := p.list("SecurityGroups.member")
	if len(ids) == 0 {
		return nil, refuse("ValidationError", "At least one security group must be specified")
	}
	if err := c.checkBalancerGroups(ids, b.VPCID); err != nil {
		return nil, err
	}

	b.GroupIDs = ids
	return &setGroupsResult{ids}, nil
}

func (c *Cloud) describeBalancers(p params) (*balancersResult, error) {
	balancers, err := c.balancersToDescribe(p.list("LoadBalancerArns.member"), p.list("Names.member"))
	if err != nil {
		return nil, err
	}
	balancers, nextMarker, err := page(p, balancerPaging, balancers)
	if err != nil {
		return nil, err
	}
	return &balancersResult{Balancers: balancers, NextMarker: nextMarker}, nil
}

func (c *Cloud) balancersToDescribe(arns, names []string) ([]*balancer, error) {
	switch {
	case len(arns) > 0 && len(names) > 0:
		return nil, refuse("ValidationError", "Load balancer names and ARNs cannot be specified at the same time")
	case len(arns) > maxBalancersPerCall:
		return nil, refuse("ValidationError", "LoadBalancerArns must have at most %d members", maxBalancersPerCall)
	case len(arns) > 0:
		return findEach(arns, c.balancerByARN)
	default:
		return namedOrAll(names, c.balancerByName, c.balancers)
	}
}

type tagDescription struct {
	ARN  string        `xml:"ResourceArn"`
	Tags []balancerTag `xml:"Tags>member"`
}

type balancerTagsResult struct {
	Descriptions []tagDescription `xml:"TagDescriptions>member"`
}

// describeBalancerTags fails as a whole if one of the load balancers does not exist.
func (c *Cloud) describeBalancerTags(p params) (*balancerTagsResult, error) {
	arns, err := describeTagsKeys(p, "ResourceArns")
	if err != nil {
		return nil, err
	}
	balancers, err := findEach(arns, c.balancerByARN)
	if err != nil {
		return nil, err
	}

	result := &balancerTagsResult{}
	for _, b := range balancers {
		result.Descriptions = append(result.Descriptions, tagDescription{b.ARN, b.createdWith.tags})
	}
	return result, nil
}
