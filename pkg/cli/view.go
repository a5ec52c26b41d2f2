package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// planView shows plans, and what became of them, as text.
type planView struct {
	streams
	// out takes the plan itself. Warnings and errors go to standard error.
	out io.Writer
	// comparing is for diff, for which a guard is only a warning.
	comparing bool
	// wide shows every cluster by itself.
	wide bool
}

// show writes the plan, then its counts, and last all that the reader should weigh before answering.
func (v planView) show(plans report.Plans, result *report.Result) {
	if v.wide {
		plans.WriteFull(colored(v.out))
	} else {
		plans.WriteBrief(colored(v.out))
	}
	if summary := v.summary(result); summary != "" {
		report.Line(v.out, "%s", summary)
	}
	v.showRemarks("Note: ", plans.Notes(v.wide))
	v.showRemarks("Warning: ", plans.Warnings(v.wide))
	if v.comparing {
		v.showRemarks("Warning: ", plans.Refusals("sync would refuse: ", v.wide))
	} else if len(plans) == 1 {
		v.showRefusals(result.Clusters[0])
	} else {
		v.showRemarks("error: ", plans.Refusals("refused: ", v.wide))
	}
	for _, c := range result.Clusters {
		if c.Error != "" {
			showError(v.streams, c)
		}
	}
}

func (v planView) showRemarks(prefix string, remarks []report.Remark) {
	report.WriteRemarks(v.ErrOut, prefix, remarks)
}

// about names the cluster, in a run that has several.
func about(result *report.Result, c *report.Cluster) string {
	if len(result.Clusters) == 1 {
		return ""
	}
	return c.FullName() + ": "
}

func showError(s streams, c *report.Cluster) {
	report.Error(s.ErrOut, "error: ", errorText(c))
}

// errorText says why a cluster failed. It starts with the cluster's name, or with the place of its spec.
func errorText(c *report.Cluster) string {
	message := strings.TrimSpace(c.Error)
	if !strings.HasPrefix(c.Error, c.Source) && c.Installer != "" {
		message = c.FullName() + ": " + message
	}
	if c.ErrorReason == engine.RecordFailed {
		message += ", so fix that or pass --journal"
	}
	return message
}

func (v planView) showWarnings(prefix string, findings []finding.Finding) {
	for _, f := range findings {
		if !f.Accepted {
			warn(v.streams, "%s%s", prefix, f.TextWithID())
		}
	}
}

func (v planView) showRefusals(c *report.Cluster) {
	for _, r := range c.Refusals {
		report.Line(v.ErrOut, "error: %s: refused: %s", c.FullName(), r.Message)
	}
}

func (v planView) stopped(c *report.Cluster) bool {
	return c.State == engine.Failed || c.State == engine.Refused && !v.comparing
}

func (v planView) summary(result *report.Result) string {
	total := len(result.Clusters)
	changed := len(result.Where(func(c *report.Cluster) bool { return len(c.Changes) > 0 }))
	stopped := len(result.Where(v.stopped))
	summary := result.Counts("", "to add", "to update", "to remove")
	switch {
	case changed > 0 && total > 1:
		summary += fmt.Sprintf(" in %d of %d clusters", changed, total)
	case changed > 0:
	case stopped == total:
		return ""
	case total > 1:
		summary = "No changes in " + report.Plural(total-stopped, "cluster")
	default:
		summary = "No changes"
	}
	return summary + v.troubles(result) + result.LeftOut()
}

func (v planView) troubles(result *report.Result) string {
	stopped := len(result.Where(v.stopped))
	open := len(result.Where(func(c *report.Cluster) bool { return policy.StillOpen(c.Findings) }))
	unverified := len(result.Where(func(c *report.Cluster) bool { return policy.Unverified(c.Findings) }))
	text := ""
	if len(result.Clusters) == 1 {
		if open > 0 {
			text += "; a port stays open to more than " + exceeded(result.Clusters[0].Findings) + " allows"
		}
		if unverified > 0 {
			text += "; not everything could be verified"
		}
		return text
	}
	if stopped > 0 {
		text += fmt.Sprintf("; %d failed or refused", stopped)
	}
	if open > 0 {
		text += fmt.Sprintf("; %d still open", open)
	}
	if unverified > 0 {
		text += fmt.Sprintf("; %d unverified", unverified)
	}
	return text
}

// exceeded names what an open port goes beyond. It names the policy only if that is broken.
func exceeded(findings []finding.Finding) string {
	if slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Open && f.ID == finding.Policy }) {
		return "the spec or the policy"
	}
	return "the spec"
}

// showOutcome tells what happened, and for a cluster that stopped midway what was and was not done. It repeats nothing
// that the plan has said.
func (v planView) showOutcome(planned, result *report.Result) {
	for i, c := range result.Clusters {
		before := planned.Clusters[i]
		tried := slices.ContainsFunc(c.Changes, func(change report.Change) bool { return change.Outcome != "" })
		switch {
		case v.stopped(c) && (tried || c.Error != before.Error || !slices.Equal(c.Refusals, before.Refusals)):
			v.showStopped(c)
		case !v.stopped(c):
			if extra := newChanges(c.Changes, before.Changes); tried && len(extra) > 0 {
				report.Line(v.out, "%sthe firewall changed meanwhile, and also needed:", about(result, c))
				report.Changes(colored(v.out), extra, nil)
			}
			v.showWarnings(about(result, c), without(c.Findings, before.Findings))
			for _, note := range without(c.Notes, before.Notes) {
				report.Line(v.ErrOut, "Note: %s", about(result, c)+note)
			}
		}
	}
	report.Line(v.out, "%s%s", result.Counts(engine.Done, "added", "updated", "removed"), v.troubles(result))
}

func (v planView) showStopped(c *report.Cluster) {
	v.showRefusals(c)
	if c.Error != "" {
		showError(v.streams, c)
	}
	titles := map[engine.Outcome]string{engine.Done: "Done", engine.Unknown: "Sent, with no clear answer", engine.NotDone: "Not done"}
	for _, outcome := range []engine.Outcome{engine.Done, engine.Unknown, engine.NotDone} {
		changes := slices.DeleteFunc(slices.Clone(c.Changes), func(c report.Change) bool { return c.Outcome != outcome })
		if len(changes) > 0 {
			report.Line(v.ErrOut, "%s in %s:", titles[outcome], c.FullName())
			report.Changes(colored(v.ErrOut), changes, nil)
		}
	}
}

// newChanges returns the changes that the plan did not show.
func newChanges(now, planned []report.Change) []report.Change {
	key := func(c report.Change) report.Change {
		return report.Change{Action: c.Action, Target: c.Target, Rule: report.Rule{
			Protocol: c.Protocol, Ports: c.Ports, Source: c.Source, Egress: c.Egress, Name: c.Name,
		}}
	}
	shown := make(map[report.Change]bool, len(planned))
	for _, c := range planned {
		shown[key(c)] = true
	}
	return slices.DeleteFunc(slices.Clone(now), func(c report.Change) bool { return shown[key(c)] })
}

// without returns the items that are not among the others.
func without[T comparable](items, others []T) []T {
	known := make(map[T]bool, len(others))
	for _, other := range others {
		known[other] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return known[item] })
}
