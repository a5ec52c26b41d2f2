//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// mountPolicy updates a folder as the kubelet updates a ConfigMap's: it swaps a link to the folder with the data.
func mountPolicy(t *testing.T, mount, text string) {
	data := t.TempDir()
	must(t, os.WriteFile(filepath.Join(data, "policy.yaml"), []byte(text), 0o600))
	must(t, os.Symlink(data, filepath.Join(mount, "..new")))
	must(t, os.Rename(filepath.Join(mount, "..new"), filepath.Join(mount, "..data")))
}

func TestDenyModeWithAPolicy(t *testing.T) {
	mount := t.TempDir()
	path := filepath.Join(mount, "policy.yaml")
	mountPolicy(t, mount, within("office"))
	must(t, os.Symlink("..data/policy.yaml", path))
	a := newAdmission(t, "overlays/policy", "--policy="+path)
	a.kubectl(0, "get", "configmap", "secgroups-policy", "-n", "secgroups-system", "-o", "yaml").says("AccessPolicy")

	a.apply(1, annotated(t, public(both(anyone)), "secgroups.dev/allow-world", "sshAccess,kubernetesApiAccess")).
		says("denied the request", "no annotation passes")
	a.apply(1, public(both(branch))).says("which allows office")
	a.apply(0, public(both(office)))

	t.Log("a run on all namespaces takes only the objects that a rule ties to theirs")
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	u := a.joins(o.user)
	u.run(2, "sync", "-A", "--yes", u.policy(within("office"))).says("ties this cluster")
	o.admits(nodes, "tcp/22")
	u.run(0, "sync", "-A", "--yes", u.policy(accessPolicy("namespaces: [default]")))
	o.admits(nodes, "tcp/22", office)

	t.Log("a new policy takes effect, and a broken one does not")
	mountPolicy(t, mount, within("office, branch"))
	eventually(t, "the reload", func() bool { return strings.Count(a.webhook.log(), "policy loaded") == 2 })
	a.apply(0, public(both(branch)))
	mountPolicy(t, mount, within("undefined"))
	eventually(t, "the metric", func() bool {
		_, metrics := get(t, http.DefaultClient, "http://"+a.status+"/metrics")
		return strings.Contains(metrics, "secgroups_webhook_policy_broken 1")
	})
	a.apply(1, public(both(branch, outsider))).says("which allows office and branch")
	a.start("secgroups-webhook", "--host=127.0.0.1", "--policy="+path).wait().exits(1).says("is not defined")
}

// largePolicy has 1,000 rules. Each matches few clusters, except one that matches all.
func largePolicy() string {
	const bounds = "sshAccess: {within: [office, branch]}, kubernetesApiAccess: {within: [office, branch]}"
	rules := joined(999, "\n  - ", func(i int) string { return fmt.Sprintf(`{clusters: ["c%d.*"], %s}`, i, bounds) })
	return accessPolicy(rules + "\n  - {sshAccess: {within: [0.0.0.0/0, '::/0']}}")
}

// BenchmarkPolicy times check on a fleet, with and without a large policy.
func BenchmarkPolicy(b *testing.B) {
	const clusters = 500
	u, proxy := newUser(b), faultproxy.New(b)
	fleet := u.write("fleet.yaml", joined(clusters, "---\n", func(i int) string {
		name := fmt.Sprint("c", i, ".example.com")
		return kopsSpec(name, "aws", both(office, branch)) + instanceGroup(name, "Node")
	}))
	policy := u.policy(largePolicy())

	var plain, bound samples
	for range rounds {
		plain = append(plain, u.measure(proxy, 0, "check", "-f", fleet))
		bound = append(bound, u.measure(proxy, 0, "check", "-f", fleet, policy))
	}
	without, with := plain.median().took, bound.median().took
	header("Clusters", "`check`", "With 1,000 rules", "Ratio")
	row(clusters, without, with, ratio(with, without))
	atMost(b, "the cost of the policy", ratio(with, without), 1.2)
}
