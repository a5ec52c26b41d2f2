package kops

import (
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Ties takes the names that kOps derives from the cluster's, and not one that the spec gives as its public name.
func (c *openStack) Ties(t *rule.Target) bool {
	prefix, derived := strings.CutSuffix(t.Name, "."+c.Name)
	_, tagged := t.Tags[clusterTag+"="+c.Name]
	return tagged || derived && slices.Contains([]string{"masters", "nodes", "bastion", "api"}, prefix)
}

// Ties takes a group that the spec gives by its ID only if it has one of the cluster's tags.
func (c *aws) Ties(t *rule.Target) bool {
	return t.Tags[clusterTag] == c.Name || t.Tags["kubernetes.io/cluster/"+c.Name] != ""
}

// Ties takes a group that is named after a shared network only if it has the cluster's tag.
func (c *azure) Ties(t *rule.Target) bool {
	return strings.EqualFold(t.Name, c.Name) || t.Tags[clusterTag] == c.Name
}
