package policy

import (
	"cmp"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// View is one cluster as a read of the cloud showed it, with its plan.
type View struct {
	Layout   *spec.Layout
	Plan     plan.Plan
	Snapshot *cloud.Snapshot
}

func (v View) doors() plan.Plan { return v.Plan.ByDoor(v.Layout.Doors) }

// unread returns why a listed source's addresses could not be read, or nil.
func (v View) unread(source rule.Source) error {
	if !source.Listed() && source.Kind != rule.Outbound {
		return nil
	}
	return v.Snapshot.Unread[source.ID]
}

// eachListed visits the ingress rules, before and after the plan, whose addresses the cloud keeps in a list.
func eachListed(p plan.Plan, visit func(e *plan.Edit, r *rule.Rule)) {
	for i := range p {
		for _, rules := range [][]rule.Rule{p[i].Before.Rules, p[i].After.Rules} {
			for k := range rules {
				if r := &rules[k]; r.Source().Listed() && !r.Egress {
					visit(&p[i], r)
				}
			}
		}
	}
}

func onSensitivePort(e *plan.Edit, r *rule.Rule) bool {
	return slices.ContainsFunc(e.Sensitive(), func(port plan.Port) bool { return r.Matches(port.Traffic) })
}

// Needs returns the listed sources whose addresses it takes to judge a plan, or with all, every one. A cluster with
// nothing to change needs only those of other people's rules on sensitive ports.
func Needs(v View, all bool) []rule.Source {
	changing := !v.Plan.Empty()
	var sources []rule.Source
	eachListed(v.Plan, func(e *plan.Edit, r *rule.Rule) {
		if all || changing || r.Status != rule.Wanted && onSensitivePort(e, r) {
			sources = append(sources, r.Source())
		}
	})
	if changing && v.Layout.Nodes != nil && narrowsAPI(v.Plan) {
		sources = append(sources, v.Layout.Nodes...)
	}
	return sources
}

// unverified reports the targets that are not in force, and the lists on sensitive ports, or on any, that could not be read.
func unverified(v View, anyPort bool) []finding.Finding {
	var findings []finding.Finding
	for i := range v.Plan {
		if t := v.Plan[i].Target; t.NotInForce != "" {
			findings = append(findings, finding.New(finding.Unverified, "", "the rules of %s %s may not be in force: %s", t.Kind, t.Name, t.NotInForce))
		}
	}
	eachListed(v.Plan, func(e *plan.Edit, r *rule.Rule) {
		if err := v.unread(r.Source()); err != nil && (anyPort || onSensitivePort(e, r)) {
			findings = append(findings, finding.New(finding.Unverified, "", "%s, which %s admits, could not be read: %v", r.Source(), e.Target.Name, err))
		}
	})
	return findings
}

// Unverified reports whether something that bears on access is unknown.
func Unverified(findings []finding.Finding) bool {
	return slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.ID == finding.Unverified })
}

// Withhold takes out of a plan the changes that a guard cannot judge, because something could not be read. It returns
// the rest, and a finding if it took any out.
func Withhold(c *spec.Cluster, v View, o Overrides) (plan.Plan, []finding.Finding) {
	if v.Plan.Empty() {
		return v.Plan, nil
	}
	doubtful := func(e plan.Edit) bool {
		return len(e.Changes) > 0 && slices.Contains(v.Layout.MaybeUnmanaged, e.Target.ID)
	}
	if slices.ContainsFunc(v.Plan, doubtful) && !o.IncludeUnmanaged {
		return v.Plan.Without(func(plan.Change) bool { return true }), []finding.Finding{finding.New(finding.Unverified, "",
			"nothing is written, since the cluster may be in someone else's network; pass --include-unmanaged if it is not")}
	}

	api := accessOf(v.Plan, plan.API)
	var unread error
	for _, source := range v.Layout.Nodes {
		unread = cmp.Or(unread, v.unread(source))
	}
	if unread == nil || !narrowsAPI(v.Plan) || o.AllowLockout || c.Settings.AllowLockout.Covers(plan.API, api.port().Traffic) {
		return v.Plan, nil
	}
	narrows := func(change plan.Change) bool {
		return slices.ContainsFunc(api, func(a portAccess) bool {
			return change.Before != nil && change.Before.Matches(a.port.Traffic) ||
				change.After != nil && change.After.Deny && change.After.Matches(a.port.Traffic)
		})
	}
	return v.Plan.Without(narrows), []finding.Finding{finding.New(finding.Unverified, api.port().Field,
		"the API is not narrowed, since the addresses from which the nodes reach it could not be read: %v; "+
			"if the list has them, pass --allow-lockout", unread)}
}
