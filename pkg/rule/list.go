package rule

import "slices"

// List is an access list. The rules of all its ports share it, so that it is kept once.
type List struct {
	Sources []Source
	// Fields holds the path in the spec of each source.
	Fields []string
}

// Add appends an entry.
func (l *List) Add(source Source, field string) {
	l.Sources = append(l.Sources, source)
	l.Fields = append(l.Fields, field)
}

// ForList returns the rule with a whole list for its sources. No cloud takes such a rule: see Expand.
func (r Rule) ForList(l List) Rule {
	r.Sources = l.Sources
	r.fields = l.Fields
	return r
}

// WithoutSources returns the rule without some of its sources. It drops the cloud's own copy, which still has them.
func (r Rule) WithoutSources(drop func(Source) bool) Rule {
	whole := r
	r.Sources, r.fields, r.Spelling.Sources, r.Raw = nil, nil, nil, nil
	for i, source := range whole.Sources {
		if drop(source) {
			continue
		}
		r.Sources = append(r.Sources, source)
		if whole.fields != nil {
			r.fields = append(r.fields, whole.fields[i])
		}
		if len(whole.Spelling.Sources) == len(whole.Sources) {
			r.Spelling.Sources = append(r.Spelling.Sources, whole.Spelling.Sources[i])
		}
	}
	return r
}

// Expand returns the rules with one rule for each source, as security groups hold them. A named rule stays whole.
func Expand(rules []Rule) []Rule {
	expanded := make([]Rule, 0, len(rules))
	for _, r := range rules {
		if r.Name != "" {
			expanded = append(expanded, r)
			continue
		}

		single := r
		single.fields = nil
		for i := range r.Sources {
			single.Sources = r.Sources[i : i+1 : i+1]
			if r.fields != nil {
				single.Origin.Field = r.fields[i]
			}
			expanded = append(expanded, single)
		}
	}
	return expanded
}

// Count returns how many sources the rules have between them.
func Count(rules []Rule) int {
	count := 0
	for i := range rules {
		count += len(rules[i].Sources)
	}
	return count
}

// Field returns the path of the spec entry that gives the permit.
func (g Permit) Field() string {
	if g.Rule.fields == nil {
		return g.Rule.Origin.Field
	}
	return g.Rule.fields[slices.Index(g.Rule.Sources, g.Source)]
}
