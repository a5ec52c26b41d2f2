package watch

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// maxEvents bounds the Events of one kind that a pass gives a cluster. The log and the record have everything.
const maxEvents = 10

func (w *Watcher) logOf(c *cluster) *slog.Logger {
	return w.Log.With("cluster", c.Name, "namespace", c.Namespace)
}

// tell reports a verdict: always in the metrics and the Firewall, and in the log and as Events if it is news.
func (w *Watcher) tell(c *cluster, p engine.Proposal) {
	var findings []finding.Finding
	if p.Failure == nil {
		findings = findingsOf(p)
		w.tellFindings(c, findings)
		w.tellReplaced(c, p.Replaced)
	}
	w.Metrics.set(c, p, findings)
	w.Firewalls.show(c, p, findings)

	reason, message := explain(p)
	if state := string(p.State) + reason; state != c.lastState {
		c.lastState = state
		log := w.logOf(c).Info
		if p.State == engine.Failed || p.State == engine.Refused {
			log = w.logOf(c).Warn
			w.Firewalls.warn(c, reason, message)
		}
		log("state", "state", p.State, "reason", reason, "message", message)
	}
}

// findingsOf returns what is wrong now and what will be after a sync, but for what is accepted.
func findingsOf(p engine.Proposal) []finding.Finding {
	var findings []finding.Finding
	for _, f := range slices.Concat(p.Exposures, p.Findings) {
		if !f.Accepted {
			findings = append(findings, finding.Finding{ID: f.ID, Message: finding.Printable(f.Text())})
		}
	}
	return finding.Sorted(findings)
}

func (w *Watcher) tellFindings(c *cluster, findings []finding.Finding) {
	known := c.findings
	c.findings = make(map[finding.Finding]bool, len(findings))
	news := 0
	for _, f := range findings {
		c.findings[f] = true
		if known[f] {
			continue
		}
		w.logOf(c).Warn("finding", "id", f.ID, "message", f.Message)
		if news++; news <= maxEvents {
			w.Firewalls.warn(c, camelCase(string(f.ID)), f.Message)
		}
	}
}

// tellReplaced warns of each list that a plan replaces whole, once for as long as that plan stands.
func (w *Watcher) tellReplaced(c *cluster, lists []plan.List) {
	for _, list := range lists {
		if !slices.Contains(c.replaced, list) {
			w.logOf(c).Warn("a list is replaced", "list", list, "message", report.TypoWarning(list))
			w.Firewalls.warn(c, "ListReplaced", report.TypoWarning(list))
		}
	}
	c.replaced = lists
}

// explain returns the reason and the message of the condition Ready.
func explain(p engine.Proposal) (reason, message string) {
	switch {
	case p.Failure != nil:
		return camelCase(string(p.Failure.Reason)), finding.Printable(strings.ReplaceAll(p.Failure.Error(), "\n", "; "))
	case len(p.Refusals) > 0:
		message = "refused: " + p.Refusals[0].Message
		if strings.Contains(message, " --") {
			message += " (flags are for a sync by hand; watch takes none that passes a guard)"
		}
		return camelCase(string(p.Refusals[0].Guard)), finding.Printable(message)
	case len(p.Changes) > 0:
		return camelCase(string(p.State)), "a sync would make " + summarise(p.Changes)
	}
	causes := slices.DeleteFunc(slices.Clone(p.Findings), func(f finding.Finding) bool { return !f.Open && f.ID != finding.Unverified })
	if len(causes) > 0 {
		return camelCase(string(p.State)), finding.Printable(causes[0].Text())
	}
	return camelCase(string(p.State)), "the firewall matches the spec"
}

// camelCase turns one of our IDs into the form that Kubernetes wants for a reason.
func camelCase(id string) string {
	text := ""
	for word := range strings.SplitSeq(id, "-") {
		text += strings.ToUpper(word[:1]) + word[1:]
	}
	return text
}

func summarise(changes []plan.Change) string {
	const shown = 3
	var texts []string
	for _, c := range changes[:min(shown, len(changes))] {
		texts = append(texts, report.Describe(c))
	}
	if len(changes) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(changes)-shown))
	}
	return report.Plural(len(changes), "change") + ": " + strings.Join(texts, "; ")
}

// tellChanges reports what a pass wrote for a version of the spec. A hole that it closed is an incident.
func (w *Watcher) tellChanges(c *cluster, version string, changes []plan.Change, record *journal.Run) {
	runID := ""
	if record != nil {
		runID = record.ID
	}
	if version == c.version {
		c.noteMade(changes)
	}

	holes := 0
	for _, change := range changes {
		w.Metrics.countChange(c, change)
		if !closesHole(change, c.matched == version) {
			w.logOf(c).Info("change", "change", report.Describe(change), "run", runID)
			continue
		}
		w.Metrics.countHole(c)
		w.logOf(c).Warn("closed a hole", "change", report.Describe(change), "description", change.Before.Description, "run", runID)
		if holes++; holes <= maxEvents {
			w.Firewalls.warn(c, "HoleClosed", report.Describe(change))
		}
	}
	w.Firewalls.showChange(c, runID, summarise(changes))
}

// closesHole reports whether a change takes away access that no edit of the spec accounts for, or that was wide open.
func closesHole(c plan.Change, specUnchanged bool) bool {
	if c.Before == nil || c.Before.Deny || c.Before.Egress || c.Duplicate {
		return false
	}
	if c.Grant != plan.NoGrant {
		return c.Before.Origin.InvalidGrant
	}

	kept := map[rule.Source]bool{rule.Closed: true}
	if c.After != nil && c.After.Traffic == c.Before.Traffic {
		for _, s := range c.After.Sources {
			kept[s] = true
		}
	}
	return slices.ContainsFunc(c.Before.Sources, func(s rule.Source) bool {
		return !kept[s] && (specUnchanged || s.Addresses().Broad(rule.IPv4) || s.Addresses().Broad(rule.IPv6))
	})
}
