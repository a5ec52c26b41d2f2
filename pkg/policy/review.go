// Package policy judges specs and plans. One evaluator serves the webhook, check, audit, and the guards and warnings
// of sync and diff. It is pure, and knows no installer.
package policy

import (
	"fmt"
	"regexp"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Review judges an object without the cloud. Given the object as it was before an edit, it reports only what the
// edit adds, and what is still stale.
func Review(c, old *spec.Cluster) []finding.Finding {
	findings := slices.Clone(c.Findings)
	after, applied := c.Firewall(), c.Settings.LastApplied
	var before []*rule.Target
	var oldIntent []plan.Claim
	if old != nil {
		before, oldIntent = old.Firewall(), old.Intent
		findings = added(findings, old.Findings)
		if applied == nil { // kubectl replace drops the annotation
			applied = old.Settings.LastApplied
		}
	}

	edits := compare(c.Intent, after, oldIntent, before)
	findings = append(findings, exposureFindings(exposures(edits, old != nil), &c.Settings)...)
	if old != nil {
		findings = append(findings, lockouts(edits, &c.Settings)...)
	}

	// What the last sync wrote may still be live, and so may the old spec, which the installer may have applied.
	var baselines []spec.Baseline
	if applied != nil || old == nil {
		baselines = append(baselines, spec.Baseline{Targets: applied, Synced: true})
	}
	if old != nil {
		baselines = append(baselines, spec.Baseline{Targets: before})
	}
	for _, baseline := range baselines {
		live, mistakes := c.Installer.Predict(baseline)
		if !slices.Equal(live, before) {
			edits, before = compare(c.Intent, after, oldIntent, live), live
		}
		findings = append(append(findings, mistakes...), staleFindings(c, edits)...)
	}
	return locate(c, findings)
}

var indexes = regexp.MustCompile(`\[\d+\]`)

// added returns the findings that the old object did not have. An entry's index may have moved.
func added(findings, old []finding.Finding) []finding.Finding {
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

// compare pairs two firewalls by target name. A port that only the old spec has stays watched, as an unused one.
func compare(intent []plan.Claim, after []*rule.Target, oldIntent []plan.Claim, before []*rule.Target) []plan.Edit {
	edits := make([]plan.Edit, len(intent))
	index := make(map[string]int, len(intent))
	none := &rule.Target{}
	for i := range intent {
		edits[i], index[intent[i].Target.Name] = plan.Edit{Claim: intent[i], Before: none, After: after[i].Indexed()}, i
	}
	for _, t := range before {
		if _, ok := index[t.Name]; !ok {
			index[t.Name], edits = len(edits), append(edits, plan.Edit{Claim: plan.Claim{Target: t}, After: none})
		}
		edits[index[t.Name]].Before = t.Indexed()
	}
	for i := range oldIntent {
		at, ok := index[oldIntent[i].Target.Name]
		for _, port := range oldIntent[i].Watched {
			if ok && !slices.ContainsFunc(edits[at].Watched, func(d plan.Port) bool { return d.Traffic == port.Traffic }) {
				port.Unused = true
				edits[at].Watched = append(slices.Clip(edits[at].Watched), port)
			}
		}
	}
	return edits
}

// lockouts reads the SSH and API lists and the require-access annotation. The risk is losing the way in.
func lockouts(edits []plan.Edit, s *spec.Settings) []finding.Finding {
	var findings []finding.Finding
	for _, list := range plan.Lists {
		if list == plan.NodePorts && s.RequireAccess == nil {
			continue
		}
		all := accessOf(edits, list)
		if list != plan.NodePorts && all.closes(everyone) {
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
