package nsg

import (
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Entry is one of the ranges of a rule, with its place and spelling in the spec.
type Entry struct {
	Source      rule.Source
	Field, Text string
}

// SetSources gives a rule its ranges in Azure's plural field. Azure refuses ranges that overlap, so one that
// another covers is left out and reported.
func SetSources(r *rule.Rule, entries []Entry, installer string) []finding.Finding {
	var findings []finding.Finding
	// Prefixes overlap only by nesting, so in this order each range follows the one that covers it.
	sorted := slices.Clone(entries)
	slices.SortStableFunc(sorted, func(a, b Entry) int {
		if c := a.Source.Prefix.Addr().Compare(b.Source.Prefix.Addr()); c != 0 {
			return c
		}
		return a.Source.Prefix.Bits() - b.Source.Prefix.Bits()
	})
	covered := map[string]bool{}
	var outer rule.Source
	for _, e := range sorted {
		if !outer.Prefix.Overlaps(e.Source.Prefix) {
			outer = e.Source
			continue
		}
		covered[e.Field] = true
		findings = append(findings, finding.New(finding.IgnoredField, e.Field,
			"%s overlaps %s, which Azure refuses from %s; secgroups sends only %s, so remove this entry",
			e.Source, outer, installer, outer))
	}
	r.Spelling.Plural = true
	for _, e := range entries {
		if !covered[e.Field] {
			r.Sources = append(r.Sources, e.Source)
			r.Spelling.Sources = append(r.Spelling.Sources, strings.TrimSpace(e.Text))
		}
	}
	return findings
}
