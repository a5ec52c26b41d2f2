package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

func fleetName(i int) string { return fmt.Sprintf("c%03d.example.com", i) }

// addFleet makes clusters whose SSH and API admit the office.
func (o *openStack) addFleet(n int) {
	for i := range n {
		o.addGroup("masters."+fleetName(i), ingress("tcp/22", office), ingress("tcp/443", office))
		o.addGroup("nodes."+fleetName(i), ingress("tcp/22", office))
	}
}

// storeFiles returns a cluster's files in a state store.
func storeFiles(name string, l lists) map[string]string {
	return map[string]string{
		name + "/config":                         kopsSpec(name, "openstack", l),
		name + "/instancegroup/master":           instanceGroup(name, "Master"),
		name + "/instancegroup/node":             instanceGroup(name, "Node"),
		name + "/backups/etcd/main/2027/etcd.gz": "not YAML: [",
	}
}

func (u *user) putInFolder(name string, l lists) {
	for key, text := range storeFiles(name, l) {
		u.write(filepath.Join("store", key), text)
	}
}

// formerColleague is the fleet's main story: find where an address still gets in, and close it everywhere.
func formerColleague(o *openStack, u *user, put func(name string, l lists)) {
	t := o.t
	const clusters = 20
	o.addFleet(clusters)
	for i := range clusters {
		put(fleetName(i), both(office))
	}
	put(fleetName(3), lists{[]string{office, laptop}, []string{office}})
	put(fleetName(11), lists{[]string{office}, []string{office, "198.51.100.0/25"}})
	u.run(0, "sync", "--all", "--yes").says("3 to add, 0 to remove in 2 of 20 clusters")
	o.addRules(o.group("nodes."+fleetName(17)).ID, ingress("any", laptop, "by hand"))

	waysIn := func() (found []string) {
		for _, c := range u.run(1, "audit", "--all", "--from", "198.51.100.7", "-o", "json").document().Clusters {
			for _, a := range c.Access {
				found = append(found, fmt.Sprint(a.Target, " ", a.Protocol, "/", a.Ports, " ", a.Removed))
			}
		}
		return found
	}
	foreign := "nodes.c017.example.com any/ false"
	equal(t, "ways in", waysIn(), []string{"masters.c003.example.com tcp/22 false", "nodes.c003.example.com tcp/22 false", "masters.c011.example.com tcp/443 false", foreign})
	put(fleetName(3), both(office))
	put(fleetName(11), both(office))
	equal(t, "ways in after the edit", waysIn(), []string{"masters.c003.example.com tcp/22 true", "nodes.c003.example.com tcp/22 true", "masters.c011.example.com tcp/443 true", foreign})

	o.proxy.Set(nil)
	u.run(1, "diff", "--all")
	equal(t, "at most 7 calls for 20 clusters, two of them for ports", len(o.proxy.Calls()) <= 7, true)
	u.run(3, "sync", "--all", "--yes").says("0 added, 3 removed; 1 still open")
	equal(t, "ways in after the sync", waysIn(), []string{foreign})
	u.run(1, "audit", "--all", "--from", "198.51.100.7").says("198.51.100.7/32 gets into 1 of 20 clusters", "by hand", "foreign")
	u.run(0, "audit", "--all", "--from", "203.0.113.9")
}

func TestFleetInAFolder(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	formerColleague(o, o.with("KOPS_STATE_STORE=file://"+filepath.Join(o.home, "store")), o.putInFolder)
}

func TestStoreIsChosenAsKopsDoes(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addFleet(3)
	for i := range 3 {
		o.putInFolder(fleetName(i), both(office))
	}
	picks := func(u *user, i int, args ...string) {
		t.Helper()
		u.run(0, append([]string{"diff"}, args...)...).says("from store/" + fleetName(i) + "/config").omits("clusters")
	}
	o.run(2, "diff").says("no specs: pass -f FILE")
	o.write(".kops.yaml", "KOPS_STATE_STORE: store/\n")
	o.run(2, "diff").says("which cluster in store")
	o.write(".kube/config", "{current-context: work, contexts: [{name: work, context: {cluster: "+fleetName(0)+"}}]}")
	picks(o.user, 0)
	named := o.with("KOPS_CLUSTER_NAME=" + fleetName(1))
	picks(named, 1)
	picks(named, 2, "--name", fleetName(2))
	picks(named, 2, fleetName(2))
	o.with("KOPS_STATE_STORE=missing").run(2, "diff").says("opening state store missing")
	picks(o.with("KOPS_STATE_STORE=missing"), 0, "--state", "store")
	o.run(2, "diff", "typo.example.com").says("no such cluster in store")
	o.run(0, "__complete", "sync", fleetName(0), "c").says(fleetName(1) + "\n" + fleetName(2)).omits(fleetName(0))
}

func TestOneFailureStopsNoOtherCluster(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addFleet(4)
	for i := range 5 { // the last has no groups
		o.putInFolder(fleetName(i), both(branch))
	}
	o.write("store/"+fleetName(1)+"/instancegroup/node", "kind: [")
	o.putInFolder(fleetName(2), both(anyone))
	o.run(2, "sync", "--state", "store", "--all", "--yes").says("instancegroup/node: not valid YAML", "refused", "does not exist", "6 added, 6 removed; 3 failed or refused")
	for i, want := range []string{branch, office, office, branch} {
		o.admits("nodes."+fleetName(i), "tcp/22", want)
	}
	o.run(0, "undo", "--yes", fleetName(3))
	o.admits("nodes."+fleetName(0), "tcp/22", branch)
	o.admits("nodes."+fleetName(3), "tcp/22", office)
}

func cloudsEntry(name string, o *openStack) string {
	return fmt.Sprintf("  %s:\n    region_name: RegionOne\n    auth: {auth_url: %s, username: %s, password: %s, project_name: %[3]s, user_domain_name: Default, project_domain_name: Default}\n",
		name, o.authURL, o.name, o.password)
}

func TestSeveralCloudsInOneRun(t *testing.T) {
	t.Parallel()
	east, west, a := newOpenStack(t), newOpenStack(t), newAzure(t)
	east.addFleet(2)
	west.addKopsGroups(prod)
	a.Set(capzNSG)
	u := a.with("OS_CLOUD=east")
	u.write(".config/openstack/clouds.yaml", "clouds:\n"+cloudsEntry("east", east)+cloudsEntry("west", west))
	u.write("specs/east.yaml", kopsSpec(fleetName(0), "openstack", both(branch))+"---\n"+kopsSpec(fleetName(1), "openstack", both(branch)))
	u.write("specs/west.yml", replace(t, annotated(t, public(both(vpn)), "secgroups.dev/cloud", "west"), "metadata:\n", "metadata:\n  labels: {tier: prod}\n"))
	u.write("specs/azure.yaml", capzSpec(both(laptop)))
	u.write("specs/README.md", "kind: [")
	u.run(1, "diff", "-f", "specs", "-l", "tier=prod").says(masters).omits(fleetName(0))
	east.proxy.Set(nil)
	u.run(0, "sync", "--yes", "-f", "specs").says("in 4 of 4 clusters")
	east.admits("nodes."+fleetName(1), "tcp/22", branch)
	west.admits(nodes, "tcp/22", vpn)
	equal(t, "on Azure", sources(a.state(capzNSG), "nsg", "Allow 22"), []string{laptop})
	equal(t, "logins", len(slices.DeleteFunc(east.proxy.Calls(), func(c faultproxy.Call) bool { return !c.Login })), 1)

	t.Log("two specs of one cluster that disagree stop each other")
	u.write("specs/copy.yaml", kopsSpec(fleetName(0), "openstack", both(vpn)))
	unchanged(t, east.proxy, func() { u.run(2, "sync", "--yes", "-f", "specs").says("make the two agree") })
}

func TestSelectorWithAllUsesTheStore(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("store/"+prod+"/config", replace(t, public(both(office)), "metadata:\n", "metadata:\n  labels: {env: prod}\n"))
	o.putInFolder("unlabelled.example.com", both(office))

	o.with("KOPS_STATE_STORE=store").run(0, "audit", "--all", "-l", "env=prod").says(prod).omits("unlabelled")
}

func TestNoSpecsSaysWhatWasMeant(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.run(1, "diff", "-f", o.write("cluster.yaml", public(both(branch))), "--out", "plan.json")
	o.run(2, "audit", "cluster.yaml").says("no specs", "pass -f cluster.yaml")
	o.run(2, "sync", "--plan", "plan.json").says("--plan also needs the specs", "pass -f FILE")

	o.putInFolder(prod, both(office))
	u := o.with("KOPS_STATE_STORE=store")
	u.run(2, "audit", "cluster.yaml").says("pass -f cluster.yaml")
	u.run(2, "diff", "-A").says("pass --all").omits("set KOPS_STATE_STORE")
}
