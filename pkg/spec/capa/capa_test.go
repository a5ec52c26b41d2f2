package capa_test

import (
	"fmt"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capa"
)

// object returns the YAML of an object named prod, whose spec has the fields.
func object(group, kind string, fields ...string) string {
	const format = "apiVersion: %s/v1beta2\nkind: %s\nmetadata: {name: prod}\nspec: {%s}\n"
	return fmt.Sprintf(format, group, kind, strings.Join(fields, ", "))
}

func cluster(fields ...string) string { return object(capa.Group, capa.Kind, fields...) }
func eks(fields ...string) string     { return object(capa.EKSGroup, capa.EKSKind, fields...) }

func tcp(port int, source string) string {
	return fmt.Sprintf("{protocol: tcp, fromPort: %d, toPort: %[1]d, %s}", port, source)
}

func balancer(rule string, fields ...string) string {
	return fmt.Sprintf("controlPlaneLoadBalancer: {ingressRules: [%s], %s}", rule, strings.Join(fields, ", "))
}

// network returns a network whose node ports are narrow in IPv4.
func network(fields ...string) string {
	return fmt.Sprintf("network: {nodePortIngressRuleCidrBlocks: [10.0.0.0/16], %s}", strings.Join(fields, ", "))
}

const (
	office   = "cidrBlocks: [192.0.2.0/24]"
	everyone = "cidrBlocks: [0.0.0.0/0]"
	ready    = "status: {ready: true}\n"

	apiList      = "spec.controlPlaneLoadBalancer.ingressRules"
	nodePortList = "spec.network.nodePortIngressRuleCidrBlocks"
	bastionList  = "spec.bastion.allowedCIDRBlocks"
	endpointList = "spec.endpointAccess.publicCIDRs"
)

var (
	fromOffice = tcp(6443, office)
	api        = balancer(fromOffice)
	narrow     = cluster(api, network())
)

func TestDefaults(t *testing.T) {
	const written = `allowedCIDRBlocks: [0.0.0.0/0, "::/0"]`
	spectest.Review(t, capa.Reader, []spectest.ReviewCase{
		{Name: "open the API and node ports", Spec: cluster(),
			Want: []string{"world-open " + apiList, "world-open " + nodePortList}},
		{Name: "are off in a new cluster with lists", Spec: narrow},
		{Name: "are judged in a template", Spec: object(capa.Group, "AWSClusterTemplate", "template: {spec: {"+api+"}}"),
			Want: []string{"world-open spec.template.spec.network.nodePortIngressRuleCidrBlocks"}},
		{Name: "give way to the second load balancer's list",
			Spec: cluster(network(), "secondaryControlPlaneLoadBalancer: {ingressRules: ["+fromOffice+"]}")},
		{Name: "need a load balancer", Spec: cluster(network(), balancer("", "loadBalancerType: disabled"))},
		{Name: "open node ports in the family that the list lacks", Spec: cluster(api, network("vpc: {ipv6: {}}")),
			Want: []string{"world-open " + nodePortList}},
		{Name: "open a bastion", Spec: cluster(api, network(), "bastion: {enabled: true}"),
			Want: []string{"world-open " + bastionList}},
		{Name: "spare a bastion with no rules",
			Spec: cluster(api, network(), "bastion: {enabled: true, disableIngressRules: true}")},
		{Name: "open nothing with no bastion", Spec: cluster(api, network(), "bastion: {"+written+"}")},
		{Name: "count once the bastion is on", Previous: cluster(api, network(), "bastion: {"+written+"}"),
			Spec: cluster(api, network(), "bastion: {enabled: true, "+written+"}"),
			Want: []string{"world-open " + bastionList + "[0]"}},
		{Name: "open EKS", Spec: eks(), Want: []string{"world-open " + endpointList}},
		{Name: "open an EKS template", Spec: object(capa.EKSGroup, capa.EKSKind+"Template", "template: {spec: {}}"),
			Want: []string{"world-open spec.template.spec.endpointAccess.publicCIDRs"}},
		{Name: "spare a private EKS", Spec: eks("endpointAccess: {public: false}")},
	})
}

func TestWhatCAPAAdds(t *testing.T) {
	opened := []string{"world-open spec.network.subnets"}
	preserving := cluster(network(), balancer(fromOffice, "loadBalancerType: nlb", "preserveClientIP: true"))
	const groups = "status: {networkStatus: {securityGroups: {lb: {ingressRule: [%s]}}}}"
	spectest.Review(t, capa.Reader, []spectest.ReviewCase{
		{Name: "everyone, if ready with no NAT address", Spec: narrow + ready, Want: opened},
		{Name: "everyone, with public subnets only", Spec: cluster(api, network("subnets: [{isPublic: true}]")), Want: opened},
		{Name: "nothing known, with a private subnet", Spec: cluster(api, network("subnets: [{isPublic: true}, {id: a}]"))},
		{Name: "nothing known, before it is ready", Spec: narrow + "status: {ready: false}"},
		{Name: "the NAT address", Spec: narrow + "status: {ready: true, networkStatus: {natGatewaysIPs: [203.0.113.1]}}"},
		{Name: "the VPC, if internal", Spec: cluster(network(), balancer(fromOffice, "scheme: internal")) + ready},
		{Name: "everyone, beside a first list", Previous: cluster(network()) + ready, Spec: narrow + ready,
			Want: []string{"not-enforced " + apiList}},
		{Name: "nothing, if a rule waits for NAT addresses",
			Spec: cluster(network(), balancer(tcp(6443, "natGatewaysIPsSource: true"))) + ready,
			Want: []string{"not-enforced " + apiList + "[0].natGatewaysIPsSource"}},
		{Name: "everyone on the machines, to preserve addresses", Spec: preserving,
			Want: []string{"world-open spec.controlPlaneLoadBalancer.preserveClientIP"}},
		{Name: "nothing to a group that exists", Spec: preserving + fmt.Sprintf(groups, "")},
		{Name: "a rule that outlives its setting", Spec: narrow + fmt.Sprintf(groups, tcp(6443, everyone)),
			Want: []string{"world-open spec.controlPlaneLoadBalancer.preserveClientIP"}},
	})
}

func TestRulesAndEdits(t *testing.T) {
	withRule := func(rule string) string { return cluster(network(), balancer(rule)) }
	invalid := func(key string) []string { return []string{"invalid-entry " + apiList + "[0]" + key} }
	first := []string{"world-open " + apiList + "[0].cidrBlocks[0]"}
	listed := eks("endpointAccess: {publicCIDRs: [192.0.2.0/24]}")
	spectest.Review(t, capa.Reader, []spectest.ReviewCase{
		{Name: "an API on another port", Spec: withRule(tcp(443, everyone)), Want: first},
		{Name: "another listener", Spec: cluster(network(), balancer(tcp(443, everyone), "additionalListeners: [{port: 443}]"))},
		{Name: "a port that is not the endpoint's",
			Spec: cluster(network(), balancer(tcp(443, everyone)), "controlPlaneEndpoint: {port: 6443}")},
		{Name: "every protocol", Spec: withRule(`{protocol: "-1", fromPort: 1, toPort: 1, ` + everyone + "}"), Want: first},
		{Name: "SSH on the nodes", Spec: cluster(api, network("additionalNodeIngressRules: ["+tcp(22, everyone)+"]")),
			Want: []string{"world-open spec.network.additionalNodeIngressRules[0].cidrBlocks[0]"}},
		{Name: "a rule with no source", Spec: withRule(tcp(6443, ""))},
		{Name: "a bare address", Spec: withRule(tcp(6443, "cidrBlocks: [192.0.2.1]")), Want: invalid(".cidrBlocks[0]")},
		{Name: "the wrong family", Spec: withRule(tcp(6443, `cidrBlocks: ["2001:db8::/32"]`)), Want: invalid(".cidrBlocks[0]")},
		{Name: "mixed sources", Spec: withRule(tcp(6443, office+", sourceSecurityGroupRoles: [node]")), Want: invalid("")},
		{Name: "no ports", Spec: withRule("{protocol: tcp}"), Want: invalid("")},
		{Name: "no such port", Spec: withRule(tcp(70000, office)), Want: invalid(".fromPort")},
		{Name: "no such protocol", Spec: withRule("{protocol: TCP}"), Want: invalid(".protocol")},

		{Name: "a replaced range is not stale", Previous: narrow, Spec: withRule(tcp(6443, "cidrBlocks: [198.51.100.0/24]"))},
		{Name: "a group in place of ranges", Previous: narrow, Spec: withRule(tcp(6443, "sourceSecurityGroupIds: [sg-1]"))},
		{Name: "no rule left for the API", Previous: narrow,
			Spec: cluster(network(), balancer(tcp(22, office)), "controlPlaneEndpoint: {port: 6443}"),
			Want: []string{"lockout " + apiList}},
		{Name: "the bastion goes", Previous: cluster(api, network(), "bastion: {enabled: true}"), Spec: narrow},
		{Name: "EKS goes private", Previous: eks(), Spec: eks("endpointAccess: {public: false}")},
		{Name: "EKS's list is emptied", Previous: listed, Spec: eks("endpointAccess: {public: false}"),
			Want: []string{"not-enforced " + endpointList}},
	})
}

func TestIgnoredLists(t *testing.T) {
	const unseen = "unverified spec.network"
	const ranges = "allowedCIDRBlocks: [192.0.2.0/24]"
	external := strings.Replace(narrow, "prod", "prod, annotations: {cluster.x-k8s.io/managed-by: us}", 1)
	spectest.Review(t, capa.Reader, []spectest.ReviewCase{
		{Name: "an overridden group", Previous: narrow,
			Spec: cluster(api, network("securityGroupOverrides: {apiserver-lb: sg-1}")), Want: []string{"not-enforced " + apiList, unseen}},
		{Name: "an overridden group has no default", Spec: cluster(network("securityGroupOverrides: {apiserver-lb: sg-1}")), Want: []string{unseen}},
		{Name: "externally managed", Spec: external, Want: []string{"not-enforced " + apiList, "not-enforced " + nodePortList, unseen}},
		{Name: "no bastion", Spec: cluster(api, network(), "bastion: {"+ranges+"}"), Want: []string{"not-enforced " + bastionList}},
		{Name: "no IPv6", Spec: cluster(api, network(), `bastion: {enabled: true, allowedCIDRBlocks: ["2001:db8::/32"]}`),
			Want: []string{"not-enforced " + bastionList + "[0]"}},
		{Name: "node ports on EKS", Spec: eks("endpointAccess: {public: false}", network()),
			Want: []string{"not-enforced " + nodePortList}},
	})
}

func TestMisspeltKeys(t *testing.T) {
	for want, text := range map[string]string{
		"did you mean ingressRules?":                  cluster("controlPlaneLoadBalancer: {ingresRules: []}"),
		"did you mean cidrBlocks?":                    cluster(balancer(tcp(6443, "cidrBlock: []"))),
		"did you mean nodePortIngressRuleCidrBlocks?": cluster("network: {nodePortIngressRuleCIDRBlocks: []}"),
		"did you mean publicCIDRs?":                   eks("endpointAccess: {publicCidrs: []}"),
		"use " + endpointList:                         eks(api),
	} {
		objects, err := document.Parse(strings.NewReader(text), "cluster.yaml", document.File)
		if err != nil {
			t.Fatal(err)
		}
		if err := capa.Reader.Read(objects)[0].Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestABuiltInRuleHidesNoOther(t *testing.T) {
	public := network("subnets: [{id: a, isPublic: true}]")
	before, open := cluster(api, public), tcp(6443, everyone)
	first := []string{"world-open " + apiList + "[0].cidrBlocks[0]"}
	halves := cluster(balancer(tcp(6443, "cidrBlocks: [0.0.0.0/1, 128.0.0.0/1]")), public)
	spectest.Review(t, capa.Reader, []spectest.ReviewCase{
		{Name: "beside it", Previous: before, Spec: cluster(balancer(open), public), Want: first},
		{Name: "in its place", Previous: before,
			Spec: cluster(balancer(fromOffice+", "+open, "scheme: internal"), public),
			Want: []string{"world-open " + apiList + "[1].cidrBlocks[0]"}},
		{Name: "in a ready cluster", Previous: narrow + ready,
			Spec: cluster(balancer(open), network()) + ready, Want: first},
		{Name: "in two halves", Previous: before, Spec: halves, Want: first},
		{Name: "in a new cluster", Spec: halves, Want: append(first, "world-open spec.network.subnets")},
		{Name: "a broad range", Previous: before, Spec: cluster(balancer(tcp(6443, "cidrBlocks: [32.0.0.0/4]")), public),
			Want: []string{"broad-range " + apiList + "[0].cidrBlocks[0]"}},
		{Name: "an emptied list", Previous: before, Spec: cluster(public), Want: []string{"world-open " + apiList}},
		{Name: "an old opening", Previous: halves, Spec: cluster(balancer(open), public)},
		{Name: "a narrow range", Previous: before,
			Spec: cluster(balancer(tcp(6443, "cidrBlocks: [203.0.113.0/24]")), public)},
	})
}

func TestAnUnknownAPIPort(t *testing.T) {
	const endpoint = "controlPlaneEndpoint: {port: 443}"
	withRules := func(first, second string, fields ...string) string {
		return cluster(append(fields, network(), balancer(first+", "+second))...)
	}
	open, other := tcp(443, everyone), tcp(8132, office)
	noRule, opened := "unverified "+apiList, "unverified "+apiList+"[0].cidrBlocks[0]"
	spectest.Review(t, capa.Reader, []spectest.ReviewCase{
		{Name: "one of two ports is open", Spec: withRules(open, other), Want: []string{noRule, opened}},
		{Name: "it opens", Previous: withRules(tcp(443, office), other), Spec: withRules(open, other),
			Want: []string{opened}},
		{Name: "it was open", Previous: withRules(open, other), Spec: withRules(open, tcp(8133, office))},
		{Name: "it is open beside the usual one", Spec: withRules(open, fromOffice), Want: []string{opened}},
		{Name: "a range of ports is open", Want: []string{opened},
			Spec: withRules("{protocol: tcp, fromPort: 400, toPort: 500, "+everyone+"}", fromOffice)},
		{Name: "the endpoint names it", Previous: withRules(open, other), Spec: withRules(open, other, endpoint),
			Want: []string{"world-open " + apiList + "[0].cidrBlocks[0]"}},
		{Name: "the endpoint names the other", Spec: withRules(tcp(8132, everyone), tcp(443, office), endpoint)},
		{Name: "the usual one goes", Previous: narrow, Spec: withRules(tcp(443, office), other), Want: []string{noRule},
			Place: document.APIServer},
		{Name: "it goes from a file", Previous: narrow, Spec: withRules(tcp(443, office), other),
			Want: []string{noRule, "lockout " + apiList}},
	})
}

func TestNATNeedsBothSubnetsInOneZone(t *testing.T) {
	inZones := func(public, private string) string {
		const format = "subnets: [{isPublic: true, availabilityZone: %q}, {availabilityZone: %q}]"
		return cluster(api, network(fmt.Sprintf(format, public, private)))
	}
	spectest.Review(t, capa.Reader, []spectest.ReviewCase{
		{Name: "two zones", Spec: inZones("a", "b"), Want: []string{"world-open spec.network.subnets"}},
		{Name: "one zone", Spec: inZones("a", "a")},
		{Name: "the public zone is unknown", Spec: inZones("", "b")},
		{Name: "the private zone is unknown", Spec: inZones("a", "")},
	})
}
