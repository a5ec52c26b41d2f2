package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// lists holds the SSH and the API list.
type lists [2][]netip.Prefix

// door is a port of a target, and the index of the list that it must admit, or none.
type door struct {
	target     string
	port, list int
}

const (
	sshList, apiList, none = 0, 1, -1
	// foreign is in the description of every rule that must survive.
	foreign = "theirs"
)

type installer struct {
	name    string
	spec    func(lists) string
	targets func() []*rule.Target
	doors   []door
	// whole means that it owns its groups whole, so that only a rule that is marked survives.
	whole bool
}

func flow(ranges []netip.Prefix) string {
	text, _ := json.Marshal(append([]netip.Prefix{}, ranges...)) // prefixes always marshal
	return string(text)
}

func kops(provider, more string) func(lists) string {
	return func(l lists) string {
		return fmt.Sprintf("{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster, metadata: {name: c}, spec: {cloudProvider: %s, networkCIDR: 10.0.0.0/16, sshAccess: %s, kubernetesApiAccess: %s, %s}}",
			provider, flow(l[sshList]), flow(l[apiList]), more)
	}
}

func group(name string, rules ...rule.Rule) *rule.Target {
	return &rule.Target{Kind: rule.SecurityGroup, Name: name, ID: name, Rules: rules, Description: rule.Mark + "; set=c",
		Tags: map[string]string{"Name": name, "KubernetesCluster": "c"}}
}

func admitting(port int, source rule.Source) rule.Rule {
	r := rule.Allow(rule.TCPPort(port), source)
	r.ID, r.Description = source.String(), foreign
	return r
}

func listener(name string, port int) *rule.Target {
	t := octavia.New(octavia.Ref(strings.TrimSuffix(name, "-6443"), name), port)
	t.ID = name
	t.Rules = []rule.Rule{rule.Allow(rule.TCPPort(port), rule.Source{Kind: rule.Anyone})}
	return t
}

func oneNSG(name string) func() []*rule.Target {
	return func() []*rule.Target {
		t := nsg.New(nsg.Ref("c", name))
		t.ID = name
		return []*rule.Target{t}
	}
}

var installers = []installer{
	{name: "kOps on OpenStack", spec: kops("openstack", ""), doors: []door{{"masters.c", 22, sshList}, {"nodes.c", 22, sshList}, {"masters.c", 443, apiList}},
		targets: func() []*rule.Target { return []*rule.Target{group("masters.c"), group("nodes.c")} }},
	{name: "kOps on OpenStack with a bastion and Octavia", spec: kops("openstack", "api: {loadBalancer: {}}, cloudConfig: {openstack: {loadbalancer: {useOctavia: true}}}"),
		doors: []door{{"bastion.c", 22, sshList}, {"masters.c", 22, none}, {"nodes.c", 22, none}, {"masters.c", 443, none}, {"api.c", 443, apiList}},
		targets: func() []*rule.Target {
			return []*rule.Target{group("masters.c", admitting(22, group("bastion.c").AsSource(rule.IPv4)), admitting(443, rule.From(netip.MustParsePrefix("10.0.0.0/16")))),
				group("nodes.c"), group("bastion.c"), listener("api.c", 443)}
		}},
	{name: "kOps on AWS", spec: kops("aws", "api: {loadBalancer: {sslCertificate: arn}}"),
		doors: []door{{"masters.c", 22, sshList}, {"nodes.c", 22, sshList}, {"masters.c", 443, none}, {"api-elb.c", 443, apiList}, {"api-elb.c", 8443, apiList}},
		targets: func() []*rule.Target {
			return []*rule.Target{group("masters.c", admitting(443, group("api-elb.c").AsSource(rule.AnyFamily))), group("nodes.c"), group("api-elb.c")}
		}},
	{name: "kOps on Azure", spec: kops("azure", ""), targets: oneNSG("c"), doors: []door{{"c", 22, sshList}, {"c", 443, apiList}}},
	{name: "CAPZ", targets: oneNSG("c-controlplane-nsg"), doors: []door{{"c-controlplane-nsg", 22, sshList}, {"c-controlplane-nsg", 6443, apiList}},
		spec: func(l lists) string {
			rules := ""
			for i, port := range []int{22, 6443} {
				// The first rule of each port keeps CAPZ from adding its default.
				for j, source := range append([]netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, l[i]...) {
					rules += fmt.Sprintf(`{name: r%d, priority: %[1]d, destinationPorts: "%d", source: %q, direction: Inbound, protocol: Tcp, sourcePorts: "*", destination: "*"}, `, 100+10*i+j, port, source)
				}
			}
			return "{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: AzureCluster, metadata: {name: c}, spec: {networkSpec: {subnets: [{role: control-plane, securityGroup: {securityRules: [" + rules + "]}}]}}}"
		}},
	{name: "CAPO", whole: true, doors: []door{{"k8s-cluster-default-c-secgroup-worker", 22, sshList}, {"lb-6443", 6443, apiList}},
		targets: func() []*rule.Target {
			return []*rule.Target{group("k8s-cluster-default-c-secgroup-controlplane"), group("k8s-cluster-default-c-secgroup-worker"), listener("lb-6443", 6443)}
		},
		spec: func(l lists) string {
			rules := ""
			for _, source := range l[sshList] {
				rules += fmt.Sprintf("{name: ssh, direction: ingress, etherType: %s, protocol: tcp, portRangeMin: 22, portRangeMax: 22, remoteIPPrefix: %q}, ", rule.FamilyOf(source), source)
			}
			return "{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackCluster, metadata: {name: c}, status: {apiServerLoadBalancer: {name: lb}, network: {subnets: [{cidr: 10.0.0.0/24}]}}, " +
				"spec: {managedSecurityGroups: {workerNodesSecurityGroupRules: [" + rules + "]}, apiServerLoadBalancer: {allowedCIDRs: " + flow(append(l[apiList], netip.MustParsePrefix("10.0.0.0/8"))) + "}}}"
		}},
	{name: "SecurityGroupSet", whole: true, doors: []door{{"c_default", 22, sshList}, {"c_master", 443, apiList}, {"c_worker", 443, apiList}, {"c_worker", 10250, none}},
		targets: func() []*rule.Target {
			return []*rule.Target{group("c_default"), group("c_master"), group("c_worker"), group("c_master_self_hosted_etcd"), group("c_etcd_group")}
		},
		spec: func(l lists) string {
			return fmt.Sprintf("{apiVersion: secgroups.dev/v1alpha1, kind: SecurityGroupSet, metadata: {name: c}, spec: {profile: tectonic, sshAccess: %s, kubernetesAPIAccess: %s}}", flow(l[sshList]), flow(l[apiList]))
		}},
}

func read(t *rapid.T, text string) []spec.Reading {
	objects, err := document.Parse(strings.NewReader(text), "cluster.yaml", document.File)
	if err != nil {
		t.Fatal(err)
	}
	return kinds.Read(objects)
}

// edit returns the work of going from some lists to others.
func (in installer) edit(t *rapid.T, from, to lists) engine.Specs {
	return engine.Specs{
		Source:    engine.Loaded(read(t, in.spec(to))),
		Earlier:   spec.NewEarlier(read(t, in.spec(from))),
		Overrides: policy.Overrides{AllowLockout: true},
	}
}

// start returns a cloud that has been synced to the lists.
func (in installer) start(t *rapid.T, l lists) *memory {
	m := &memory{targets: in.targets()}
	for _, target := range m.targets {
		for i := range target.Rules {
			target.Rules[i].ID = fmt.Sprint("first-", i)
		}
	}
	mustSync(t, newEngine(m, &journal.Memory{}), in.edit(t, l, l))
	return m
}

func newEngine(driver cloud.Driver, record journal.Store) *engine.Engine {
	connect := func(context.Context, cloud.Account) (cloud.Driver, error) { return driver, nil }
	return &engine.Engine{Connect: connect, Journal: record, Now: time.Now}
}

// mustSync carries work out, and returns the changes that it made.
func mustSync(t *rapid.T, e *engine.Engine, work engine.Work) []plan.Change {
	run, err := e.Sync(t.Context(), work, engine.WriteOptions{})
	if err != nil {
		t.Fatal(err)
	}
	r := run.Results[0]
	if r.Failure != nil || r.Refusals != nil {
		t.Fatal(r.Failure, r.Refusals)
	}
	return r.Changes
}

// tamper adds rules as people do: in a slot, where they are ours whoever made them, and beside it.
func (m *memory) tamper(t *rapid.T, in installer) {
	for i := range rapid.IntRange(0, 6).Draw(t, "rules by hand") {
		d := rapid.SampledFrom(in.doors).Draw(t, "door")
		target, r := m.named(d.target), rule.Allow(rule.TCPPort(d.port), rule.From(property.Prefix().Draw(t, "source")))
		kind := rapid.IntRange(0, 4).Draw(t, "kind")
		switch {
		case target.Kind == octavia.Kind && r.Source().Family == rule.IPv6:
			continue
		case target.Kind == octavia.Kind, kind == 0 && target.Kind != nsg.Kind:
		case kind == 1:
			r.Ports.To, r.Description = d.port+1, foreign
		case kind == 2:
			r.Traffic, r.Description = rule.Traffic{Protocol: rule.AnyProtocol, Ports: rule.AllPorts}, foreign
		case kind == 3:
			r.Egress, r.Description = true, foreign
		default:
			r.Description = foreign + " " + rule.IgnoreMark
		}
		if in.whole && r.Description == foreign {
			r.Description += " " + rule.IgnoreMark
		}
		if target.Kind == nsg.Kind {
			r.Name, r.Priority = fmt.Sprint("theirs", i), 1000+i
		}
		if !slices.ContainsFunc(target.Rules, func(o rule.Rule) bool { return o.Key() == r.Key() }) { // the clouds refuse a duplicate
			m.add(target, r)
		}
	}
}

func (m *memory) lines(keep func(rule.Rule) bool) (lines []string) {
	for _, target := range m.targets {
		for _, r := range target.Rules {
			if keep(r) {
				lines = append(lines, fmt.Sprint(target.Name, r.Name, r.Priority, r.Egress, r.Traffic, r.Sources, r.Destinations, r.Description, r.Tags))
			}
		}
	}
	return slices.Sorted(slices.Values(lines))
}

func isForeign(r rule.Rule) bool { return strings.HasPrefix(r.Description, foreign) }
func anyRule(rule.Rule) bool     { return true }

// visit is an address at a door.
type visit struct {
	door
	from netip.Addr
}

func (m *memory) admitted(doors []door) map[visit]bool {
	visits := map[visit]bool{}
	for _, d := range doors {
		for _, addr := range property.Addresses() {
			visits[visit{d, addr}] = property.Passes(m.named(d.target).Rules, addr, rule.TCP, d.port)
		}
	}
	return visits
}

func TestPromises(t *testing.T) {
	for _, in := range installers {
		t.Run(in.name, func(t *testing.T) { property.Check(t, func(t *rapid.T) { checkPromises(t, in) }) })
	}
}

func checkPromises(t *rapid.T, in installer) {
	list := rapid.SliceOfN(property.Prefix(), 0, 4)
	from, to := lists{list.Draw(t, "old SSH"), list.Draw(t, "old API")}, lists{list.Draw(t, "new SSH"), list.Draw(t, "new API")}
	m := in.start(t, from)
	m.tamper(t, in)
	start, theirs, admittedAtStart := m.lines(anyRule), m.lines(isForeign), m.admitted(in.doors)
	listed := func(v visit) bool {
		return v.list != none && property.Contains(to[v.list], v.from) && (v.from.Is4() || m.named(v.target).Kind != octavia.Kind)
	}

	var broken []string
	m.afterWrite = func() {
		for v, admitted := range m.admitted(in.doors) {
			if admitted != admittedAtStart[v] && admitted != listed(v) {
				broken = append(broken, fmt.Sprintf("midway, %v is admitted: %v", v, admitted))
			}
		}
	}
	e := newEngine(m, &journal.Memory{})
	sync := func() []plan.Change { return mustSync(t, e, in.edit(t, from, to)) }
	changes := sync()
	m.afterWrite = nil

	for v, admitted := range m.admitted(in.doors) {
		rules := m.named(v.target).Rules
		ours := property.Passes(slices.DeleteFunc(slices.Clone(rules), isForeign), v.from, rule.TCP, v.port)
		if ours && !listed(v) || listed(v) && !admitted {
			broken = append(broken, fmt.Sprintf("in the end, %v is admitted: %v", v, admitted))
		}
	}
	if diff := cmp.Diff(theirs, m.lines(isForeign)); diff != "" || broken != nil {
		t.Fatal("foreign rules: ", diff, broken)
	}
	if again := sync(); again != nil {
		t.Fatalf("the second plan has %d changes", len(again))
	}

	if changes == nil {
		return
	}
	selection, err := journal.Select(t.Context(), e.Journal, journal.Choice{})
	if err != nil {
		t.Fatal(err)
	}
	mustSync(t, e, engine.Undo{Reversals: selection.Reversals})
	if diff := cmp.Diff(start, m.lines(anyRule)); diff != "" {
		t.Fatalf("after undo (-start +now):\n%s", diff)
	}
}
