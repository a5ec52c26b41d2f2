package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// addPortWith makes a port from the given fields, and then tags it.
func (o *openStack) addPortWith(fields object, tags ...string) {
	o.t.Helper()
	fields["network_id"], _ = o.network()
	id := o.create(o.neutron+"/ports", "port", fields)
	if len(tags) > 0 {
		o.call(http.MethodPut, o.neutron+"/ports/"+id+"/tags", object{"tags": tags}, nil)
	}
}

// addKopsPort makes the port of a host, as kOps marks it.
func (o *openStack) addKopsPort(cluster string, groupIDs ...string) {
	o.t.Helper()
	o.addPortWith(object{"name": "port-1-" + cluster, "security_groups": groupIDs}, "KubernetesCluster="+cluster)
}

// addKopsHosts makes one control-plane port, and nodes' ports for the rest.
func (o *openStack) addKopsHosts(cluster string, n int, mastersID, nodesID string) {
	o.t.Helper()
	o.addKopsPort(cluster, mastersID)
	for range n - 1 {
		o.addKopsPort(cluster, nodesID)
	}
}

// editingOctavia returns a hook that edits each "listener" or "loadbalancer" that is read, alone or in a list.
func editingOctavia(kind string, edit func(object)) faultproxy.Hook {
	return func(c *faultproxy.Call) *faultproxy.Reply {
		reply := c.Forward()
		var body object
		if reply == nil || c.Method != http.MethodGet || json.Unmarshal(reply.Body, &body) != nil {
			return reply
		}
		items, _ := body[kind+"s"].([]any)
		if item, found := body[kind]; found {
			items = append(items, item)
		}
		for _, item := range items {
			edit(item.(object))
		}
		reply.Body, _ = json.Marshal(body) // It was JSON before.
		return reply
	}
}

func TestOpenStackGroupAttachedByHand(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	spec := public(both(office))
	extraID := o.addGroup("debugging", ingress("tcp/22", stranger))
	o.addKopsPort(prod, mastersID)

	t.Log("on another cluster's host, the group does not matter")
	o.addKopsPort("other.example.com", extraID)
	o.onSpec("sync", spec).exits(0).endsIn("in-sync")
	o.onSpec("audit", spec, "--from", stranger).exits(0)

	t.Log("on one of ours, it defeats the list")
	o.addKopsPort(prod, nodesID, extraID)
	o.onSpec("audit", spec, "--from", stranger).exits(1).says("debugging")
	o.onSpec("sync", public(both(branch))).exits(3).endsIn("still-open").finds("bypassed", "debugging")
	o.admits(nodes, "tcp/22", branch)
	o.admits("debugging", "tcp/22", stranger)
}

func TestOpenStackAdditionalGroupCountsWithoutAHost(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.addGroup("debugging", ingress("tcp/22", stranger))
	workers := instanceGroup(prod, "Node", "  additionalSecurityGroups: [debugging]\n")
	spec := public(both(office), instanceGroup(prod, "Master"), workers)

	unchanged(t, o.proxy, func() { o.onSpec("sync", spec).exits(3).endsIn("still-open").finds("bypassed", "debugging") })
	o.onSpec("audit", spec, "--from", stranger).exits(1)
}

func TestOpenStackPortWithoutPortSecurity(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	spec := public(both(office))
	o.addKopsPort(prod, mastersID)
	o.addPortWith(object{"name": "unfiltered", "port_security_enabled": false}, "KubernetesCluster="+prod)

	o.onSpec("sync", spec).exits(3).endsIn("still-open")
	o.onSpec("audit", spec).exits(1).finds("world-open")
	o.onSpec("audit", spec, "--from", stranger).exits(1)

	t.Log("the annotation that the finding suggests accepts all that it is about")
	hint := regexp.MustCompile(`allow-world=(\S+)`).FindStringSubmatch(o.sync(3, spec).output())
	accepted := annotated(t, spec, "secgroups.dev/allow-world", hint[1])
	o.write("cluster.yaml", accepted)
	o.start("kubectl-secgroups", "diff", "-f", "cluster.yaml").wait().omits("accept it with", "opens")
}

func TestListedRangeOnTheWrongTarget(t *testing.T) {
	o, spec := octaviaProject(t)
	o.addRules(o.group(masters).ID, ingress("tcp/443", office))
	o.sync(0, spec).says("kubernetesApiAccess goes elsewhere").omits("not in kubernetesApiAccess")
	o.admits(masters, "tcp/443", "10.0.0.0/16")
}

func TestOpenStackSetWithAGroupAttachedByHand(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	const groups = "  groups: [{name: default, rules: [{protocol: tcp, ports: 22, from: [sshAccess]}]}]\n"
	spec := setSpec("prod", lists{ssh: []string{office}}, groups)
	o.onSpec("sync", spec).exits(0)

	o.addPort(o.group("prod_default").ID, o.addGroup("debugging", ingress("tcp/22", stranger)))
	unchanged(t, o.proxy, func() { o.onSpec("sync", spec).exits(3).endsIn("still-open").finds("bypassed", "debugging") })
	o.onSpec("audit", spec, "--from", stranger).exits(1)
}

func TestOpenStackPortsCannotBeRead(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	o.addKopsPort(prod, mastersID)
	o.proxy.Set(failingPaths("/ports", http.StatusForbidden))

	o.onSpec("sync", public(both(branch))).exits(3).endsIn("unverified").finds("unverified", "port")
	o.admits(masters, "tcp/22", branch)
	o.admits(masters, "tcp/443", branch)
	o.onSpec("diff", public(both(branch))).exits(3).endsIn("unverified")
}

func TestOpenStackAddressGroupTouchesOneCluster(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addFleet(2)
	for i := range 2 {
		o.putInFolder(fleetName(i), both(branch))
	}
	addresses := object{"name": "partners", "addresses": []string{stranger}}
	foreign := ingress("tcp/1-1024", "")
	foreign.AddressGroup = o.create(o.neutron+"/address-groups", "address_group", addresses)
	o.addRules(o.group("nodes."+fleetName(0)).ID, foreign)
	sync := []string{"sync", "--yes", "--state", "store", "--all"}

	o.proxy.Set(failingPaths("/address-groups", http.StatusNotFound))
	o.asJSON(sync...).exits(3).endsIn("unverified", "in-sync").says(foreign.AddressGroup)
	for i := range 2 {
		o.admits("nodes."+fleetName(i), "tcp/22", branch)
	}

	t.Log("once it can be read, its addresses are judged")
	o.proxy.Set(nil)
	o.asJSON(sync...).exits(3).endsIn("still-open", "in-sync")
}

// octaviaProject returns a cluster that admits the office, whose listener may list more, and the cluster's spec.
func octaviaProject(t *testing.T, alsoListed ...string) (o *openStack, spec string) {
	t.Parallel()
	o = newOpenStack(t)
	o.addGroup(masters, ingress("tcp/22", office), ingress("tcp/443", "10.0.0.0/16"))
	o.addGroup(nodes, ingress("tcp/22", office))
	o.addListener(o.addBalancer(apiName), apiName, 443, append(alsoListed, office)...)
	return o, public(both(office), balancedAPI, octaviaBlock)
}

func TestOctaviaListenerThatIsNotInForce(t *testing.T) {
	t.Parallel()
	const pending = "PENDING_UPDATE"
	t.Run("it is stuck", func(t *testing.T) {
		o, spec := octaviaProject(t)
		o.proxy.Set(editingOctavia("listener", func(listener object) { listener["provisioning_status"] = pending }))
		o.onSpec("sync", spec).exits(3).endsIn("unverified").finds("unverified", apiName, pending)
	})
	t.Run("it becomes active while we wait", func(t *testing.T) {
		o, spec := octaviaProject(t)
		var reads atomic.Int64
		o.proxy.Set(editingOctavia("listener", func(listener object) {
			if reads.Add(1) == 1 {
				listener["provisioning_status"] = pending
			}
		}))
		o.onSpec("sync", spec).exits(0).endsIn("in-sync")
		equal(t, "the listener was read again", reads.Load() > 1, true)
	})
}

func TestOctaviaGroupsOnTheAddressDecide(t *testing.T) {
	o, spec := octaviaProject(t, laptop)
	groupID := o.addGroup("on-the-address", ingress("tcp/443", office), ingress("tcp/443", stranger))
	o.proxy.Set(editingOctavia("loadbalancer", func(balancer object) { balancer["vip_sg_ids"] = []string{groupID} }))

	o.onSpec("audit", spec, "--from", stranger).exits(1).says("on-the-address")

	t.Log("the listener's own list lets no one in, and Octavia would refuse a new one")
	o.onSpec("audit", spec, "--from", laptop).exits(0)
	o.onSpec("sync", spec).exits(3).endsIn("still-open").finds("bypassed", "on-the-address")
	equal(t, "writes", o.proxy.Writes(), 0)
}

const capoPortDescription = "Created by cluster-api-provider-openstack cluster default-prod"

// capoWithoutBalancer returns an OpenStackCluster with the given fields. It accepts what allowWorld names.
func capoWithoutBalancer(allowWorld string, fields ...string) string {
	text := "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata:\n  name: prod\n"
	if allowWorld != "" {
		text += "  annotations: {secgroups.dev/allow-world: '" + allowWorld + "'}\n"
	}
	text += "spec:\n  identityRef: {name: prod, cloudName: prod}\n"
	for _, field := range fields {
		text += "  " + field + "\n"
	}
	return text + capoStatus
}

const builtInRulesOnly = "managedSecurityGroups: {}"

// workerRule returns the field for managed groups with one rule of the user's own.
func workerRule(fields string) string {
	const common = "name: own, direction: ingress, etherType: IPv4, "
	return "managedSecurityGroups: {workerNodesSecurityGroupRules: [{" + common + fields + "}]}"
}

// capoGroupsProject returns a project with CAPO's two groups, and its built-in rule for the API.
func capoGroupsProject(t *testing.T) (o *openStack, controlPlaneID, workerID string) {
	t.Parallel()
	o = newOpenStack(t)
	controlPlaneID = o.addGroup(capoControlPlane, ingress("tcp/6443", "", "Kubernetes API"))
	return o, controlPlaneID, o.addGroup(capoWorker)
}

func TestCAPOBuiltInRulesHaveToBeAccepted(t *testing.T) {
	o, _, _ := capoGroupsProject(t)
	unchanged(t, o.proxy, func() {
		o.onSpec("sync", capoWithoutBalancer("", builtInRulesOnly)).exits(3).endsIn("still-open").finds("world-open")
		o.onSpec("sync", capoWithoutBalancer("built-in", builtInRulesOnly)).exits(0).endsIn("in-sync")
	})
}

func TestCAPOGroupAttachedByHand(t *testing.T) {
	o, _, workerID := capoGroupsProject(t)
	spec := capoWithoutBalancer("built-in", builtInRulesOnly)
	extraID := o.addGroup("debugging", ingress("tcp/22", anyone))
	o.addPortWith(object{"description": capoPortDescription, "security_groups": []string{workerID, extraID}})

	unchanged(t, o.proxy, func() { o.onSpec("sync", spec).exits(3).endsIn("still-open").says("debugging") })
}

func TestCAPOWithPortSecurityOff(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addPortWith(object{"description": capoPortDescription, "port_security_enabled": false})
	v1beta1 := capoWithoutBalancer("built-in", "disablePortSecurity: true")
	v1beta2 := capoWithoutBalancer("built-in", "managedNetwork: {enablePortSecurity: false}")
	v1beta2 = replace(t, v1beta2, "v1beta1", "v1beta2")

	for _, spec := range []string{v1beta1, v1beta2} {
		o.onSpec("check", spec).exits(1).finds("world-open", "PortSecurity")
		o.onSpec("audit", spec, "--from", stranger).exits(1)
	}
}

func TestCAPOWithNoManagedGroups(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	spec := capoWithoutBalancer("")
	groupID := o.addGroup("home-made", ingress("tcp/22", office))
	o.addPortWith(object{"description": capoPortDescription, "security_groups": []string{groupID}})
	o.onSpec("audit", spec, "--from", office).exits(1).says("home-made")
	o.onSpec("audit", spec, "--from", stranger).exits(0)

	o.addRules(groupID, ingress("tcp/22", anyone))
	o.onSpec("audit", spec).exits(1).finds("world-open", "home-made")
}

// CAPO 0.10 gives its rule for node ports no source.
func TestCAPOOldNodePortRule(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]string{"with status": capoStatus, "without status": ""} {
		t.Run(name, func(t *testing.T) {
			o, _, workerID := capoGroupsProject(t)
			o.addRules(workerID, ingress("tcp/30000-32767", "", "Node Port Services"))
			accepting := func(what string) string {
				return replace(t, capoWithoutBalancer(what, builtInRulesOnly), capoStatus, status)
			}
			unchanged(t, o.proxy, func() {
				o.onSpec("sync", accepting("built-in")).exits(3).endsIn("still-open").finds("world-open")
				o.onSpec("audit", accepting("built-in")).exits(1).finds("world-open")
				o.onSpec("sync", accepting("built-in, nodePortAccess")).exits(0).endsIn("in-sync")
			})
		})
	}
}

// CAPO's built-in rule is for 6443, whatever the API's port is.
func TestCAPOOnlyRuleForTheAPIPort(t *testing.T) {
	o, controlPlaneID, _ := capoGroupsProject(t)
	o.addRules(controlPlaneID, ingress("tcp/8443", office, "by hand"))

	o.onSpec("sync", capoWithoutBalancer("built-in", builtInRulesOnly, "apiServerPort: 8443")).stoppedBy("lockout")
	o.admits(capoControlPlane, "tcp/8443", office)
}

func TestCAPORuleFromItsOwnGroup(t *testing.T) {
	o, _, workerID := capoGroupsProject(t)
	o.addRules(workerID, ingress("tcp/179", workerID))
	own := workerRule("protocol: tcp, portRangeMin: 179, portRangeMax: 179, remoteGroupID: self")

	unchanged(t, o.proxy, func() { o.onSpec("sync", capoWithoutBalancer("built-in", own)).exits(0).endsIn("in-sync") })
}

func TestCAPORulesThatNeutronDoesNotKeepAsWritten(t *testing.T) {
	t.Parallel()
	for traffic, reported := range map[string]bool{
		"protocol: tcp, portRangeMin: 80, portRangeMax: 80":   false,
		"protocol: TCP, portRangeMin: 80, portRangeMax: 80":   true,
		"protocol: tcp, portRangeMin: 1, portRangeMax: 65535": true,
		"protocol: any": true,
	} {
		t.Run(traffic, func(t *testing.T) {
			t.Parallel()
			spec := capoWithoutBalancer("built-in", workerRule(traffic+", remoteIPPrefix: "+office))
			found := false
			for _, f := range newUser(t).onSpec("check", spec).onlyCluster().Findings {
				found = found || strings.Contains(f.Field, "workerNodesSecurityGroupRules[0]")
			}
			equal(t, "the rule has a finding", found, reported)
		})
	}
}

func TestOpenStackUntaggedHostBesideTaggedOnes(t *testing.T) {
	t.Parallel()
	for _, otherPorts := range []int{0, 50} { // With many, they are not all read, and the groups are asked for their ports.
		t.Run(strconv.Itoa(otherPorts), func(t *testing.T) {
			o, mastersID, nodesID := kopsProject(t)
			o.addKopsHosts(prod, 2, mastersID, nodesID)
			extraID := o.addGroup("debugging", ingress("tcp/22", stranger))
			for range otherPorts {
				o.addPort(extraID)
			}
			o.onSpec("diff", public(both(office))).exits(0)

			o.addPort(mastersID, extraID)
			o.onSpec("diff", public(both(office))).exits(3).finds("bypassed", "debugging", "ignore-rules")
		})
	}
}

func TestOpenStackHostOfUnknownRole(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	o.addKopsHosts(prod, 2, mastersID, nodesID)
	replacedID := o.addGroup("replaced", ingress("tcp/443", stranger))
	o.addPortWith(object{"security_groups": []string{replacedID}}, "KubernetesCluster="+prod, "KopsInstanceGroup=master")

	o.onSpec("diff", public(both(office))).exits(3).finds("bypassed", "replaced")
}

func TestOpenStackEtcdOfKops(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	o.addRules(mastersID, ingress("tcp/4001-4002", "0.0.0.0/0"))

	o.onSpec("diff", public(both(office))).exits(3).finds("world-open", "etcd")
}

func TestOctaviaOtherListeners(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addGroup(masters, ingress("tcp/22", office), ingress("tcp/443", "10.0.0.0/16"))
	o.addGroup(nodes, ingress("tcp/22", office))
	balancerID := o.addBalancer(apiName)
	o.addListener(balancerID, apiName, 443, office)
	o.addListener(o.addBalancer("ingress"), "web", 8443)
	o.addListener(balancerID, "narrow", 8443, office)
	spec := public(both(office), balancedAPI, octaviaBlock)
	o.onSpec("sync", spec).exits(0)

	o.addListener(balancerID, "by-hand", 6443)
	unchanged(t, o.proxy, func() { o.onSpec("sync", spec, "--close-world").exits(3).finds("world-open", "by-hand") })
	o.onSpec("audit", spec, "--from", stranger).exits(1).says("by-hand")
}

func TestOctaviaThatIsNotTheSpecsOVN(t *testing.T) {
	o, _ := octaviaProject(t)
	o.proxy.Set(editingOctavia("loadbalancer", func(balancer object) { balancer["provider"] = "amphora" }))
	const ovn = "  cloudConfig: {openstack: {loadbalancer: {useOctavia: true, provider: ovn}}}\n"

	o.onSpec("sync", public(both(office), balancedAPI, ovn)).exits(2).says("amphora", "kOps has to run first")
	o.admits(masters, "tcp/443", "10.0.0.0/16")
}
