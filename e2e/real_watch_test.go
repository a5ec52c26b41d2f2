//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// watched is an API server with the shipped overlay, and a cloud.
type watched struct {
	*openStack
	kube *kube
	// admin has kubectl and the cloud. pod has the cloud, and only the ServiceAccount's rights.
	admin, pod *user
}

const tyingPolicy = `apiVersion: secgroups.dev/v1alpha1
kind: AccessPolicy
metadata: {name: test}
spec:
  rules:
  - {clusters: ["prod*", "c0*", "c1*"], namespaces: [default]}
  - {clusters: ["stranger*"], namespaces: [strangers]}
`

func newWatched(t testing.TB, o *openStack) *watched {
	w := &watched{openStack: o, kube: newKube(t)}
	w.admin = w.kube.joins(o.user)
	w.admin.kubectl(0, "apply", "-k", manifests(t, "overlays/watch")).omits("Warning") // Pod security would warn.
	w.kube.awaitCRDs()
	w.pod = o.with(w.kube.serviceAccount("secgroups-watch", "secgroups-watch"), "POD_NAMESPACE=secgroups-watch")
	o.write("policy.yaml", tyingPolicy)
	return w
}

// replica starts a watcher with the pod's arguments, but for those that a user or this machine has to change.
func (w *watched) replica(flags ...string) *watcher {
	args := slices.DeleteFunc(w.kube.containerArgs("overlays/watch")[1:], func(arg string) bool {
		return arg == "--enforce=none" || strings.HasPrefix(arg, "--listen") || strings.HasPrefix(arg, "--policy")
	})
	return w.pod.watch(slices.Concat(args, []string{"--policy=policy.yaml"}, flags)...)
}

func (w *watched) firewall(name, path string, flags ...string) string {
	args := append([]string{"get", "firewall", name, "-o", "jsonpath={" + path + "}"}, flags...)
	return w.admin.start("kubectl", args...).wait().stdout.String()
}

// settles waits as the manual says to, for the latest edit to be judged and Ready.
func (w *watched) settles(resource, name string) {
	w.t.Helper()
	generation := w.admin.kubectl(0, "get", resource, name, "-o", "jsonpath={.metadata.generation}").stdout.String()
	for _, state := range []string{"create", "jsonpath={.status.observedGeneration}=" + generation, "condition=Ready"} {
		w.admin.kubectl(0, "wait", "firewall/"+name, "--for="+state, "--timeout=3m")
	}
}

func (w *watched) hasEvent(texts ...string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint("an Event with ", texts), func() bool {
		return slices.ContainsFunc(strings.Split(w.admin.kubectl(0, "get", "events").output(), "\n"), func(line string) bool {
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) })
		})
	})
}

func TestWatchInKubernetes(t *testing.T) {
	t.Parallel()
	w := newWatched(t, newOpenStack(t))
	_, nodesID := w.addKopsGroups(prod)
	watch := w.replica("--enforce=all", "--close-world", "--interval=1s")

	t.Log("an edit is enforced, and Ready")
	w.admin.apply(0, public(both(office)))
	w.settles(kopsClusters, prod)
	w.admin.patch(0, kopsClusters, prod, `{"spec": {"sshAccess": ["`+branch+`"]}}`)
	w.settles(kopsClusters, prod)
	w.admits(nodes, "tcp/22", branch)
	w.admin.kubectl(0, "get", "firewalls", "-A").hasRows("NAMESPACE NAME STATE OPEN GRANTS CHECKED", "default "+prod+" in-sync none 0")
	w.admin.kubectl(0, "get", kopsClusters, prod, "-o", "yaml").says("secgroups.dev/last-applied")
	equal(t, "its owner", w.firewall(prod, ".metadata.ownerReferences[0].kind"), "Cluster")

	t.Log("status is not written while nothing changes")
	watch.passes(2)
	version := w.firewall(prod, ".metadata.resourceVersion")
	watch.passes(3)
	equal(t, "its version", w.firewall(prod, ".metadata.resourceVersion"), version)

	t.Log("a Firewall that is deleted comes back")
	w.admin.kubectl(0, "delete", "firewall", prod)
	w.settles(kopsClusters, prod)

	t.Log("a rule that opens the world by hand is closed, and leaves an Event")
	w.addRules(nodesID, ingress("tcp", anyone, "just for a minute"))
	w.hasEvent("Warning", "HoleClosed", "just for a minute")
	equal(t, "holes", watch.metric(`secgroups_holes_closed_total{cluster="`+prod+`",namespace="default"}`), 1)
	w.admin.run(0, "history").says("just for a minute")

	t.Log("a grant ends with no one at a keyboard")
	w.admin.run(0, "grant", prod, "--yes", "--from", hotel, "--for", "1h")
	eventually(t, "the grants to show", func() bool { return w.firewall(prod, ".status.grantCount") == "2" })
	w.admin.run(0, "revoke", prod, "--yes", "--from", hotel)
	w.admin.grantBrieflyWith(prod)
	w.hasEvent("Changed", "its grant ended at")
	eventually(t, "the grant to go", func() bool { return !strings.Contains(fmt.Sprint(w.state()), hotel) })
	w.admits(nodes, "tcp/22", branch)

	t.Log("a stranger's object changes nothing, whether it takes another team's name or only its groups")
	w.admin.kubectl(0, "create", "namespace", "strangers")
	w.proxy.Set(nil)
	w.addGroup("masters.stranger.example.com")
	w.addGroup("nodes.stranger.example.com")
	w.admin.apply(0, public(both(laptop)), "-n", "strangers")
	w.admin.apply(0, kopsSpec("stranger.example.com", "openstack", both(laptop), "  masterPublicName: "+masters+"\n", balancedAPI), "-n", "strangers")
	for _, name := range []string{prod, "stranger.example.com"} {
		eventually(t, name+" to be refused", func() bool { return w.firewall(name, ".status.state", "-n", "strangers") == "refused" })
	}
	w.admin.kubectl(0, "get", "firewalls", "-n", "strangers", "-o", "yaml").says("only from namespace default", "ties group "+masters).omits(office, branch)
	w.settles(kopsClusters, prod)

	t.Log("nor does deleting an object")
	w.admin.kubectl(0, "delete", kopsClusters, prod)
	watch.logs("no longer watched")
	equal(t, "writes", w.proxy.Writes(), 0)

	t.Log("a kind that is installed later is picked up")
	w.admin.kubectl(0, "delete", "crd", "securitygroupsets.secgroups.dev")
	watch.passes(3)
	w.admin.kubectl(0, "apply", "-f", manifests(t, "base/secgroups.dev_securitygroupsets.yaml"))
	w.kube.awaitCRDs()
	w.admin.apply(0, tectonic("false"))
	w.settles("securitygroupset", "prod")
	watch.logs("+ group prod_master: new group")

	equal(t, "the ServiceAccount was refused something", strings.Contains(watch.log(), "forbidden"), false)
	var ours []string
	for line := range strings.Lines(watch.metrics()) {
		if strings.Contains(line, "secgroups_") {
			ours = append(ours, line)
		}
	}
	w.typing(strings.Join(ours, "")).start("promtool", "check", "metrics").wait().exits(0)
}

func TestWatchOutlivesItsLeaderAndItsAPIServer(t *testing.T) {
	t.Parallel()
	w := newWatched(t, newOpenStack(t))
	_, nodesID := w.addKopsGroups(prod)
	w.admin.apply(0, public(both(office)))
	leader := w.replica("--enforce=all", "--interval=1s")
	w.settles(kopsClusters, prod)
	standby := w.replica("--enforce=all", "--interval=1s")
	status, _ := get(t, http.DefaultClient, standby.address+"/readyz")
	equal(t, "the replica that stands by is ready, and idle", [2]bool{status == http.StatusOK, standby.metric("secgroups_passes_total") == 0}, [2]bool{true, true})

	kill := sync.OnceFunc(func() { _ = leader.Process.Kill() })
	w.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write {
			kill()
		}
		return c.Forward()
	})
	w.admin.apply(0, public(both(branch)))
	w.settles(kopsClusters, prod)
	w.admits(nodes, "tcp/22", branch)
	w.admin.run(0, "history").says("unfinished")
	standby.stop()
	equal(t, "with no watcher", w.firewall(prod, ".status.state"), "not-watched")

	t.Log("nor does a cluster stay Ready that is no longer selected")
	w.admin.kubectl(0, "label", kopsClusters, prod, "shard=a")
	shard := w.pod.watch("-A", "--policy=policy.yaml", "--selector=shard=a")
	w.settles(kopsClusters, prod)
	w.admin.kubectl(0, "label", kopsClusters, prod, "shard-")
	w.admin.kubectl(0, "wait", "--for=condition=Ready=Unknown", "--timeout=3m", "firewall/"+prod)
	shard.stop()

	t.Log("while the API server is down nothing changes, and afterwards edits are followed again")
	alone := w.pod.watch("-A", "--policy=policy.yaml", "--enforce=all", "--interval=1s")
	alone.reaches(prod, "in-sync")
	must(t, w.kube.server.Stop())
	alone.reaches(prod, "failed")
	w.addRules(nodesID, ingress("tcp/22", laptop))
	w.admits(nodes, "tcp/22", laptop, branch)
	must(t, w.kube.server.Start())
	w.admin.apply(0, public(both(vpn)))
	w.settles(kopsClusters, prod)
	w.admits(nodes, "tcp/22", vpn)
}

func TestAlertsFire(t *testing.T) {
	developer(t, "testdata").start("promtool", "test", "rules", "alerts_test.yaml").wait().exits(0).says("SUCCESS")
}
