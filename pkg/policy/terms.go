package policy

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// TermsOf returns what a policy asks of a cluster, under any of its names.
func TermsOf(p *access.Policy, c *spec.Cluster) access.Terms { return p.For(c.Name, c.Alias) }

// breaches reports what an edit adds that a policy forbids. No annotation accepts these findings.
func (e *edit) breaches(p *access.Policy) []finding.Finding {
	if p == nil {
		return nil
	}

	// An edit can change the alias. Dropping one escapes no rule, and gaining one excuses nothing that came before.
	c, old := e.cluster, e.old
	terms := TermsOf(p, c)
	if old != nil && old.Alias != c.Alias {
		terms = p.For(c.Name, c.Alias, old.Alias)
		if !terms.Same(TermsOf(p, old)) {
			old = nil
		}
	}

	findings := misplaced(terms, c, c.Account.Subscription)
	if old != nil {
		findings = added(findings, misplaced(terms, old, old.Account.Subscription))
	}
	if !terms.LimitsSources() {
		return findings
	}

	findings = append(findings, added(creationBreaches(terms, c), creationBreaches(terms, old))...)
	for _, t := range e.targets {
		t.Claim = withSuspectedAPI(c, t.Claim)
		oldClaim := e.oldClaims[t.Target.Name]
		if old == nil || oldClaim == nil {
			findings = append(findings, breachFindings(terms, &t.Claim, t.After)...)
		} else if was := withSuspectedAPI(old, *oldClaim); !unchanged(&t, &was) {
			findings = append(findings, addedBreaches(terms, &t, &was)...)
		}
	}
	if e.budget.Spent() {
		findings = append(findings, finding.New(finding.Policy, "spec", "too many rules to compare with the policy"))
	}
	return findings
}

// misplaced reports an object in the wrong namespace, or in the wrong account if its account is known.
func misplaced(terms access.Terms, c *spec.Cluster, account string) []finding.Finding {
	var findings []finding.Finding
	if err := terms.CheckNamespace(c.Object.Namespace()); err != nil {
		findings = append(findings, finding.New(finding.Policy, "metadata.namespace", "%v", err))
	}
	if err := terms.CheckAccount(account); err != nil && account != "" {
		findings = append(findings, finding.New(finding.Policy, "", "%v", err))
	}
	return findings
}

func breachFindings(terms access.Terms, claim *plan.Claim, t *rule.Target) []finding.Finding {
	var findings []finding.Finding
	eachBreach(terms, claim, t, func(found []breach) {
		for _, b := range found {
			findings = append(findings, b.finding())
		}
	})
	return findings
}

// addedBreaches leaves out the breaches that the old spec had too, so that they block no other edit.
func addedBreaches(terms access.Terms, t *plan.Edit, old *plan.Claim) []finding.Finding {
	oldPorts := servicePorts(old)

	var findings []finding.Finding
	eachBreach(terms, &t.Claim, t.After, func(found []breach) {
		// A port that the edit makes the API's was not the API's before, however open it was.
		port := found[0].port
		covers := func(p plan.Port) bool { return p.List == port.List && p.Traffic.Covers(port.Traffic) }
		t.After.Budget.Spend(len(oldPorts))
		var had excuses
		if port.List == "" || slices.ContainsFunc(oldPorts, covers) {
			had = newExcuses(t.Before.Admit(port.Traffic, port.Host), t.After.Admit(port.Traffic, port.Host))
		}
		for _, b := range found {
			if !had.cover(b.Permit) {
				findings = append(findings, b.finding())
			}
		}
	}, t.Before)
	return findings
}

// excuses is who got through a port before an edit.
type excuses struct {
	// written holds the sources of the spec and of its defaults, and builtIn those of the installer's own rules. The
	// latter excuse no entry, which would outlive them.
	written, builtIn map[rule.Source]rule.Set
	// dropped holds the addresses of the entries that the edit takes out. An entry within them only narrows a breach.
	dropped rule.Set
}

func newExcuses(before, after rule.Admission) excuses {
	stays := map[rule.Source]bool{}
	for _, g := range after {
		stays[g.Source.Key()] = true
	}

	x := excuses{written: map[rule.Source]rule.Set{}, builtIn: map[rule.Source]rule.Set{}}
	var dropped []rule.Set
	for _, g := range before {
		key := g.Source.Key()
		if isInstallers(g.Rule) {
			x.builtIn[key] = rule.Union(x.builtIn[key], g.Addresses)
			continue
		}
		x.written[key] = rule.Union(x.written[key], g.Addresses)
		if !stays[key] {
			dropped = append(dropped, g.Addresses)
		}
	}
	x.dropped = rule.Union(dropped...)
	return x
}

func (x excuses) cover(g rule.Permit) bool {
	within := func(sources map[rule.Source]rule.Set) bool {
		addresses, had := sources[g.Source.Key()]
		return had && addresses.Covers(g.Addresses)
	}
	narrows := !g.Addresses.Empty() && x.dropped.Covers(g.Addresses)
	return within(x.written) || isInstallers(g.Rule) && within(x.builtIn) || narrows
}

// Breaches reports the rules that break a policy once the plan is carried out, whoever wrote them. No sync mends those.
func Breaches(terms access.Terms, c *spec.Cluster, v View) []finding.Finding {
	if !terms.LimitsSources() {
		return nil
	}

	var findings []finding.Finding
	for _, door := range v.doors() {
		findings = append(findings, breachFindings(terms, &door.Claim, door.After)...)
	}
	_, suspects := suspectedAPI(c)
	for _, e := range v.Plan {
		if suspects[e.Target.Name] { // A door does not have the suspected port.
			claim := withSuspectedAPI(c, e.Claim)
			findings = append(findings, breachFindings(terms, &claim, e.After)...)
		}
	}
	for i := range findings {
		findings[i].Open = findings[i].ID == finding.Policy
	}
	return locate(c, findings)
}

// AuditBreaches reports all that breaks a policy: the cluster's place, the rules that are live, and the entries that
// are not live yet.
func AuditBreaches(terms access.Terms, c *spec.Cluster, v View) []finding.Finding {
	now := v
	now.Plan = asItIs(v.Plan)
	findings := slices.Concat(Breaches(terms, c, now), Breaches(terms, c, v))
	for i := range findings {
		findings[i].Open = false
	}
	return locate(c, append(misplaced(terms, c, v.Snapshot.Identity.ID), findings...))
}
