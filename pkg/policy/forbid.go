package policy

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Forbid takes out of a plan the additions that a policy forbids, and returns the rest with a finding for each. The
// removals stay in, so that the policy keeps no hole open. Only old entries that are no holes stay, where no one would
// get in without them. The cluster is nil for a plan that comes from no spec.
func Forbid(terms access.Terms, c *spec.Cluster, p plan.Plan) (plan.Plan, []finding.Finding) {
	if !terms.LimitsSources() || p.Empty() {
		return p, nil
	}

	// A plan from no spec wants only the rules that it writes, so there any rule keeps a port open.
	isEntry := func(g rule.Permit) bool {
		return g.FromOutside() && (c == nil || g.Rule.Status == rule.Wanted)
	}

	p = slices.Clone(p)
	var findings []finding.Finding
	for i := range p {
		claim := p[i].Claim
		p[i].Claim = withSuspectedAPI(c, claim)
		findings = append(findings, forbidIn(terms, &p[i], isEntry)...)
		p[i].Claim = claim
	}

	if c != nil {
		return p, locate(c, findings)
	}
	return p, finding.Sorted(findings)
}

// forbidIn is Forbid for one target.
func forbidIn(terms access.Terms, e *plan.Edit, isEntry func(rule.Permit) bool) []finding.Finding {
	found := newBreaches(terms, e)
	if len(found) == 0 {
		return nil
	}
	planned := e.Changes
	holes := holesOf(terms, e)

	// Leaving out the change of a Deny can let another source through, so the rest is judged again.
	var findings []finding.Finding
	for ; len(found) > 0; found = newBreaches(terms, e) {
		var held bool
		*e, held = keepOpen(withoutBreaches(*e, found), found, holes, isEntry)
		for _, b := range found {
			findings = append(findings, notWritten(b, held))
		}
	}

	holes.closeIn(e, planned)
	e.CloseIfEmpty(plan.NoGrant)
	return findings
}

func notWritten(b breach, held bool) finding.Finding {
	f := b.finding()
	f.ID = finding.Policy
	f.Message += "; it is not added"
	if held {
		f.Message += ", and old rules stay, since no one would get in without them"
	}
	return f
}

// permitKey is equal for the same source of the same rule, before and after an edit.
type permitKey struct {
	rule   rule.Key
	source rule.Source
}

func keyOf(g rule.Permit) permitKey { return permitKey{g.Rule.Key(), g.Source.Key()} }

// newBreaches returns the breaches that an edit brings. Another rule that admits the source already is no excuse.
func newBreaches(terms access.Terms, e *plan.Edit) []breach {
	if !slices.ContainsFunc(e.Changes, func(c plan.Change) bool { return c.Kind.OfRule() }) {
		return nil
	}

	var all []breach
	eachBreach(terms, &e.Claim, e.After, func(found []breach) {
		had := map[permitKey]rule.Set{}
		for _, g := range e.Before.Admit(found[0].port.Traffic, found[0].port.Host) {
			// Listing a source that has a grant must not make it last.
			if !isGrant(g.Rule) || found[0].port.List == "" {
				had[keyOf(g)] = g.Addresses
			}
		}
		for _, b := range found {
			if addresses, ok := had[keyOf(b.Permit)]; !ok || !addresses.Covers(b.Addresses) {
				all = append(all, b)
			}
		}
	}, e.Before)
	return all
}

// withoutBreaches takes the forbidden sources out of the rules that an edit writes. If it writes none of them, they get
// in because a Deny changes, so then that change is left out. The edit always gets smaller.
func withoutBreaches(e plan.Edit, found []breach) plan.Edit {
	forbidden := map[permitKey]bool{}
	sources := map[rule.Source]bool{}
	for _, b := range found {
		forbidden[keyOf(b.Permit)] = true
		sources[b.Source.Key()] = true
	}

	e.Changes = slices.Clone(e.Changes)
	if endGrants(&e, forbidden) {
		return e
	}

	trimmed := map[rule.Key]*rule.Rule{}
	emptied := map[*rule.Rule]bool{}
	for i, c := range e.Changes {
		if c.After == nil {
			continue
		}
		key := c.After.Key()
		rest := c.After.WithoutSources(func(s rule.Source) bool { return forbidden[permitKey{key, s.Key()}] })
		switch {
		case len(rest.Sources) == len(c.After.Sources):
		case len(rest.Sources) == 0:
			emptied[c.After] = true
		default:
			rest.Status = rule.Wanted
			e.Changes[i].After = &rest
			trimmed[key] = &rest
		}
	}

	if len(trimmed)+len(emptied) == 0 {
		changesDeny := func(c plan.Change) bool { return c.Before != nil && c.Before.Deny }
		if slices.ContainsFunc(e.Changes, changesDeny) {
			return without(e, changesDeny)
		}
		return without(e, func(plan.Change) bool { return true })
	}

	after := slices.Clone(e.After.Rules)
	for i := range after {
		if rest := trimmed[after[i].Key()]; rest != nil {
			after[i] = *rest
		}
	}
	e.After = e.Target.With(after)
	e.Changes = slices.DeleteFunc(e.Changes, func(c plan.Change) bool {
		return c.Kind == plan.UpdateRule && trimmed[c.After.Key()] != nil && c.After.Same(c.Before)
	})
	return without(e, func(c plan.Change) bool {
		return emptied[c.After] || c.Kind == plan.AddRule && accompanies(c.After, sources)
	})
}

// endGrants removes the rules of ended grants that would have stayed for a forbidden entry of the spec. It reports
// whether there were any.
func endGrants(e *plan.Edit, forbidden map[permitKey]bool) bool {
	ended := map[rule.Key]bool{}
	for i, c := range e.Changes {
		if c.Grant == plan.EndsGrant && c.Kind == plan.UpdateRule && forbidden[permitKey{c.After.Key(), c.After.Source().Key()}] {
			ended[c.Before.Key()] = true
			e.Changes[i] = plan.Change{Kind: plan.RemoveRule, Target: c.Target, Before: c.Before, Reason: "its grant has ended", Grant: c.Grant}
		}
	}
	e.After = e.Target.With(slices.DeleteFunc(slices.Clone(e.After.Rules), func(r rule.Rule) bool { return ended[r.Key()] }))
	return len(ended) > 0
}

// accompanies reports whether a rule only goes with another for one of the sources, as the ICMP that path discovery
// needs does. It then shares that rule's fate.
func accompanies(r *rule.Rule, sources map[rule.Source]bool) bool {
	return !r.Protocol.HasPorts() && !r.Egress && !r.Deny && len(r.Sources) == 1 && sources[r.Source().Key()]
}

func without(e plan.Edit, drop func(plan.Change) bool) plan.Edit {
	return plan.Plan{e}.Without(drop)[0]
}
