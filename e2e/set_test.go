package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

var tectonicGroups = []string{"prod_default", "prod_etcd_group", "prod_master", "prod_master_self_hosted_etcd", "prod_worker"}

func tectonic(selfHostedEtcd string) string {
	return setSpec("prod", lists{[]string{laptop}, []string{office}}, "  profile: tectonic\n  features: {selfHostedEtcd: "+selfHostedEtcd+"}\n")
}

func (o *openStack) hasGroups(want ...string) {
	o.t.Helper()
	var names []string
	for _, g := range o.groups() {
		names = append(names, g.Name)
	}
	equal(o.t, "groups", slices.Sorted(slices.Values(names)), want)
}

func TestTectonicModes(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.run(2, "groups", "-f", o.write("cluster.yaml", tectonic("false"))).says("do not exist yet")
	o.sync(0, tectonic("false"))
	o.hasGroups(tectonicGroups...)
	for _, l := range o.state() {
		if !strings.HasPrefix(l.Traffic, "egress") && !slices.Contains([]string{laptop, office}, l.Source) && !strings.HasPrefix(l.Source, "prod_") {
			t.Errorf("%v is in no access list and no group", l)
		}
	}
	for _, mode := range []string{"true", "false", "true"} {
		unchanged(t, o.proxy, func() { o.sync(0, tectonic(mode)) })
		var flat map[string]string
		must(t, json.Unmarshal(o.run(0, "groups", "-f", "cluster.yaml", "-o", "terraform").stdout.Bytes(), &flat))
		master := map[string]string{"false": "prod_default,prod_master", "true": "prod_default,prod_master,prod_master_self_hosted_etcd"}[mode]
		equal(t, "roles", []string{flat["master_names"], flat["node_names"], flat["etcd_names"]}, []string{master, "prod_default,prod_worker", "prod_default,prod_etcd_group"})
		for _, role := range []string{"master", "node", "etcd"} {
			o.addPort(strings.Split(flat[role+"_ids"], ",")...)
		}
	}
	o.run(0, "groups", "-f", "cluster.yaml").says("ROLE", o.group("prod_worker").ID)

	t.Log("the printed profile is the same set")
	printed := o.run(0, "profile", "tectonic").stdout.String()
	printed = strings.NewReplacer("name: example", "name: prod", "sshAccess: []", "sshAccess: ["+laptop+"]", "APIAccess: []", "APIAccess: ["+office+"]").Replace(printed)
	unchanged(t, o.proxy, func() { o.sync(0, printed) })
}

func TestAdoptTectonic(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	node := []string{"tcp/443", "tcp/4194", "udp/4789", "tcp/10250", "tcp/30000-32767"}
	ids := map[string]string{}
	for name, open := range map[string][]string{"prod_default": {"tcp/22", "icmp"}, "prod_master": node, "prod_worker": node,
		"prod_master_self_hosted_etcd": {"tcp/2379-2380", "tcp/12379-12380"}, "prod_etcd_group": {"tcp/2379-2380"}} {
		var rules []neutronRule
		for _, traffic := range open {
			rules = append(rules, ingress(traffic, anyone))
		}
		ids[name] = o.addGroup(name, rules...)
	}
	start := o.state()
	spec := tectonic("true") + "  nodePortAccess: [" + office + "]\n"
	o.refuses(spec).says(ids["prod_master"], "--adopt")
	o.run(1, "audit", "-f", "cluster.yaml", "-o", "wide").says("opens the kubelet", "opens etcd")

	o.proxy.Set(nil)
	o.sync(0, spec, "--adopt")
	var lastAdded time.Time
	calls := o.proxy.Calls()
	for _, c := range calls {
		if c.Method == http.MethodPost && c.End.After(lastAdded) {
			lastAdded = c.End
		}
	}
	equal(t, "a rule went before the last had come", slices.ContainsFunc(calls, func(c faultproxy.Call) bool {
		return c.Method == http.MethodDelete && c.Start.Before(lastAdded)
	}), false)
	o.admits("prod_worker", "tcp/10250", "prod_master(IPv4)", "prod_master(IPv6)", "prod_worker(IPv4)", "prod_worker(IPv6)")
	o.admits("prod_etcd_group", "tcp/2379-2380", "prod_master(IPv4)", "prod_master(IPv6)", "prod_etcd_group(IPv4)", "prod_etcd_group(IPv6)")
	for name, id := range ids {
		equal(t, name, o.group(name).ID, id)
	}
	o.run(0, "audit", "-f", "cluster.yaml")
	unchanged(t, o.proxy, func() { o.sync(0, spec) })

	o.run(0, "undo", "--yes")
	equal(t, "after undo", o.state(), start)
	equal(t, "description after undo", o.group("prod_master").Description, "")
}

func TestFourRunsCreateEachGroupOnce(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	// Every run has read an empty project before any of them writes.
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write {
			eventually(t, "all runs to write", func() bool { return o.proxy.Writes() >= 4*len(tectonicGroups) })
		}
		return c.Forward()
	})
	o.race(4, "sync", "--yes", "-f", o.write("cluster.yaml", tectonic("true")))
	o.hasGroups(tectonicGroups...)
	unchanged(t, o.proxy, func() { o.sync(0, tectonic("true")) })
}

const twoGroups = `  groups:
  - {name: a, rules: [{protocol: tcp, ports: 22, from: [sshAccess], fromGroups: [b]}]}
  - {name: b, rules: [{protocol: udp, ports: 53, fromGroups: [a]}]}
`

func TestKillWhileCreatingGroups(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.write("cluster.yaml", setSpec("prod", lists{ssh: []string{office}}, twoGroups))
	n := 1
	for killed := true; killed; n++ {
		_, killed = o.signalAt(o.proxy, syscall.SIGKILL, n, func(*faultproxy.Call) bool { return true }, "sync", "--yes", "-f", "cluster.yaml")
		o.run(0, "sync", "--yes", "-f", "cluster.yaml")
		o.hasGroups("prod_a", "prod_b")
		o.admits("prod_a", "tcp/22", office, "prod_b(IPv4)", "prod_b(IPv6)")
		for _, g := range o.groups() {
			o.call(http.MethodDelete, o.neutron+"/security-groups/"+g.ID, nil, nil)
		}
	}
	equal(t, "the login, the reads and the four writes were all hit", n > 8, true)
}

func TestSetRules(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	spec := setSpec("prod", lists{}, `  groups:
  - name: a
    rules:
    - {protocol: icmp, icmpType: 0, from: [192.0.2.0/24]}
    - {protocol: icmp, icmpType: 3, icmpCode: 0, from: [192.0.2.0/24]}
    - {protocol: icmpv6, icmpType: 2, from: ["2001:db8::/32"]}
    - {protocol: tcp, ports: 1-65535, from: [10.0.0.0/8]}
    - {protocol: 4, fromGroups: [a], family: IPv4}
  - name: b
    rules:
    - {direction: egress, protocol: udp, ports: 53, to: [10.0.0.2/32]}
`)
	o.sync(0, spec)
	unchanged(t, o.proxy, func() { o.sync(0, spec) })
	equal(t, "rules", withoutNotes(o.state()), sorted([]line{
		{"prod_a", "icmp/0", office, ""}, {"prod_a", "icmp/3-0", office, ""}, {"prod_a", "ipv6-icmp/2", office6, ""}, {"prod_a", "tcp", "10.0.0.0/8", ""},
		{"prod_a", "ipip", "prod_a(IPv4)", ""}, {"prod_a", "egress any", "(IPv4)", ""}, {"prod_a", "egress any", "(IPv6)", ""},
		{"prod_b", "egress udp/53", "10.0.0.2/32", ""}}))
	o.addRules(o.group("prod_a").ID, ingress("icmp", office), ingress("udp/9", branch))
	o.sync(0, spec).says("0 added, 2 removed")
}

func TestGroupLeavesTheSet(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	const stays = "  groups:\n  - {name: a}\n"
	o.sync(0, setSpec("prod", lists{}, stays+"  - {name: free, rules: [{protocol: udp, fromGroups: [a]}]}\n  - {name: ported}\n  - {name: named}\n"))
	port := o.addPort(o.group("prod_ported").ID)
	rule := o.addRules(o.addGroup("other"), ingress("tcp/80", o.group("prod_named").ID))[0]
	start := o.state()
	o.sync(0, setSpec("prod", lists{}, stays)).says("port "+port, "rule "+rule)
	o.hasGroups("other", "prod_a", "prod_named", "prod_ported")
	o.run(0, "undo", "--yes")
	equal(t, "after undo", o.state(), start)
}

func TestSharedGroup(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	set := func(name, source string) string {
		return setSpec(name, lists{}, "  groups:\n  - {name: own}\n  - {name: office, shared: true, rules: [{protocol: tcp, ports: 22, from: ["+source+"]}]}\n")
	}
	o.sync(0, set("one", office)+"---\n"+set("two", office))
	o.sync(0, set("three", office))
	o.hasGroups("office", "one_own", "three_own", "two_own")
	// Users' clouds store these marks, so they must not change.
	equal(t, "marks", []string{o.group("one_own").Description, o.group("office").Description},
		[]string{"managed by secgroups; set=one", "managed by secgroups; shared def=9475ed2f5961 sets=one,three,two"})
	o.refuses(set("one", office) + "---\n" + set("two", branch)).says("defines shared group office differently")
	o.refuses(set("one", branch)).says("defined differently by set three, two")
	o.sync(0, setSpec("three", lists{}, "  groups: [{name: own}]\n")+"---\n"+set("one", branch)+"---\n"+set("two", branch))
	o.admits("office", "tcp/22", branch)
	o.sync(0, setSpec("one", lists{}, "  groups: [{name: own}]\n"))
	o.admits("office", "tcp/22", branch)
}

func inNamespace(t testing.TB, spec, namespace string) string {
	return replace(t, spec, "metadata:\n", "metadata:\n  namespace: "+namespace+"\n")
}

func TestSetsOfOneNameInTwoNamespaces(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	set := func(groups string) string { return setSpec("prod", lists{}, "  groups: ["+groups+"]\n") }
	o.sync(0, inNamespace(t, set("{name: web}, {name: spare}"), "a"))
	// Users' clouds store this mark, so it must not change.
	equal(t, "mark", o.group("prod_web").Description, "managed by secgroups; set=a/prod")
	o.refuses(inNamespace(t, set("{name: web}"), "b"), "--adopt").says("belongs to set a/prod")
	o.sync(0, inNamespace(t, set("{name: db}"), "b"))
	o.hasGroups("prod_db", "prod_spare", "prod_web")

	t.Log("a spec with no namespace matches any")
	o.sync(0, set("{name: web}, {name: old}"))
	o.hasGroups("prod_db", "prod_old", "prod_web")
	t.Log("and so does a mark with none")
	unchanged(t, o.proxy, func() { o.sync(0, inNamespace(t, set("{name: web}, {name: old}"), "a")) })
	o.sync(0, inNamespace(t, set("{name: web}"), "a"))
	o.hasGroups("prod_db", "prod_web")

	t.Log("a shared group tells them apart too")
	shared := func(source string) string {
		return set("{name: office, shared: true, rules: [{protocol: tcp, from: [" + source + "]}]}")
	}
	o.sync(0, inNamespace(t, shared(office), "a"))
	o.refuses(inNamespace(t, shared(branch), "b")).says("defined differently by set a/prod")
}
