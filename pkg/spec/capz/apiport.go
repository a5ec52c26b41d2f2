package capz

import (
	"slices"
	"strconv"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

const (
	apiRuleName = "allow_apiserver"
	// otherPortAdvice is for a file in which some rule may be for the API's real port.
	otherPortAdvice = "list a rule for port 6443; " +
		"if the API is on another port, pass its Cluster too or name its rule " + apiRuleName
)

// findAPIPort sets the API's port. CAPZ takes it from the owning Cluster, which the webhook never sees. Without that
// object, the endpoint and the control plane's rules are the evidence.
func (c *cluster) findAPIPort(owner clusterapi.Owner, endpoint int, field string, rules []securityRule) {
	const usual = clusterapi.DefaultAPIPort
	var ports []int
	named := 0
	for _, in := range rules {
		port, err := strconv.Atoi(string(in.DestinationPorts))
		if err != nil || port == 22 || port < 0 || port > 65535 {
			continue
		}
		ports = append(ports, port)
		if in.Name == apiRuleName {
			named = port
		}
	}

	c.apiPort = owner.Port(endpoint)
	switch {
	case owner.Found || slices.Contains(ports, c.apiPort) && c.apiPort != 0:
	case slices.Contains(ports, usual):
		// Recent releases let the load balancer listen on another port than the hosts do.
		if endpoint != 0 {
			c.reportUnsurePort(field, endpoint)
		}
		c.apiPort = usual
	case endpoint != 0:
	case named != 0:
		c.apiPort = named
	default:
		c.apiPort = usual
		// Any of the ports may be the API's. A file can be given its Cluster, and an admission review cannot.
		c.otherPorts = ports
		if c.apiPortUnsure() {
			c.reportUnsurePort(field, usual)
		}
	}
}

// apiPortUnsure reports whether apiPort is a guess that the user has no way to settle.
func (c *cluster) apiPortUnsure() bool {
	return len(c.otherPorts) > 0 && c.Object.Place == document.APIServer
}

// PossibleAPIPorts tells a review which ports of the control plane's group may be the API's in place of apiPort.
func (c *cluster) PossibleAPIPorts() (target string, ports []plan.Port) {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(c.otherPorts))) {
		ports = append(ports, plan.Port{Traffic: rule.TCPPort(port), List: plan.API})
	}
	return c.controlPlaneGroup, ports
}

func (c *cluster) reportUnsurePort(field string, port int) {
	c.Report(finding.Unverified, field,
		"no rule is for port %d; if that is the Cluster's apiServerPort, CAPZ opens the API to everyone", port)
}
