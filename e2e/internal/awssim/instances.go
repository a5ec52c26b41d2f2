package awssim

import "cmp"

type instanceState struct {
	Code int    `xml:"code"`
	Name string `xml:"name"`
}

// An instance is pending or shutting down only in the reply to the call that starts or ends it.
var (
	pending      = instanceState{0, "pending"}
	running      = instanceState{16, "running"}
	shuttingDown = instanceState{32, "shutting-down"}
	terminated   = instanceState{48, "terminated"}
)

type instance struct {
	ID         string             `xml:"instanceId"`
	ImageID    string             `xml:"imageId"`
	Type       string             `xml:"instanceType"`
	State      instanceState      `xml:"instanceState"`
	Zone       string             `xml:"placement>availabilityZone"`
	SubnetID   string             `xml:"subnetId,omitempty"`
	VPCID      string             `xml:"vpcId,omitempty"`
	Groups     []groupRef         `xml:"groupSet>item"`
	Interfaces []networkInterface `xml:"networkInterfaceSet>item"`
	Tags       []tag              `xml:"tagSet>item"`

	reservationID string
}

type groupRef struct {
	ID   string `xml:"groupId"`
	Name string `xml:"groupName"`
}

type networkInterface struct {
	ID          string     `xml:"networkInterfaceId"`
	OwnerID     string     `xml:"ownerId"`
	Status      string     `xml:"status"`
	SubnetID    string     `xml:"subnetId"`
	VPCID       string     `xml:"vpcId"`
	Groups      []groupRef `xml:"groupSet>item"`
	DeviceIndex int        `xml:"attachment>deviceIndex"`
}

// reservation holds the instances that one call started.
type reservation struct {
	ID        string     `xml:"reservationId"`
	OwnerID   string     `xml:"ownerId"`
	Instances []instance `xml:"instancesSet>item"`
}

func (c *Cloud) instance(id string) (*instance, error) {
	i := find(c.instances, func(i *instance) bool { return i.ID == id })
	if i == nil {
		return nil, refuse("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
	}
	return i, nil
}

func (c *Cloud) runInstances(p params) (*reservation, error) {
	// The account has no default VPC, so an instance must name its subnet.
	if err := p.require("ImageId", "SubnetId"); err != nil {
		return nil, err
	}
	count, err := instanceCount(p)
	if err != nil {
		return nil, err
	}
	s, err := c.subnet(p["SubnetId"])
	if err != nil {
		return nil, err
	}
	groups, err := c.instanceGroups(p.list("SecurityGroupId"), s)
	if err != nil {
		return nil, err
	}
	tags, err := ec2Tags(p, "instance")
	if err != nil {
		return nil, err
	}

	result := &reservation{ID: c.newID("r"), OwnerID: Account}
	for range count {
		primary := networkInterface{
			ID:       c.newID("eni"),
			OwnerID:  Account,
			Status:   "in-use",
			SubnetID: s.ID,
			VPCID:    s.VPCID,
			Groups:   groups,
		}
		i := &instance{
			ID:            c.newID("i"),
			ImageID:       p["ImageId"],
			Type:          cmp.Or(p["InstanceType"], "m1.small"),
			State:         pending,
			Zone:          s.Zone,
			SubnetID:      s.ID,
			VPCID:         s.VPCID,
			Groups:        groups,
			Interfaces:    []networkInterface{primary},
			Tags:          tags,
			reservationID: result.ID,
		}
		result.Instances = append(result.Instances, *i)

		i.State = running
		c.instances = append(c.instances, i)
	}
	return result, nil
}

// instanceCount returns the most instances that a call asks for, since the simulator never runs out of capacity.
func instanceCount(p params) (int, error) {
	least, errLeast := p.number("MinCount")
	most, errMost := p.number("MaxCount")
	if err := cmp.Or(errLeast, errMost); err != nil {
		return 0, err
	}
	if least < 1 || most < least {
		return 0, refuse("InvalidParameterValue", "MinCount must be from 1 to MaxCount")
	}
	return most, nil
}

// instanceGroups returns the groups of a new instance. One that names none gets the default group of its VPC.
func (c *Cloud) instanceGroups(ids []string, s *subnet) ([]groupRef, error) {
	groups, err := namedOrAll(ids, c.group, []*group{s.vpc.defaultGroup})
	if err != nil {
		return nil, err
	}
	var refs []groupRef
	for _, g := range groups {
		if g.vpc != s.vpc {
			return nil, refuse("InvalidParameter", "Group %s and subnet %s are in different VPCs", g.id, s.ID)
		}
		refs = append(refs, groupRef{g.id, g.name})
	}
	return refs, nil
}

type stateChange struct {
	ID       string        `xml:"instanceId"`
	Current  instanceState `xml:"currentState"`
	Previous instanceState `xml:"previousState"`
}

type terminateResult struct {
	Changes []stateChange `xml:"instancesSet>item"`
}

// terminateInstances leaves the instances visible with their tags, as EC2 does for about an hour. They lose their
// network interfaces, and with them their groups, subnet and VPC.
func (c *Cloud) terminateInstances(p params) (*terminateResult, error) {
	if err := p.require("InstanceId.1"); err != nil {
		return nil, err
	}
	instances, err := findEach(p.list("InstanceId"), c.instance)
	if err != nil {
		return nil, err
	}

	result := &terminateResult{}
	for _, i := range instances {
		change := stateChange{ID: i.ID, Previous: i.State, Current: shuttingDown}
		if i.State == terminated {
			change.Current = terminated
		}
		result.Changes = append(result.Changes, change)

		i.State = terminated
		i.Interfaces = nil
		i.Groups = nil
		i.SubnetID = ""
		i.VPCID = ""
	}
	return result, nil
}

var instanceFilters = filters[*instance]{
	fields: map[string]func(*instance) []string{
		"instance-state-name": func(i *instance) []string { return []string{i.State.Name} },
		"instance.group-id":   (*instance).groupIDs,
		"instance.group-name": (*instance).groupNames,
		"vpc-id":              func(i *instance) []string { return []string{i.VPCID} },
	},
	tags: func(i *instance) []tag { return i.Tags },
}

func (i *instance) groupIDs() []string {
	var ids []string
	for _, g := range i.Groups {
		ids = append(ids, g.ID)
	}
	return ids
}

func (i *instance) groupNames() []string {
	var names []string
	for _, g := range i.Groups {
		names = append(names, g.Name)
	}
	return names
}

type describeInstancesResult struct {
	Reservations []*reservation `xml:"reservationSet>item"`
	NextToken    string         `xml:"nextToken,omitempty"`
}

func (c *Cloud) describeInstances(p params) (*describeInstancesResult, error) {
	instances, err := namedOrAll(p.list("InstanceId"), c.instance, c.instances)
	if err != nil {
		return nil, err
	}
	instances, err = instanceFilters.apply(p, instances)
	if err != nil {
		return nil, err
	}
	instances, nextToken, err := page(p, ec2Paging, instances)
	if err != nil {
		return nil, err
	}

	result := &describeInstancesResult{NextToken: nextToken}
	for _, i := range instances {
		r := find(result.Reservations, func(r *reservation) bool { return r.ID == i.reservationID })
		if r == nil {
			r = &reservation{ID: i.reservationID, OwnerID: Account}
			result.Reservations = append(result.Reservations, r)
		}
		r.Instances = append(r.Instances, *i)
	}
	return result, nil
}
