package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/azuresim"
)

const (
	capzOwnerTag = "sigs.k8s.io_cluster-api-provider-azure_cluster_prod"
	// outboundAddress is where the traffic of the cluster's nodes seems to come from.
	outboundAddress = "203.0.113.250"
	outboundRange   = outboundAddress + "/32"
)

// addResource makes a resource in the cluster's resource group, and returns a reference to it.
func (a *azure) addResource(kind, name string, tags, properties object) object {
	return object{"id": a.Add(azuresim.Resource{
		Subscription:  "sub-123",
		ResourceGroup: "prod",
		Kind:          kind,
		Name:          name,
		Tags:          tags,
		Properties:    properties,
	})}
}

// addVnet makes the cluster's vnet with a subnet for each role. The nodes' subnet gets the NAT gateway, if any.
func (a *azure) addVnet(tags object, addressSpace string, natGateway object) {
	controlPlane := object{"networkSecurityGroup": object{"id": capzNSG}}
	workers := object{"networkSecurityGroup": object{"id": nsgID("prod", "prod-node-nsg")}}
	if natGateway != nil {
		workers["natGateway"] = natGateway
	}
	a.addResource("virtualNetworks", "prod-vnet", tags, object{
		"addressSpace": object{"addressPrefixes": []string{addressSpace}},
		"subnets": []object{
			{"name": "cp", "properties": controlPlane},
			{"name": "node-subnet", "properties": workers},
		},
	})
}

func (a *azure) addOutboundAddress() object {
	return a.addResource("publicIPAddresses", "pip-outbound", nil, object{"ipAddress": outboundAddress})
}

// addNATVnet makes a vnet that CAPZ owns, whose nodes go out through a NAT gateway with the given properties.
func (a *azure) addNATVnet(gateway object) {
	reference := a.addResource("natGateways", "prod-node-natgw", nil, gateway)
	a.addVnet(object{capzOwnerTag: "owned"}, "10.0.0.0/8", reference)
}

// addUsualVnet makes the network that CAPZ makes by default.
func (a *azure) addUsualVnet() {
	a.addNATVnet(object{"publicIpAddresses": []object{a.addOutboundAddress()}})
}

// setAccess makes the control plane's group admit the office on SSH and a source on the API, beside other rules.
func (a *azure) setAccess(apiSource string, others ...object) {
	ssh := nsgRule("allow_ssh", 2200, "Allow", "22", office)
	api := nsgRule("allow_apiserver", 2201, "Allow", "6443", apiSource)
	a.Set(capzNSG, append(others, ssh, api)...)
}

// openAPIProject returns a subscription whose cluster admits the office on SSH, and everyone on the API.
func openAPIProject(t *testing.T) *azure {
	t.Parallel()
	a := newAzure(t)
	a.setAccess("*")
	a.Set(nsgID("prod", "prod-node-nsg"))
	return a
}

// allowsOn checks the sources that a group's Allow rules have for a port.
func (a *azure) allowsOn(id, port string, want ...string) {
	a.t.Helper()
	equal(a.t, "port "+port, sources(a.state(id), "nsg", "Allow "+port), slices.Sorted(slices.Values(want)))
}

// withNetworkField adds a field to the networkSpec of an AzureCluster.
func withNetworkField(t testing.TB, spec, field string) string {
	t.Helper()
	return replace(t, spec, "  networkSpec:\n", "  networkSpec:\n    "+field+"\n")
}

// withNodesListed admits the office, and on the API also the cluster's own nodes.
func withNodesListed() lists {
	return lists{ssh: []string{office}, api: []string{office, outboundRange}}
}

// Before 1.36, kOps lets the nodes reach the API through a rule that admits everyone.
func TestKopsAzureReservedRuleHidesNothing(t *testing.T) {
	t.Parallel()
	a := newAzure(t)
	id := nsgID(prod, prod)
	controlPlane := strings.Replace(id, "networkSecurityGroups/", "applicationSecurityGroups/control-plane.", 1)
	a.Set(id, nsgRule("AllowNodesToKubernetesAPI", 2000, "Allow", "443", "*", object{
		"destinationAddressPrefix":             nil,
		"destinationApplicationSecurityGroups": []object{{"id": controlPlane}},
	}))
	spec := kopsSpec(prod, "azure", both(office))

	a.onSpec("sync", spec).exits(3).endsIn("still-open").says("AllowNodesToKubernetesAPI", "1.36")
	a.allowsOn(id, "443", office, "*")
	a.onSpec("audit", spec, "--from", stranger).exits(1)
	a.onSpec("sync", annotated(t, spec, "secgroups.dev/allow-world", "kubernetesApiAccess")).exits(0).endsIn("in-sync")
}

func TestAzureGroupThatHasFailed(t *testing.T) {
	a := openAPIProject(t)
	a.addUsualVnet()
	spec := capzSpec(withNodesListed())
	a.onSpec("sync", spec).exits(0)

	a.Fail(capzNSG)
	a.onSpec("diff", spec).exitsOneOf(1, 3)

	// Writing the group again ends the state. A sync that does not do so cannot say that all is well.
	a.proxy.Set(nil)
	r := a.onSpec("sync", spec)
	if a.proxy.Writes() > 0 {
		r.exits(0).endsIn("in-sync")
	} else {
		r.exits(3).endsIn("unverified").finds("unverified", "prod-controlplane-nsg")
	}
}

func TestCAPZNarrowingKeepsTheNodesIn(t *testing.T) {
	t.Parallel()
	guarded := func(a *azure, spec func(lists) string, outbound string) {
		a.t.Helper()
		address, _, _ := strings.Cut(outbound, "/")
		unchanged(a.t, a.proxy, func() { a.onSpec("sync", spec(both(office))).stoppedBy("lockout", address) })

		listed := lists{ssh: []string{office}, api: []string{office, outbound}}
		a.onSpec("sync", spec(listed)).exits(0).endsIn("in-sync")
		a.allowsOn(capzNSG, "6443", office, outbound)
	}

	t.Run("a NAT gateway with an address", func(t *testing.T) {
		a := openAPIProject(t)
		a.addUsualVnet()
		guarded(a, capzSpec, outboundRange)
	})
	t.Run("a NAT gateway with a prefix", func(t *testing.T) {
		const prefix = "203.0.113.240/28"
		a := openAPIProject(t)
		reference := a.addResource("publicIPPrefixes", "outbound", nil, object{"ipPrefix": prefix})
		a.addNATVnet(object{"publicIpPrefixes": []object{reference}})
		guarded(a, capzSpec, prefix)
	})
	t.Run("an outbound load balancer", func(t *testing.T) {
		a := openAPIProject(t)
		a.addVnet(object{capzOwnerTag: "owned"}, "10.0.0.0/8", nil)
		frontend := object{"name": "prod-frontEnd", "properties": object{"publicIPAddress": a.addOutboundAddress()}}
		a.addResource("loadBalancers", "prod", nil, object{"frontendIPConfigurations": []object{frontend}})
		spec := func(l lists) string { return withNetworkField(t, capzSpec(l), "nodeOutboundLB: {name: prod}") }
		guarded(a, spec, outboundRange)
	})
	t.Run("--close-world does not pass the guard", func(t *testing.T) {
		a := openAPIProject(t)
		a.addUsualVnet()
		a.setAccess(office, nsgRule("all_tcp", 300, "Allow", "*", "*"))
		a.onSpec("sync", capzSpec(both(office)), "--close-world").stoppedBy("lockout", outboundAddress)
		a.allowsOn(capzNSG, "*", "*")
	})
}

func TestCAPZCheckWarnsThatNodesMayBeCutOff(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	spec := capzSpec(both(office))
	u.onSpec("check", spec).exits(0).finds("nodes-cut-off")

	t.Log("nodes reach an internal load balancer from inside the vnet")
	internal := withNetworkField(t, capzSpec(both(office, "10.0.0.0/8")), "apiServerLB: {type: Internal}")
	u.onSpec("check", internal).exits(0).findsNo("nodes-cut-off")
}

// Up to 1.19, CAPZ adds no default rule once the spec lists any.
func TestCAPZWithNoSSHRule(t *testing.T) {
	a := openAPIProject(t)
	a.addUsualVnet()
	a.Set(capzNSG, nsgRule("allow_apiserver", 2201, "Allow", "6443", "*"))
	spec := capzCluster(capzRule("allow_apiserver", 2201, "6443", "sources: "+flowList(withNodesListed().api)))

	a.onSpec("sync", spec).exits(0).endsIn("in-sync")
	a.allowsOn(capzNSG, "6443", office, outboundRange)
	a.allowsOn(capzNSG, "22")

	t.Log("no flag makes us create the default")
	unchanged(t, a.proxy, func() { a.onSpec("sync", spec, "--allow-world").exits(0) })
}

func TestCAPZVnetWithPublicAddresses(t *testing.T) {
	t.Parallel()
	const vnet, subnet = "25.0.0.0/16", "25.0.0.0/24"

	t.Run("in the spec", func(t *testing.T) {
		t.Parallel()
		open := replace(t, capzRule("open_ssh", 300, "22", `source: "*"`), `destination: "*"`, "destination: "+subnet)
		spec := withNetworkField(t, capzSpec(both(office))+open, "vnet: {cidrBlocks: ["+vnet+"]}")
		newUser(t).onSpec("check", spec).exits(1).finds("world-open")
	})
	t.Run("in the cloud", func(t *testing.T) {
		a := openAPIProject(t)
		a.addVnet(object{capzOwnerTag: "owned"}, vnet, nil)
		a.setAccess(office, nsgRule("open_ssh", 300, "Allow", "22", "*", object{"destinationAddressPrefix": subnet}))
		a.onSpec("audit", capzSpec(both(office))).exits(1).finds("world-open", "open_ssh")
	})
}

func TestCAPZInAnotherTeamsVnet(t *testing.T) {
	a := openAPIProject(t)
	a.addVnet(object{"team": "network"}, "10.0.0.0/8", nil)
	a.setAccess(office)
	edited := lists{ssh: []string{branch}, api: []string{office}}
	spec := withNetworkField(t, capzSpec(edited), "vnet: {name: prod-vnet}")

	unchanged(t, a.proxy, func() { a.onSpec("sync", spec).stoppedBy("unmanaged") })
	a.onSpec("sync", spec, "--include-unmanaged").exits(0)
	a.allowsOn(capzNSG, "22", branch)
}

// The first release asked only for permissions on network security groups.
func TestCAPZWithTheFirstReleasesPermissions(t *testing.T) {
	t.Parallel()
	const permission = "Microsoft.Network/virtualNetworks/read"
	start := func(t *testing.T) *azure {
		a := openAPIProject(t)
		a.addUsualVnet()
		a.onSpec("sync", capzSpec(withNodesListed())).exits(0)
		a.proxy.Set(failingPaths("/virtualNetworks/", http.StatusForbidden))
		return a
	}

	t.Run("SSH changes and the API widens", func(t *testing.T) {
		a := start(t)
		a.Tag(capzNSG, capzOwnerTag, "owned")
		wider := lists{ssh: []string{branch}, api: []string{office, outboundRange, vpn}}
		a.onSpec("sync", capzSpec(wider)).exits(3).endsIn("unverified").finds("unverified", permission)
		a.allowsOn(capzNSG, "22", branch)
		a.allowsOn(capzNSG, "6443", wider.api...)
	})
	t.Run("only the narrowing of the API is held back", func(t *testing.T) {
		a := start(t)
		a.Tag(capzNSG, capzOwnerTag, "owned")
		narrower := lists{ssh: []string{branch}, api: []string{office}}
		a.onSpec("sync", capzSpec(narrower)).exits(3).finds("unverified", permission)
		a.allowsOn(capzNSG, "22", branch)
		a.allowsOn(capzNSG, "6443", office, outboundRange)
	})
	t.Run("a group that may be another team's is not written", func(t *testing.T) {
		a := start(t)
		edited := lists{ssh: []string{branch}, api: withNodesListed().api}
		a.onSpec("sync", capzSpec(edited)).exits(3).finds("unverified", permission)
		equal(t, "writes", a.proxy.Writes(), 0)
	})
}
