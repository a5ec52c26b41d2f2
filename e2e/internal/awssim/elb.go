package awssim

import "cmp"

// classicBalancer is a Classic Load Balancer in a VPC.
type classicBalancer struct {
	Name      string            `xml:"LoadBalancerName"`
	DNSName   string            `xml:"DNSName"`
	Scheme    string            `xml:"Scheme"`
	VPCID     string            `xml:"VPCId"`
	Zones     []string          `xml:"AvailabilityZones>member"`
	SubnetIDs []string          `xml:"Subnets>member"`
	GroupIDs  []string          `xml:"SecurityGroups>member"`
	Listeners []classicListener `xml:"ListenerDescriptions>member"`

	tags []balancerTag
}

type classicListener struct {
	Protocol         string `xml:"Listener>Protocol"`
	Port             int    `xml:"Listener>LoadBalancerPort"`
	InstanceProtocol string `xml:"Listener>InstanceProtocol"`
	InstancePort     int    `xml:"Listener>InstancePort"`
}

func (c *Cloud) classicBalancer(name string) (*classicBalancer, error) {
	b := find(c.classicBalancers, func(b *classicBalancer) bool { return b.Name == name })
	if b == nil {
		return nil, refuse("LoadBalancerNotFound", "There is no ACTIVE Load Balancer named '%s'", name)
	}
	return b, nil
}

type createClassicResult struct {
	DNSName string `xml:"DNSName"`
}

func (c *Cloud) createClassicBalancer(p params) (*createClassicResult, error) {
	settings, err := c.parseBalancerSettings(p, p["LoadBalancerName"])
	if err != nil {
		return nil, err
	}
	listeners, err := parseClassicListeners(p)
	if err != nil {
		return nil, err
	}
	if _, err := c.classicBalancer(settings.name); err == nil {
		return nil, refuse("DuplicateLoadBalancerName", "A load balancer with the name '%s' exists", settings.name)
	}

	b := &classicBalancer{
		Name:      settings.name,
		DNSName:   dnsName(settings.name),
		Scheme:    settings.scheme,
		VPCID:     settings.vpc.ID,
		GroupIDs:  settings.groupIDs,
		Listeners: listeners,
		tags:      settings.tags,
	}
	// Unlike a Network Load Balancer, a classic one always has a group.
	if len(b.GroupIDs) == 0 {
		b.GroupIDs = []string{settings.vpc.defaultGroup.id}
	}
	for _, s := range settings.subnets {
		b.Zones = append(b.Zones, s.Zone)
		b.SubnetIDs = append(b.SubnetIDs, s.ID)
	}
	c.classicBalancers = append(c.classicBalancers, b)
	return &createClassicResult{b.DNSName}, nil
}

func parseClassicListeners(p params) ([]classicListener, error) {
	var listeners []classicListener
	for _, l := range p.structures("Listeners.member") {
		port, errPort := l.number("LoadBalancerPort")
		instancePort, errInstancePort := l.number("InstancePort")
		if err := cmp.Or(l.require("Protocol"), errPort, errInstancePort); err != nil {
			return nil, err
		}
		listeners = append(listeners, classicListener{
			Protocol:         l["Protocol"],
			Port:             port,
			InstanceProtocol: cmp.Or(l["InstanceProtocol"], l["Protocol"]),
			InstancePort:     instancePort,
		})
	}
	if len(listeners) == 0 {
		return nil, refuse("ValidationError", "At least one listener must be specified")
	}
	return listeners, nil
}

type describeClassicResult struct {
	Balancers  []*classicBalancer `xml:"LoadBalancerDescriptions>member"`
	NextMarker string             `xml:"NextMarker,omitempty"`
}

func (c *Cloud) describeClassicBalancers(p params) (*describeClassicResult, error) {
	balancers, err := namedOrAll(p.list("LoadBalancerNames.member"), c.classicBalancer, c.classicBalancers)
	if err != nil {
		return nil, err
	}
	balancers, nextMarker, err := page(p, balancerPaging, balancers)
	if err != nil {
		return nil, err
	}
	return &describeClassicResult{Balancers: balancers, NextMarker: nextMarker}, nil
}

type classicTagDescription struct {
	Name string        `xml:"LoadBalancerName"`
	Tags []balancerTag `xml:"Tags>member"`
}

type classicTagsResult struct {
	Descriptions []classicTagDescription `xml:"TagDescriptions>member"`
}

// describeClassicTags fails as a whole if one of the load balancers does not exist.
func (c *Cloud) describeClassicTags(p params) (*classicTagsResult, error) {
	names, err := describeTagsKeys(p, "LoadBalancerNames")
	if err != nil {
		return nil, err
	}
	balancers, err := findEach(names, c.classicBalancer)
	if err != nil {
		return nil, err
	}

	result := &classicTagsResult{}
	for _, b := range balancers {
		result.Descriptions = append(result.Descriptions, classicTagDescription{b.Name, b.tags})
	}
	return result, nil
}
