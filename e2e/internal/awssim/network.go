package awssim

import (
	"cmp"
	"net/netip"
)

type vpc struct {
	ID      string       `xml:"vpcId"`
	OwnerID string       `xml:"ownerId"`
	State   string       `xml:"state"`
	CIDR    netip.Prefix `xml:"cidrBlock"`
	Tags    []tag        `xml:"tagSet>item"`

	defaultGroup *group
}

type subnet struct {
	ID      string       `xml:"subnetId"`
	OwnerID string       `xml:"ownerId"`
	State   string       `xml:"state"`
	VPCID   string       `xml:"vpcId"`
	CIDR    netip.Prefix `xml:"cidrBlock"`
	Zone    string       `xml:"availabilityZone"`
	Tags    []tag        `xml:"tagSet>item"`

	vpc *vpc
}

func (c *Cloud) vpc(id string) (*vpc, error) {
	v := find(c.vpcs, func(v *vpc) bool { return v.ID == id })
	if v == nil {
		return nil, refuse("InvalidVpcID.NotFound", "The vpc ID '%s' does not exist", id)
	}
	return v, nil
}

func (c *Cloud) subnet(id string) (*subnet, error) {
	s := find(c.subnets, func(s *subnet) bool { return s.ID == id })
	if s == nil {
		return nil, refuse("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", id)
	}
	return s, nil
}

// isNetworkSize reports whether a VPC or a subnet can have the range.
func isNetworkSize(cidr netip.Prefix) bool {
	return cidr.Addr().Is4() && cidr.Bits() >= 16 && cidr.Bits() <= 28
}

type createVPCResult struct {
	VPC *vpc `xml:"vpc"`
}

func (c *Cloud) createVPC(p params) (*createVPCResult, error) {
	cidr, err := p.cidr("CidrBlock")
	if err != nil {
		return nil, err
	}
	if !isNetworkSize(cidr) {
		return nil, refuse("InvalidVpc.Range", "The CIDR '%s' is invalid.", cidr)
	}
	tags, err := ec2Tags(p, "vpc")
	if err != nil {
		return nil, err
	}

	v := &vpc{ID: c.newID("vpc"), OwnerID: Account, State: "available", CIDR: cidr, Tags: tags}
	c.vpcs = append(c.vpcs, v)

	// Every VPC has a default group, which lets in all traffic from its own members.
	v.defaultGroup = c.addGroup(v, "default", "default VPC security group", nil)
	c.addRule(v.defaultGroup, &rule{traffic: allTraffic, peer: peer{groupID: v.defaultGroup.id}})
	return &createVPCResult{v}, nil
}

type createSubnetResult struct {
	Subnet *subnet `xml:"subnet"`
}

func (c *Cloud) createSubnet(p params) (*createSubnetResult, error) {
	v, err := c.vpc(p["VpcId"])
	if err != nil {
		return nil, err
	}
	cidr, err := p.cidr("CidrBlock")
	if err != nil {
		return nil, err
	}
	if !isNetworkSize(cidr) || !v.CIDR.Contains(cidr.Addr()) || cidr.Bits() < v.CIDR.Bits() {
		return nil, refuse("InvalidSubnet.Range", "The CIDR '%s' is invalid.", cidr)
	}
	for _, other := range c.subnets {
		if other.vpc == v && other.CIDR.Overlaps(cidr) {
			return nil, refuse("InvalidSubnet.Conflict", "The CIDR '%s' conflicts with another subnet", cidr)
		}
	}
	tags, err := ec2Tags(p, "subnet")
	if err != nil {
		return nil, err
	}

	s := &subnet{
		ID:      c.newID("subnet"),
		OwnerID: Account,
		State:   "available",
		VPCID:   v.ID,
		CIDR:    cidr,
		Zone:    cmp.Or(p["AvailabilityZone"], Region+"a"),
		Tags:    tags,
		vpc:     v,
	}
	c.subnets = append(c.subnets, s)
	return &createSubnetResult{s}, nil
}
