package kinds_test

import (
	"fmt"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

func repeat(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}

func TestLimitsOnAGroup(t *testing.T) {
	set := func(n int, ports func(int) string, from string) string {
		return "{apiVersion: secgroups.dev/v1alpha1, kind: SecurityGroupSet, metadata: {name: a}, spec: {groups: [{name: g, rules: [" +
			repeat(n, func(i int) string { return fmt.Sprintf("{protocol: tcp, ports: %s, from: [%s]}", ports(i), from) }) + "]}]}}"
	}
	single, nested := func(i int) string { return fmt.Sprint(1 + i) }, func(i int) string { return fmt.Sprint("2-", 3+i) }
	for _, c := range []struct{ name, text, want string }{
		{"single ports are not limited", set(3*spec.MaxPortRanges, single, "192.0.2.0/24"), "<nil>"},
		{"ranges at the limit", set(spec.MaxPortRanges, nested, "192.0.2.0/24"), "<nil>"},
		{"ranges over it", set(spec.MaxPortRanges+1, nested, "192.0.2.0/24"), "group a_g has more than 1000 different ranges of ports; merge some"},
		{"a list on too many ports", set(spec.MaxPortRanges+1, single, "sshAccess"), "more than 1000 different ports to access lists"},
	} {
		if _, err := read(c.text); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", c.name, err, c.want)
		}
	}
}
