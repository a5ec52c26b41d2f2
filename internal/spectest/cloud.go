package spectest

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/nsg"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// The functions in this file build a cloud from a test's own literals, so they panic on a text that they cannot read.

// Cloud returns a snapshot that holds the targets.
func Cloud(targets ...*rule.Target) *cloud.Snapshot {
	return cloud.NewSnapshot(cloud.Identity{Name: "test"}, targets...)
}

// Octavia returns a snapshot of a cloud whose Octavia has that minor version of API 2.
func Octavia(minor int, targets ...*rule.Target) *cloud.Snapshot {
	snapshot := Cloud(targets...)
	snapshot.Versions[octavia.Kind] = minor
	return snapshot
}

// ID returns the ID that this package gives to the target of that name.
func ID(name string) string { return "id-" + name }

// Group returns a security group. Its rules are written as for Rule.
func Group(name string, rules ...string) *rule.Target {
	group := &rule.Target{Ref: rule.GroupRef(name)}
	group.ID = ID(name)
	for i, text := range rules {
		r := Rule(text)
		r.ID = fmt.Sprintf("%s-rule-%d", name, i)
		group.Rules = append(group.Rules, r)
	}
	return group
}

// Listener returns a listener of an Octavia load balancer. With no ranges it admits everyone.
func Listener(balancer, name string, port int, ranges ...string) *rule.Target {
	listener := octavia.New(octavia.Ref(balancer, name), port)
	listener.ID = ID("listener-" + name)
	if len(ranges) == 0 {
		ranges = []string{"*"}
	}
	for _, text := range ranges {
		listener.Rules = append(listener.Rules, rule.Allow(rule.TCPPort(port), source(text)))
	}
	return listener
}

// NSG returns a network security group of Azure.
func NSG(resourceGroup, name string, rules ...rule.Rule) *rule.Target {
	group := nsg.New(nsg.Ref(resourceGroup, name))
	group.ID = ID(name)
	group.Rules = rules
	return group
}

// NSGRule returns a rule as Azure has it: with a name, a priority and perhaps the groups of hosts that it applies to.
func NSGRule(name string, priority int, text string, hosts ...string) rule.Rule {
	r := Rule(text)
	r.ID = name
	r.Name = name
	r.Priority = priority
	r.Spelling.Ports = r.PortsText()
	for _, host := range hosts {
		r.Destinations = append(r.Destinations, rule.Source{Kind: rule.Group, Name: host})
	}
	return r
}

// Rule reads a rule that is written as Line renders one. A description may follow a "#". For example:
//
//	tcp/22 from 192.0.2.0/24 # added by hand
//	icmp/3:4 from group:nodes
//	any to ::/0
func Rule(text string) rule.Rule {
	text, description, _ := strings.Cut(text, " # ")
	words := strings.Fields(text)
	if len(words) != 3 || words[1] != "from" && words[1] != "to" {
		panic(fmt.Sprintf("%q is not like \"tcp/22 from 192.0.2.0/24\"", text))
	}

	r := rule.Allow(traffic(words[0]), source(words[2]))
	r.Egress = words[1] == "to"
	r.Description = description
	return r
}

func traffic(text string) rule.Traffic {
	name, ports, hasPorts := strings.Cut(text, "/")
	protocol := must(rule.ParseProtocol(name))
	if !hasPorts {
		return rule.Traffic{Protocol: protocol, Ports: rule.AllPorts}
	}
	if icmpType, code, isICMP := strings.Cut(ports, ":"); isICMP {
		return rule.NewTraffic(protocol, must(strconv.Atoi(icmpType)), must(strconv.Atoi(code)))
	}
	return rule.Traffic{Protocol: protocol, Ports: must(rule.ParsePorts(ports))}
}

// source reads a range, "*" or "group:NAME". A group stands for its members' IPv4 addresses.
func source(text string) rule.Source {
	if text == "*" {
		return rule.Source{Kind: rule.Anyone}
	}
	if name, isGroup := strings.CutPrefix(text, "group:"); isGroup {
		return rule.Source{Kind: rule.Group, ID: ID(name), Name: name, Family: rule.IPv4}
	}
	return rule.From(netip.MustParsePrefix(text))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
