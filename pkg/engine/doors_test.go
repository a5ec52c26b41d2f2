package engine_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// entrance is a port of a host or a load balancer in the naive model: whoever any of its groups admits gets in.
type entrance struct {
	name   string
	groups []string
	port   int
	// list is the list that says who may get in. inUse means that those listed must.
	list  int
	inUse bool
	// open means that it has no firewall.
	open bool
}

func (m *memory) passes(e entrance, from netip.Addr, counts func(rule.Rule) bool) bool {
	return e.open || slices.ContainsFunc(e.groups, func(name string) bool {
		rules := slices.DeleteFunc(slices.Clone(m.named(name).Rules), func(r rule.Rule) bool { return !counts(r) })
		return property.Passes(rules, from, rule.TCP, e.port)
	})
}

// scene is a kOps cluster as some release built it, with whatever people have attached since.
type scene struct {
	*memory
	t         *rapid.T
	provider  string
	extra     string
	entrances []entrance
}

const (
	vpcRange    = "10.0.0.0/16"
	subnetRange = "10.0.1.0/24"
)

func (s *scene) allow(name string, port int, ranges ...netip.Prefix) {
	for _, p := range ranges {
		if r := rule.Allow(rule.TCPPort(port), rule.From(p)); rule.ByKey(s.named(name).Rules)[r.Key()] == nil {
			s.add(s.named(name), r)
		}
	}
}

func (s *scene) link(name string, port int, from string) {
	s.add(s.named(name), rule.Allow(rule.TCPPort(port), s.named(from).AsSource(rule.AnyFamily)))
}

// attach draws the groups that someone has put beside an installer's.
func (s *scene) attach(own string) []string {
	return append(rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"extra-1", "extra-2", "nodes.c"}), 0, 1, rapid.ID).Draw(s.t, "attached"), own)
}

// host adds a host, and returns it as an entrance with no port.
func (s *scene) host(role, own string) entrance {
	door := &cloud.Door{Kind: "host", ID: role, Groups: s.attach(own), Tags: map[string]string{"KubernetesCluster": "c", "k8s.io/role/" + role: "1"}}
	s.hosts = append(s.hosts, door)
	return entrance{name: role, groups: door.Groups}
}

func (s *scene) watch(e entrance, port, list int, inUse bool) {
	e.port, e.list, e.inUse = port, list, inUse
	s.entrances = append(s.entrances, e)
}

// front draws the load balancers before a host: one with no group, one with a group, or both, as during an upgrade.
func (s *scene) front(name string, host entrance, hostGroup string, port, list int, old lists, own string) {
	layout := rapid.SampledFrom([]string{"old", "new", "both"}).Draw(s.t, name+" layout")
	tags := map[string]string{"KubernetesCluster": "c", "Name": name + ".c"}
	s.targets = append(s.targets, group(name+"-elb.c"))
	if layout != "new" {
		s.balancers = append(s.balancers, &cloud.Door{ID: name + "-old", Tags: tags})
		s.allow(hostGroup, port, append(slices.Clone(old[list]), netip.MustParsePrefix(own))...)
	}
	if layout != "old" {
		door := &cloud.Door{ID: name + "-new", Tags: tags, Groups: s.attach(name + "-elb.c")}
		s.balancers = append(s.balancers, door)
		s.allow(name+"-elb.c", port, old[list]...)
		s.link(hostGroup, port, name+"-elb.c")
		s.watch(entrance{name: door.ID, groups: door.Groups}, port, list, true)
	}
	s.watch(host, port, list, layout != "new")
}

func drawScene(t *rapid.T, old lists) *scene {
	s := &scene{t: t, memory: &memory{targets: []*rule.Target{group("masters.c"), group("nodes.c"), group("extra-1"), group("extra-2")}}}
	s.provider = rapid.SampledFrom([]string{"aws", "aws", "aws", "openstack"}).Draw(t, "cloud")
	master, node := s.host("control-plane", "masters.c"), s.host("node", "nodes.c")
	s.link("masters.c", 10250, "nodes.c")

	viaBastion := s.provider == "aws" && rapid.Bool().Draw(t, "bastion")
	if viaBastion {
		s.targets = append(s.targets, group("bastion.c"))
		s.link("masters.c", 22, "bastion.c")
		s.front("bastion", s.host("bastion", "bastion.c"), "bastion.c", 22, sshList, old, subnetRange)
	} else {
		s.allow("masters.c", 22, old[sshList]...)
		s.allow("nodes.c", 22, old[sshList]...)
	}
	s.watch(master, 22, sshList, !viaBastion)
	s.watch(node, 22, sshList, !viaBastion)

	s.extra = "subnets: [{name: a, type: Utility, cidr: " + subnetRange + "}], "
	if s.provider == "aws" && rapid.Bool().Draw(t, "load balancer") {
		s.extra += "api: {loadBalancer: {class: Network}}"
		s.front("api", master, "masters.c", 443, apiList, old, vpcRange)
	} else {
		s.extra += "api: {dns: {}}"
		s.allow("masters.c", 443, old[apiList]...)
		s.watch(master, 443, apiList, true)
	}
	if s.provider == "openstack" && rapid.IntRange(0, 4).Draw(t, "port security off") == 4 {
		s.hosts = append(s.hosts, &cloud.Door{ID: "bare", Unfiltered: true, Tags: map[string]string{"KubernetesCluster": "c"}})
		s.watch(entrance{name: "bare", open: true}, 22, sshList, false)
	}
	return s
}

// meddle adds rules by hand to any group, and lets reads fail.
func (s *scene) meddle() {
	t := s.t
	for range rapid.IntRange(0, 3).Draw(t, "rules by hand") {
		target := rapid.SampledFrom(s.targets).Draw(t, "group")
		traffic := rapid.SampledFrom([]rule.Traffic{rule.TCPPort(22), rule.TCPPort(443), rule.TCPPort(80), rule.AllTraffic}).Draw(t, "traffic")
		r := rule.Allow(traffic, rule.From(property.Prefix().Draw(t, "source")))
		r.Description = rapid.SampledFrom([]string{"", rule.IgnoreMark, "kubernetes.io/rule/nlb/client=forged"}).Draw(t, "description")
		if rule.ByKey(target.Rules)[r.Key()] == nil {
			s.add(target, r)
		}
	}
	switch rapid.IntRange(0, 7).Draw(t, "failed read") {
	case 5:
		s.errHosts = errors.New("forbidden")
	case 6:
		s.errBalancers = errors.New("forbidden")
	case 7:
		s.hidden = "extra-1"
	}
}

// TestDoors checks promises 6 and 7.
func TestDoors(t *testing.T) {
	states := map[engine.State]int{}
	property.Check(t, func(t *rapid.T) {
		for range 10 { // There are many more kinds of scene than a check has draws.
			states[checkDoors(t)]++
		}
	})
	for _, state := range []engine.State{engine.InSync, engine.StillOpen, engine.Unverified} {
		if states[state] == 0 {
			t.Errorf("no scene ended %s: %v", state, states)
		}
	}
}

func checkDoors(t *rapid.T) engine.State {
	list := rapid.SliceOfN(property.Prefix(), 1, 3)
	from, to := lists{list.Draw(t, "old SSH"), list.Draw(t, "old API")}, lists{list.Draw(t, "new SSH"), list.Draw(t, "new API")}
	s := drawScene(t, from)
	s.meddle()

	var broken []string
	s.afterWrite = func() {
		for _, e := range s.entrances {
			for _, addr := range property.Addresses() {
				inBoth := property.Contains(from[e.list], addr) && property.Contains(to[e.list], addr)
				if e.inUse && inBoth && !s.passes(e, addr, anyRule) {
					broken = append(broken, fmt.Sprintf("%s has lost %s on port %d", addr, e.name, e.port))
				}
			}
		}
	}
	work := engine.Specs{Source: engine.Loaded(read(t, kops(s.provider, s.extra)(to))), Overrides: policy.Overrides{AllowLockout: true}}
	run, err := newEngine(s.memory, &journal.Memory{}).Sync(t.Context(), work, engine.WriteOptions{})
	if err != nil {
		t.Fatal(err)
	}
	result := run.Results[0]

	notAccepted := func(r rule.Rule) bool { return r.Description != rule.IgnoreMark }
	for _, e := range s.entrances {
		for _, addr := range property.Addresses() {
			listed := property.Contains(to[e.list], addr)
			switch {
			case listed && e.inUse && !s.passes(e, addr, anyRule):
				broken = append(broken, fmt.Sprintf("%s is listed, and does not reach %s on port %d", addr, e.name, e.port))
			case result.State == engine.InSync && !listed && s.passes(e, addr, notAccepted):
				broken = append(broken, fmt.Sprintf("%s is not listed, and reaches %s on port %d", addr, e.name, e.port))
			}
		}
	}
	if result.State == engine.InSync && (s.errHosts != nil || s.errBalancers != nil && s.provider == "aws") {
		broken = append(broken, "a read failed")
	}
	if broken != nil || result.Failure != nil {
		t.Fatalf("%s (%v): %v", result.State, result.Failure, broken)
	}
	return result.State
}
