//go:build e2e

package e2e

import (
	"fmt"
	"strings"
)

// shape is a way for a spec to grow. Its largest size is at a stated limit, or at Azure's.
type shape struct {
	name    string
	largest int
	// spec takes a size, and a shift of 0 or 1. The two specs differ in every source or in every port.
	spec func(n, shift int) string
}

func (s shape) sizes() [2]int { return [2]int{s.largest / 10, s.largest} }

// setOf returns a set with those groups, and that SSH list.
func setOf(list []string, groups string) string {
	return "{apiVersion: secgroups.dev/v1alpha1, kind: SecurityGroupSet, metadata: {name: a}, spec: {sshAccess: " +
		flowList(list) + ", groups: [" + groups + "]}}"
}

func groupOf(list []string, n int, rule func(i int) (ports string, from []string)) string {
	return setOf(list, "{name: g, rules: ["+joined(n, ",\n", func(i int) string {
		ports, from := rule(i)
		return fmt.Sprintf("{protocol: tcp, ports: %q, from: [%s]}", ports, strings.Join(from, ", "))
	})+"]}")
}

func nestedPorts(i int) string { return fmt.Sprint(30000-i, "-", 30001+i) }

func shapes() []shape {
	ranges := hosts(50_000)
	other := func(n, shift int) []string { return ranges[n*shift:][:n] }
	theList := []string{"sshAccess"}
	return []shape{
		{"Ranges in kOps's lists", 12_000, func(n, shift int) string { return public(both(other(n, shift)...)) }},
		{"Ranges in CAPO's list", 24_000, func(n, shift int) string { return capoSpec(lists{api: other(n, shift)}) }},
		{"Ranges in CAPA's node-port list", 24_000, func(n, shift int) string {
			return "{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSCluster, metadata: {name: a}, " +
				"spec: {network: {nodePortIngressRuleCidrBlocks: " + flowList(other(n, shift)) + "}}}"
		}},
		{"Ranges in a list on 50 ports", 1000, func(n, shift int) string {
			return groupOf(other(n, shift), 50, func(i int) (string, []string) { return fmt.Sprint(1 + i), theList })
		}},
		{"Ports in a set's group", 12_000, func(n, shift int) string {
			return groupOf(nil, n, func(i int) (string, []string) { return fmt.Sprint(100 + i), ranges[i+shift:][:1] })
		}},
		{"Groups in a set", 1000, func(n, shift int) string {
			return setOf(nil, joined(n, ",\n", func(i int) string {
				return fmt.Sprintf("{name: g%d, rules: [{protocol: tcp, ports: 22, from: [%s], fromGroups: [g%d]}]}", i, ranges[i+shift], (i+1)%n)
			}))
		}},
		{"Nested ports, 20 sources each", 1000, func(n, shift int) string {
			return groupOf(nil, n, func(i int) (string, []string) { return nestedPorts(i), other(20*n, shift)[20*i:][:20] })
		}},
		{"Nested ports for a list of 50", 990, func(n, shift int) string {
			return groupOf(other(50, shift), n, func(i int) (string, []string) { return nestedPorts(i), theList })
		}},
		{"Nested ports that all move", 990, func(n, shift int) string {
			return groupOf(ranges[:50], n, func(i int) (string, []string) { return fmt.Sprint(30000-i+shift, "-", 30002+i), theList })
		}},
		{"Sources on all ports beside single ports", 8000, func(n, shift int) string {
			return groupOf(nil, n+1, func(i int) (string, []string) {
				if i == n {
					return "*", ranges[20_000:][:n]
				}
				return fmt.Sprint(100 + i), ranges[i+shift:][:1]
			})
		}},
		{"Azure rules, half of them Denies", 1000, func(n, shift int) string {
			rules := make([]string, n-2)
			for i := range rules {
				rules[i] = capzRule(fmt.Sprint("r", i), 100+i, `*`, "source: "+ranges[i+shift]+", action: "+[]string{"Allow", "Deny"}[i%2])
			}
			return capzCluster(rules...)
		}},
		{"Azure Denies of everyone on nested ports", 1000, func(n, shift int) string {
			rules := make([]string, n-2)
			for i := range rules {
				rules[i] = capzRule(fmt.Sprint("r", i), 100+i, nestedPorts(i), []string{"source: " + ranges[i+shift], `source: "*", action: Deny`}[i%2])
			}
			return capzCluster(rules...)
		}},
	}
}
