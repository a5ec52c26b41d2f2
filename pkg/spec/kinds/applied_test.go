package kinds_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

var syncTime = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func TestLastAppliedIsBounded(t *testing.T) {
	inOrder := func(i int) string { return fmt.Sprintf("198.18.%d.%d/32", i/256, i%256) }
	random := rand.New(rand.NewPCG(1, 2))
	scattered := func(int) string {
		return netip.AddrFrom4([4]byte{10, byte(random.Int()), byte(random.Int()), byte(random.Int())}).String() + "/32"
	}
	for _, c := range []struct {
		name            string
		list            string
		version, ranges int
	}{
		{"an ordinary list is plain", repeat(500, inOrder), 1, 500},
		{"a long one is packed", repeat(7500, inOrder), 2, 7500},
		{"one that does not fit is not known", repeat(20_000, scattered), 2, 0},
	} {
		clusters, err := read("{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster, metadata: {name: a}, spec: {cloudProvider: aws, sshAccess: [" + c.list + "]}}")
		if err != nil {
			t.Fatal(err)
		}
		text, err := clusters[0].Cluster.Applied(syncTime)
		if err != nil || len(text) > 32<<10 || !strings.HasPrefix(text, fmt.Sprintf(`{"version":%d,`, c.version)) {
			t.Errorf("%s: %d bytes, %.30s, %v", c.name, len(text), text, err)
		}

		back, err := spec.DecodeApplied(text)
		ranges := 0
		for _, target := range back.Targets {
			ranges += rule.Count(target.Rules)
		}
		if err != nil || ranges != c.ranges || (back.Targets == nil) != (c.ranges == 0) || !back.Time.Equal(syncTime) {
			t.Errorf("%s: read back %d ranges of %s, %v", c.name, ranges, back.Time, err)
		}
	}
}

// testdata/last-applied-v2.txt must stay as it is, and stay readable.
func TestLastAppliedVersion2(t *testing.T) {
	applied, err := spec.DecodeApplied(readFile(t, "testdata/last-applied-v2.txt"))
	if err != nil {
		t.Fatal(err)
	}
	if got := applied.Targets[0].Admit(rule.TCPPort(22), "").Addresses().String(); got != "192.0.2.0/24" {
		t.Errorf("SSH admitted %q", got)
	}
}
