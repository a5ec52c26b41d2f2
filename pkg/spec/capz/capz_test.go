package capz_test

import (
	"fmt"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/capz"
)

// cluster returns the YAML of an AzureCluster named prod. It has one subnet, whose group has CAPZ's default name.
func cluster(role string, rules ...string) string {
	const format = `
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: prod
spec:
  networkSpec:
    subnets:
    - name: subnet
      role: %s
      securityGroup:
        securityRules: [%s]
`
	return fmt.Sprintf(format, role, strings.Join(rules, ", "))
}

// allow returns the YAML of an inbound rule for one TCP port.
func allow(name string, priority, port int, source string) string {
	const format = `{name: %s, priority: %d, direction: Inbound, protocol: Tcp, ` +
		`destinationPorts: "%d", source: %q, sourcePorts: "*", destination: "*"}`
	return fmt.Sprintf(format, name, priority, port, source)
}

// remembering adds CAPZ's annotation to a cluster, with the name of one rule that CAPZ has applied to a group.
func remembering(spec, group, name string) string {
	const key = "sigs.k8s.io/cluster-api-provider-azure-last-applied-security-rules"
	annotation := fmt.Sprintf("  annotations:\n    %s: '{%q: {%q: \"\"}}'\n", key, group, name)
	return strings.Replace(spec, "metadata:\n", "metadata:\n"+annotation, 1)
}

// withRules returns a cloud in which the control plane's group has the rules.
func withRules(rules ...rule.Rule) *cloud.Snapshot {
	return spectest.Cloud(spectest.NSG("prod", "prod-controlplane-nsg", rules...))
}

var (
	sshFromOffice     = allow("allow_ssh", 2200, 22, "192.0.2.0/24")
	liveSSHFromOffice = spectest.NSGRule("allow_ssh", 2200, "tcp/22 from 192.0.2.0/24")
)

func TestRulesInTheSpec(t *testing.T) {
	spec := cluster("control-plane", sshFromOffice)
	corrected := []string{"~ prod-controlplane-nsg: allow_ssh (2200) tcp/22 from 192.0.2.0/24"}
	denying := liveSSHFromOffice
	denying.Deny = true

	spectest.Run(t, capz.Reader, []spectest.Case{
		{
			Name:  "creates a missing rule",
			Spec:  spec,
			Cloud: withRules(),
			Want:  []string{"+ prod-controlplane-nsg: allow_ssh (2200) tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:  "leaves a rule that is right",
			Spec:  spec,
			Cloud: withRules(liveSSHFromOffice),
		},
		{
			Name:  "corrects a source in place",
			Spec:  spec,
			Cloud: withRules(spectest.NSGRule("allow_ssh", 2200, "tcp/22 from *")),
			Want:  corrected,
		},
		{
			Name:  "corrects a priority in place",
			Spec:  spec,
			Cloud: withRules(spectest.NSGRule("allow_ssh", 300, "tcp/22 from 192.0.2.0/24")),
			Want:  corrected,
		},
		{
			Name:  "corrects an action in place",
			Spec:  spec,
			Cloud: withRules(denying),
			Want:  corrected,
		},
		{
			Name:  "finds the nodes' group by its default name",
			Spec:  cluster("node", sshFromOffice),
			Cloud: spectest.Cloud(spectest.NSG("prod", "prod-node-nsg")),
			Want:  []string{"+ prod-node-nsg: allow_ssh (2200) tcp/22 from 192.0.2.0/24"},
		},
		{
			Name:    "stops if a group with rules is missing",
			Spec:    spec,
			Cloud:   spectest.Cloud(),
			WantErr: "CAPZ has to run first",
		},
	})
}

func TestOwnership(t *testing.T) {
	spec := cluster("control-plane", sshFromOffice)
	live := withRules(
		liveSSHFromOffice,
		spectest.NSGRule("vendor", 2300, "tcp/22 from 198.51.100.0/24"),
		spectest.NSGRule("by_hand", 2400, "tcp/22 from 203.0.113.0/24"),
	)
	removed := []string{"- prod-controlplane-nsg: vendor (2300) tcp/22 from 198.51.100.0/24"}

	spectest.Run(t, capz.Reader, []spectest.Case{
		{
			Name:  "deletes nothing if ownership is unknown",
			Spec:  spec,
			Cloud: live,
		},
		{
			Name:  "deletes a rule that CAPZ's annotation names",
			Spec:  remembering(spec, "prod-controlplane-nsg", "vendor"),
			Cloud: live,
			Want:  removed,
		},
		{
			Name:  "keeps a rule that the annotation names for another group",
			Spec:  remembering(spec, "prod-node-nsg", "vendor"),
			Cloud: live,
		},
		{
			Name:     "deletes a rule that the previous spec names",
			Spec:     spec,
			Previous: cluster("control-plane", sshFromOffice, allow("vendor", 2300, 22, "198.51.100.0/24")),
			Cloud:    live,
			Want:     removed,
		},
	})
}

func TestDefaultRules(t *testing.T) {
	defaultSSH := spectest.NSGRule("allow_ssh", 2200, "tcp/22 from * # Allow SSH")

	spectest.Run(t, capz.Reader, []spectest.Case{
		{
			Name:  "keeps a default that CAPZ has added",
			Spec:  remembering(cluster("control-plane"), "prod-controlplane-nsg", "allow_ssh"),
			Cloud: withRules(defaultSSH),
		},
		{
			// CAPZ up to 1.19 adds no default once the spec has securityRules, and a later one adds them itself.
			Name:  "never creates a default",
			Spec:  cluster("control-plane"),
			Cloud: withRules(),
		},
		{
			Name:  "does not widen a narrow rule that has a default's name",
			Spec:  cluster("control-plane"),
			Cloud: withRules(liveSSHFromOffice),
		},
		{
			Name: "deletes a default once another rule has its port",
			Spec: remembering(
				cluster("control-plane", allow("office", 2300, 22, "192.0.2.0/24")),
				"prod-controlplane-nsg", "allow_ssh",
			),
			Cloud: withRules(defaultSSH),
			Want: []string{
				"+ prod-controlplane-nsg: office (2300) tcp/22 from 192.0.2.0/24",
				"- prod-controlplane-nsg: allow_ssh (2200) tcp/22 from *",
			},
		},
	})
}
