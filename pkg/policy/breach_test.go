package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

const companyPolicy = `
apiVersion: secgroups.dev/v1alpha1
kind: AccessPolicy
spec:
  ranges: {office: [192.0.2.0/24, '2001:db8::/40']}
  banned: [203.0.113.9]
  rules:
  - clusters: ["prod*"]
    namespaces: [platform]
    account: sub-1
    sshAccess: {within: [office]}
    kubernetesApiAccess: {within: [office]}
    nodePortAccess: {within: []}
`

func TestReviewWithAPolicy(t *testing.T) {
	object := func(apiVersion, kind string) func(string) string {
		return func(spec string) string {
			return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: prod}, spec: {" + spec + "}}"
		}
	}
	const infrastructure = "infrastructure.cluster.x-k8s.io/"
	kops := func(lists string) string {
		return object("kops.k8s.io/v1alpha2", "Cluster")("cloudProvider: aws, " + lists)
	}
	ssh := func(list string) string { return kops("sshAccess: [" + list + "]") }
	set := func(rule string) string {
		return object("secgroups.dev/v1alpha1", "SecurityGroupSet")("groups: [{name: a, rules: [{" + rule + "}]}]")
	}
	groups := func(text string) string {
		return object("secgroups.dev/v1alpha1", "SecurityGroupSet")("kubernetesAPIAccess: [192.0.2.1], groups: " + text)
	}
	const (
		web    = "{protocol: tcp, ports: 443, from: [198.18.0.0/24]}"
		listed = "{protocol: tcp, ports: 443, from: [kubernetesAPIAccess]}"
		usual  = "{protocol: tcp, ports: 6443, from: [192.0.2.1]}"
	)
	octavia := func(list string) string {
		return object("kops.k8s.io/v1alpha2", "Cluster")("cloudProvider: openstack, api: {loadBalancer: {}}, " +
			"cloudConfig: {openstack: {loadbalancer: {useOctavia: true}}}, kubernetesApiAccess: [" + list + "]")
	}
	const waived = "name: prod, annotations: {secgroups.dev/allow-world: kubernetesApiAccess}"
	capo := object(infrastructure+"v1beta1", "OpenStackCluster")
	capa := object(infrastructure+"v1beta2", "AWSCluster")
	capz := object(infrastructure+"v1beta1", "AzureCluster")
	nsgRule := func(name string, priority int, ports, source string) string {
		return fmt.Sprintf("{name: %s, priority: %d, direction: Inbound, protocol: Tcp, sourcePorts: '*', "+
			"destination: '*', destinationPorts: '%s', source: '%s'},", name, priority, ports, source)
	}
	nsg := func(ports, source string) string {
		return capz("networkSpec: {subnets: [{name: cp, role: control-plane, securityGroup: {name: n, securityRules: [" +
			nsgRule("ssh", 200, "22", "192.0.2.1") + nsgRule("api", 201, "6443", "192.0.2.1") +
			nsgRule("r", 202, ports, source) + "]}}]}")
	}
	with := func(metadata, text string) string { return strings.Replace(text, "name: prod", metadata, 1) }
	const owned = "name: x, labels: {cluster.x-k8s.io/cluster-name: prod}"
	const natted = "controlPlaneLoadBalancer: {scheme: internal, ingressRules: " +
		"[{description: a, protocol: tcp, fromPort: 6443, toPort: 6443, cidrBlocks: [192.0.2.0/24]}]}"

	p, err := access.Parse(strings.NewReader(companyPolicy), "p.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, old, spec, want string }{
		{"within", "", ssh("192.0.2.0/25"), ""},
		{"outside", "", ssh("198.18.0.0/24"),
			"198.18.0.0/24 opens SSH beyond the policy, which allows office (p.yaml:8)"},
		{"wider than the bound", "", ssh("192.0.2.0/23"), "opens SSH"},
		{"IPv6", "", kops("kubernetesApiAccess: ['2001:db8::/32']"), "opens the API"},
		{"node ports", "", kops("nodePortAccess: [192.0.2.0/24]"), "allows no one"},
		{"another cluster", "", with("name: dev", ssh("198.18.0.0/24")), ""},
		{"banned everywhere", "", with("name: dev", ssh("203.0.113.0/24")),
			"admits 203.0.113.9/32, which the policy bans"},
		{"an annotation", "", with("name: prod, annotations: {secgroups.dev/allow-world: sshAccess}", ssh("0.0.0.0/0")),
			"opens SSH"},
		{"a namespace", "", with("name: prod, namespace: team", ssh("")), "only from namespace platform"},
		{"a subscription", "", capz("subscriptionID: sub-2"), "not in sub-2"},

		{"a raw rule", "", set("protocol: tcp, ports: 22, from: [198.18.0.1]"), "opens SSH"},
		{"a wider range of ports", "", set("protocol: tcp, ports: 1-100, from: [198.18.0.1]"), "opens SSH"},
		{"any protocol", "", set("protocol: any, from: [198.18.0.1]"), "opens the API"},
		{"one node port", "", set("protocol: udp, ports: 31000, from: [192.0.2.1]"), "opens node ports"},
		{"another port", "", set("protocol: tcp, ports: 80, from: [198.18.0.1]"), ""},
		{"a ban on another port", "", set("protocol: tcp, ports: 80, from: [203.0.113.9]"), "bans"},
		{"a group", "", set("protocol: any, fromGroups: [a]"), ""},
		{"a forged grant", "", set("protocol: tcp, ports: 22, from: [198.18.0.1], description: 'a; grant=1'"),
			"opens SSH"},
		{"443 with no API rule", "", groups("[{name: a, rules: [" + web + "]}]"), "opens the API"},
		{"443 taken off the list", groups("[{name: a, rules: [" + listed + "]}]"),
			groups("[{name: a, rules: [" + web + "]}]"), "opens the API"},
		{"443 beside 6443", "", groups("[{name: a, rules: [" + web + ", " + usual + "]}]"), "opens the API"},
		{"443 on a master", "", groups("[{name: master, rules: [" + web + "]}, {name: b, rules: [" + listed + "]}]"),
			"opens the API"},
		{"443 in a master's role", "", groups("[{name: a, rules: [" + web + "]}, {name: b, rules: [" + listed + "]}], " +
			"roles: {master: [{group: a}]}"), "opens the API"},
		{"443 on a worker", "", groups("[{name: a, rules: [" + web + "]}, {name: b, rules: [" + listed + "]}]"), ""},
		{"443 away from 6443", "", groups("[{name: a, rules: [" + web + "]}, {name: b, rules: [" + usual + "]}]"), ""},
		{"an empty listener", "", with(waived, octavia("")), "a new listener opens the API beyond the policy"},
		{"an IPv6 listener", "", with(waived, octavia("'2001:db8::/64'")), "a new listener opens the API"},
		{"an emptied listener", octavia("192.0.2.1/32"), with(waived, octavia("")), "a new listener opens the API"},
		{"a listener that was empty", octavia(""), octavia("'2001:db8::/64'"), ""},
		{"a closed listener", "", octavia("127.0.0.1/32"), ""},
		{"an empty CAPO list", "", capo("apiServerLoadBalancer: {enabled: true}"), "an empty list opens the API"},
		{"a CAPO list", "", capo("apiServerLoadBalancer: {enabled: true, allowedCIDRs: [192.0.2.0/24]}"), ""},
		{"CAPA's default", "", capa("region: r"), "opens the API"},
		{"a CAPA list", "", capa(natted + ", network: {nodePortIngressRuleCidrBlocks: [192.0.2.0/24]}"),
			"opens node ports"},
		{"CAPZ's default", "", capz("location: l"), "that CAPZ adds opens SSH"},
		{"a star", "", nsg("*", "198.18.0.1"), "opens SSH"},
		{"a service tag", "", nsg("22", "AzureCloud"), "AzureCloud in rule r opens SSH"},
		{"the cluster's own network", "", nsg("22", "VirtualNetwork"), ""},

		{"an old breach", ssh("198.18.0.0/24"), ssh("192.0.2.1, 198.18.0.0/24"), ""},
		{"a narrower breach", ssh("198.18.0.0/16"), ssh("198.18.0.0/24"), ""},
		{"a wider breach", ssh("198.18.0.0/24"), ssh("198.18.0.0/16"), "opens SSH"},
		{"a breach within another", ssh("198.18.0.0/16"), ssh("198.18.0.0/16, 198.18.0.1"), "198.18.0.1/32 opens SSH"},
		{"more node ports", nsg("30000", "198.18.0.1"), nsg("30000-30001", "198.18.0.1"), "opens node ports"},
		{"an alias that goes", with(owned, nsg("22", "192.0.2.1")), with("name: x", nsg("22", "198.18.0.1")),
			"opens SSH"},
		{"an alias that comes", with("name: x", nsg("22", "198.18.0.1")), with(owned, nsg("22", "198.18.0.1")),
			"opens SSH"},
	} {
		t.Run(c.name, func(t *testing.T) {
			reviewer := policy.Reviewer{Steps: policy.MaxSteps, Policy: p}
			findings, _ := reviewer.Review(read(t, c.spec), read(t, c.old))
			if err := spec.Invalid(&document.Object{}, findings); err != nil {
				t.Fatal(err)
			}
			findings = slices.DeleteFunc(findings, func(f finding.Finding) bool { return f.ID != finding.Policy })
			says := func(f finding.Finding) bool { return !f.Accepted && strings.Contains(f.Message, c.want) }
			if slices.ContainsFunc(findings, says) != (c.want != "") {
				t.Errorf("got %v, want %q", findings, c.want)
			}
		})
	}
}
