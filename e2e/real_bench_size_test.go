//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
	"secgroups.dev/kubectl-secgroups/internal/openstacksim"
	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// BenchmarkSize measures the plugin on disk, and in memory at its largest.
func BenchmarkSize(b *testing.B) {
	header("What", "Size", "Target")
	report := func(what string, got, target int, unit string) {
		row(what, fmt.Sprint(got, " ", unit), fmt.Sprint("under ", target))
		atMost(b, what, got, target-1)
	}

	path, err := exec.LookPath("kubectl-secgroups")
	must(b, err)
	file, err := os.Stat(path)
	must(b, err)
	report("The plugin", int(file.Size()/1e6), 80, "MB")

	u, proxy := newUser(b), faultproxy.New(b)
	refuse := func(entries int) int {
		spec := kopsSpec(prod, "aws", lists{ssh: strings.Fields(strings.Repeat("a ", entries))})
		return u.measure(proxy, 2, "check", "-f", u.write("large.yaml", strings.ReplaceAll(spec, `"a"`, "a"))).mib
	}
	report("Refusing a list that fills 16 MiB", refuse(document.MaxBytes/3-1000), 256, "MiB")
	report("Refusing the longest list that is parsed", refuse(document.MaxMarks-1000), 256, "MiB")
	asJSON := `{"apiVersion": "kops.k8s.io/v1alpha2", "kind": "Cluster", "metadata": {"name": "a"}, "spec": {"sshAccess": [` +
		strings.Repeat(`"a",`, document.MaxMarks-1000) + `"a"]}}`
	report("The same list in JSON", u.measure(proxy, 2, "check", "-f", u.write("large.json", asJSON)).mib, 256, "MiB")

	sim, err := openstacksim.Start(b.Context())
	must(b, err)
	defer sim.Close()
	const clusters = 2000
	o := connectOpenStack(b, sim.AuthURL(), openstacksim.Project, openstacksim.Password)
	o.addFleet(clusters)
	for i := range clusters {
		o.putInFolder(fleetName(i), both(branch))
	}
	report("Syncing 2,000 clusters, on the simulator", o.measure(o.proxy, 0, "sync", "--yes", "--all", "--state", "store").mib, 200, "MiB")
}
