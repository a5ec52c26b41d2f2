package awssim

import (
	"net/netip"
	"slices"
	"strings"
)

// group is a security group.
type group struct {
	id, name, description string
	vpc                   *vpc
	tags                  []tag
	rules                 []*rule
}

func (c *Cloud) group(id string) (*group, error) {
	g := find(c.groups, func(g *group) bool { return g.id == id })
	if g == nil {
		return nil, refuse("InvalidGroup.NotFound", "The security group '%s' does not exist", id)
	}
	return g, nil
}

// addGroup makes a group with the rule that every new group has, which lets all IPv4 traffic out.
func (c *Cloud) addGroup(v *vpc, name, description string, tags []tag) *group {
	g := &group{id: c.newID("sg"), name: name, description: description, vpc: v, tags: tags}
	c.groups = append(c.groups, g)
	c.addRule(g, &rule{egress: true, traffic: allTraffic, peer: peer{cidr: netip.MustParsePrefix("0.0.0.0/0")}})
	return g
}

type createGroupResult struct {
	Return bool   `xml:"return"`
	ID     string `xml:"groupId"`
	Tags   []tag  `xml:"tagSet>item"`
}

func (c *Cloud) createGroup(p params) (*createGroupResult, error) {
	// The account has no default VPC, so a group must name its own.
	if err := p.require("GroupName", "GroupDescription", "VpcId"); err != nil {
		return nil, err
	}
	v, err := c.vpc(p["VpcId"])
	if err != nil {
		return nil, err
	}
	name := p["GroupName"]
	if strings.HasPrefix(name, "sg-") {
		return nil, refuse("InvalidParameterValue", "Group names may not be in the format sg-*")
	}
	for _, other := range c.groups {
		if other.vpc == v && strings.EqualFold(other.name, name) {
			return nil, refuse("InvalidGroup.Duplicate", "The group '%s' already exists for VPC '%s'", name, v.ID)
		}
	}
	tags, err := ec2Tags(p, "security-group")
	if err != nil {
		return nil, err
	}

	g := c.addGroup(v, name, p["GroupDescription"], tags)
	return &createGroupResult{Return: true, ID: g.id, Tags: tags}, nil
}

var groupFilters = filters[*group]{
	fields: map[string]func(*group) []string{
		"group-id":   func(g *group) []string { return []string{g.id} },
		"group-name": func(g *group) []string { return []string{g.name} },
		"vpc-id":     func(g *group) []string { return []string{g.vpc.ID} },
	},
	tags: func(g *group) []tag { return g.tags },
}

type groupXML struct {
	OwnerID     string           `xml:"ownerId"`
	ID          string           `xml:"groupId"`
	Name        string           `xml:"groupName"`
	Description string           `xml:"groupDescription"`
	VPCID       string           `xml:"vpcId"`
	Ingress     []*permissionXML `xml:"ipPermissions>item"`
	Egress      []*permissionXML `xml:"ipPermissionsEgress>item"`
	Tags        []tag            `xml:"tagSet>item"`
}

func (g *group) toXML() groupXML {
	ingress, egress := permissionsOf(g.rules)
	return groupXML{
		OwnerID:     Account,
		ID:          g.id,
		Name:        g.name,
		Description: g.description,
		VPCID:       g.vpc.ID,
		Ingress:     ingress,
		Egress:      egress,
		Tags:        g.tags,
	}
}

type describeGroupsResult struct {
	Groups    []groupXML `xml:"securityGroupInfo>item"`
	NextToken string     `xml:"nextToken,omitempty"`
}

func (c *Cloud) describeGroups(p params) (*describeGroupsResult, error) {
	groups, err := namedOrAll(p.list("GroupId"), c.group, c.groups)
	if err != nil {
		return nil, err
	}
	groups, err = groupFilters.apply(p, groups)
	if err != nil {
		return nil, err
	}
	groups, nextToken, err := page(p, ec2Paging, groups)
	if err != nil {
		return nil, err
	}

	result := &describeGroupsResult{NextToken: nextToken}
	for _, g := range groups {
		result.Groups = append(result.Groups, g.toXML())
	}
	return result, nil
}

type deleteGroupResult struct {
	Return bool `xml:"return"`
}

// deleteGroup refuses a group that an instance carries, or that another group's rule names.
func (c *Cloud) deleteGroup(p params) (*deleteGroupResult, error) {
	g, err := c.group(p["GroupId"])
	if err != nil {
		return nil, err
	}
	carried := slices.ContainsFunc(c.instances, func(in *instance) bool {
		return slices.ContainsFunc(in.Groups, func(ref groupRef) bool { return ref.ID == g.id })
	})
	named := slices.ContainsFunc(c.allRules(), func(r *rule) bool { return r.peer.groupID == g.id && !slices.Contains(g.rules, r) })
	if carried || named {
		return nil, refuse("DependencyViolation", "resource %s has a dependent object", g.id)
	}
	c.groups = slices.DeleteFunc(c.groups, func(other *group) bool { return other == g })
	return &deleteGroupResult{Return: true}, nil
}
