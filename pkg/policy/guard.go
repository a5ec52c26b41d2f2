package policy

import (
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

// Guards returns what must stop a plan before its first write, quotas aside.
func Guards(c *spec.Cluster, p plan.Plan, o Overrides) []Refusal {
	if p.Empty() || c.Settings.ReportOnly {
		return nil
	}
	var refusals refusals
	if c.Unmanaged != "" && !o.IncludeUnmanaged {
		refusals.add(GuardUnmanaged, "the cluster is %s, so it is left alone; pass --include-unmanaged to write it anyway", c.Unmanaged)
	}
	for _, list := range plan.Lists {
		all := accessOf(p, list)
		if all.closes() && !o.AllowLockout && !c.Settings.AllowLockout.Covers(list, all.port().Traffic) {
			refusals.add(GuardLockout, "%s would let no one reach %s; if that is on purpose, pass --allow-lockout or set the annotation %s=%s",
				all.port().Field, list.Service(), spec.AllowLockout, list)
		}
		for _, lost := range all.cutsOff(o.RequireAccess) {
			refusals.add(GuardRequireAccess, "%s would lose %s; list it in %s, or remove it from --require-access", lost, list.Service(), all.port().Field)
		}
		for _, lost := range all.cutsOff(c.Settings.RequireAccess) {
			refusals.add(GuardRequireAccess, "%s would lose %s; list it in %s, or remove it from %s", lost, list.Service(), all.port().Field, spec.RequireAccess)
		}
	}
	for _, x := range slices.Concat(exposures(p, true), exposures(widenedDefaults(p), true)) {
		if x.id == finding.WorldOpen && !o.AllowWorld && !x.allowed(&c.Settings) {
			refusals.add(GuardWorld, "%s would open %s to everyone; if that is on purpose, pass --allow-world or set the annotation %s=%s",
				x.subject(), serviceOf(x.port), spec.AllowWorld, x.allowName())
		}
	}
	return refusals
}

// widenedDefaults returns, each as an edit by itself, the live rules that an installer's default would overwrite. No one
// asked for that, so it needs the flag even where another rule hides the effect today.
func widenedDefaults(p plan.Plan) []plan.Edit {
	var edits []plan.Edit
	for i := range p {
		for _, c := range p[i].Changes {
			if c.Kind == plan.UpdateRule && c.After.Origin.Implied != "" {
				edits = append(edits, plan.Edit{Claim: p[i].Claim, Before: c.Target.With([]rule.Rule{*c.Before}), After: c.Target.With([]rule.Rule{*c.After})})
			}
		}
	}
	return edits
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
