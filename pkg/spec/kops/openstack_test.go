package kops_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
)

func onOpenStack(fields ...string) string { return cluster("openstack", fields...) }

func masters(rules ...string) *rule.Target  { return spectest.Group("masters.prod", rules...) }
func nodes(rules ...string) *rule.Target    { return spectest.Group("nodes.prod", rules...) }
func bastion(rules ...string) *rule.Target  { return spectest.Group("bastion.prod", rules...) }
func apiGroup(rules ...string) *rule.Target { return spectest.Group("api.prod", rules...) }

func listener(ranges ...string) *rule.Target {
	return spectest.Listener("api.prod", "api.prod", 443, ranges...)
}

const (
	// fromBastion is the rule that shows that a bastion is in use.
	fromBastion = "tcp/22 from group:bastion.prod"
	// fromNodes stands for the rules between its own groups that every cluster has.
	fromNodes = "tcp/10250 from group:nodes.prod"
)

func TestOpenStackSSHAndNodePorts(t *testing.T) {
	spectest.Run(t, kops.Reader, []spectest.Case{
		{
			Name:  "opens SSH on the control plane and the nodes if there is no bastion",
			Spec:  onOpenStack(sshList),
			Cloud: spectest.Cloud(masters(), nodes()),
			Want:  []string{"+ masters.prod: tcp/22 from 192.0.2.0/24", "+ nodes.prod: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "moves SSH to the bastion",
			Spec:  onOpenStack(sshList) + withBastion,
			Cloud: spectest.Cloud(masters(fromBastion), nodes("tcp/22 from 192.0.2.0/24"), bastion()),
			Want:  []string{"+ bastion.prod: tcp/22 from 192.0.2.0/24", "- nodes.prod: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "finds the bastion in the cloud if the input has no InstanceGroups",
			Spec:  onOpenStack(sshList),
			Cloud: spectest.Cloud(masters(fromBastion), nodes(), bastion()),
			Want:  []string{"+ bastion.prod: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "ignores a bastion's group that the control plane does not admit",
			Spec:  onOpenStack(sshList),
			Cloud: spectest.Cloud(masters(fromNodes), nodes(), bastion()),
			Want:  []string{"+ masters.prod: tcp/22 from 192.0.2.0/24", "+ nodes.prod: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:    "stops if only the spec has a bastion",
			Spec:    onOpenStack(sshList) + withBastion,
			Cloud:   spectest.Cloud(masters(), nodes()),
			WantErr: "kOps has to run first",
		},
		{
			Name:    "stops if only the cloud has a bastion",
			Spec:    onOpenStack(sshList) + withoutBastion,
			Cloud:   spectest.Cloud(masters(fromBastion), nodes(), bastion()),
			WantErr: "kOps has to run first",
		},
		{
			Name:    "stops if a group is missing",
			Spec:    onOpenStack(sshList),
			Cloud:   spectest.Cloud(masters()),
			WantErr: `"nodes.prod" does not exist`,
		},
		{
			Name:  "opens node ports for TCP and UDP on the nodes",
			Spec:  onOpenStack(nodePortList),
			Cloud: spectest.Cloud(masters(), nodes()),
			Want: []string{
				"+ nodes.prod: tcp/30000-32767 from 203.0.113.0/24",
				"+ nodes.prod: udp/30000-32767 from 203.0.113.0/24",
			},
		},
		{
			Name:  "follows the spec's range of node ports",
			Spec:  onOpenStack(nodePortList, "kubeAPIServer: {serviceNodePortRange: 20000+99}"),
			Cloud: spectest.Cloud(masters(), nodes()),
			Want: []string{
				"+ nodes.prod: tcp/20000-20099 from 203.0.113.0/24",
				"+ nodes.prod: udp/20000-20099 from 203.0.113.0/24",
			},
		},
		{
			Name:  "takes an absent list for an empty one",
			Spec:  onOpenStack(),
			Cloud: spectest.Cloud(masters("tcp/22 from 0.0.0.0/0", "tcp/443 from ::/0"), nodes()),
			Want:  []string{"- masters.prod: tcp/22 from 0.0.0.0/0", "- masters.prod: tcp/443 from ::/0"},
		},
		{
			Name: "keeps rules that are in no slot",
			Spec: onOpenStack(),
			Cloud: spectest.Cloud(
				masters(fromNodes, "any to 0.0.0.0/0", "tcp/1-1024 from 192.0.2.0/24"),
				nodes("tcp/9100 from 192.0.2.0/24"),
			),
		},
	})
}

func TestOpenStackAPI(t *testing.T) {
	const (
		balanced = "api: {loadBalancer: {type: Public}}"
		octavia  = "cloudConfig: {openstack: {loadbalancer: {useOctavia: true}}}"
		ovn      = "cloudConfig: {openstack: {loadbalancer: {useOctavia: true, provider: ovn}}}"
		network  = "networkCIDR: 10.0.0.0/16"
		// fromNetwork is the rule by which the load balancer reaches the API.
		fromNetwork = "tcp/443 from 10.0.0.0/16"
	)
	ovnListener := listener()
	ovnListener.Provider = "ovn"

	spectest.Run(t, kops.Reader, []spectest.Case{
		{
			Name:  "goes on the control plane if there is no load balancer",
			Spec:  onOpenStack(apiList),
			Cloud: spectest.Cloud(masters(), nodes(), apiGroup()),
			Want:  []string{"+ masters.prod: tcp/443 from 198.51.100.0/24"},
		},
		{
			Name:  "goes on the API group if there is no Octavia",
			Spec:  onOpenStack(apiList, balanced),
			Cloud: spectest.Cloud(masters(), nodes(), apiGroup()),
			Want:  []string{"+ api.prod: tcp/443 from 198.51.100.0/24"},
		},
		{
			Name:  "goes on the group of the public name",
			Spec:  onOpenStack(apiList, balanced, "masterPublicName: k8s.example.com"),
			Cloud: spectest.Cloud(masters(), nodes(), spectest.Group("k8s.example.com")),
			Want:  []string{"+ k8s.example.com: tcp/443 from 198.51.100.0/24"},
		},
		{
			Name:  "goes on the API group behind Octavia 2.12",
			Spec:  onOpenStack(apiList, balanced, octavia, network),
			Cloud: spectest.Octavia(12, masters(fromNetwork), nodes(), apiGroup(), listener()),
			Want:  []string{"+ api.prod: tcp/443 from 198.51.100.0/24"},
		},
		{
			Name:  "goes on the listener behind Octavia 2.13, without IPv6",
			Spec:  onOpenStack(`kubernetesApiAccess: [198.51.100.0/24, "2001:db8::/32"]`, balanced, octavia, network),
			Cloud: spectest.Octavia(13, masters(fromNetwork), nodes(), listener("192.0.2.0/24")),
			Want:  []string{"+ api.prod: tcp/443 from 198.51.100.0/24", "- api.prod: tcp/443 from 192.0.2.0/24"},
		},
		{
			Name:  "closes the listener when its last IPv4 range leaves",
			Spec:  onOpenStack(balanced, octavia, network),
			Cloud: spectest.Octavia(13, masters(fromNetwork), nodes(), listener("192.0.2.0/24")),
			Want:  []string{"+ api.prod: tcp/443 from 127.0.0.1/32", "- api.prod: tcp/443 from 192.0.2.0/24"},
		},
		{
			Name:  "keeps only the load balancer's own rule on the control plane",
			Spec:  onOpenStack(apiList, balanced, octavia, network),
			Cloud: spectest.Octavia(13, masters(fromNetwork, "tcp/443 from ::/0"), nodes(), listener("198.51.100.0/24")),
			Want:  []string{"- masters.prod: tcp/443 from ::/0"},
		},
		{
			Name:  "goes on the control plane behind OVN",
			Spec:  onOpenStack(apiList, balanced, ovn),
			Cloud: spectest.Octavia(13, masters(), nodes(), ovnListener),
			Want:  []string{"+ masters.prod: tcp/443 from 198.51.100.0/24"},
		},
		{
			Name:    "needs networkCIDR behind Octavia",
			Spec:    onOpenStack(apiList, balanced, octavia),
			Cloud:   spectest.Octavia(13, masters(fromNetwork), nodes(), listener()),
			WantErr: "spec.networkCIDR",
		},
		{
			Name:    "stops if only the spec has a load balancer",
			Spec:    onOpenStack(apiList, balanced, octavia, network),
			Cloud:   spectest.Octavia(13, masters(), nodes()),
			WantErr: "kOps has to run first",
		},
		{
			Name:    "stops if only the cloud has a load balancer",
			Spec:    onOpenStack(apiList),
			Cloud:   spectest.Octavia(13, masters(fromNetwork), nodes(), listener()),
			WantErr: "kOps has to run first",
		},
	})
}

// The expected tags were computed by TruncateString in kOps v1.36.2, with the options that it uses for ports.
func TestOpenStackPortsAreFoundByKopsTag(t *testing.T) {
	letters := func(n int) string { return strings.Repeat("a", n) }
	cases := []struct{ name, cluster, want string }{
		{"keeps a short tag", "prod.example.com", "prod.example.com"},
		{"keeps a tag of 60 characters", letters(30) + ".example.com", letters(30) + ".example.com"},
		{"cuts a tag of 61 characters", letters(31) + ".example.com", letters(31) + ".exa-3idd7l"},
		{"ends a long tag in a hash", letters(40) + ".example.com", letters(35) + "-rk919r"},
		{"hashes the part that is cut off too", letters(40) + ".example.org", letters(35) + "-jf1rb3"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			read := spectest.Read(t, kops.Reader, namedCluster(c.cluster, "openstack"))
			query := read.Installer.Query()
			want := []string{"KubernetesCluster=" + c.want}
			if diff := cmp.Diff(want, query.HostValues(cloud.ByTag)); diff != "" {
				t.Errorf("tags (-want +got):\n%s", diff)
			}
		})
	}
}
