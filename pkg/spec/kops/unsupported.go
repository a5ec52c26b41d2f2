package kops

import (
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// unsupported is a cluster on a cloud that we cannot write. It still gets the offline findings.
type unsupported struct{ *cluster }

// newUnsupported reports the lists that kOps ignores on the cluster's cloud. An empty list is among them, since it
// closes nothing there.
func newUnsupported(c *cluster) unsupported {
	var ignored []*accessList
	why := "kOps builds no firewall on " + c.CloudProvider.name
	switch c.CloudProvider.name {
	case "digitalocean", "do", "scaleway", "linode", "metal":
		ignored = c.lists()
	case "hetzner":
		ignored = []*accessList{&c.api}
		why = "kOps puts the API behind a public load balancer, which Hetzner's firewalls do not filter"
	}
	for _, l := range ignored {
		if l.list == plan.NodePorts && len(l.entries) == 0 || l.admitsEveryone() {
			continue
		}
		f := finding.New(finding.NotEnforced, l.field, "%s, so this list does not restrict %s", why, l.list.Service())
		f.Open = true
		c.Findings = append(c.Findings, f)
	}
	return unsupported{c}
}

func (l *accessList) admitsEveryone() bool {
	sets := make([]rule.Set, len(l.entries))
	for i, e := range l.entries {
		sets[i] = e.source.Addresses()
	}
	return rule.Union(sets...).World(rule.IPv4)
}

func (unsupported) Query() cloud.Query { return cloud.Query{} }

func (c unsupported) Layout(*cloud.Snapshot, spec.Options) (spec.Layout, error) {
	return spec.Layout{}, c.Unsupported()
}

func (c unsupported) Unsupported() error {
	const field = "spec.cloudProvider"
	if c.CloudProvider.name == "" {
		return c.Object.Errorf(field, "missing; is the file complete?")
	}
	return c.Object.Errorf(field, "%q is not supported; secgroups writes openstack, aws and azure", c.CloudProvider.name)
}
