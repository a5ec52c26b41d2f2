package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Guard is the public name of a reason to refuse a sync.
type Guard string

// The guards.
const (
	GuardLockout       Guard = "lockout"
	GuardRequireAccess Guard = "require-access"
	GuardWorld         Guard = "world-open"
	GuardQuota         Guard = "quota"
	GuardUnmanaged     Guard = "unmanaged"
	// GuardGrant stops a grant that is out of bounds, or would not work.
	GuardGrant Guard = "grant"
	// GuardPolicy stops what an AccessPolicy forbids. It has no way past.
	GuardPolicy Guard = "policy"
	// GuardPlan stops what no one has approved.
	GuardPlan Guard = "plan"
)

// Refusal is a guard that stands in a plan's way. Its message names the way past.
type Refusal struct {
	Guard   Guard  `json:"guard"`
	Message string `json:"message"`
}

// refusals holds each refusal once.
type refusals []Refusal

func (all *refusals) add(guard Guard, format string, args ...any) {
	if r := (Refusal{guard, fmt.Sprintf(format, args...)}); !slices.Contains(*all, r) {
		*all = append(*all, r)
	}
}

// Overrides are the flags that bear on guards.
type Overrides struct {
	AllowLockout, AllowWorld, RemoveFirst, IncludeUnmanaged bool
	RequireAccess                                           []netip.Prefix
}

// Guards returns what must stop a plan before it is written, quotas aside.
func Guards(c *spec.Cluster, v View, o Overrides) []Refusal {
	if c.Settings.ReportOnly {
		return nil
	}
	var all refusals
	all.requireAccess(v, o.RequireAccess, "--require-access")
	all.requireAccess(v, c.Settings.RequireAccess, spec.RequireAccess)
	if v.Plan.Empty() {
		return all
	}
	all.unmanaged(c, v, o)
	if !o.AllowLockout {
		all.lockout(c, v)
	}
	if !o.AllowWorld {
		all.world(c, v)
	}
	return all
}

func (all *refusals) unmanaged(c *spec.Cluster, v View, o Overrides) {
	if why := cmp.Or(c.Unmanaged, v.Layout.Unmanaged); why != "" && !o.IncludeUnmanaged {
		all.add(GuardUnmanaged, "the cluster is %s, so it is left alone; pass --include-unmanaged to write it anyway", why)
	}
}

// lockout reads each list, and the addresses of the cluster's own nodes. The risk is losing the way in.
func (all *refusals) lockout(c *spec.Cluster, v View) {
	for _, list := range plan.Lists {
		access := accessOf(v.Plan, list)
		if len(access) == 0 || c.Settings.AllowLockout.Covers(list, access.port().Traffic) {
			continue
		}
		if access.closes(defends(c, list)) {
			all.add(GuardLockout, "%s would let no one reach %s; if that is on purpose, pass --allow-lockout or set the annotation %s=%s, "+
				"or name a rule that was added by hand in --remove-rule", access.port().Field, list.Service(), spec.AllowLockout, list)
		}
		if list != plan.API {
			continue
		}
		nodes := []rule.Set{v.Layout.NodeAddresses}
		for _, source := range v.Layout.Nodes {
			nodes = append(nodes, v.Snapshot.Lists[source.ID])
		}
		if cutOff := rule.Union(nodes...).Intersect(access.lost()); !cutOff.Empty() {
			all.add(GuardLockout, "the cluster's own nodes reach the API from %s, and would be cut off; list that in %s, or pass --allow-lockout",
				cutOff, access.port().Field)
		}
	}
}

// requireAccess demands that each range gets in afterwards: at every door where it does now, and at least on SSH or the API.
func (all *refusals) requireAccess(v View, required []netip.Prefix, where string) {
	if len(required) == 0 {
		return
	}
	doors := v.doors()
	cut := map[netip.Prefix]bool{}
	for _, list := range plan.Lists {
		access := accessOf(doors, list)
		for _, lost := range access.cutsOff(required) {
			cut[lost] = true
			all.add(GuardRequireAccess, "%s would lose %s; list it in %s, or remove it from %s", lost, list.Service(), access.port().Field, where)
		}
	}
	admitted := rule.Union(accessOf(doors, plan.SSH).admittedAfter(), accessOf(doors, plan.API).admittedAfter())
	for _, p := range required {
		switch {
		case cut[p] || admitted.Covers(rule.SetOf(p)):
		case accessOf(doors, plan.SSH).grants(p) || accessOf(doors, plan.API).grants(p):
			all.add(GuardRequireAccess, "%s would get in only by a grant, and grants do not count, since they end; "+
				"list it in the spec, or remove it from %s", p, where)
		default:
			all.add(GuardRequireAccess, "%s would reach neither SSH nor the API; check the lists for a typo, or remove it from %s", p, where)
		}
	}
}

// world reads each target and each door, since ranges in two groups of a host can add up to everyone. A list that could
// not be read may hold everyone too.
func (all *refusals) world(c *spec.Cluster, v View) {
	edits := v.Plan
	if v.Layout.Doors != nil {
		edits = slices.Concat(edits, v.doors())
	}
	for _, x := range exposures(edits, true) {
		if x.id == finding.WorldOpen && !x.allowed(&c.Settings) {
			all.add(GuardWorld, "%s would open %s to everyone; if that is on purpose, pass --allow-world or set the annotation %s=%s",
				x.subject(), x.port.Service(), spec.AllowWorld, x.allowName())
		}
	}
	all.unreadLists(v, c.Settings.AllowWorld)
}

func (all *refusals) unreadLists(v View, allowed spec.Allowance) {
	for i := range v.Plan {
		for _, change := range v.Plan[i].Changes {
			if change.After == nil || v.unread(change.After.Source()) == nil {
				continue
			}
			for _, port := range v.Plan[i].Sensitive() {
				if source := change.After.Source(); change.After.Matches(port.Traffic) && !allowed.Covers(port.Guards(), port.Traffic) {
					all.add(GuardWorld, "%s may hold everyone, and could not be read: %v; pass --allow-world to add it all the same",
						source, v.unread(source))
				}
			}
		}
	}
}

// OverQuota returns a refusal if the additions do not fit.
func OverQuota(q cloud.Quota, removeFirst bool) (Refusal, bool) {
	peak, final := q.Used+q.Adds, q.Used+q.Adds-q.Removes
	switch {
	case q.Adds == 0 || peak <= q.Limit || removeFirst && final <= q.Limit:
		return Refusal{}, false
	case final > q.Limit:
		return Refusal{GuardQuota, fmt.Sprintf("the spec needs %d %s, and the limit is %d; %s", final, q.What, q.Limit, q.Raise)}, true
	}
	return Refusal{GuardQuota, fmt.Sprintf("adding before removing needs %d %s, and the limit is %d; %s, or pass --remove-first, "+
		"which may cut access off for a moment", peak, q.What, q.Limit, q.Raise)}, true
}

// Clashes returns the rules that the plan would give a priority that another rule holds, which the cloud refuses.
func Clashes(c *spec.Cluster, p plan.Plan) []finding.Finding {
	type rank struct {
		egress   bool
		priority int
	}
	var findings []finding.Finding
	for i := range p {
		holders := map[rank]*rule.Rule{}
		for j := range p[i].After.Rules {
			r := &p[i].After.Rules[j]
			if other := holders[rank{r.Egress, r.Priority}]; other != nil && p[i].Target.FirstMatch {
				if other.Status == rule.Wanted {
					r, other = other, r
				}
				findings = append(findings, finding.Finding{ID: finding.InvalidEntry, Field: r.Origin.Field, Message: fmt.Sprintf(
					"rule %s needs priority %d, which rule %s holds in %s; give one another priority, or pass --remove-rule %s",
					r.Name, r.Priority, other.Name, p[i].Target.Name, other.Name)})
			}
			holders[rank{r.Egress, r.Priority}] = r
		}
	}
	return locate(c, findings)
}
