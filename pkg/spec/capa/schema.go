package capa

import (
	"cmp"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// The paths of the lists, below the cluster's spec.
const (
	primaryPath      = "controlPlaneLoadBalancer"
	secondaryPath    = "secondaryControlPlaneLoadBalancer"
	bastionPath      = "bastion.allowedCIDRBlocks"
	nodePortsPath    = "network.nodePortIngressRuleCidrBlocks"
	controlPlanePath = "network.additionalControlPlaneIngressRules"
	nodePath         = "network.additionalNodeIngressRules"
	endpointPath     = "endpointAccess.publicCIDRs"
)

// clusterSpec holds the fields that we read, from both kinds.
type clusterSpec struct {
	Primary   loadBalancer `json:"controlPlaneLoadBalancer"`
	Secondary loadBalancer `json:"secondaryControlPlaneLoadBalancer"`
	Endpoint  struct {
		Port int `json:"port"`
	} `json:"controlPlaneEndpoint"`
	EndpointAccess struct {
		Public *bool           `json:"public"`
		Ranges []document.Text `json:"publicCIDRs"`
	} `json:"endpointAccess"`
	Bastion struct {
		Enabled bool            `json:"enabled"`
		NoRules bool            `json:"disableIngressRules"`
		Ranges  []document.Text `json:"allowedCIDRBlocks"`
	} `json:"bastion"`
	Network struct {
		VPC struct {
			IPv6 *struct{} `json:"ipv6"`
		} `json:"vpc"`
		Subnets      []subnet                 `json:"subnets"`
		Overrides    map[string]document.Text `json:"securityGroupOverrides"`
		NodePorts    []document.Text          `json:"nodePortIngressRuleCidrBlocks"`
		ControlPlane []ingressRule            `json:"additionalControlPlaneIngressRules"`
		Node         []ingressRule            `json:"additionalNodeIngressRules"`
	} `json:"network"`
}

type subnet struct {
	Public bool          `json:"isPublic"`
	Zone   document.Text `json:"availabilityZone"`
}

type loadBalancer struct {
	Type             string        `json:"loadBalancerType"`
	Scheme           string        `json:"scheme"`
	PreserveClientIP bool          `json:"preserveClientIP"`
	Rules            []ingressRule `json:"ingressRules"`
	Listeners        []struct {
		Port int `json:"port"`
	} `json:"additionalListeners"`
}

type ingressRule struct {
	Protocol document.Text   `json:"protocol"`
	From     *int            `json:"fromPort"`
	To       *int            `json:"toPort"`
	IPv4     []document.Text `json:"cidrBlocks"`
	IPv6     []document.Text `json:"ipv6CidrBlocks"`
	Groups   []document.Text `json:"sourceSecurityGroupIds"`
	Roles    []document.Text `json:"sourceSecurityGroupRoles"`
	FromNAT  bool            `json:"natGatewaysIPsSource"`
}

type clusterStatus struct {
	Ready   bool `json:"ready"`
	Network struct {
		NATAddresses []string `json:"natGatewaysIPs"`
		Groups       map[string]struct {
			Rules []ingressRule `json:"ingressRule"`
		} `json:"securityGroups"`
	} `json:"networkStatus"`
}

func (c *cluster) decode() (err error) {
	c.in, err = clusterapi.DecodeSpec[clusterSpec](c.Object)
	return cmp.Or(err, c.checkKeys(), c.Object.DecodeStatus(&c.status))
}

// checkKeys refuses keys that the API server would drop. A list that is dropped leaves CAPA's open default in its place.
func (c *cluster) checkKeys() error {
	o := c.Object
	errs := []error{
		spec.CheckTop(o),
		spec.CheckSpelling(o, c.root, primaryPath, secondaryPath, "endpointAccess", "bastion", "network"),
		spec.CheckSpelling(o, c.field("bastion"), "enabled", "allowedCIDRBlocks", "disableIngressRules"),
		spec.CheckSpelling(o, c.field("network"), "vpc", "subnets", "securityGroupOverrides",
			"nodePortIngressRuleCidrBlocks", "additionalControlPlaneIngressRules", "additionalNodeIngressRules"),
		spec.CheckSpelling(o, c.field("network.vpc"), "ipv6"),
		spec.CheckKeys(o, c.field("network.securityGroupOverrides"), roles...),
		spec.CheckKeys(o, c.field("endpointAccess"), "public", "publicCIDRs", "private"),
		c.checkRuleKeys(controlPlanePath, c.in.Network.ControlPlane),
		c.checkRuleKeys(nodePath, c.in.Network.Node),
	}
	for _, lb := range c.balancers() {
		errs = append(errs,
			spec.CheckSpelling(o, c.field(lb.path), "ingressRules", "loadBalancerType", "scheme", "preserveClientIP"),
			c.checkRuleKeys(lb.path+".ingressRules", lb.Rules))
	}

	foreign, instead := []string{"endpointAccess"}, primaryPath+".ingressRules"
	if c.isEKS() {
		foreign, instead = []string{primaryPath, secondaryPath}, endpointPath
	}
	for _, key := range foreign {
		if o.Has(c.field(key)) {
			errs = append(errs, o.Errorf(c.field(key), "is not a field of %s; use %s", o.Kind, c.field(instead)))
		}
	}
	return cmp.Or(errs...)
}

func (c *cluster) checkRuleKeys(path string, rules []ingressRule) error {
	for i := range rules {
		err := spec.CheckKeys(c.Object, document.Index(c.field(path), i), "description", "protocol", "fromPort", "toPort",
			"cidrBlocks", "ipv6CidrBlocks", "sourceSecurityGroupIds", "sourceSecurityGroupRoles", "natGatewaysIPsSource")
		if err != nil {
			return err
		}
	}
	return nil
}
