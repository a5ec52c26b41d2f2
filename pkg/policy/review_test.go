package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

func object(apiVersion, kind, annotations, fields string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: prod, annotations: {%s}}, spec: {%s}}", apiVersion, kind, annotations, fields)
}

func kops(fields string, annotations ...string) string {
	return object("kops.k8s.io/v1alpha2", "Cluster", strings.Join(annotations, ", "), "cloudProvider: aws, "+fields)
}

func ssh(list string, annotations ...string) string {
	return kops("sshAccess: ["+list+"]", annotations...)
}

func octavia(list string) string {
	return strings.Replace(kops("api: {loadBalancer: {}}, cloudConfig: {openstack: {loadbalancer: {useOctavia: true}}}, kubernetesApiAccess: ["+list+"]"), "aws", "openstack", 1)
}

func nsgRule(name string, priority int, ports, source, more string) string {
	return fmt.Sprintf(`{name: %s, priority: %d, destinationPorts: %q, source: %q, direction: Inbound, protocol: Tcp, sourcePorts: "*", destination: "*", %s}`, name, priority, ports, source, more)
}

func capzSubnet(rules ...string) string {
	return "networkSpec: {subnets: [{role: control-plane, securityGroup: {securityRules: [" + strings.Join(rules, ", ") + "]}}]}"
}

var narrowSSH, narrowAPI = nsgRule("ssh", 200, "22", "192.0.2.0/24", ""), nsgRule("api", 201, "6443", "192.0.2.0/24", "")

// capz returns a cluster with narrow rules for SSH and the API, and others.
func capz(rules ...string) string {
	return azure(append(rules, narrowSSH, narrowAPI)...)
}

// azure returns a cluster with only the given rules.
func azure(rules ...string) string {
	return object("infrastructure.cluster.x-k8s.io/v1beta1", "AzureCluster", "", capzSubnet(rules...))
}

// capoOpens returns the field that opens a port of CAPO's control plane to everyone.
func capoOpens(port int) string {
	return fmt.Sprintf("managedSecurityGroups: {controlPlaneNodesSecurityGroupRules: [{name: a, direction: ingress, "+
		"etherType: IPv4, protocol: tcp, portRangeMin: %d, portRangeMax: %[1]d, remoteIPPrefix: 0.0.0.0/0}]}", port)
}

func capo(fields string, annotations ...string) string {
	return object("infrastructure.cluster.x-k8s.io/v1beta1", "OpenStackCluster", strings.Join(annotations, ", "), fields)
}

func read(t testing.TB, text string) *spec.Cluster {
	t.Helper()
	if text == "" {
		return nil
	}
	objects, err := document.Parse(strings.NewReader(text), "cluster.yaml", document.File)
	if err != nil {
		t.Fatal(err)
	}
	c := kinds.Read(objects)[0]
	if c.Err != nil {
		t.Fatal(c.Err)
	}
	return c.Cluster
}

func TestReview(t *testing.T) {
	applied := func(text string) string {
		value, err := read(t, text).Applied(time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC))
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf("secgroups.dev/last-applied: %q", value)
	}
	const a, b = "192.0.2.0/24", "203.0.113.0/24"
	var sixteens []string
	for i := range 257 {
		sixteens = append(sixteens, fmt.Sprintf("%d.%d.0.0/16", 20+i%2*2, i/2))
	}
	allowed := func(list string) string { return "apiServerLoadBalancer: {allowedCIDRs: [" + list + "]}" }
	nodePorts := func(ports string) string {
		return kops("nodePortAccess: [0.0.0.0/0], kubeAPIServer: {serviceNodePortRange: " + ports + "}")
	}
	denyAll, allowAll := nsgRule("deny", 300, "22", "*", "action: Deny"), nsgRule("all", 400, "22", "Internet", "")
	for _, c := range []struct{ name, old, new, want string }{
		{"a narrow list is fine", "", ssh(a), ""},
		{"0.0.0.0/0 is the world", "", ssh("0.0.0.0/0"), "world-open"},
		{"::/0 is the world", "", ssh("'::/0'"), "world-open"},
		{"2000::/3 is the world", "", ssh("'2000::/3'"), "world-open"},
		{"two halves are the world", "", ssh("0.0.0.0/1, 128.0.0.0/1"), "world-open"},
		{"an annotation accepts its list", "", ssh("0.0.0.0/0", "secgroups.dev/allow-world: sshAccess"), "world-open accepted"},
		{"an annotation accepts no other list", "", ssh("0.0.0.0/0", "secgroups.dev/allow-world: '443'"), "world-open"},
		{"a /8 is not broad", "", ssh("8.0.0.0/8"), ""},
		{"more than a /8 is broad", "", ssh("8.0.0.0/8, " + a), "broad-range"},
		{"so are many small ranges", "", ssh(strings.Join(sixteens, ", ")), "broad-range"},
		{"private ranges are not broad", "", ssh("10.0.0.0/8, 172.16.0.0/12, 'fc00::/7'"), ""},
		{"an IPv6 /15 is broad", "", ssh("'2002::/15'"), "broad-range"},
		{"what was open already is not reported", ssh("0.0.0.0/0"), ssh("0.0.0.0/0, " + a), ""},
		{"opening the other family is new", ssh("0.0.0.0/0"), ssh("0.0.0.0/0, '::/0'"), "world-open"},
		{"a range that leaves is stale", ssh(a + ", " + b), ssh(a), "stale-rule"},
		{"splitting a range takes nothing away", ssh(a), ssh("192.0.2.0/25, 192.0.2.128/25"), ""},
		{"widening a range takes nothing away", ssh("192.0.2.0/25"), ssh(a), ""},
		{"stale until it is synced", ssh(a), ssh(a, applied(ssh(a+", "+b))), "stale-rule"},
		{"put back before a sync", ssh(a), ssh(a+", "+b, applied(ssh(a+", "+b))), ""},
		{"an emptied list locks out", ssh(a), ssh(""), "lockout, stale-rule"},
		{"a new cluster with no SSH does not", "", ssh(""), ""},
		{"emptied node ports do not", kops("nodePortAccess: [" + a + "]"), kops(""), "stale-rule"},
		{"a required range is cut off", ssh(a + ", " + b), ssh(b, "secgroups.dev/require-access: 192.0.2.7"), "lockout, stale-rule"},
		{"host bits", "", ssh("192.0.2.7/24"), "invalid-entry"},
		{"an old invalid entry is not new", ssh("192.0.2.7/24"), ssh(b + ", 192.0.2.7/24"), ""},
		{"another misspelt annotation is", ssh(a, "secgroups.dev/reportonly: ''"), ssh(a, "secgroups.dev/report_only: ''"), "invalid-entry"},
		{"kOps refuses a bare address", "", ssh("192.0.2.7"), "ignored-field"},
		{"kOps drops its own spelling", "", kops("kubernetesAPIAccess: [" + a + "]"), "ignored-field"},
		{"IPv6 on a listener", "", octavia(a + ", '2001:db8::/32'"), "not-enforced"},
		{"only IPv6 is left on a listener", octavia(a), octavia("'2001:db8::/32'"), "lockout, not-enforced, stale-rule"},
		{"kOps opens a new listener with no list", "", octavia(""), "world-open"},

		{"CAPZ with narrow rules may leave its nodes out", "", capz(), "nodes-cut-off"},
		{"which an edit that narrows nothing does not repeat", capz(), capz(nsgRule("b", 300, "80", b, "")), ""},
		{"CAPZ adds two defaults", "", object("infrastructure.cluster.x-k8s.io/v1beta1", "AzureCluster", "", capzSubnet()), "world-open, world-open"},
		{"so it does for a template", "", object("infrastructure.cluster.x-k8s.io/v1beta1", "AzureClusterTemplate", "", "template: {spec: {"+capzSubnet(narrowSSH)+"}}"), "world-open"},
		{"a default hides no rule that spells it out", azure(narrowAPI),
			azure(narrowAPI, nsgRule("allow_ssh", 2200, "22", "*", "")), "world-open"},
		{"Internet is the world", capz(), capz(allowAll), "world-open"},
		{"an Allow behind a Deny is not", capz(denyAll), capz(denyAll, allowAll), ""},
		{"removing the Deny is", capz(denyAll, allowAll), capz(allowAll), "world-open"},
		{"a service tag is not the world", capz(), capz(nsgRule("lb", 400, "*", "AzureLoadBalancer", "")), ""},
		{"CAPZ deletes a rule at once", capz(nsgRule("b", 300, "22", b, "")), capz(), ""},
		{"CAPZ never applies an edit", capz(nsgRule("b", 300, "22", b, "")), capz(nsgRule("b", 300, "22", "203.0.113.0/25", "")), "not-enforced, stale-rule"},
		{"a priority clash", capz(), capz(nsgRule("b", 200, "80", b, "")), "invalid-entry"},

		{"CAPO's list is fine, and its hosts' groups are unknown", "", capo(allowed(a)), "unverified"},
		{"CAPO's last entry leaves", capo(allowed(a)), capo(allowed("")), "world-open"},
		{"CAPO removes a range at once", capo(allowed(a + ", " + b)), capo(allowed(a)), ""},
		{"unless it is paused", capo(allowed(a + ", " + b)), capo(allowed(a), "cluster.x-k8s.io/paused: ''"), "stale-rule"},
		{"OVN ignores the list", "", capo("apiServerLoadBalancer: {provider: ovn, allowedCIDRs: [" + a + "]}"), "world-open, unverified, not-enforced"},
		{"accepting the built-in rules accepts no empty list", "", capo("managedSecurityGroups: {}, "+allowed(""), "secgroups.dev/allow-world: built-in"), "world-open accepted, world-open"},
		{"a built-in rule hides no rule of the spec", capo("managedSecurityGroups: {}"),
			capo(capoOpens(6443)), "world-open"},
		{"a port becomes the API's while it is open", capo(capoOpens(443)),
			capo(capoOpens(443) + ", apiServerPort: 443"), "world-open"},
		{"fewer node ports are not new ones", nodePorts("30000-32767"), nodePorts("30000-31000"), "stale-rule"},
		{"CAPO's built-in API and bastion rules", "", capo("managedSecurityGroups: {}, bastion: {}"), "world-open, world-open"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got []string
			findings := spectest.Findings(read(t, c.new), read(t, c.old))
			for _, f := range findings {
				got = append(got, string(f.ID)+map[bool]string{true: " accepted"}[f.Accepted])
			}
			if diff := cmp.Diff(c.want, strings.Join(got, ", ")); diff != "" {
				t.Errorf("%s%+v", diff, findings)
			}
		})
	}
}

func TestFindingsNameTheFix(t *testing.T) {
	const public = "network: {subnets: [{isPublic: true}]}, controlPlaneLoadBalancer: {ingressRules: [{protocol: icmp}]}"
	eks := object("controlplane.cluster.x-k8s.io/v1beta2", "AWSManagedControlPlane", "", "")
	for want, text := range map[string]string{
		"a private subnet in the same zone": object("infrastructure.cluster.x-k8s.io/v1beta2", "AWSCluster", "", public),
		"public: false and private: true":   eks,
		"name its rule allow_apiserver":     azure(narrowSSH, nsgRule("api", 201, "443", "192.0.2.0/24", "")),
	} {
		if got := fmt.Sprint(spectest.Findings(read(t, text), nil)); !strings.Contains(got, want) {
			t.Errorf("no finding says %q: %s", want, got)
		}
	}
}
