package document

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on input. Each is far above real use; docs/safety.md states them.
const (
	// MaxBytes bounds one file.
	MaxBytes = 16 << 20
	// MaxMarks bounds the lines, commas and other marks of one file that can start a value. The YAML library needs
	// some 200 bytes for each value, however short.
	MaxMarks = 800_000
	// MaxDepth bounds the nesting of a document.
	MaxDepth = 100
	// MaxAliased bounds the bytes that a file's YAML aliases may expand to.
	MaxAliased = 8 << 20
	// MaxEntries bounds the entries in all the lists of one spec.
	MaxEntries = 25_000
)

// UTF8 reads text that is UTF-8, or UTF-16 with a byte order mark.
func UTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// Parse reads every document in a file, and the items of every List. An error means that some object may be missing,
// so none is returned.
func Parse(r io.Reader, location string, place Place) ([]*Object, error) {
	data, err := ReadText(r)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", location, err)
	}
	return ParseText(data, location, place)
}

// ReadText reads a file as UTF-8, up to one byte past the limit.
func ReadText(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(UTF8(r), MaxBytes+1)) }

// TemplateAdvice is what to say of a file that still has its placeholders.
const TemplateAdvice = "this is a template; render it first"

// IsPlaceholder reports whether a value is one that a template engine or envsubst has yet to fill in.
func IsPlaceholder(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "${")
}

// banner matches the lines that "kops get --full" prints above its output.
var banner = regexp.MustCompile(`\A(\s*//.*\n)+`)

// asYAML turns what installers print into YAML with the same line numbers, as far as that can be. A banner is
// blanked, and JSON values that follow one another become documents.
func asYAML(data []byte) []byte {
	if found := banner.Find(data); found != nil {
		data = append(bytes.Repeat([]byte("\n"), bytes.Count(found, []byte("\n"))), data[len(found):]...)
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	var parts [][]byte
	start := int64(0)
	for kind := decoder.PeekKind(); kind == '{' || kind == '['; kind = decoder.PeekKind() {
		if decoder.SkipValue() != nil {
			return data
		}
		parts = append(parts, data[start:decoder.InputOffset()])
		start = decoder.InputOffset()
	}
	if len(parts) < 2 {
		return data
	}
	for i := 1; i < len(parts); i++ {
		parts[i] = bytes.TrimPrefix(parts[i], []byte("\n"))
	}
	return append(bytes.Join(parts, []byte("\n--- ")), data[start:]...)
}

// ParseText is Parse for what ReadText has read.
func ParseText(data []byte, location string, place Place) ([]*Object, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB; split it into several files", location, MaxBytes>>20)
	}
	if countMarks(data) > MaxMarks {
		return nil, fmt.Errorf("%s: more than %d lines, commas and brackets; split it into several files", location, MaxMarks)
	}
	data = asYAML(data)
	p := parser{location: location, place: place}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return p.objects, nil
		} else if err != nil {
			return nil, syntaxError(location, data, err)
		}
		if err := p.add(root.Content[0], "", "", 0); err != nil {
			return nil, err
		}
	}
}

func countMarks(data []byte) int {
	// A line may also end in a carriage return alone.
	marks := max(bytes.Count(data, []byte("\n")), bytes.Count(data, []byte("\r")))
	for _, mark := range []string{",", "[", "{", "- ", "? "} {
		marks += bytes.Count(data, []byte(mark))
	}
	return marks
}

var unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)

func syntaxError(location string, data []byte, err error) error {
	hint := ""
	switch {
	case bytes.Contains(data, []byte("{{")) || bytes.Contains(data, []byte("{%")):
		hint = "; " + TemplateAdvice
	case bytes.Contains(data, []byte("\n\t")):
		hint = "; YAML is indented with spaces, not tabs"
	case bytes.Contains(data, []byte("\u00a0")):
		hint = "; the file has non-breaking spaces, as text from a web page may: replace them with plain ones"
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("```")):
		hint = "; remove the ``` lines around it"
	case bytes.Contains(data, []byte("${")):
		hint = "; " + TemplateAdvice
	}
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if found := unknownAnchor.FindStringSubmatch(cause); found != nil { // Its name may be a password.
		before, _, _ := bytes.Cut(data, []byte("*"+found[1]))
		cause = fmt.Sprintf("line %d: a value that starts with * names no anchor; put it in quotes", 1+bytes.Count(before, []byte("\n")))
	}
	return fmt.Errorf("%s: not valid YAML or JSON: %s%s", location, cause, hint)
}

type parser struct {
	location string
	place    Place
	objects  []*Object
	aliased  int
}

// add reads one document. The items of a typed list may leave out their API version and kind.
func (p *parser) add(node *yaml.Node, apiVersion, kind string, depth int) error {
	apiVersion = cmp.Or(textUnder(node, "apiVersion"), apiVersion)
	kind = cmp.Or(textUnder(node, "kind"), kind)
	var items *yaml.Node
	if node.Kind == yaml.SequenceNode {
		items = node
	} else if strings.HasSuffix(kind, "List") {
		items = under(node, "items")
	}
	if items != nil {
		for _, item := range items.Content {
			if depth == MaxDepth || item.Kind == yaml.AliasNode {
				return errorAt(p.location, item.Line, "", "a list of objects may not hold aliases or be nested this deep")
			}
			if err := p.add(item, apiVersion, strings.TrimSuffix(kind, "List"), depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}

	o := &Object{Location: p.location, Place: p.place, outline: &outline{line: int32(node.Line)}}
	data, err := p.toJSON(node, o.outline)
	if errors.Is(err, ErrLimit) {
		return err
	}
	if o.Err = err; err == nil {
		o.Err = o.decode("", data, o)
	}
	o.APIVersion, o.Kind = apiVersion, kind
	if o.Err != nil {
		o.Metadata = glimpse(under(node, "metadata"))
	}
	p.objects = append(p.objects, o)
	return nil
}

// glimpse returns what a caller needs to tell whether it wants an object that cannot be read.
func glimpse(metadata *yaml.Node) Metadata {
	labels := map[string]Text{}
	for key, value := range entries(under(metadata, "labels")) {
		if _, given := labels[key]; !given {
			labels[key] = Text(value.Value)
		}
	}
	return Metadata{Name: Text(textUnder(metadata, "name")), Namespace: Text(textUnder(metadata, "namespace")), Labels: labels}
}
