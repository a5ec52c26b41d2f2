package kinds_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/internal/spectest"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func sample(t testing.TB, name string) string { return readFile(t, "testdata/"+name+".yaml") }

// read returns the clusters, and whatever would stop a sync.
func read(text string) ([]spec.Reading, error) {
	objects, err := document.Parse(strings.NewReader(text), "f", document.File)
	clusters, errs := kinds.Read(objects), []error{err}
	for _, o := range objects {
		errs = append(errs, kinds.Misspelt(o))
	}
	for _, c := range clusters {
		errs = append(errs, cmp.Or(c.Err, spec.Invalid(c.Cluster.Object, c.Cluster.Findings)))
	}
	return clusters, errors.Join(errs...)
}

func TestBadInput(t *testing.T) {
	for _, c := range []struct{ sample, old, typed, want string }{
		{"kops", "- 192.0.2.0/24", "- office", `f:18: spec.nodePortAccess[0]: "office" is not an address range`},
		{"kops", "- 192.0.2.0/24", "-", "spec.nodePortAccess[0]"},
		{"kops", "sshAccess", "sshaccess", "f:12: spec.sshaccess: unknown field; did you mean sshAccess?"},
		{"kops", "sshAccess", "ssh_access", "did you mean sshAccess?"},
		{"kops", "kubernetesApiAccess", "apiAccess", "did you mean kubernetesApiAccess?"},
		{"kops", "sshAccess:\n  - ", "sshAccess: ", "spec.sshAccess: must be a list"},
		{"kops", "  kubeAPIServer:", "kubeAPIServer:", "is it indented too little?"},
		{"kops", "    loadBalancer", "    loadbalancer", "did you mean loadBalancer?"},
		{"kops", "  nodePortAccess:", "  kubernetesAPIAccess:", "disagrees with spec.kubernetesApiAccess"},
		{"kops", "28000-32767", "32767-28000", "spec.kubeAPIServer.serviceNodePortRange"},
		{"kops", "role: Node", "role: Worker", `"Worker" is not a role`},
		{"kops", "kind: Cluster", "kind: cluster", "did you mean Cluster"},
		{"kops", "v1alpha2", "v1alpha1", "is not supported"},
		{"kops", "name: prod.example.com", "name: prod&name=other", "is not a valid name"},
		{"kops", "access: 198.51.100.7/32", "access: me", "secgroups.dev/require-access"},
		{"capz", "priority: 2201", "priority: 2200", "has priority 2200, as rule allow_ssh does"},
		{"capz", "priority: 2201", "priority: 99", "use 100 to 4096"},
		{"capz", "name: allow_apiserver", "name: ALLOW_SSH", "repeats a name"},
		{"capz", "source: 198", "sorce: 198", "did you mean source?"},
		{"capz", "[192.0.2.0/24,", "[Internet,", "Azure takes only ranges in sources"},
		{"capz", `"22"`, `"22,80"`, "CAPZ takes one range a rule"},
		{"capz", "securityRules", "securityrules", "did you mean securityRules?"},
		{"capo", "allowedCIDRs", "allowedCidrs", "did you mean allowedCIDRs?"},
		{"capo", "remoteIPPrefix", "remoteIpPrefix", "did you mean remoteIPPrefix?"},
		{"capo", "clusterNodes", "allNodes", "is not a field of v1beta2"},
		{"capo", "IPv4", "IPv6", "set etherType to IPv4"},
		{"capo", "      portRangeMax: 22\n", "", "a range needs both ends"},
		{"set", "fromGroups: [monitor]", "fromGroups: [monitr]", `f:14: spec.groups[0].rules[1].fromGroups[0]: the set has no group "monitr"`},
		{"set", "fromGroups", "fromgroup", "spec.groups[0].rules[1].fromgroup: unknown field"},
		{"set", "when: monitored", "when: watched", `the set has no feature "watched"`},
		{"set", "monitored: true", "monitored: true\n    other: true", "spec.features.other: unknown feature"},
		{"set", "from: [sshAccess]", "from: [sshAcess]", "did you mean sshAccess?"},
		{"set", ", from: [sshAccess]", "", "the rule names no one"},
		{"set", "protocol: tcp, ports", "ports", "protocol: missing"},
		{"set", "name: monitor", "name: node", "declared twice"},
		{"set", "  features:", "  profile: other\n  features:", "spec.profile"},
	} {
		text := sample(t, c.sample)
		if _, err := read(text); err != nil {
			t.Fatal(err)
		}
		if _, err := read(strings.Replace(text, c.old, c.typed, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %q: got %v, want %s", c.sample, c.typed, err, c.want)
		}
	}
}

func TestAPIListInThreeSpellings(t *testing.T) {
	for _, version := range []string{"v1alpha2", "v1alpha3"} {
		for field, readBy := range map[string]string{"kubernetesApiAccess: LIST": "v1alpha2", "api: {access: LIST}": "v1alpha3", "kubernetesAPIAccess: LIST": "neither"} {
			clusters, err := read("{apiVersion: kops.k8s.io/" + version + ", kind: Cluster, metadata: {name: a}, spec: {cloudProvider: {aws: {}}, " + strings.Replace(field, "LIST", "[192.0.2.0/24]", 1) + "}}")
			if err != nil {
				t.Fatal(err)
			}
			c := clusters[0].Cluster
			if got := c.Firewall()[1].Admit(rule.TCPPort(443), "").Addresses().String(); got != "192.0.2.0/24" {
				t.Errorf("%s in %s admits %q", field, version, got)
			}
			if warned := len(c.Findings) == 1 && strings.Contains(c.Findings[0].Message, "its next update will close the API"); warned == (readBy == version) {
				t.Errorf("%s in %s: %v", field, version, c.Findings)
			}
		}
	}
}

func TestWhoseInstanceGroup(t *testing.T) {
	cluster := func(metadata string) string {
		return "{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster, metadata: {" + metadata + "}, spec: {cloudProvider: aws}}\n---\n"
	}
	// Its role is wrong, so the error shows which cluster took it.
	group := func(metadata string) string {
		return "{apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {name: ig, " + metadata + "}, spec: {role: x}}\n---\n"
	}
	for _, c := range []struct{ name, text, want string }{
		{"the label decides", cluster("name: a") + cluster("name: b") + group("labels: {kops.k8s.io/cluster: b}"), "- takes"},
		{"the only cluster takes one with no label", cluster("name: a") + group(""), "takes"},
		{"two clusters are in doubt", cluster("name: a") + cluster("name: b") + group(""), "doubts doubts"},
		{"a namespace settles it", cluster("name: a, namespace: x") + cluster("name: b, namespace: z") + group("namespace: x"), "takes -"},
		{"a label does not cross namespaces", cluster("name: a, namespace: x") + group("namespace: z, labels: {kops.k8s.io/cluster: a}"), "-"},
	} {
		clusters, _ := read(c.text)
		var got []string
		for _, cluster := range clusters {
			switch message := fmt.Sprint(cluster.Err); {
			case strings.Contains(message, "is not a role"):
				got = append(got, "takes")
			case strings.Contains(message, "could belong to several clusters"):
				got = append(got, "doubts")
			default:
				got = append(got, strings.Replace(message, "<nil>", "-", 1))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %s", c.name, got, c.want)
		}
	}
}

func TestUpstreamSpecs(t *testing.T) {
	if os.Getenv("SECGROUPS_DATA") == "" {
		t.Skip("SECGROUPS_DATA does not name a folder with the upstream samples")
	}
	for _, pattern := range []string{"kops/*/*-v1alpha?.yaml", "capz/azurecluster*.yaml", "capo/cluster-template*.yaml"} {
		paths, _ := filepath.Glob(filepath.Join(os.Getenv("SECGROUPS_DATA"), pattern)) // the patterns are valid
		if len(paths) == 0 {
			t.Errorf("no %s", pattern)
		}
		for _, path := range paths {
			if clusters, err := read(regexp.MustCompile(`\$\{[^}]*\}`).ReplaceAllString(readFile(t, path), "x")); err != nil || len(clusters) != 1 {
				t.Errorf("%s: %d clusters, %v", path, len(clusters), err)
			}
		}
	}
}

// The annotation is stored in users' objects. testdata/last-applied-v1.txt must stay as it is, and stay readable.
func TestLastAppliedVersion1(t *testing.T) {
	for line := range strings.Lines(readFile(t, "testdata/last-applied-v1.txt")) {
		name, stored, _ := strings.Cut(strings.TrimSpace(line), " ")
		clusters, _ := read(sample(t, name))
		applied, err := spec.DecodeApplied(stored)
		if err != nil {
			t.Fatal(err)
		}
		for _, claim := range clusters[0].Cluster.Intent {
			matched, desired := 0, rule.Expand(claim.Desired)
			for _, target := range applied.Targets {
				for _, r := range rule.Expand(target.Rules) {
					for _, want := range desired {
						if target.Name == claim.Target.Name && r.Name == want.Name && r.Same(&want) {
							matched++
						}
					}
				}
			}
			if matched != len(desired) {
				t.Errorf("%s: %d of the %d rules of %s were read", name, matched, len(desired), claim.Target.Name)
			}
		}
	}
}

// FuzzRead takes any text through reading, the findings and a plan against empty groups. Nothing may panic, and what
// is recorded as applied must read back.
func FuzzRead(f *testing.F) {
	for _, name := range []string{"kops", "capz", "capo", "set"} {
		f.Add(sample(f, name), sample(f, name))
	}
	for _, provider := range []string{"openstack\n  networkCIDR: 10.0.0.0/16\n  cloudConfig: {openstack: {loadbalancer: {useOctavia: true}}}", "azure"} {
		f.Add(strings.Replace(sample(f, "kops"), "aws", provider, 1), sample(f, "kops"))
	}
	f.Fuzz(func(t *testing.T, text, previous string) {
		clusters, _ := read(text)
		earlier, _ := read(previous)
		for _, reading := range clusters {
			c := reading.Cluster
			if reading.Err != nil {
				continue
			}
			var old *spec.Cluster
			if len(earlier) > 0 && earlier[0].Err == nil && earlier[0].Cluster.Object.Kind == c.Object.Kind {
				old = earlier[0].Cluster
			}
			spectest.Findings(c, old)
			if spec.Invalid(c.Object, c.Findings) != nil {
				continue
			}
			applied, err := c.Applied(time.Now())
			if _, errBack := spec.DecodeApplied(applied); cmp.Or(err, errBack) != nil {
				t.Errorf("%s: %v", applied, cmp.Or(err, errBack))
			}
			snapshot := cloud.NewSnapshot(cloud.Identity{})
			snapshot.Versions[octavia.Kind] = octavia.FirstWithLists + 1
			for _, ref := range c.Installer.Query().Targets {
				ref.ID = cmp.Or(ref.ID, ref.Name)
				snapshot.Add(&rule.Target{Ref: ref, Port: 443, Tags: map[string]string{"Name": ref.Name, "KubernetesCluster": c.Name}})
			}
			if layout, err := c.Installer.Layout(snapshot, spec.Options{Adopt: true, Previous: old}); err == nil {
				view := policy.View{Layout: &layout, Plan: plan.Compute(layout.Claims, plan.Exceptions{}), Snapshot: snapshot}
				policy.Guards(c, view, policy.Overrides{})
				policy.Warnings(c, view)
			}
		}
	})
}
