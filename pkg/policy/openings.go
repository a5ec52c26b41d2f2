package policy

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// portGuesser is an installer whose object may not say which port is the API's.
type portGuesser interface {
	// PossibleAPIPorts returns the ports that may be the API's in place of the watched one, and their target's name.
	PossibleAPIPorts() (target string, ports []plan.Port)
}

func possibleAPIPorts(c *spec.Cluster) (target string, ports []plan.Port) {
	if c != nil {
		if guesser, ok := c.Installer.(portGuesser); ok {
			return guesser.PossibleAPIPorts()
		}
	}
	return "", nil
}

// openings reports the sensitive ports that an edit opens, and the open ones that it makes sensitive.
func (e *edit) openings() []finding.Finding {
	var found []exposure
	for i := range e.targets {
		t := &e.targets[i]
		old := e.oldClaims[t.Target.Name]
		if old != nil && unchanged(t, old) {
			continue
		}
		found = append(found, e.openingsOf(t, old)...)

		// A rule of the spec outlives one that the installer adds, so it is judged without those as well.
		if written := asWritten(t); written != nil {
			found = append(found, e.openingsOf(written, old)...)
		}
	}
	return exposureFindings(found, &e.cluster.Settings)
}

func samePorts(t *plan.Edit, old *plan.Claim) bool {
	return slices.Equal(t.Watched, old.Watched) && slices.Equal(t.Inherited, old.Inherited)
}

// unchanged reports whether a target keeps its ports and its rules, and each rule its author.
func unchanged(t *plan.Edit, old *plan.Claim) bool {
	if !samePorts(t, old) || !rule.SameRules(t.Before.Rules, t.After.Rules) {
		return false
	}
	return slices.EqualFunc(t.Before.Rules, t.After.Rules, func(a, b rule.Rule) bool { return isAdded(a) == isAdded(b) })
}

// isAdded reports whether the installer adds the rule by itself.
func isAdded(r rule.Rule) bool { return r.Origin.BuiltIn || r.Origin.Predicted }

// openingsOf judges one target. old is its claim before the edit, or nil if it is new.
func (e *edit) openingsOf(t *plan.Edit, old *plan.Claim) []exposure {
	if old == nil || samePorts(t, old) {
		return exposures([]plan.Edit{*t}, old != nil)
	}
	return e.opened(t, t.Sensitive(), old.Sensitive())
}

// opened returns the exposures at some ports. A port within one of those that were judged before the edit counts only
// if it widens. Any other counts if it is open at all, since no review has reported it yet.
func (e *edit) opened(t *plan.Edit, ports, judged []plan.Port) []exposure {
	wide := mayBeWide(t.After)
	if wide == nil {
		return nil
	}
	wasJudged := make(map[rule.Traffic]bool, len(judged))
	for _, port := range judged {
		wasJudged[port.Traffic] = true
	}

	var found []exposure
	for _, port := range ports {
		one := []plan.Port{port}
		onlyNew := wasJudged[port.Traffic]
		some := exposuresAt(t, wide, one, onlyNew)

		// The search of all ports is costly, so it is left until the port is known to be open.
		covers := func(old plan.Port) bool { return old.Traffic.Covers(port.Traffic) }
		if len(some) > 0 && !onlyNew && e.budget.Spend(len(judged)) && slices.ContainsFunc(judged, covers) {
			some = exposuresAt(t, wide, one, true)
		}
		found = append(found, some...)
	}
	return found
}

// asWritten returns an edit without the rules that the installer adds by itself, or nil if it has none of them.
func asWritten(t *plan.Edit) *plan.Edit {
	if !slices.ContainsFunc(t.Before.Rules, isAdded) && !slices.ContainsFunc(t.After.Rules, isAdded) {
		return nil
	}
	without := func(target *rule.Target) *rule.Target {
		return target.With(slices.DeleteFunc(slices.Clone(target.Rules), isAdded)).Indexed()
	}
	return &plan.Edit{Claim: t.Claim, Before: without(t.Before), After: without(t.After)}
}

// possibleOpenings warns of the ports that an edit opens and that may be the API's. A guess refuses no edit.
func (e *edit) possibleOpenings(target string, ports []plan.Port) []finding.Finding {
	at := slices.IndexFunc(e.targets, func(t plan.Edit) bool { return t.Target.Name == target })
	if at < 0 || len(ports) == 0 {
		return nil
	}
	t := &e.targets[at]
	sensitive := map[rule.Traffic]bool{}
	for _, port := range t.Sensitive() {
		sensitive[port.Traffic] = true
	}
	ports = slices.DeleteFunc(slices.Clone(ports), func(port plan.Port) bool { return sensitive[port.Traffic] })

	var findings []finding.Finding
	_, judged := possibleAPIPorts(e.old)
	for _, x := range e.opened(t, ports, judged) {
		f := finding.New(finding.Unverified, x.widest.Field(), "%s opens port %s to %s; narrow it if the API is there",
			x.subject(), x.port.Traffic.PortText(), whom(x.id))
		f.Accepted = x.allowed(&e.cluster.Settings)
		findings = append(findings, f)
	}
	return findings
}
