package apply_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/apply"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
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
	return &rule.Target{Ref: rule.Ref{Kind: rule.SecurityGroup, Name: name, ID: name}, Rules: rules, Description: rule.Mark + "; set=c",
		Tags: map[string]string{"Name": name, "KubernetesCluster": "c"}}
}

func admitting(port int, source rule.Source) rule.Rule {
	r := rule.Allow(rule.TCPPort(port), source)
	r.ID, r.Description = source.String(), foreign
	return r
}

func listener(name string, port int) *rule.Target {
	return &rule.Target{Ref: rule.Ref{Kind: rule.Listener, Name: name, ID: name}, Port: port, Rules: []rule.Rule{rule.Allow(rule.TCPPort(port), rule.Source{Kind: rule.Anyone})}}
}

func nsg(name string) func() []*rule.Target {
	return func() []*rule.Target {
		return []*rule.Target{{Ref: rule.Ref{Kind: rule.NSG, Name: name, ID: name, Parent: "c"}}}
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
	{name: "kOps on Azure", spec: kops("azure", ""), targets: nsg("c"), doors: []door{{"c", 22, sshList}, {"c", 443, apiList}}},
	{name: "CAPZ", targets: nsg("c-controlplane-nsg"), doors: []door{{"c-controlplane-nsg", 22, sshList}, {"c-controlplane-nsg", 6443, apiList}},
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

func read(t *rapid.T, text string) *spec.Cluster {
	objects, err := document.Parse(strings.NewReader(text), "cluster.yaml", document.File)
	if err != nil {
		t.Fatal(err)
	}
	return kinds.Read(objects)[0]
}

// run carries a job out, and returns the changes that it made.
func (m *memory) run(t *rapid.T, j *apply.Job) []plan.Change {
	r := &apply.Runner{Connect: func(context.Context, cloud.Account) (cloud.Driver, error) { return m, nil }, Writing: true, Overrides: policy.Overrides{AllowLockout: true}}
	r.Survey(t.Context(), []*apply.Job{j})
	if r.Apply(t.Context()); j.Err != nil || j.Refusals != nil {
		t.Fatal(j.Err, j.Refusals)
	}
	return j.Changes
}

// tamper adds rules as people do: in a slot, where they are ours whoever made them, and beside it.
func (m *memory) tamper(t *rapid.T, in installer) {
	for i := range rapid.IntRange(0, 6).Draw(t, "rules by hand") {
		d := rapid.SampledFrom(in.doors).Draw(t, "door")
		target, r := m.named(d.target), rule.Allow(rule.TCPPort(d.port), rule.From(property.Prefix().Draw(t, "source")))
		kind := rapid.IntRange(0, 4).Draw(t, "kind")
		switch {
		case target.Kind == rule.Listener && r.Source().Family == rule.IPv6:
			continue
		case target.Kind == rule.Listener, kind == 0 && target.Kind != rule.NSG:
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
		if target.Kind == rule.NSG {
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
	dir := t.TempDir()
	for _, in := range installers {
		t.Run(in.name, func(t *testing.T) { property.Check(t, func(t *rapid.T) { checkPromises(t, in, dir) }) })
	}
}

func checkPromises(t *rapid.T, in installer, dir string) {
	list := rapid.SliceOfN(property.Prefix(), 0, 4)
	from, to := lists{list.Draw(t, "old SSH"), list.Draw(t, "old API")}, lists{list.Draw(t, "new SSH"), list.Draw(t, "new API")}
	m := &memory{targets: in.targets()}
	for _, target := range m.targets {
		for i := range target.Rules {
			target.Rules[i].ID = fmt.Sprint("first-", i)
		}
	}
	m.run(t, &apply.Job{Cluster: read(t, in.spec(from))})
	m.tamper(t, in)
	start, theirs, admittedAtStart := m.lines(anyRule), m.lines(isForeign), m.admitted(in.doors)
	listed := func(v visit) bool {
		return v.list != none && property.Contains(to[v.list], v.from) && (v.from.Is4() || m.named(v.target).Kind != rule.Listener)
	}

	var broken []string
	m.afterWrite = func() {
		for v, admitted := range m.admitted(in.doors) {
			if admitted != admittedAtStart[v] && admitted != listed(v) {
				broken = append(broken, fmt.Sprintf("midway, %v is admitted: %v", v, admitted))
			}
		}
	}
	sync := func() []plan.Change {
		return m.run(t, &apply.Job{Cluster: read(t, in.spec(to)), Options: spec.Options{Previous: read(t, in.spec(from))}})
	}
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

	saved := journal.New(filepath.Join(dir, "journal.json"), time.Time{})
	saved.Clusters = []*journal.Entry{{Name: "c", Account: cloud.Account{Cloud: cloud.OpenStack}, Identity: cloud.Identity{ID: "memory"}}}
	saved.Clusters[0].SetChanges(changes)
	if err := saved.Save(); err != nil {
		t.Fatal(err)
	}
	loaded, err := journal.Load(saved.Path())
	if err != nil {
		t.Fatal(err)
	}
	m.run(t, &apply.Job{Cluster: loaded.Reverse(loaded.Clusters[0])})
	if diff := cmp.Diff(start, m.lines(anyRule)); diff != "" {
		t.Fatalf("after undo (-start +now):\n%s", diff)
	}
}
