//go:build e2e

package e2e

import (
	"testing"
)

func TestCAPAInAFleet(t *testing.T) {
	t.Parallel()
	o, k := newOpenStack(t), newKube(t)
	o.addFleet(1)
	u := k.joins(o.user)
	u.apply(0, "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: AWSCluster\nmetadata: {name: eu}\nspec: {}\n")
	u.run(0, "diff", "-A").says("not checked: ", "AWSCluster eu: CAPA")
	u.run(2, "diff", "eu").says("not checked: ", "AWSCluster eu: CAPA")

	u.apply(0, kopsSpec(fleetName(0), "openstack", both(branch))+instanceGroup(fleetName(0), "Master"))
	u.run(1, "diff", "-A").says(fleetName(0), "AWSCluster eu: CAPA")

	t.Log("a job that may not list CAPA's kinds works as before")
	u.kubectl(0, "create", "serviceaccount", "job")
	u.kubectl(0, "create", "clusterrole", "job", "--verb=list", "--resource=clusters.kops.k8s.io,instancegroups,"+
		"azureclusters,openstackclusters,securitygroupsets")
	u.kubectl(0, "create", "clusterrolebinding", "job", "--clusterrole=job", "--serviceaccount=default:job")
	k.awaitRight("system:serviceaccount:default:job", "list", kopsClusters)
	o.with(k.serviceAccount("default", "job")).run(1, "diff", "-A").says(fleetName(0)).omits("forbidden")
}
