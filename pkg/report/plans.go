package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// Plan is one cluster's plan.
type Plan struct {
	*Cluster
	// proposal has what a Cluster leaves out, such as a rule's destinations.
	proposal engine.Proposal
}

// Plans are the plans of one run.
type Plans []Plan

// NewPlans returns proposals as text and Markdown show them.
func NewPlans(proposals []engine.Proposal) Plans {
	plans := make(Plans, len(proposals))
	for i, p := range proposals {
		plans[i] = Plan{ClusterWithPlan(engine.Result{Proposal: p}), p}
	}
	return plans
}

func (plans Plans) readable() Plans {
	return slices.DeleteFunc(slices.Clone(plans), func(p Plan) bool { return p.Error != "" })
}

func (plans Plans) changed() Plans {
	return slices.DeleteFunc(plans.readable(), func(p Plan) bool { return len(p.Changes) == 0 })
}

func (plans Plans) names() []string {
	names := make([]string, len(plans))
	for i, p := range plans {
		names[i] = p.FullName()
	}
	return names
}

// WriteFull writes each cluster that could be read, with all of its changes.
func (plans Plans) WriteFull(w io.Writer) {
	for _, p := range plans.readable() {
		p.Header(w)
		Changes(w, p.Changes, p.Kept)
	}
}

// WriteBrief writes an edit that several clusters share once, then the clusters that differ in full, and then how many
// are unchanged. It leaves out no change.
func (plans Plans) WriteBrief(w io.Writer) {
	if len(plans) == 1 {
		plans.WriteFull(w)
		return
	}
	changed := plans.changed()
	groups := groupInOrder(changed, Plan.editKey)
	slices.SortStableFunc(groups, func(a, b []Plan) int { return cmp.Compare(len(b), len(a)) })
	for _, group := range groups {
		if len(group) == 1 {
			Plans(group).WriteFull(w)
		} else {
			Plans(group).writeShared(w)
		}
		fmt.Fprintln(w)
	}
	// If nothing changes at all, the run's summary has the count.
	unchanged := slices.DeleteFunc(plans.readable(), func(p Plan) bool {
		return len(p.Changes) > 0 || p.State == engine.Refused
	})
	if len(unchanged) > 0 && len(changed) > 0 {
		Line(w, "%s unchanged", Plural(len(unchanged), "cluster"))
	}
}

// editKey is equal for two clusters only if both would get the same changes, apart from their own names and tags.
func (p Plan) editKey() string {
	var key strings.Builder
	Line(&key, "%s", p.obstacle())
	Changes(&key, p.generalChanges(), nil)
	byTarget := func(a, b plan.Change) int { return p.compareTargets(a.Target.Name, b.Target.Name) }
	for _, c := range slices.SortedStableFunc(slices.Values(p.proposal.Changes), byTarget) {
		identity := c.Identity()
		// Tags are left out: they repeat the cluster's labels, and no plan shows them. An old rule's description is
		// in the rows above.
		if c.Before != nil {
			identity.Before = c.Before.Meaning()
		}
		if c.After != nil {
			identity.After = c.After.Meaning() + " " + c.After.Description
		}
		Line(&key, "%s %q %q", c.Kind, p.generalize(identity.Before), p.generalize(identity.After))
		if strings.Contains(identity.Target+identity.Before+identity.After, namePlaceholder) {
			// This text only looks like the placeholder, so the cluster has to stand alone.
			Line(&key, "%s %s", p.FullName(), p.Source)
		}
	}
	return key.String()
}

// obstacle says why the changes would not be written, or is empty.
func (p Plan) obstacle() string {
	switch {
	case p.State == engine.Refused:
		return " (refused)"
	case p.proposal.ReportOnly:
		return " (report-only)"
	}
	return ""
}

// compareTargets gives the targets of all clusters one order. An undo has them in the order in which they were written.
func (p Plan) compareTargets(a, b string) int { return cmp.Compare(p.generalize(a), p.generalize(b)) }

// generalChanges returns the changes with a placeholder for the cluster's name in the names of groups.
func (p Plan) generalChanges() []Change {
	changes := slices.Clone(p.Changes)
	slices.SortStableFunc(changes, func(a, b Change) int { return p.compareTargets(a.Target, b.Target) })
	for i, c := range changes {
		changes[i].Target = p.generalize(c.Target)
		if strings.HasPrefix(c.Source, "group:") {
			changes[i].Source = p.generalize(c.Source)
		}
	}
	return changes
}

// writeShared writes the one edit of all these clusters, and then which they are, by account.
func (plans Plans) writeShared(w io.Writer) {
	first := plans[0]
	where := " in " + Plural(len(plans), "cluster") + first.obstacle()
	edit := first.editInWords()
	if edit == "" || len(edit+where) > lineWidth {
		edit = "The same " + Plural(len(first.Changes), "change")
	}
	Line(w, "%s%s", edit, where)
	Changes(w, first.generalChanges(), nil)

	type place struct{ text, accountID string }
	for _, group := range groupInOrder(plans, func(p Plan) place { return place{p.installedIn(), p.Account.ID} }) {
		Line(w, "  %s (%s):", Plural(len(group), "cluster"), group[0].installedIn())
		writeNames(w, "    ", Plans(group).names())
	}
	Line(w, "  from %s", plans.sources())
	kept := 0
	for _, p := range plans {
		kept += len(p.Kept)
	}
	if kept > 0 {
		Line(w, "  keeping %s, which -o wide lists", Plural(kept, "accepted rule"))
	}
}

// sources says where the specs came from.
func (plans Plans) sources() string {
	general := func(p Plan) string { return p.generalize(p.Source) }
	if len(groupInOrder(plans, general)) == 1 {
		return general(plans[0])
	}
	places := groupInOrder(plans, func(p Plan) string { return p.Source })
	if len(places) == 1 {
		return plans[0].Source
	}
	return plans[0].Source + " and " + Plural(len(places)-1, "other place")
}

// sourceEdit is the sources that one port of one target gains and loses.
type sourceEdit struct{ added, removed []string }

// editInWords is like "Replace X with Y". It is empty unless every port that changes gains and loses the same sources.
func (p Plan) editInWords() string {
	if slices.ContainsFunc(p.proposal.Changes, func(c plan.Change) bool { return !changesWhoGetsIn(c) }) {
		return ""
	}
	ports := groupInOrder(p.Changes, func(c Change) [2]string { return [2]string{c.Target, c.label()} })
	words := newSourceEdit(ports[0]).String()
	for _, changes := range ports[1:] {
		if newSourceEdit(changes).String() != words {
			return ""
		}
	}
	return words
}

// changesWhoGetsIn reports whether all that a change does is to allow sources in, or to stop allowing them.
func changesWhoGetsIn(c plan.Change) bool {
	if !c.Kind.OfRule() || c.Duplicate || c.Rule().Deny || c.Rule().Egress {
		return false
	}
	if c.Kind != plan.UpdateRule {
		return true
	}
	withNewSources := *c.Before
	withNewSources.Sources = c.After.Sources
	return withNewSources.Same(c.After)
}

func newSourceEdit(changes []Change) sourceEdit {
	var before, after []string
	for _, c := range changes {
		if c.Action == plan.Remove {
			before = append(before, c.namedSources()...)
		} else {
			after = append(after, c.namedSources()...)
		}
		if c.Was != nil {
			before = append(before, c.Was.namedSources()...)
		}
	}
	return sourceEdit{added: sourcesNotIn(after, before), removed: sourcesNotIn(before, after)}
}

func sourcesNotIn(sources, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Sorted(slices.Values(sources)), func(source string) bool {
		_, found := slices.BinarySearch(others, source)
		return found
	})
}

func (e sourceEdit) String() string {
	added := strings.Join(e.added, ", ")
	removed := strings.Join(e.removed, ", ")
	switch {
	case strings.Contains(added+removed, "group:"):
		return "" // Each cluster may have a group of its own there.
	case added != "" && removed != "":
		return "Replace " + removed + " with " + added
	case added != "":
		return "Add " + added
	case removed != "":
		return "Remove " + removed
	}
	return ""
}
