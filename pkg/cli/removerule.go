package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// warnOfUnremoved explains each value of --remove-rule that removes nothing. That is no error, so that a pipeline can
// run again.
func (o *planFlags) warnOfUnremoved(ctx context.Context) {
	values := slices.DeleteFunc(slices.Clone(o.removeRules), o.plansToRemove)
	o.removeRules = nil
	if len(values) == 0 || o.planned == nil {
		return
	}

	// A proposal holds only the rules that change, so finding the cause takes another read.
	inspections, err := o.flow.engine.Inspect(ctx, o.specs)
	failed := func(in engine.Inspection) bool { return in.Failure != nil }
	for _, value := range values {
		why := "no rule that we may remove has that ID"
		if err == nil && !slices.ContainsFunc(inspections, failed) {
			why = whyUnremoved(value, liveRules(inspections))
		}
		warn(o.held.streams(), "--remove-rule %s: %s", value, why)
	}
}

// plansToRemove reports whether a plan removes the rule with that ID. A cluster that has failed may hold any rule.
func (o *planFlags) plansToRemove(id string) bool {
	return slices.ContainsFunc(o.planned, func(p engine.Proposal) bool {
		return p.State == engine.Failed || slices.ContainsFunc(p.Changes, func(c plan.Change) bool {
			return c.Kind == plan.RemoveRule && strings.EqualFold(c.Before.ID, id)
		})
	})
}

// liveRule is a rule in the cloud, with the claim on its target.
type liveRule struct {
	*rule.Rule
	claim *plan.Claim
}

func liveRules(inspections []engine.Inspection) []liveRule {
	var all []liveRule
	for _, in := range inspections {
		for i := range in.Plan {
			e := &in.Plan[i]
			for k := range e.Before.Rules {
				if r := &e.Before.Rules[k]; r.ID != "" {
					all = append(all, liveRule{r, &e.Claim})
				}
			}
		}
	}
	return all
}

// whyUnremoved says why a value removes no rule, and which ID may have been meant.
func whyUnremoved(value string, rules []liveRule) string {
	var meant []string
	for _, r := range rules {
		if strings.EqualFold(r.ID, value) {
			return r.whyItStays()
		}
		startsID := strings.HasPrefix(strings.ToLower(r.ID), strings.ToLower(value))
		if value != "" && (startsID || strings.EqualFold(r.Description, value)) {
			meant = append(meant, fmt.Sprintf("%s (%s from %s on %s)", spec.ShellWord(r.ID), r.Label(), r.SourceText(), r.claim.Target.Name))
		}
	}

	const shown = 3
	meant = slices.Compact(slices.Sorted(slices.Values(meant)))
	switch {
	case len(meant) == 0:
		return "no rule has that ID, so it is gone already or mistyped; audit -o wide shows the IDs"
	case len(meant) > shown:
		meant = append(meant[:shown], fmt.Sprintf("one of %d more, which audit -o wide shows", len(meant)-shown))
	}
	return "no rule has that ID; pass the full ID: " + strings.Join(meant, ", or ")
}

func (r liveRule) whyItStays() string {
	switch name := r.claim.Target.Name; {
	case r.claim.ReadOnly:
		return fmt.Sprintf("that rule is on %s, which is not the installer's and is never written; remove it in the cloud", name)
	case r.Status == rule.Wanted:
		return fmt.Sprintf("the spec asks for that rule on %s; take it out of the spec", name)
	case r.Status == rule.Reserved:
		return fmt.Sprintf("that rule on %s belongs to the installer or the cloud, so it stays", name)
	default:
		return fmt.Sprintf("that rule is on %s, but this plan leaves it in place", name)
	}
}
