package spec

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// A name goes into queries, descriptions and commands that people paste. Placeholders such as ${NAME} pass, so that
// templates can be checked.
var safeName = regexp.MustCompile(`^[A-Za-z0-9$]([A-Za-z0-9._${}-]|:?=|:-)*$`)

const maxName = 253

func checkName(o *document.Object) error {
	switch {
	case o.Name() == "":
		return o.Errorf("metadata.name", "the %s has no name", o.Kind)
	case strings.Contains(o.Name(), "{{"):
		return o.Errorf("metadata.name", document.TemplateAdvice)
	case len(o.Name()) > maxName || !safeName.MatchString(o.Name()):
		return o.Errorf("metadata.name", "%.60q is not a valid name; use letters, digits, dots and dashes", o.Name())
	}
	return nil
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Nearest returns the known word that is most like the given one, and how many letters differ, case and separators aside.
func Nearest(word string, known []string) (nearest string, distance int) {
	const longest = 100
	fold := func(s string) string { return separators.Replace(strings.ToLower(s[:min(len(s), longest)])) }
	for i, candidate := range known {
		if d := levenshtein.ComputeDistance(fold(word), fold(candidate)); i == 0 || d < distance {
			nearest, distance = candidate, d
		}
	}
	return nearest, distance
}

// CheckSpelling refuses a key at a path that nearly spells one that we read. The installer would drop it in silence,
// and a list that is missing means "no rules wanted".
func CheckSpelling(o *document.Object, path string, known ...string) error {
	for _, key := range o.Keys(path) {
		if slices.Contains(known, key) {
			continue
		}
		// One slip in a short word, two in a long one.
		if nearest, distance := Nearest(key, known); distance <= min(2, len(nearest)/5) {
			return o.Errorf(document.Field(path, key), "unknown field; did you mean %s?", nearest)
		}
	}
	return nil
}

// CheckKeys refuses every key at a path that is not known.
func CheckKeys(o *document.Object, path string, known ...string) error {
	for _, key := range o.Keys(path) {
		if !slices.Contains(known, key) {
			nearest, _ := Nearest(key, known)
			return o.Errorf(document.Field(path, key), "unknown field; did you mean %s?", nearest)
		}
	}
	return nil
}

// CheckTop refuses a key that has slipped out of the spec to the top of the object.
func CheckTop(o *document.Object) error {
	for _, key := range o.Keys("") {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) &&
			!strings.HasPrefix(key, "x-") && !strings.HasPrefix(key, ".") {
			return o.Errorf(document.Field("", key), "unknown field at the top of the object; is it indented too little?")
		}
	}
	return nil
}
