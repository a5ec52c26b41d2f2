package capz

import (
	"slices"
	"strconv"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

const apiRuleName = "allow_apiserver"

// findAPIPort sets the API's port. CAPZ takes it from the owning Cluster, which the webhook never sees. Without that
// object, the endpoint and the control plane's rules are the evidence.
func (c *cluster) findAPIPort(owner clusterapi.Owner, endpoint int, field string, rules []securityRule) {
	const usual = clusterapi.DefaultAPIPort
	var ports []int
	named := 0
	for _, in := range rules {
		port, err := strconv.Atoi(string(in.DestinationPorts))
		if err != nil || port == 22 {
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
		if len(ports) > 0 && c.Object.Place == document.APIServer {
			c.apiPortUnsure = true
			c.reportUnsurePort(field, usual)
		}
	}
}

func (c *cluster) reportUnsurePort(field string, port int) {
	c.Report(finding.Unverified, field,
		"no rule is for port %d; if that is the Cluster's apiServerPort, CAPZ opens the API to everyone", port)
}
