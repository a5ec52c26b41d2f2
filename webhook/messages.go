package webhook

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Once a request's warnings pass 4,096 runes, the API server cuts each to 256 and drops the last. These limits leave
// half of that to other webhooks.
const (
	maxWarnings = 8
	maxRunes    = 256
)

func shorten(text string) string {
	if utf8.RuneCountInString(text) > maxRunes {
		return string([]rune(text)[:maxRunes-3]) + "..."
	}
	return text
}

// warnings gives the worst findings a warning each, and sums the rest up. The findings must be sorted.
func warnings(cluster string, findings []finding.Finding) []string {
	shown := len(findings)
	if shown > maxWarnings {
		shown = maxWarnings - 1
	}
	texts := make([]string, shown, shown+1)
	for i := range texts {
		texts[i] = shorten(findings[i].Warning(cluster))
	}
	if rest := findings[shown:]; len(rest) > 0 {
		texts = append(texts, shorten(fmt.Sprintf("%d more findings (%s) in %s; kubectl secgroups check lists them all", len(rest), tally(rest), cluster)))
	}
	return texts
}

func byID(findings []finding.Finding, visit func(finding.ID, []finding.Finding)) {
	for len(findings) > 0 {
		id := findings[0].ID
		n := slices.IndexFunc(findings, func(f finding.Finding) bool { return f.ID != id })
		if n < 0 {
			n = len(findings)
		}
		visit(id, findings[:n])
		findings = findings[n:]
	}
}

func tally(findings []finding.Finding) string {
	var counts []string
	byID(findings, func(id finding.ID, same []finding.Finding) {
		counts = append(counts, fmt.Sprintf("%d %s", len(same), id))
	})
	return strings.Join(counts, ", ")
}

// auditAnnotations has a key for each kind of finding. They reach the audit log even if a client drops the warnings.
func auditAnnotations(findings []finding.Finding) map[string]string {
	annotations := map[string]string{}
	byID(findings, func(id finding.ID, same []finding.Finding) {
		var texts []string
		for _, f := range same[:min(len(same), maxWarnings)] {
			texts = append(texts, shorten(finding.Printable(f.Text())))
		}
		if more := len(same) - len(texts); more > 0 {
			texts = append(texts, fmt.Sprintf("%d more", more))
		}
		annotations[string(id)] = strings.Join(texts, " | ")
	})
	return annotations
}

// waysPast holds the kinds of finding that deny mode refuses.
var waysPast = map[finding.ID]string{
	finding.Policy:       "no annotation passes the access policy",
	finding.WorldOpen:    "to open a port to everyone on purpose, name its list or port in the annotation " + spec.AllowWorld,
	finding.Lockout:      "to empty a list on purpose, name it in the annotation " + spec.AllowLockout,
	finding.InvalidEntry: "",
}

// refuses reports whether deny mode refuses an edit for the finding.
func refuses(f finding.Finding) bool {
	_, denies := waysPast[f.ID]
	return denies && !f.Accepted
}

// breaksPolicy is refuses for an edit that only a policy can stop.
func breaksPolicy(f finding.Finding) bool { return f.ID == finding.Policy }

// denial returns why deny mode refuses the findings, or "" if it does not.
func denial(cluster string, findings []finding.Finding, refuses func(finding.Finding) bool) string {
	if !slices.ContainsFunc(findings, refuses) {
		return ""
	}
	refused := slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return !refuses(f) })
	texts := warnings(cluster, refused)
	byID(refused, func(id finding.ID, _ []finding.Finding) {
		if waysPast[id] != "" {
			texts = append(texts, waysPast[id])
		}
	})
	return strings.Join(texts, "; ")
}
