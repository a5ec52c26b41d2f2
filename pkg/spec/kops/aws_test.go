package kops_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/ec2group"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
)

// The ways to reach the API.
const (
	byDNS         = "api: {dns: {}}"
	byClassic     = "api: {loadBalancer: {class: Classic}}"
	byNLB         = "api: {loadBalancer: {class: Network}}"
	byCertificate = "api: {loadBalancer: {class: Network, sslCertificate: arn}}"
)

// onAWS returns a cluster with one public subnet.
func onAWS(fields ...string) string {
	network := []string{
		"networkCIDR: 10.0.0.0/16",
		"subnets: [{name: utility, type: Utility, zone: us-east-1a, cidr: 10.0.0.0/24}]",
	}
	return cluster("aws", append(network, fields...)...)
}

func apiELB(rules ...string) *rule.Target     { return spectest.Group("api-elb.prod", rules...) }
func bastionELB(rules ...string) *rule.Target { return spectest.Group("bastion-elb.prod", rules...) }

// account returns a cloud with the load balancers and no instances. It gives each group the tags of one of prod's.
func account(balancers []*cloud.Door, groups ...*rule.Target) *cloud.Snapshot {
	var ids []string
	for _, group := range groups {
		if group.Tags == nil {
			group.Tags = map[string]string{"KubernetesCluster": "prod", "Name": group.Name}
		}
		ids = append(ids, group.ID)
	}
	snapshot := spectest.Cloud(groups...)
	snapshot.SetBalancers(balancers, nil)
	snapshot.SetHosts(cloud.ByTag, []string{"KubernetesCluster=prod"}, nil, nil)
	snapshot.SetHosts(cloud.ByGroup, ids, nil, nil)
	return snapshot
}

// nlb returns a network load balancer of prod that carries the groups. Its name is api.prod or bastion.prod.
func nlb(name string, groups ...string) *cloud.Door {
	balancer := &cloud.Door{
		Kind: "load balancer",
		Name: name,
		Tags: map[string]string{"KubernetesCluster": "prod", "Name": name},
	}
	for _, group := range groups {
		balancer.Groups = append(balancer.Groups, spectest.ID(group))
	}
	return balancer
}

func classic(name string, groups ...string) *cloud.Door {
	balancer := nlb(name, groups...)
	balancer.Kind = ec2group.ClassicBalancer
	return balancer
}

func TestAWSAPI(t *testing.T) {
	const (
		fromBalancer = "tcp/443 from group:api-elb.prod"
		fromNetwork  = "tcp/443 from 10.0.0.0/16"
	)
	oldNLB := nlb("api.prod")
	newNLB := nlb("api.prod", "api-elb.prod")
	classicELB := classic("api.prod", "api-elb.prod")

	spectest.Run(t, kops.Reader, []spectest.Case{
		{
			Name:  "goes on the control plane if there is no load balancer",
			Spec:  onAWS(apiList, byDNS),
			Cloud: account(nil, masters(), nodes()),
			Want:  []string{"+ masters.prod: tcp/443 from 198.51.100.0/24"},
		},
		{
			Name:  "goes on the group of a classic load balancer",
			Spec:  onAWS(apiList, byClassic),
			Cloud: account([]*cloud.Door{classicELB}, masters(fromBalancer), nodes(), apiELB()),
			Want: []string{
				"+ api-elb.prod: tcp/443 from 198.51.100.0/24",
				"+ api-elb.prod: icmp/3:4 from 198.51.100.0/24",
			},
		},
		{
			Name:  "goes on the control plane behind an NLB with no group, and spares the network",
			Spec:  onAWS(apiList, byNLB),
			Cloud: account([]*cloud.Door{oldNLB}, masters(fromNetwork), nodes(), apiELB()),
			Want: []string{
				"+ masters.prod: tcp/443 from 198.51.100.0/24",
				"+ masters.prod: icmp/3:4 from 198.51.100.0/24",
			},
		},
		{
			Name:  "goes on both while an upgrade keeps the old NLB",
			Spec:  onAWS(apiList, byNLB),
			Cloud: account([]*cloud.Door{oldNLB, newNLB}, masters(fromNetwork, fromBalancer), nodes(), apiELB()),
			Want: []string{
				"+ masters.prod: tcp/443 from 198.51.100.0/24",
				"+ masters.prod: icmp/3:4 from 198.51.100.0/24",
				"+ api-elb.prod: tcp/443 from 198.51.100.0/24",
				"+ api-elb.prod: icmp/3:4 from 198.51.100.0/24",
			},
		},
		{
			Name: "leaves the control plane once only an NLB with a group remains",
			Spec: onAWS(apiList, byNLB),
			Cloud: account([]*cloud.Door{newNLB},
				masters(fromBalancer, "tcp/443 from 198.51.100.0/24"), nodes(), apiELB()),
			Want: []string{
				"+ api-elb.prod: tcp/443 from 198.51.100.0/24",
				"+ api-elb.prod: icmp/3:4 from 198.51.100.0/24",
				"- masters.prod: tcp/443 from 198.51.100.0/24",
			},
		},
		{
			Name:  "opens all of ICMPv6 for an IPv6 range",
			Spec:  onAWS(`kubernetesApiAccess: ["2001:db8::/32"]`, byNLB),
			Cloud: account([]*cloud.Door{newNLB}, masters(fromBalancer), nodes(), apiELB()),
			Want:  []string{"+ api-elb.prod: tcp/443 from 2001:db8::/32", "+ api-elb.prod: icmpv6 from 2001:db8::/32"},
		},
		{
			Name:  "gives a prefix list both kinds of ICMP, and a certificate port 8443",
			Spec:  onAWS("kubernetesApiAccess: [pl-12345678]", byCertificate),
			Cloud: account([]*cloud.Door{newNLB}, masters(fromBalancer), nodes(), apiELB()),
			Want: []string{
				"+ api-elb.prod: tcp/443 from pl-12345678",
				"+ api-elb.prod: tcp/8443 from pl-12345678",
				"+ api-elb.prod: icmp/3:4 from pl-12345678",
				"+ api-elb.prod: icmpv6 from pl-12345678",
			},
		},
		{
			Name: "removes the ICMP rule with its range",
			Spec: onAWS(byNLB),
			Cloud: account([]*cloud.Door{newNLB}, masters(fromBalancer), nodes(),
				apiELB("tcp/443 from 0.0.0.0/0", "icmp/3:4 from 0.0.0.0/0", "icmp/3:4 from group:masters.prod")),
			Want: []string{"- api-elb.prod: tcp/443 from 0.0.0.0/0", "- api-elb.prod: icmp/3:4 from 0.0.0.0/0"},
		},
		{
			Name:    "stops if only the spec has a load balancer",
			Spec:    onAWS(apiList, byNLB),
			Cloud:   account(nil, masters(), nodes()),
			WantErr: "kOps has to run first",
		},
		{
			Name:    "stops if only the cloud has a load balancer",
			Spec:    onAWS(apiList, byDNS),
			Cloud:   account([]*cloud.Door{newNLB}, masters(fromBalancer), nodes(), apiELB()),
			WantErr: "kOps has to run first",
		},
	})
}

func TestAWSSSH(t *testing.T) {
	// kOps admits the subnet of the bastion's NLB with rules that look like those of an entry.
	fromSubnet := []string{"tcp/22 from 10.0.0.0/24", "icmp/3:4 from 10.0.0.0/24"}
	const fromBalancer = "tcp/22 from group:bastion-elb.prod"

	spectest.Run(t, kops.Reader, []spectest.Case{
		{
			Name:  "goes on the control plane and the nodes if there is no bastion",
			Spec:  onAWS(sshList, byDNS) + withoutBastion,
			Cloud: account(nil, masters(), nodes()),
			Want:  []string{"+ masters.prod: tcp/22 from 192.0.2.0/24", "+ nodes.prod: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name: "goes on the group of the bastion's classic load balancer",
			Spec: onAWS(sshList, byDNS) + withBastion,
			Cloud: account([]*cloud.Door{classic("bastion.prod", "bastion-elb.prod")},
				masters(fromBastion), nodes(), bastion(fromBalancer), bastionELB()),
			Want: []string{"+ bastion-elb.prod: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name: "goes on the bastion behind an NLB with no group, and spares the subnet",
			Spec: onAWS(sshList, byDNS) + withBastion,
			Cloud: account([]*cloud.Door{nlb("bastion.prod")},
				masters(fromBastion), nodes(), bastion(fromSubnet...), bastionELB()),
			Want: []string{"+ bastion.prod: tcp/22 from 192.0.2.0/24", "+ bastion.prod: icmp/3:4 from 192.0.2.0/24"},
		},
		{
			Name: "goes on the group of the bastion's NLB, and spares the subnet",
			Spec: onAWS(sshList, byDNS) + withBastion,
			Cloud: account([]*cloud.Door{nlb("bastion.prod", "bastion-elb.prod")},
				masters(fromBastion), nodes(), bastion(fromBalancer), bastionELB(fromSubnet...)),
			Want: []string{
				"+ bastion-elb.prod: tcp/22 from 192.0.2.0/24",
				"+ bastion-elb.prod: icmp/3:4 from 192.0.2.0/24",
			},
		},
	})
}

func TestAWSOwnership(t *testing.T) {
	otherNodes := nodes()
	otherNodes.Tags = map[string]string{"KubernetesCluster": "staging", "Name": "nodes.prod"}

	// In this cluster the nodes have a group that kOps does not own.
	overridden := onAWS(byDNS) + instanceGroup("Master") + instanceGroup("Node", "securityGroupOverride: sg-1")
	override := func(rules ...string) *rule.Target {
		group := spectest.Group("custom", rules...)
		group.ID = "sg-1"
		group.Tags = map[string]string{}
		return group
	}
	taggedByKops := override("tcp/22 from 192.0.2.0/24")
	taggedByKops.Rules[0].Tags = map[string]string{"Name": "from-192.0.2.0/24-ingress-tcp-22to22-sg-1-Node"}
	const ours = "tcp/22 from 192.0.2.0/24 # managed by secgroups (prod)"

	spectest.Run(t, kops.Reader, []spectest.Case{
		{
			Name:    "does not take a group with another cluster's tag",
			Spec:    onAWS(sshList, byDNS),
			Cloud:   account(nil, masters(), otherNodes),
			WantErr: `"nodes.prod" does not exist`,
		},
		{
			Name: "removes a node-port range, and spares the cloud controller's",
			Spec: onAWS(byDNS),
			Cloud: account(nil, masters(), nodes(
				"tcp/30000-32767 from 203.0.113.0/24",
				"tcp/30000-32767 from 10.0.0.0/16 # kubernetes.io/rule/nlb/health=abc",
			)),
			Want: []string{"- nodes.prod: tcp/30000-32767 from 203.0.113.0/24"},
		},
		{
			Name:  "removes only what has our description from an override",
			Spec:  overridden,
			Cloud: account(nil, masters(), override(ours, "tcp/22 from 198.51.100.0/24")),
			Want:  []string{"- custom: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "removes what has kOps's tag from an override",
			Spec:  overridden,
			Cloud: account(nil, masters(), taggedByKops),
			Want:  []string{"- custom: tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "removes nothing from an override that another cluster has marked",
			Spec:  overridden,
			Cloud: account(nil, masters(), override(ours, "tcp/22 from ::/0 # managed by secgroups (staging)")),
		},
	})
}

func TestAWSRuleTags(t *testing.T) {
	type tags = map[string]string
	clusterTags := func(name string) tags {
		return tags{"Name": name, "KubernetesCluster": "prod", "kubernetes.io/cluster/prod": "owned", "team": "a"}
	}
	const labels = "cloudLabels: {team: a}"
	override := spectest.Group("custom")
	override.ID = "sg-1"
	balancers := []*cloud.Door{nlb("api.prod", "api-elb.prod")}

	cases := []struct {
		name, spec string
		// change is the addition whose tags are checked.
		change string
		want   tags
	}{
		{
			name:   "a TCP rule has the cluster's tags and a name",
			spec:   onAWS(apiList, byNLB, labels),
			change: "+ api-elb.prod: tcp/443 from 198.51.100.0/24",
			want:   clusterTags("from-198.51.100.0/24-ingress-tcp-443to443-api-elb.prod"),
		},
		{
			name:   "a prefix list is named as if it were everyone",
			spec:   onAWS("sshAccess: [pl-12345678]", byNLB, labels),
			change: "+ nodes.prod: tcp/22 from pl-12345678",
			want:   clusterTags("from-0.0.0.0/0-ingress-tcp-22to22-nodes.prod"),
		},
		{
			name:   "a rule in an override has only a name",
			spec:   onAWS(sshList, byNLB, labels) + instanceGroup("Master", "securityGroupOverride: sg-1"),
			change: "+ custom: tcp/22 from 192.0.2.0/24",
			want:   tags{"Name": "from-192.0.2.0/24-ingress-tcp-22to22-sg-1-ControlPlane"},
		},
		{
			name:   "an ICMP rule has none",
			spec:   onAWS(apiList, byNLB, labels),
			change: "+ api-elb.prod: icmp/3:4 from 198.51.100.0/24",
		},
		{
			name:   "a node-port rule has none",
			spec:   onAWS(nodePortList, byNLB, labels),
			change: "+ nodes.prod: tcp/30000-32767 from 203.0.113.0/24",
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			input := spectest.Case{Spec: c.spec, Cloud: account(balancers, masters(), nodes(), apiELB(), override)}
			changes, err := input.Changes(t, kops.Reader)
			if err != nil {
				t.Fatal(err)
			}

			tagsOf := map[string]tags{}
			for _, change := range changes {
				tagsOf[spectest.Line(change)] = change.Rule().Tags
			}
			got, found := tagsOf[c.change]
			if !found {
				t.Fatalf("the plan lacks %q: %v", c.change, tagsOf)
			}
			if diff := cmp.Diff(c.want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("tags (-want +got):\n%s", diff)
			}
		})
	}
}
