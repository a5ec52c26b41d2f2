// Package ec2group holds what EC2's security groups and their users are like, for their driver and for the installers
// that fill them. It imports no SDK.
package ec2group

import (
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// ClassicBalancer is the kind of door that a classic load balancer is.
const ClassicBalancer = "classic load balancer"

// servicePrefixes start the descriptions of the rules that Kubernetes' controllers write for Services: the cloud
// controller's, and the AWS Load Balancer Controller's.
var servicePrefixes = []string{"kubernetes.io/rule/", "elbv2.k8s.aws/targetGroupBinding="}

// ServiceRules returns the rules of a group that say that they are a Service's, as reserved rules.
func ServiceRules(group *rule.Target) []rule.Rule {
	var rules []rule.Rule
	for _, r := range group.Rules {
		if slices.ContainsFunc(servicePrefixes, func(prefix string) bool { return strings.HasPrefix(r.Description, prefix) }) {
			r.Origin.ByDescription = true
			rules = append(rules, r)
		}
	}
	return rules
}
