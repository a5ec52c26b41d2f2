package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// recording is what kOps left in the cloud.
type recording struct {
	Listeners map[string][]string
	Groups    map[string][]recordedRule
}

func readRecording(t testing.TB, dir, name string) (r recording) {
	must(t, json.Unmarshal([]byte(readFile(t, dir, name)), &r))
	return r
}

func (o *openStack) restore(r recording) {
	ids := map[string]string{}
	for name := range r.Groups {
		ids[name] = o.addGroup(name)
	}
	for name, recorded := range r.Groups {
		var rules []neutronRule
		for _, in := range recorded {
			if in.RemoteGroup = ids[in.RemoteName]; in.Direction == "ingress" {
				rules = append(rules, in.neutronRule)
			}
		}
		o.addRules(ids[name], rules...)
	}
	for name, allowed := range r.Listeners {
		o.addListener(o.addBalancer(name), name, 443, allowed...)
	}
	o.holds(r)
}

func (o *openStack) holds(r recording) {
	o.t.Helper()
	var want []line
	for name, rules := range r.Groups {
		for _, in := range rules {
			want = append(want, in.line(name))
		}
	}
	for name, allowed := range r.Listeners {
		for _, source := range allowed {
			want = append(want, line{Target: name, Traffic: "listener", Source: source})
		}
	}
	equal(o.t, "the cloud", withoutNotes(o.state()), sorted(want))
}

func withoutNotes(lines []line) []line {
	for i := range lines {
		lines[i].Note = ""
	}
	return sorted(lines)
}

// eachRecording starts from what kOps left before an edit, and expects what it left afterwards. sync is run twice.
func eachRecording(t *testing.T, prepare func(o *openStack, spec string) (sync func())) {
	t.Parallel()
	for _, name := range []string{"public", "bastion", "octavia", "nodeports"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, dir := newOpenStack(t), filepath.Join("testdata", "kops-openstack", name)
			o.restore(readRecording(t, dir, "before.json"))
			unchanged(t, o.proxy, func() { o.sync(0, readFile(t, dir, "before.yaml")).says("No changes") })
			sync := prepare(o, readFile(t, dir, "after.yaml"))
			sync()
			o.holds(readRecording(t, dir, "after.json"))
			unchanged(t, o.proxy, sync)
		})
	}
}

func TestRecordingsWithoutInstanceGroups(t *testing.T) {
	eachRecording(t, func(o *openStack, spec string) func() {
		cluster, _, _ := strings.Cut(spec, "\n---\n")
		return func() { o.typing(cluster).run(0, "sync", "--yes", "-f", "-") }
	})
}

// kopsProject returns a project with a public cluster whose SSH and API admit the office.
func kopsProject(t *testing.T) (o *openStack, mastersID, nodesID string) {
	t.Parallel()
	o = newOpenStack(t)
	mastersID = o.addGroup(masters, ingress("tcp/22", office), ingress("tcp/443", office))
	o.addGroup(apiName)
	return o, mastersID, o.addGroup(nodes, ingress("tcp/22", office))
}

func public(l lists, more ...string) string { return kopsSpec(prod, "openstack", l, more...) }

// refuses runs a sync that must stop before its first write.
func (o *openStack) refuses(spec string, flags ...string) (r *result) {
	o.t.Helper()
	unchanged(o.t, o.proxy, func() { r = o.sync(2, spec, flags...) })
	return r
}

func TestCallCounts(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	o.addKopsHosts(prod, 3, mastersID, nodesID)
	calls := func(l lists) int {
		o.proxy.Set(nil)
		o.sync(0, public(l))
		return len(o.proxy.Calls())
	}
	// The tagged ports, the untagged ones and the quota are read beside the groups, and a run with nothing to do does not wait for the quota.
	equal(t, "at most 5 calls for no change", calls(both(office)) <= 5, true)
	equal(t, "calls to swap a range", calls(both(branch)), 13)
	equal(t, "calls to add 30 rules", calls(both(append(hosts(10), branch)...)), 10)
	equal(t, "calls to remove 30 rules", calls(both(branch)), 38)
}

// hosts returns distinct ranges from the benchmarking block.
func hosts(n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf("198.18.%d.%d/32", i/128, i%128*2)
	}
	return list
}

func TestWhatIsOurs(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	named := o.addRules(mastersID, ingress("tcp/22", laptop))[0]
	o.addRules(mastersID,
		ingress("tcp/22", "203.0.113.9/32", "temporary, for debugging"),
		ingress("tcp/22", "192.0.2.7/24", "a twin with host bits"),
		ingress("tcp/443", "", "no source means everyone"),
		ingress("6/443", branch, "a protocol by number"),
		ingress("tcp/8080", branch, "managed by secgroups (prod.example.com)"),
		ingress("tcp/22", vpn, "support, secgroups:ignore"),
		ingress("tcp/443", nodesID, "a group in a slot"), ingress("udp/22", branch), ingress("icmp/0", branch))
	spec := annotated(t, public(both(office)), "secgroups.dev/ignore-rules", named)
	o.sync(0, spec).says(`not in sshAccess ("temporary, for debugging")`, `accepted ("support, secgroups:ignore")`, "0 to add, 5 to remove")
	o.admits(masters, "tcp/22", office, laptop, vpn)
	o.admits(masters, "tcp/443", office, nodes+"(IPv4)")
	o.admits(masters, "6/443")
	o.admits(masters, "tcp/8080")
	o.admits(masters, "udp/22", branch)
	o.admits(masters, "icmp/0-0", branch)
}

func TestForeignRuleIsStillOpen(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	o.addRules(mastersID, ingress("tcp/1-1024", "192.0.2.0/25", "within the list"))
	o.sync(0, public(both(office)))
	ids := o.addRules(mastersID, ingress("tcp/1-1024", "203.0.113.64/26"), ingress("tcp/1-65535", laptop))
	o.sync(3, public(both(office, vpn))).says("203.0.113.64/26 can still reach SSH through tcp/1-1024 on "+masters, laptop+" can still reach the API", "3 added")
	o.run(3, "diff", "-f", "cluster.yaml")
	o.run(1, "diff", "-f", o.write("other.yaml", public(both(office, branch))))
	o.sync(0, public(both(office, vpn)), "--remove-rule", strings.Join(ids, ","))
	o.admits(masters, "tcp/1-1024", "192.0.2.0/25")
}

func TestGuards(t *testing.T) {
	o, _, _ := kopsProject(t)
	cutShort, _, _ := strings.Cut(public(both(office)), "  kubernetesApiAccess")
	o.refuses(cutShort).says("spec.kubernetesApiAccess would let no one reach the API", "--allow-lockout")
	o.run(1, "diff", "-f", "cluster.yaml").says("sync would refuse")
	o.refuses(annotated(t, cutShort, "secgroups.dev/allow-lockout", "sshAccess"))
	o.refuses(annotated(t, public(both(branch)), "secgroups.dev/require-access", "192.0.2.9")).says("192.0.2.9/32 would lose SSH")
	unchanged(t, o.proxy, func() {
		o.sync(3, annotated(t, public(both(branch)), "secgroups.dev/report-only", "true")).says("secgroups.dev/report-only", "+ tcp/22").omits("refused")
	})
	o.refuses(annotated(t, public(both(branch)), "secgroups.dev/report_only", "true")).says("did you mean secgroups.dev/report-only")
	o.refuses(public(both(office, "2000::/3"))).says("--allow-world")
	o.refuses(public(both(office), "  nodePortAccess: [0.0.0.0/0]\n")).says("would open node ports to everyone")
	o.refuses(public(both(anyone)), "--all", "--allow-world").says("name the clusters")
	o.refuses(public(both("pl-0123456789abcdef0"))).says("only AWS has")

	o.sync(0, annotated(t, public(both(office)), "secgroups.dev/report-only", "true"))
	unchanged(t, o.proxy, func() { o.sync(0, public(both(branch)), "--dry-run").says("check the list for a typo") })
	o.sync(0, annotated(t, public(lists{[]string{office}, []string{anyone}}), "secgroups.dev/allow-world", "443"))
	o.sync(0, annotated(t, cutShort, "secgroups.dev/allow-lockout", "kubernetesApiAccess"))
	o.admits(masters, "tcp/443")
}

func TestTwoGroupsWithOneName(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	o.addGroup(strings.ToUpper(masters), ingress("tcp/22", anyone)) // Neutron's filter ignores case
	o.sync(0, public(both(office)))
	twin := o.addGroup(masters)
	o.refuses(public(both(branch))).says(mastersID, twin)
}

func TestNodePorts(t *testing.T) {
	o, _, _ := kopsProject(t)
	const ports = "  nodePortAccess: [192.0.2.0/24, '2001:db8::/32']\n"
	o.sync(0, public(both(office), ports))
	o.admits(nodes, "udp/30000-32767", office, office6)
	unchanged(t, o.proxy, func() { o.sync(0, public(both(office), ports)) })

	o.sync(0, public(both(office), ports, "  kubeAPIServer: {serviceNodePortRange: 28000+999}\n"))
	o.admits(nodes, "tcp/28000-28999", office, office6)
	o.admits(nodes, "tcp/30000-32767")
}

func TestBastion(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	groups := instanceGroup(prod, "Master") + instanceGroup(prod, "Node")
	withBastion := groups + instanceGroup(prod, "Bastion")
	o.refuses(public(both(office), withBastion)).says("the spec has a bastion and the cloud does not", "kOps has to run first")

	t.Log("a bastion's group that the control plane does not admit is left behind")
	o.addRules(mastersID, ingress("tcp/10250", nodesID))
	bastion := o.addGroup("bastion."+prod, ingress("tcp/22", anyone))
	unchanged(t, o.proxy, func() { o.sync(0, public(both(office))) })
	o.run(1, "audit", "-f", "cluster.yaml").says("bastion."+prod, "left-behind")

	o.addRules(mastersID, ingress("tcp/22", bastion))
	o.refuses(public(both(office), groups)).says("the cloud has a bastion", "kOps has to run first")
	o.sync(0, public(both(office), withBastion))
	o.admits("bastion."+prod, "tcp/22", office)
	o.admits(masters, "tcp/22", "bastion."+prod+"(IPv4)")
	o.admits(nodes, "tcp/22")
	unchanged(t, o.proxy, func() { o.sync(0, public(both(office))) })
}

func TestMissingTopology(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.refuses(kopsSpec("other.example.com", "openstack", both(office))).says(`"masters.other.example.com" does not exist`, "kOps has to run first")
	o.refuses(public(both(office), balancedAPI, octaviaBlock)).says(`listener "api.prod.example.com" does not exist`, "kOps has to run first")
	o.refuses(public(both(office), balancedAPI)).says("still has the API list on "+masters, "kOps has to run first")
	o.write("cluster.yaml", public(both(office), balancedAPI, octaviaBlock))
	o.run(2, "audit", "-f", "cluster.yaml").says("does not exist")
}

func TestAPIGroup(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	const name = "k8s.example.com"
	mastersID, _ := o.addKopsGroups(prod)
	o.addRules(mastersID, ingress("tcp/443", o.addGroup(name, ingress("tcp/443", anyone))))
	const publicName = "  masterPublicName: " + name + "\n"
	o.sync(0, public(both(office), balancedAPI, publicName))
	o.admits(name, "tcp/443", office)
	o.admits(masters, "tcp/443", name+"(IPv4)", nodes+"(IPv4)")
	o.refuses(public(both(office), publicName)).says("the API is behind group "+name, "kOps has to run first")

	t.Log("an Octavia without allowed_cidrs leaves the list on the group")
	o.addRules(mastersID, ingress("tcp/443", "10.0.0.0/16"))
	o.addListener(o.addBalancer(name), name, 443)
	o.proxy.Set(rewriting("/", func(string) string { return `{"versions": [{"id": "v2.0"}, {"id": "v2.12"}]}` }))
	o.sync(0, public(both(office, branch), balancedAPI, publicName, octaviaBlock))
	o.admits(name, "tcp/443", office, branch)
	o.admits(name, "listener", "everyone")
}

func TestOVNNeedsNoListener(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.sync(0, public(both(branch), balancedAPI, replace(t, octaviaBlock, "amphora", "ovn")))
	o.admits(masters, "tcp/443", branch)
}

// liveOVN makes every load balancer one of OVN, which the lab does not run.
var liveOVN = rewriting("/loadbalancers", func(body string) string {
	var reply map[string][]object
	_ = json.Unmarshal([]byte(body), &reply) // if it fails, so does the test that relies on the provider
	for _, balancer := range reply["loadbalancers"] {
		balancer["provider"] = "ovn"
	}
	text, _ := json.Marshal(reply)
	return string(text)
})

func TestListener(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	mastersID, _ := o.addKopsGroups(prod)
	o.addRules(mastersID, ingress("tcp/443", "10.0.0.0/16"), ingress("tcp/22", office))
	balancer := o.addBalancer(apiName)
	listener := o.addListener(balancer, apiName, 443, branch, office)
	spec := func(api ...string) string { return public(lists{[]string{office}, api}, balancedAPI, octaviaBlock) }
	o.sync(0, spec(office, branch))
	unchanged(t, o.proxy, func() {
		o.sync(0, spec(branch, office6, office)).says(office6+" has no effect", "[not-enforced]")
	})
	o.refuses(public(both(office))).says("the cloud has a load balancer", "kOps has to run first")
	o.refuses(replace(t, spec(office), "  networkCIDR: 10.0.0.0/16\n", "")).says("spec.networkCIDR")
	o.proxy.Set(liveOVN)
	o.sync(2, spec(office)).says("uses OVN")

	t.Log("the load balancer turns busy just before our write")
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write && o.proxy.Writes() == 1 {
			o.call(http.MethodPut, o.octavia+"/listeners/"+listener, object{"listener": object{"allowed_cidrs": []string{office, laptop}}}, nil)
		}
		return c.Forward()
	})
	o.sync(0, spec(office, vpn))
	o.admits(apiName, "listener", office, vpn)

	t.Log("the last IPv4 range leaves")
	o.refuses(spec(office6)).says("--allow-lockout")
	o.sync(0, spec(office6), "--allow-lockout")
	o.admits(apiName, "listener", "127.0.0.1/32")
	unchanged(t, o.proxy, func() { o.sync(0, spec()) })
	o.admits(masters, "tcp/443", "10.0.0.0/16", nodes+"(IPv4)")
}

func TestPlanAsJSON(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	var doc struct {
		Clusters []struct {
			Name     string
			Changes  []struct{ Action, Target, Protocol, Ports, Source string }
			Findings []struct{ ID, Field, Message string }
			Roles    map[string][]struct{ Name, ID string }
		}
	}
	o.write("cluster.yaml", public(lists{[]string{office}, []string{"0.0.0.0/2"}}))
	must(t, json.Unmarshal(o.run(1, "diff", "-f", "cluster.yaml", "-o", "json").stdout.Bytes(), &doc))
	c := doc.Clusters[0]
	equal(t, "changes", fmt.Sprint(c.Name, c.Changes), prod+"[{add "+masters+" tcp 443 0.0.0.0/2} {remove "+masters+" tcp 443 "+office+"}]")
	equal(t, "finding", c.Findings[0].ID+" "+c.Findings[0].Field, "broad-range spec.kubernetesApiAccess[0]")
	must(t, json.Unmarshal(o.run(0, "groups", "-f", "cluster.yaml", "-o", "json").stdout.Bytes(), &doc))
	roles := doc.Clusters[0].Roles
	equal(t, "roles", []string{roles["master"][0].ID, roles["node"][0].ID}, []string{mastersID, nodesID})
	yaml := o.run(1, "diff", "-f", "cluster.yaml", "-o", "yaml").stdout.String()
	equal(t, "stdout holds the document alone", strings.HasPrefix(yaml, "clusters:\n") && !strings.Contains(yaml, "Warning"), true)
}

func TestTextFromTheCloudStaysText(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	o.addRules(mastersID, ingress("tcp/22", laptop, "\x1b[2J\n::error::\u202eowned\u009b"))
	o.write("cluster.yaml", public(both(office)))
	for _, args := range [][]string{{"diff"}, {"diff", "-o", "json"}, {"diff", "-o", "yaml"}, {"audit"}} {
		r := o.run(1, append(args, "-f", "cluster.yaml")...).says("owned").omits("\u202e", "\u009b")
		if slices.ContainsFunc(strings.Split(r.output(), "\n"), func(l string) bool { return strings.HasPrefix(strings.TrimSpace(l), "::") }) {
			t.Errorf("a line could pass for a CI command: %s", r)
		}
	}
}
