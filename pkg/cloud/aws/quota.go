package aws

import (
	"cmp"
	"context"
	"fmt"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Quotas implements cloud.Driver. Each group has a limit for each family, and a rule for a group counts in both.
func (d *Driver) Quotas(_ context.Context, p plan.Plan) []cloud.Quota {
	d.mu.Lock()
	defer d.mu.Unlock()
	var quotas []cloud.Quota
	for i := range p {
		for _, family := range rule.Families {
			weight := func(r *rule.Rule) int {
				if r == nil || r.Egress {
					return 0
				}
				list := d.lists[r.Source().ID]
				if cmp.Or(r.Source().Family, list.family, family) != family {
					return 0
				}
				return max(1, list.weight)
			}
			q := cloud.Quota{What: fmt.Sprintf("inbound %s rules in %s", family, p[i].Target.Name), Limit: d.ruleLimit,
				Raise: "use fewer ranges, or have the quota raised and pass --aws-rule-limit"}
			for j := range p[i].Before.Rules {
				q.Used += weight(&p[i].Before.Rules[j])
			}
			for _, c := range p[i].Changes {
				q.Adds, q.Removes = q.Adds+weight(c.After), q.Removes+weight(c.Before)
			}
			quotas = append(quotas, q)
		}
	}
	return quotas
}
