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

// startQuota reads the quota in the background, unless that has begun, and returns a function that waits for it. If the
// cloud does not show it, there is no guard: a create that does not fit then fails whole, before anything is removed.
func (d *Driver) startQuota(ctx context.Context) func() quotaDetails {
	d.quotaMu.Lock()
	defer d.quotaMu.Unlock()
	if d.quota != nil {
		return d.quota
	}
	d.quota = sync.OnceValue(func() quotaDetails {
		var reply struct {
			Quota quotaDetails `json:"quota"`
		}
		path := "v2.0/quotas/" + url.PathEscape(d.identity.ID) + "/details"
		if d.neutron.call(ctx, http.MethodGet, path, nil, &reply, nil) != nil {
			return quotaDetails{}
		}
		return reply.Quota
	})
	go d.quota()
	return d.quota
}

// forgetQuota drops a quota whose use has changed, or may have.
func (d *Driver) forgetQuota() {
	d.quotaMu.Lock()
	defer d.quotaMu.Unlock()
	d.quota = nil
}

// Quotas implements cloud.Driver.
func (d *Driver) Quotas(ctx context.Context, p plan.Plan) []cloud.Quota {
	const raise = "have the project's quota raised"
	rules := cloud.Quota{What: "security group rules in the project", Raise: raise}
	groups := cloud.Quota{What: "security groups in the project", Raise: raise}
	for _, c := range p.Changes() {
		switch {
		case c.Target.WrittenWhole:
		case c.Kind == plan.CreateGroup:
			groups.Adds++
			rules.Adds += len(c.Target.Rules)
		case c.Kind == plan.AddRule:
			rules.Adds++
		case c.Kind == plan.RemoveRule:
			rules.Removes++
		}
	}
	if rules.Adds == 0 {
		return nil
	}
	details := d.startQuota(ctx)()
	var quotas []cloud.Quota
	add := func(q cloud.Quota, use *quotaUse) {
		if use != nil && use.Limit >= 0 {
			q.Limit, q.Used = use.Limit, use.Used+use.Reserved
			quotas = append(quotas, q)
		}
	}
	add(rules, details.Rules)
	add(groups, details.Groups)
	return quotas
}
