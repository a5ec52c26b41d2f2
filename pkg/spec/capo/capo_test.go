package capo_test

import (
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capo"
)

// cluster returns the YAML of an OpenStackCluster named prod. Each field is one line of its spec.
func cluster(version string, fields ...string) string {
	return `
apiVersion: infrastructure.cluster.x-k8s.io/` + version + `
kind: OpenStackCluster
metadata: {name: prod}
spec:
  ` + strings.Join(fields, "\n  ") + "\n"
}

// status gives the groups and the load balancer short names, in place of CAPO's long ones.
const status = `
status:
  controlPlaneSecurityGroup: {id: id-controlplane, name: controlplane}
  workerSecurityGroup: {id: id-worker, name: worker}
  bastionSecurityGroup: {id: id-bastion, name: bastion}
  apiServerManagedLoadBalancer: {name: kubeapi}
  network: {subnets: [{cidr: 10.6.0.0/24}]}
  router: {ips: [203.0.113.1]}
`

func controlPlane(rules ...string) *rule.Target { return spectest.Group("controlplane", rules...) }
func worker(rules ...string) *rule.Target       { return spectest.Group("worker", rules...) }

func TestGroups(t *testing.T) {
	const builtInOnly = "managedSecurityGroups: {}"
	// sshRule returns managedSecurityGroups with one rule for SSH in one of its lists.
	sshRule := func(list, source string) string {
		const fields = "name: ssh, direction: ingress, etherType: IPv4, protocol: tcp, portRangeMin: 22, portRangeMax: 22"
		return "managedSecurityGroups: {" + list + ": [{" + fields + ", " + source + "}]}"
	}
	const office = "remoteIPPrefix: 192.0.2.0/24"
	onBoth := []string{"+ controlplane: tcp/22 from 192.0.2.0/24", "+ worker: tcp/22 from 192.0.2.0/24"}
	impostor := worker()
	impostor.ID = "another-id"

	spectest.Run(t, capo.Reader, []spectest.Case{
		{
			Name:  "puts a rule for all nodes on both groups",
			Spec:  cluster("v1beta2", sshRule("clusterNodesSecurityGroupRules", office)) + status,
			Cloud: spectest.Cloud(controlPlane(), worker()),
			Want:  onBoth,
		},
		{
			Name:  "reads v1beta1's name for that list",
			Spec:  cluster("v1beta1", sshRule("allNodesSecurityGroupRules", office)) + status,
			Cloud: spectest.Cloud(controlPlane(), worker()),
			Want:  onBoth,
		},
		{
			Name:  "takes a rule with no source for one that admits everyone",
			Spec:  cluster("v1beta2", sshRule("controlPlaneNodesSecurityGroupRules", "description: open")) + status,
			Cloud: spectest.Cloud(controlPlane(), worker()),
			Want:  []string{"+ controlplane: tcp/22 from 0.0.0.0/0"},
		},
		{
			Name: "writes a rule for each managed group in a source",
			Spec: cluster("v1beta2",
				sshRule("workerNodesSecurityGroupRules", "remoteManagedGroups: [controlplane, worker]")) + status,
			Cloud: spectest.Cloud(controlPlane(), worker()),
			Want:  []string{"+ worker: tcp/22 from group:controlplane", "+ worker: tcp/22 from group:worker"},
		},
		{
			Name:  "removes every rule that is neither in the spec nor built in",
			Spec:  cluster("v1beta2", builtInOnly) + status,
			Cloud: spectest.Cloud(controlPlane("udp/53 to 192.0.2.0/24"), worker("tcp/6443 from 0.0.0.0/0")),
			Want:  []string{"- controlplane: udp/53 to 192.0.2.0/24", "- worker: tcp/6443 from 0.0.0.0/0"},
		},
		{
			Name:  "never creates a built-in rule",
			Spec:  cluster("v1beta2", builtInOnly) + status,
			Cloud: spectest.Cloud(controlPlane(), worker()),
		},
		{
			Name: "keeps the built-in rules",
			Spec: cluster("v1beta2", builtInOnly, "bastion: {}") + status,
			Cloud: spectest.Cloud(
				controlPlane(
					"any to 0.0.0.0/0",
					"any to ::/0",
					"tcp/6443 from 0.0.0.0/0",
					"tcp/2379-2380 from group:controlplane",
					"tcp/10250 from group:worker",
					"tcp/22 from group:bastion",
				),
				worker(
					"tcp/30000-32767 from 10.6.0.0/24",
					"udp/30000-32767 from group:controlplane",
					"tcp/10250 from group:controlplane",
				),
				spectest.Group("bastion", "tcp/22 from 0.0.0.0/0"),
			),
		},
		{
			Name:  "removes a node-port rule for a range that is not the cluster's subnet",
			Spec:  cluster("v1beta2", builtInOnly) + status,
			Cloud: spectest.Cloud(controlPlane(), worker("tcp/30000-32767 from 192.0.2.0/24 # Node Port Services")),
			Want:  []string{"- worker: tcp/30000-32767 from 192.0.2.0/24"},
		},
		{
			Name:  "leaves the groups alone without managedSecurityGroups",
			Spec:  cluster("v1beta2", "identityRef: {name: prod}") + status,
			Cloud: spectest.Cloud(controlPlane("tcp/22 from 0.0.0.0/0"), worker()),
		},
		{
			Name: "finds the groups by CAPO's names if there is no status",
			Spec: cluster("v1beta2", sshRule("workerNodesSecurityGroupRules", office)),
			Cloud: spectest.Cloud(
				spectest.Group("k8s-cluster-default-prod-secgroup-controlplane"),
				spectest.Group("k8s-cluster-default-prod-secgroup-worker"),
			),
			Want: []string{"+ k8s-cluster-default-prod-secgroup-worker: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:    "stops if a group is not the one in the status",
			Spec:    cluster("v1beta2", builtInOnly) + status,
			Cloud:   spectest.Cloud(controlPlane(), impostor),
			WantErr: "another-id",
		},
		{
			Name:    "stops if a group is missing",
			Spec:    cluster("v1beta2", builtInOnly) + status,
			Cloud:   spectest.Cloud(controlPlane()),
			WantErr: "CAPO has to run first",
		},
	})
}

func TestListeners(t *testing.T) {
	balanced := func(fields string) string {
		return cluster("v1beta2", "apiServer: {managedLoadBalancer: {"+fields+"}}")
	}
	// listener returns the API's listener, with the ranges and the addresses that CAPO adds from status.
	listener := func(ranges ...string) *rule.Target {
		ranges = append(ranges, "10.6.0.0/24", "203.0.113.1/32")
		return spectest.Listener("kubeapi", "kubeapi-6443", 6443, ranges...)
	}
	const office = "allowedCIDRs: [192.0.2.0/24]"
	const longName = "k8s-clusterapi-cluster-default-prod-kubeapi"

	spectest.Run(t, capo.Reader, []spectest.Case{
		{
			Name:  "replaces a range, and keeps the addresses from status",
			Spec:  balanced(office) + status,
			Cloud: spectest.Octavia(12, listener("198.51.100.0/24")),
			Want: []string{
				"+ kubeapi-6443: tcp/6443 from 192.0.2.0/24",
				"- kubeapi-6443: tcp/6443 from 198.51.100.0/24",
			},
		},
		{
			Name:  "adds the bastion's addresses",
			Spec:  balanced(office) + status + "  bastion: {ip: 10.7.0.5, floatingIP: 203.0.113.5}\n",
			Cloud: spectest.Octavia(12, listener("192.0.2.0/24")),
			Want: []string{
				"+ kubeapi-6443: tcp/6443 from 10.7.0.5/32",
				"+ kubeapi-6443: tcp/6443 from 203.0.113.5/32",
			},
		},
		{
			Name:  "writes the whole list on the listener of an additional port",
			Spec:  balanced(office+", additionalPorts: [8132]") + status,
			Cloud: spectest.Octavia(12, listener("192.0.2.0/24"), spectest.Listener("kubeapi", "kubeapi-8132", 8132)),
			Want: []string{
				"+ kubeapi-8132: tcp/8132 from 192.0.2.0/24",
				"+ kubeapi-8132: tcp/8132 from 10.6.0.0/24",
				"+ kubeapi-8132: tcp/8132 from 203.0.113.1/32",
				"- kubeapi-8132: tcp/8132 from *",
			},
		},
		{
			Name:  "opens the listener if the list is empty, as CAPO does",
			Spec:  balanced("allowedCIDRs: []") + status,
			Cloud: spectest.Octavia(12, listener()),
			Want: []string{
				"+ kubeapi-6443: tcp/6443 from *",
				"- kubeapi-6443: tcp/6443 from 10.6.0.0/24",
				"- kubeapi-6443: tcp/6443 from 203.0.113.1/32",
			},
		},
		{
			Name:  "drops an IPv6 entry",
			Spec:  balanced(`allowedCIDRs: [192.0.2.0/24, "2001:db8::/32"]`) + status,
			Cloud: spectest.Octavia(12, listener("192.0.2.0/24")),
		},
		{
			Name:  "writes nothing behind OVN",
			Spec:  balanced(office+", provider: ovn") + status,
			Cloud: spectest.Octavia(12, listener()),
		},
		{
			Name:  "writes nothing behind Octavia 2.11",
			Spec:  balanced(office) + status,
			Cloud: spectest.Octavia(11, listener()),
		},
		{
			Name:    "needs the status to write a list",
			Spec:    balanced(office),
			Cloud:   spectest.Octavia(12, spectest.Listener(longName, longName+"-6443", 6443)),
			WantErr: "status.network.subnets",
		},
	})
}
