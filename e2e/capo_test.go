package e2e

import (
	"strings"
	"testing"
)

func capoProject(t *testing.T) *openStack {
	t.Parallel()
	o := newOpenStack(t)
	o.addCAPOCluster()
	o.sync(0, capoSpec(both(office)))
	return o
}

const capoListener = capoBalancer + "-6443"

func TestCAPOWritesAsCAPOWould(t *testing.T) {
	o := capoProject(t)
	o.admits(capoListener, "listener", office, "10.6.0.0/24", "10.9.9.9/32")
	for _, r := range o.group(capoControlPlane).Rules {
		if r.Prefix == office {
			equal(t, "description", r.Description, "Office")
		}
	}
	v1beta1 := strings.NewReplacer("v1beta2", "v1beta1", "apiServer: {managedLoadBalancer: {", "apiServerLoadBalancer: {", `"]}}`, `"]}`).Replace(capoSpec(both(office)))
	unchanged(t, o.proxy, func() {
		o.sync(0, v1beta1)
		unaccepted := replace(t, v1beta1, "  annotations:\n    secgroups.dev/allow-world: built-in\n", "")
		o.sync(3, unaccepted).says(`CAPO's built-in rule "Kubernetes API" opens the API to everyone`)
	})

	t.Log("CAPO owns its groups whole")
	o.addRules(o.group(capoWorker).ID, ingress("udp/9", branch))
	o.sync(0, capoSpec(both(office))).says("0 added, 1 removed")
	o.run(0, "groups", "-f", "cluster.yaml").says("controlplane", o.group(capoWorker).ID)
}

func TestCAPOHiddenOpenings(t *testing.T) {
	o := capoProject(t)
	ssh := []string{office}
	o.refuses(capoSpec(lists{ssh: ssh})).says("an empty list would open the API to everyone")
	o.refuses(replace(t, capoSpec(both(office)), `, remoteIPPrefix: "192.0.2.0/24"`, "")).says("a rule with no source would open SSH to everyone")
	o.refuses(capoSpec(lists{ssh, []string{office6}})).says("CAPO drops IPv6 entries", "--allow-lockout")
	o.refuses(replace(t, capoSpec(both(branch)), capoStatus, "")).says("status.network.subnets")
	o.proxy.Set(liveOVN)
	o.sync(3, capoSpec(lists{ssh, []string{branch}})).says("OVN ignores this list")
	equal(t, "writes", o.proxy.Writes(), 0)
	o.proxy.Set(nil)
	o.sync(0, capoSpec(lists{ssh: ssh}), "--allow-world")
	o.admits(capoListener, "listener", "everyone")
}

func TestCAPOLeavesUnmanagedClustersAlone(t *testing.T) {
	o := capoProject(t)
	edited := capoSpec(both(branch))
	o.refuses(annotated(t, edited, "cluster.x-k8s.io/managed-by", "terraform")).says("externally managed", "--include-unmanaged")
	paused := edited + "---\napiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {name: prod}\nspec: {paused: true}\n"
	o.refuses(paused).says("paused")
	o.sync(0, paused, "--include-unmanaged")
	o.admits(capoControlPlane, "tcp/22", branch)
}

func TestARuleNamesAGroupThatDoesNotExist(t *testing.T) {
	o := capoProject(t)
	const missing = "11111111-2222-3333-4444-555555555555"
	o.proxy.Set(nil)
	spec := replace(t, capoSpec(both(office)), "Rules: [", "Rules: [{name: r, direction: ingress, etherType: IPv4, remoteGroupID: "+missing+"}, ")
	o.sync(2, spec).says(missing + " does not exist").omits("meanwhile")
	equal(t, "writes", o.proxy.Writes(), 1)
}
