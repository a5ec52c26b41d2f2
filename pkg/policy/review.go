// Package policy judges specs and plans. One evaluator serves the webhook, check, audit, and the guards and warnings
// of sync and diff. It is pure, and knows no installer.
package policy

import (
	"fmt"
	"regexp"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// MaxSteps bounds the work of one review, in the steps of a rule.Budget. Only an edit with many sources on many
// overlapping ranges of ports comes near it.
const MaxSteps = 500_000

// Reviewer judges objects without the cloud.
type Reviewer struct {
	// Steps bounds the work.
	Steps int
	// Policy, if set, is judged too.
	Policy *access.Policy
	// Enough, if set, sees the findings that can refuse an edit, and may end the review before the stale rules.
	Enough func([]finding.Finding) bool
}

// Review judges an object. Given the object as it was before an edit, it reports only what the edit adds, and what is
// still stale. It also reports whether the steps sufficed. If not, a finding says what was left unjudged.
func (r Reviewer) Review(c, old *spec.Cluster) (findings []finding.Finding, complete bool) {
	e := newEdit(c, old, rule.NewBudget(r.Steps))
	findings = e.risks()
	findings = append(findings, e.breaches(r.Policy)...)
	if e.budget.Spent() {
		return locate(c, append(findings, finding.New(finding.InvalidEntry, "spec",
			"too many sources on overlapping ranges of ports to judge; merge ranges, or split the group"))), false
	}

	baselines, mistakes := e.predict()
	findings = append(findings, mistakes...)
	if r.Enough != nil && r.Enough(findings) {
		return locate(c, findings), true
	}

	findings = append(findings, e.stale(baselines)...)
	if e.budget.Spent() {
		cut := finding.New(finding.StaleRule, "spec", "too many rules changed to list all that is stale; %s", staleAdvice(c))
		findings = slices.Insert(findings, 0, cut)
	}
	return locate(c, findings), !e.budget.Spent()
}

// edit is an object, and the object as it was, which may be nil.
type edit struct {
	cluster, old *spec.Cluster
	// oldClaims holds the old object's intent by target name.
	oldClaims     map[string]*plan.Claim
	before, after []*rule.Target
	// targets pairs before with after.
	targets []plan.Edit
	budget  *rule.Budget
}

func newEdit(c, old *spec.Cluster, budget *rule.Budget) *edit {
	e := &edit{cluster: c, old: old, after: c.Firewall(), budget: budget}
	if old != nil {
		e.before = old.Firewall()
		e.oldClaims = make(map[string]*plan.Claim, len(old.Intent))
		for i := range old.Intent {
			e.oldClaims[old.Intent[i].Target.Name] = &old.Intent[i]
		}
	}
	for i, t := range e.after {
		t.Budget = budget
		e.after[i] = t.Indexed()
	}
	e.targets = e.compare(e.before)
	return e
}

// risks returns what the edit breaks, opens or shuts.
func (e *edit) risks() []finding.Finding {
	c := e.cluster
	findings := slices.Concat(c.Findings, c.Unseen)
	if e.old != nil {
		findings = added(findings, slices.Concat(e.old.Findings, e.old.Unseen))
	}

	target, possible := possibleAPIPorts(c)
	findings = append(findings, e.openings()...)
	findings = append(findings, e.possibleOpenings(target, possible)...)
	changes := func(t plan.Edit) bool { return !rule.SameRules(t.Before.Rules, t.After.Rules) }
	if e.old == nil || !slices.ContainsFunc(e.targets, changes) {
		return findings
	}
	// A file can be given the object that names the API's port, and an admission review cannot.
	apiIsGuessed := len(possible) > 0 && c.Object.Place == document.APIServer
	if shut := lockouts(e.targets, &c.Settings, apiIsGuessed); !e.budget.Spent() {
		findings = append(findings, shut...)
	}
	return findings
}

// baseline is a firewall that may be live after the edit, with what is not known about it.
type baseline struct {
	live   []*rule.Target
	caveat string
}

// predict returns what may be live, and what the installer will get wrong. The old spec may be live, since the
// installer may have applied it, and so may what the last sync wrote.
func (e *edit) predict() (baselines []baseline, mistakes []finding.Finding) {
	add := func(before spec.Baseline, caveat string) {
		live, more := e.cluster.Installer.Predict(before)
		baselines = append(baselines, baseline{live, caveat})
		mistakes = append(mistakes, more...)
	}

	applied := e.cluster.Settings.LastApplied
	if e.old != nil {
		add(spec.Baseline{Targets: e.before}, "")
		if applied.Targets == nil { // kubectl replace drops the annotation.
			applied = e.old.Settings.LastApplied
		}
	}
	switch {
	case applied.Targets != nil:
		add(spec.Baseline{Targets: applied.Targets, Synced: true}, applied.Caveat())
	case e.old == nil:
		add(spec.Baseline{Synced: true}, "")
	}
	return baselines, mistakes
}

func (e *edit) stale(baselines []baseline) []finding.Finding {
	stale := staleFindings{cluster: e.cluster}
	for _, b := range baselines {
		targets := e.targets
		if !slices.Equal(b.live, e.before) {
			targets = e.compare(b.live)
		}
		stale.add(targets, b.caveat)
	}
	return stale.findings
}

var indexes = regexp.MustCompile(`\[\d+\]`)

// added returns the findings that the old object did not have. An entry's index may have moved.
func added(findings, old []finding.Finding) []finding.Finding {
	if len(findings) == 0 || len(old) == 0 {
		return findings
	}
	key := func(f finding.Finding) finding.Finding {
		return finding.Finding{ID: f.ID, Field: indexes.ReplaceAllString(f.Field, ""), Message: f.Message}
	}
	had := make(map[finding.Finding]int, len(old))
	for _, f := range old {
		had[key(f)]++
	}
	return slices.DeleteFunc(findings, func(f finding.Finding) bool {
		had[key(f)]--
		return had[key(f)] >= 0
	})
}

// compare pairs a firewall with the one after the edit, by target name.
func (e *edit) compare(before []*rule.Target) []plan.Edit {
	intent := e.cluster.Intent
	edits := make([]plan.Edit, len(intent))
	index := make(map[string]int, len(intent))
	none := &rule.Target{Budget: e.budget}
	for i := range intent {
		edits[i] = plan.Edit{Claim: intent[i], Before: none, After: e.after[i]}
		index[intent[i].Target.Name] = i
	}

	for _, t := range before {
		if _, ok := index[t.Name]; !ok {
			index[t.Name] = len(edits)
			edits = append(edits, plan.Edit{Target: t, After: none})
		}
		budgeted := *t
		budgeted.Budget = e.budget
		edits[index[t.Name]].Before = budgeted.Indexed()
	}

	for i := range edits {
		if old := e.oldClaims[edits[i].Target.Name]; old != nil {
			edits[i].Watched = withUnused(edits[i].Watched, old.Watched)
		}
	}
	return edits
}

// withUnused keeps a port that only the old spec has watched, as an unused one.
func withUnused(watched, old []plan.Port) []plan.Port {
	if slices.Equal(watched, old) {
		return watched
	}
	has := make(map[rule.Traffic]bool, len(watched))
	for _, port := range watched {
		has[port.Traffic] = true
	}
	watched = slices.Clip(watched)
	for _, port := range old {
		if !has[port.Traffic] {
			has[port.Traffic] = true
			port.Unused = true
			watched = append(watched, port)
		}
	}
	return watched
}

// lockouts reads the SSH and API lists and the require-access annotation. The risk is losing the way in. If the
// API's port is a guess, it may be one that still has a rule, and the reader has said what follows if it is not.
func lockouts(edits []plan.Edit, s *spec.Settings, apiIsGuessed bool) []finding.Finding {
	var findings []finding.Finding
	for _, list := range plan.Lists {
		if list == plan.NodePorts && s.RequireAccess == nil {
			continue
		}
		all := accessOf(edits, list)
		guessed := list == plan.API && apiIsGuessed
		if list != plan.NodePorts && !guessed && all.closes(everyone) {
			findings = append(findings, finding.Finding{ID: finding.Lockout, Field: all.port().Field,
				Message:  fmt.Sprintf("no entry takes effect any more, so no one could reach %s", list.Service()),
				Accepted: s.AllowLockout.Covers(list, all.port().Traffic)})
		}
		for _, p := range all.cutsOff(s.RequireAccess) {
			findings = append(findings, finding.Finding{ID: finding.Lockout, Field: all.port().Field,
				Message: fmt.Sprintf("%s would lose %s, but %s names it", p, list.Service(), spec.RequireAccess)})
		}
	}
	return findings
}

// locate sorts findings, and gives each its file and line.
func locate(c *spec.Cluster, findings []finding.Finding) []finding.Finding {
	findings = finding.Sorted(findings)
	for i := range findings {
		findings[i].File, findings[i].Line = c.Object.Location, c.Object.Line(findings[i].Field)
	}
	return findings
}
