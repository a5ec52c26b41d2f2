package capz

import (
	"cmp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

const unmanagedVnet = "in a vnet that CAPZ does not manage"

// network is the cluster's vnet, as far as the spec tells.
type network struct {
	resourceGroup string
	// vnet names it for a query. known means that CAPZ has copied its ID, tags and addresses into the spec.
	vnet  string
	known bool
	// ownedTag has the value "owned" on what CAPZ manages for this cluster.
	ownedTag  string
	addresses rule.Set
	// outbound holds what may give the nodes their public addresses. It is nil if they reach the API privately.
	outbound []rule.Source
}

func (c *cluster) readNetwork(s clusterSpec, ownerName string) {
	vnet := s.NetworkSpec.Vnet
	n := network{known: vnet.ID != "", ownedTag: ownedTagPrefix + ownerName}
	n.resourceGroup = cmp.Or(string(vnet.ResourceGroup), string(s.ResourceGroup), c.Name)
	n.vnet = nsg.Resource(n.resourceGroup, "virtualNetworks", cmp.Or(string(vnet.Name), c.Name+"-vnet"))

	ranges := slices.Clone(vnet.Ranges)
	outbound := []string{n.vnet}
	clusterGroup := cmp.Or(string(s.ResourceGroup), c.Name)
	for _, subnet := range s.NetworkSpec.Subnets {
		ranges = append(ranges, subnet.Ranges...)
		if name := string(subnet.Gateway.Name); name != "" {
			outbound = append(outbound, nsg.Resource(clusterGroup, "natGateways", name))
		}
	}
	// CAPZ gives IPv6 subnets an outbound load balancer, whether or not the spec names one.
	if lb := s.NetworkSpec.NodeOutboundLB; lb != nil || strings.Contains(strings.Join(ranges, ""), ":") {
		name := cmp.Or(string(cmp.Or(lb, &named{}).Name), c.Name)
		outbound = append(outbound, nsg.Resource(clusterGroup, "loadBalancers", name))
	}
	n.addresses = rule.LiveSet(ranges...)
	if s.NetworkSpec.APIServerLB.Type != "Internal" {
		for _, id := range outbound {
			n.outbound = append(n.outbound, rule.Source{Kind: rule.Outbound, ID: id})
		}
	}
	c.network = n
}

// hosts returns the addresses that the cluster's hosts may have.
func (n *network) hosts(s *cloud.Snapshot) rule.Set {
	if live := s.Networks[n.vnet]; live != nil {
		return rule.Union(n.addresses, live.Addresses)
	}
	return n.addresses
}

// judgeNetwork tells from the live vnet whether CAPZ manages it, which a manifest in git does not show. If the vnet could
// not be read, the groups' own tags are evidence enough to write them.
func (c *cluster) judgeNetwork(s *cloud.Snapshot, l *spec.Layout) {
	n := &c.network
	l.Nodes = n.outbound
	if n.known {
		return
	}
	if live := s.Networks[n.vnet]; live != nil && live.Tags[n.ownedTag] != "owned" {
		l.Unmanaged = unmanagedVnet
	}
	if err := s.Unread[n.vnet]; err != nil {
		l.Unverified("the vnet", err)
		for _, claim := range l.Claims {
			if claim.Target.Tags[n.ownedTag] != "owned" {
				l.MaybeUnmanaged = append(l.MaybeUnmanaged, claim.Target.ID)
			}
		}
	}
}

// mayCutNodesOff reports an API that the nodes may not reach, if they reach it from their outbound address.
func (c *cluster) mayCutNodesOff(before spec.Baseline) []finding.Finding {
	if c.network.outbound == nil {
		return nil
	}
	return spec.MayCutNodesOff(c.Intent, before, "the nodes reach the API from their NAT gateway's public address; make sure that it is listed")
}

// Ties takes a group with CAPZ's tag for the cluster, or with a name that CAPZ derives from the cluster's.
func (c *cluster) Ties(t *rule.Target) bool {
	derived := strings.EqualFold(t.Name, c.Alias+"-controlplane-nsg") || strings.EqualFold(t.Name, c.Alias+"-node-nsg")
	return derived || t.Tags[c.network.ownedTag] == "owned"
}
