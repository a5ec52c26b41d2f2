package kops

import (
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// nodesComeFromOutside reports whether the nodes reach the API from public addresses. They do if kOps points the API's
// internal name at a public load balancer. With no DNS records, they are given its private addresses.
func (c *aws) nodesComeFromOutside() bool {
	b := c.balancer()
	hasRecords := c.network.Topology.DNS != "None" && !strings.HasSuffix(c.Name, ".k8s.local")
	return (b.ForInternalV2 || b.ForInternalV3) && b.Type != "Internal" && hasRecords
}

// addNodeAddresses tells the lockout guard where the nodes come from: their own addresses, and the VPC's NAT gateways.
func (l *awsLayout) addNodeAddresses() {
	if !l.nodesComeFromOutside() {
		return
	}
	l.Nodes = []rule.Source{{Kind: rule.Outbound, ID: l.masters[0].Network}}
	var own []rule.Set
	for _, host := range l.hosts {
		if roleOfInstance(host) == node {
			own = append(own, host.Public)
		}
	}
	l.NodeAddresses = rule.Union(own...)
}

// Predict reports an API list that may leave out the addresses of the nodes, which only the cloud knows.
func (c *aws) Predict(before spec.Baseline) ([]*rule.Target, []finding.Finding) {
	if !c.nodesComeFromOutside() {
		return before.Targets, nil
	}
	return before.Targets, spec.MayCutNodesOff(c.Intent, before,
		"with useForInternalApi, the nodes reach the API from their public or NAT addresses; make sure that those are listed")
}
