package report

import (
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// namedRule is NewRule, with the names that a policy gives its ranges.
func namedRule(r *rule.Rule, p *access.Policy) Rule {
	shown := NewRule(r)
	if p == nil {
		return shown
	}

	// The names follow the text, so that each has the place of its source.
	byText := make(map[string]string, len(r.Sources))
	for _, source := range r.Sources {
		byText[source.String()] = p.NameOf(source)
	}
	var names []string
	for source := range strings.SplitSeq(shown.Source, ",") {
		names = append(names, byText[source])
	}
	if joined := strings.Join(names, ","); strings.Trim(joined, ",") != "" {
		shown.SourceName = joined
	}
	return shown
}

// namedSources returns each source, followed by its name if it has one.
func (r Rule) namedSources() []string {
	sources := strings.Split(r.Source, ",")
	for i, name := range strings.Split(r.SourceName, ",") {
		if name != "" {
			sources[i] += " (" + name + ")"
		}
	}
	return sources
}

// from is the rule's sources as people read them.
func (r Rule) from() string { return strings.Join(r.namedSources(), ",") }
