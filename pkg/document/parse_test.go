package document_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

const clean = "apiVersion: v1\nkind: Thing\nmetadata:\n  name: a\nspec:\n  list:\n  - one\n  - two\n"

func parse(text string) ([]*document.Object, error) {
	objects, err := document.Parse(strings.NewReader(text), "file.yaml", document.File)
	for _, o := range objects {
		if o.Err != nil {
			return nil, o.Err
		}
	}
	return objects, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n")) // ASCII always encodes
		return text
	}
	const asJSON = `{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": {"list": ["one", "two"]}}`
	for name, text := range map[string]string{
		"a byte order mark":      "\ufeff" + clean,
		"Windows line ends":      strings.ReplaceAll(clean, "\n", "\r\n"),
		"PowerShell's UTF-16":    utf16(unicode.LittleEndian),
		"big-endian UTF-16":      utf16(unicode.BigEndian),
		"a comment in Latin-1":   "# B\xfcro\n" + clean,
		"no final line end":      strings.TrimSpace(clean),
		"empty documents":        "---\n# nothing\n---\n" + clean + "---\n...\n",
		"JSON":                   asJSON,
		"JSON indented by tabs":  strings.NewReplacer("{", "{\n\t", ", ", ",\n\t").Replace(asJSON),
		"a List":                 `{"kind": "List", "items": [` + asJSON + "]}",
		"a typed list":           "{apiVersion: v1, kind: ThingList, items: [{metadata: {name: a}, spec: {list: [one, two]}}]}",
		"an anchor and a merge":  "x-base: &base {list: [one, two]}\n" + strings.Replace(clean, "  list:\n  - one\n  - two\n", "  <<: *base\n", 1),
		"spaces at the line end": strings.ReplaceAll(clean, "\n", "  \n"),
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := parse(text)
			if err != nil || len(objects) != 1 {
				t.Fatal(len(objects), err)
			}
			o := objects[0]
			if diff := cmp.Diff(`v1 Thing a {"list":["one","two"]}`, fmt.Sprint(o.APIVersion, " ", o.Kind, " ", o.Name(), " ", o.Spec)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a0: &a0 [lol, lol]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for want, text := range map[string]string{
		"file.yaml:9: spec.list: repeats the key on line 6":                    clean + "  list: []\n",
		"put --- between two objects":                                          clean + clean,
		"indented with spaces, not tabs":                                       strings.ReplaceAll(clean, "  ", "\t"),
		"line 2: found unexpected end of stream":                               "kind: Thing\nname: \"open\nspec: {}\n",
		"line 2: a value that starts with * names no anchor; put it in quotes": "kind: Thing\npassword: *secret\n",
		"file.yaml: not valid YAML or JSON":                                    `{"kind": "Thing", "spec": {"list": ["one",`,
		"non-breaking spaces":                                                  strings.Replace(clean, " ", "\u00a0", 1),
		"remove the ``` lines":                                                 "```yaml\n" + clean + "```\n",
		"more than 800000 lines, commas":                                       "[" + strings.Repeat("a,", document.MaxMarks) + "]",
		"larger than the limit of 16 MiB":                                      strings.Repeat("#", document.MaxBytes+1),
		"nested more than 100 levels":                                          "a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101),
		"levels deep":                                                          "a: &a [*a]",
		"aliases expand to more than 8 MiB":                                    bomb,
		"more than 25000 entries":                                              "a: [" + strings.Repeat("1,", document.MaxEntries) + "1]",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLines(t *testing.T) {
	objects, err := parse("# a comment\n---\n" + clean)
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]int{"spec.list[1]": 10, "spec.list": 8, "spec.missing": 7, "": 3} {
		if got := objects[0].Line(field); got != want {
			t.Errorf("%q is on line %d, want %d", field, got, want)
		}
	}
}

func TestLinesFollowMergesAndAliases(t *testing.T) {
	var many strings.Builder
	for i := range 100 {
		fmt.Fprintf(&many, "  key%d: x\n", i)
	}
	objects, err := parse("x-base: &base\n  list: &list\n  - one\n  - two\nspec:\n  <<: *base\n  copy: *list\nmany:\n" + many.String())
	if err != nil {
		t.Fatal(err)
	}
	o := objects[0]
	for path, want := range map[string]int{
		"spec": 5, "spec.list": 2, "spec.list[1]": 4, "spec.copy": 7, "spec.copy[0]": 3, "many.key99": 108,
		// These are missing, so their nearest parent stands for them.
		"spec.list[2]": 2, "spec.list[-1]": 2, "spec.other.field": 5, "many.key100": 8,
	} {
		if got := o.Line(path); got != want {
			t.Errorf("%s is on line %d, want %d", path, got, want)
		}
	}
	if diff := cmp.Diff([]string{"copy", "list"}, o.Keys("spec")); diff != "" {
		t.Error(diff)
	}
	if keys := o.Keys("spec.list"); keys != nil {
		t.Errorf("a list has the keys %q", keys)
	}
}
