package access

import (
	"path"
	"slices"
	"strings"
)

// index finds the rules that match a name without trying every pattern. It files each pattern under the plain text
// that it starts with or ends with, whichever is longer. Case does not count.
type index struct {
	byStart, byEnd map[string][]pattern
	// always holds the rules that have no patterns, and so match every cluster.
	always []int
}

type pattern struct {
	glob string
	rule int
}

const wildcards = `*?[]\`

func newIndex() index {
	return index{byStart: map[string][]pattern{}, byEnd: map[string][]pattern{}}
}

func (x *index) add(rule int, globs []string) {
	if len(globs) == 0 {
		x.always = append(x.always, rule)
	}

	for _, glob := range globs {
		glob = strings.ToLower(glob)
		start := glob
		if first := strings.IndexAny(glob, wildcards); first >= 0 {
			start = glob[:first]
		}
		end := glob[strings.LastIndexAny(glob, wildcards)+1:]
		if len(end) > len(start) {
			x.byEnd[end] = append(x.byEnd[end], pattern{glob, rule})
		} else {
			x.byStart[start] = append(x.byStart[start], pattern{glob, rule})
		}
	}
}

// matching returns the numbers of the rules that match any of the names, in order.
func (x *index) matching(names []string) []int {
	rules := slices.Clone(x.always)
	for _, name := range names {
		if name == "" {
			continue
		}
		name = strings.ToLower(name)
		for cut := range len(name) + 1 {
			rules = appendMatches(rules, x.byStart[name[:cut]], name)
			rules = appendMatches(rules, x.byEnd[name[cut:]], name)
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

func appendMatches(rules []int, patterns []pattern, name string) []int {
	for _, p := range patterns {
		// The only error is a bad pattern, and reading the policy has refused those.
		if matched, _ := path.Match(p.glob, name); matched {
			rules = append(rules, p.rule)
		}
	}
	return rules
}
