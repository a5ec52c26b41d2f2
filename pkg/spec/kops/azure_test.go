package kops_test

import (
	"testing"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
)

func TestAzure(t *testing.T) {
	onAzure := func(fields ...string) string { return cluster("azure", fields...) }
	withRules := func(rules ...rule.Rule) *cloud.Snapshot {
		return spectest.Cloud(spectest.NSG("prod", "prod", rules...))
	}
	allowSSH := func(source string) rule.Rule {
		return spectest.NSGRule("AllowSSH", 100, "tcp/22 from "+source, "control-plane.prod", "nodes.prod")
	}

	spectest.Run(t, kops.Reader, []spectest.Case{
		{
			Name: "writes a rule for each list and family",
			Spec: onAzure(
				`sshAccess: [192.0.2.0/24, "2001:db8:1::/48"]`,
				`kubernetesApiAccess: [198.51.100.0/24, "2001:db8:2::/48"]`,
				`nodePortAccess: [203.0.113.0/24, "2001:db8:3::/48"]`,
			),
			Cloud: withRules(),
			Want: []string{
				"+ prod: AllowSSH (100) tcp/22 from 192.0.2.0/24",
				"+ prod: AllowSSH_v6 (101) tcp/22 from 2001:db8:1::/48",
				"+ prod: AllowKubernetesAPI (200) tcp/443 from 198.51.100.0/24",
				"+ prod: AllowKubernetesAPI_v6 (201) tcp/443 from 2001:db8:2::/48",
				"+ prod: AllowNodePortTCP (300) any/30000-32767 from 203.0.113.0/24",
				"+ prod: AllowNodePortTCP_v6 (301) any/30000-32767 from 2001:db8:3::/48",
			},
		},
		{
			Name:  "leaves a rule as kOps wrote it",
			Spec:  onAzure(sshList),
			Cloud: withRules(allowSSH("192.0.2.0/24")),
		},
		{
			Name:  "updates a rule in place",
			Spec:  onAzure(sshList),
			Cloud: withRules(allowSSH("0.0.0.0/0")),
			Want:  []string{"~ prod: AllowSSH (100) tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "deletes a rule whose list has no entry of its family",
			Spec:  onAzure(sshList),
			Cloud: withRules(allowSSH("192.0.2.0/24"), spectest.NSGRule("AllowSSH_v6", 101, "tcp/22 from ::/0")),
			Want:  []string{"- prod: AllowSSH_v6 (101) tcp/22 from ::/0"},
		},
		{
			Name:  "sends only the covering range",
			Spec:  onAzure("sshAccess: [192.0.2.7/32, 192.0.2.0/24]"),
			Cloud: withRules(),
			Want:  []string{"+ prod: AllowSSH (100) tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "ignores the spec's range of node ports, as kOps does",
			Spec:  onAzure(nodePortList, "kubeAPIServer: {serviceNodePortRange: 20000-20099}"),
			Cloud: withRules(),
			Want:  []string{"+ prod: AllowNodePortTCP (300) any/30000-32767 from 203.0.113.0/24"},
		},
		{
			Name: "keeps every other rule",
			Spec: onAzure(),
			Cloud: withRules(
				spectest.NSGRule("by-hand", 150, "tcp/22 from 192.0.2.0/24"),
				spectest.NSGRule("k8s-azure-lb_allow_IPv4_abc", 500, "tcp/443 from *"),
				spectest.NSGRule("AllowNodesToKubernetesAPI", 2000, "tcp/443 from 203.0.113.7/32"),
			),
		},
		{
			Name:  "finds the group by the network's name in the spec's resource group",
			Spec:  onAzure(sshList, "networkID: shared", "cloudConfig: {azure: {resourceGroupName: team}}"),
			Cloud: spectest.Cloud(spectest.NSG("team", "shared"), spectest.NSG("prod", "prod")),
			Want:  []string{"+ shared: AllowSSH (100) tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:    "stops if the group is missing",
			Spec:    onAzure(sshList),
			Cloud:   spectest.Cloud(),
			WantErr: "kOps has to run first",
		},
	})
}
