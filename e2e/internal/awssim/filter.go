package awssim

import (
	"regexp"
	"slices"
	"strings"
)

// maxFilterValues is how many values EC2 takes in all the filters of one call.
const maxFilterValues = 200

// filters are the filters that one Describe call knows.
type filters[Item any] struct {
	// fields returns an item's values, by the name of the filter.
	fields map[string]func(Item) []string
	// tags serves the filters named tag:KEY.
	tags func(Item) []tag
}

// apply returns the items that pass every filter of a call. To pass a filter, an item must match one of its values.
func (f filters[Item]) apply(p params, items []Item) ([]Item, error) {
	passed := slices.Clone(items)
	valueCount := 0
	for _, filter := range p.structures("Filter") {
		field := f.field(filter["Name"])
		if field == nil {
			return nil, refuse("InvalidParameterValue", "The filter '%s' is invalid", filter["Name"])
		}

		values := filter.list("Value")
		valueCount += len(values)
		if valueCount > maxFilterValues {
			return nil, refuse("FilterLimitExceeded", "The maximum number of filter values is %d", maxFilterValues)
		}

		wanted := anyOf(values)
		passed = slices.DeleteFunc(passed, func(item Item) bool {
			return !slices.ContainsFunc(field(item), wanted.MatchString)
		})
	}
	return passed, nil
}

// field returns the function that gives an item's values for a filter, or nil if the filter is unknown.
func (f filters[Item]) field(name string) func(Item) []string {
	key, isTag := strings.CutPrefix(name, "tag:")
	if !isTag {
		return f.fields[name]
	}
	return func(item Item) []string {
		for _, t := range f.tags(item) {
			if t.Key == key {
				return []string{t.Value}
			}
		}
		return nil
	}
}

// anyOf compiles the values of a filter. In them, * and ? are wildcards unless a backslash precedes them.
func anyOf(values []string) *regexp.Regexp {
	// The replacer sees the value after QuoteMeta, which has put a backslash before each of the three characters.
	wildcards := strings.NewReplacer(`\\\\`, `\\`, `\\\*`, `\*`, `\\\?`, `\?`, `\*`, `.*`, `\?`, `.?`)
	var patterns []string
	for _, value := range values {
		patterns = append(patterns, wildcards.Replace(regexp.QuoteMeta(value)))
	}
	return regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")$")
}
