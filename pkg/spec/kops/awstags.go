package kops

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// kopsRuleName matches the name of another cluster's group in the Name tag of a rule that kOps wrote.
var kopsRuleName = regexp.MustCompile(`^from-(?:masters|nodes|bastion|api-elb|bastion-elb)\.(.+)-(?:ingress|egress)-|` +
	`-(?:masters|nodes|bastion|api-elb|bastion-elb)\.(.+)$`)

// otherClusters returns the clusters other than this one whose hosts or load balancers carry a group, or whose marks its
// rules have. If the hosts or load balancers could not be read, anyone may be among them.
func (c *aws) otherClusters(s *cloud.Snapshot, t *rule.Target) []string {
	var names []string
	hosts, errHosts := s.Hosts(spec.Carriers(t)...)
	balancers, errBalancers := s.Balancers(func(b *cloud.Door) bool { return b.Carries(t) })
	if errHosts != nil || errBalancers != nil {
		names = append(names, "a cluster that we could not see")
	}
	for _, door := range slices.Concat(hosts, balancers) {
		names = append(names, door.Tags[clusterTag])
	}
	for i := range t.Rules {
		r := &t.Rules[i]
		names = append(names, r.Tags[clusterTag])
		if name, ok := strings.CutPrefix(r.Description, descriptionPrefix); ok && r.Description != c.description() {
			names = append(names, strings.TrimSuffix(name, ")"))
		}
		if match := kopsRuleName.FindStringSubmatch(r.Tags["Name"]); match != nil {
			names = append(names, match[1], match[2])
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || name == c.Name })
}

// tags returns the tags without which kOps would see drift.
func (c *aws) tags(g awsGroup, r *rule.Rule) map[string]string {
	tags := map[string]string{}
	if g.clusterTags {
		tags = document.Strings(c.CloudLabels)
		tags[clusterTag], tags["kubernetes.io/cluster/"+c.Name] = c.Name, "owned"
	}
	tags["Name"] = ruleName(g, r)
	return tags
}

func ruleName(g awsGroup, r *rule.Rule) string {
	return fmt.Sprintf("from-%s-ingress-%s-%dto%d-%s", tagSource(r.Source()), r.Protocol, r.Ports.From, r.Ports.To, g.tagName)
}

func tagSource(s rule.Source) string {
	if s.Kind == rule.PrefixList {
		return "0.0.0.0/0" // kOps writes this in the tag of every prefix list's rule.
	}
	return s.String()
}
