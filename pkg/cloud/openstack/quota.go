package openstack

import (
	"context"
	"net/http"
	"net/url"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

type quotaDetails struct {
	Rules  *quotaUse `json:"security_group_rule"`
	Groups *quotaUse `json:"security_group"`
}

type quotaUse struct {
	Limit    int `json:"limit"`
	Used     int `json:"used"`
	Reserved int `json:"reserved"`
}

// startQuota reads the quota in the background, once. If the cloud does not show it, there is no guard: a create that
// does not fit then fails whole, before anything is removed.
func (d *Driver) startQuota(ctx context.Context) {
	d.quotaOnce.Do(func() {
		d.quota = sync.OnceValue(func() quotaDetails {
			var reply struct {
				Quota quotaDetails `json:"quota"`
			}
			if d.neutron.call(ctx, http.MethodGet, "v2.0/quotas/"+url.PathEscape(d.identity.ID)+"/details", nil, &reply, nil) != nil {
				return quotaDetails{}
			}
			return reply.Quota
		})
		go d.quota()
	})
}

// Quotas implements cloud.Driver.
func (d *Driver) Quotas(ctx context.Context, p plan.Plan) []cloud.Quota {
	const raise = "have the project's quota raised"
	rules := cloud.Quota{What: "security group rules in the project", Raise: raise}
	groups := cloud.Quota{What: "security groups in the project", Raise: raise}
	for _, c := range p.Changes() {
		switch {
		case c.Target.Kind.WrittenWhole():
		case c.Action == plan.Add && c.Rule() == nil:
			groups.Adds++
			rules.Adds += len(c.Target.Rules)
		case c.Action == plan.Add:
			rules.Adds++
		case c.Action == plan.Remove && c.Rule() != nil:
			rules.Removes++
		}
	}
	if rules.Adds == 0 {
		return nil
	}
	d.startQuota(ctx)
	var quotas []cloud.Quota
	add := func(q cloud.Quota, use *quotaUse) {
		if use != nil && use.Limit >= 0 {
			q.Limit, q.Used = use.Limit, use.Used+use.Reserved
			quotas = append(quotas, q)
		}
	}
	add(rules, d.quota().Rules)
	add(groups, d.quota().Groups)
	return quotas
}
