package capo

import (
	"cmp"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

// clusterSpec holds the fields that we read, from both API versions.
type clusterSpec struct {
	Groups *struct {
		AllNodesV1   []securityRule `json:"allNodesSecurityGroupRules"`
		AllNodesV2   []securityRule `json:"clusterNodesSecurityGroupRules"`
		ControlPlane []securityRule `json:"controlPlaneNodesSecurityGroupRules"`
		Worker       []securityRule `json:"workerNodesSecurityGroupRules"`
	} `json:"managedSecurityGroups"`
	NoPortSecurityV1 bool `json:"disablePortSecurity"`
	Network          struct {
		PortSecurity *bool `json:"enablePortSecurity"`
	} `json:"managedNetwork"`
	BalancerV1 *loadBalancer `json:"apiServerLoadBalancer"`
	PortV1     int           `json:"apiServerPort"`
	APIServer  struct {
		Balancer *loadBalancer `json:"managedLoadBalancer"`
		Port     int           `json:"port"`
	} `json:"apiServer"`
	ControlPlaneEndpoint struct {
		Port int `json:"port"`
	} `json:"controlPlaneEndpoint"`
	Bastion *struct {
		Enabled *bool `json:"enabled"`
	} `json:"bastion"`
	IdentityRef struct {
		Region document.Text `json:"region"`
	} `json:"identityRef"`
}

type loadBalancer struct {
	Enabled         *bool           `json:"enabled"`
	AllowedCIDRs    []document.Text `json:"allowedCIDRs"`
	AdditionalPorts []int           `json:"additionalPorts"`
	Provider        string          `json:"provider"`
}

type securityRule struct {
	Name                document.Text `json:"name"`
	Description         document.Text `json:"description"`
	Direction           string        `json:"direction"`
	EtherType           string        `json:"etherType"`
	Protocol            document.Text `json:"protocol"`
	PortRangeMin        *int          `json:"portRangeMin"`
	PortRangeMax        *int          `json:"portRangeMax"`
	RemoteIPPrefix      document.Text `json:"remoteIPPrefix"`
	RemoteGroupID       document.Text `json:"remoteGroupID"`
	RemoteManagedGroups []string      `json:"remoteManagedGroups"`
}

type clusterStatus struct {
	BalancerV1   resource `json:"apiServerLoadBalancer"`
	BalancerV2   resource `json:"apiServerManagedLoadBalancer"`
	ControlPlane resource `json:"controlPlaneSecurityGroup"`
	Worker       resource `json:"workerSecurityGroup"`
	BastionGroup resource `json:"bastionSecurityGroup"`
	Network      struct {
		Subnets []struct {
			CIDR string `json:"cidr"`
		} `json:"subnets"`
	} `json:"network"`
	Router struct {
		IPs []string `json:"ips"`
	} `json:"router"`
	Bastion struct {
		IP         string `json:"ip"`
		FloatingIP string `json:"floatingIP"`
	} `json:"bastion"`
}

type resource struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// paths holds the fields whose paths differ between the API versions, and between a cluster and a template.
type paths struct{ root, groups, allNodes, balancer, port, portSecurity string }

func pathsOf(o *document.Object, version string) paths {
	root := clusterapi.SpecPath(o)
	p := paths{root: root, groups: root + ".managedSecurityGroups"}
	if version == "v1beta1" {
		p.allNodes = p.groups + ".allNodesSecurityGroupRules"
		p.balancer = root + ".apiServerLoadBalancer"
		p.port = root + ".apiServerPort"
		p.portSecurity = root + ".disablePortSecurity"
		return p
	}
	p.allNodes = p.groups + ".clusterNodesSecurityGroupRules"
	p.balancer = root + ".apiServer.managedLoadBalancer"
	p.port = root + ".apiServer.port"
	p.portSecurity = root + ".managedNetwork.enablePortSecurity"
	return p
}

func enabled(flag *bool) bool { return flag == nil || *flag }

// checkSpelling refuses keys that the API server would drop. With CAPO a dropped key opens the firewall: an empty
// list and a rule with no source both admit everyone.
func checkSpelling(o *document.Object, own paths) error {
	for _, version := range versions {
		other := pathsOf(o, version)
		for _, pair := range [][2]string{{other.allNodes, own.allNodes}, {other.balancer, own.balancer}, {other.port, own.port}} {
			if other != own && o.Has(pair[0]) {
				return o.Errorf(pair[0], "is not a field of %s; use %s", o.Version(), pair[1])
			}
		}
	}
	return cmp.Or(spec.CheckTop(o),
		spec.CheckSpelling(o, own.root, "managedSecurityGroups", "apiServerLoadBalancer", "apiServer", "bastion"),
		spec.CheckSpelling(o, own.root+".apiServer", "managedLoadBalancer"),
		spec.CheckSpelling(o, own.balancer, "allowedCIDRs", "additionalPorts", "provider", "enabled"),
		spec.CheckKeys(o, own.groups, own.allNodes[len(own.groups)+1:], "controlPlaneNodesSecurityGroupRules",
			"workerNodesSecurityGroupRules", "allowAllInClusterTraffic"))
}
