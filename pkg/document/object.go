// Package document turns YAML and JSON into Kubernetes-style objects that remember where they came from.
// It enforces the limits on input, and knows no kind of object.
package document

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Place is the kind of place that an object came from.
type Place int

// The places.
const (
	File Place = iota
	Store
	APIServer
)

// Stdin is the location of what comes from standard input.
const Stdin = "standard input"

// Object is one document.
type Object struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	// Spec and Status are left for the kind's reader.
	Spec   jsontext.Value `json:"spec"`
	Status jsontext.Value `json:"status"`

	// Location names the file, the key in a bucket or the API server.
	Location string `json:"-"`
	Place    Place  `json:"-"`
	// Flags holds the words that make the plugin read the object again, beyond its name and namespace.
	Flags []string `json:"-"`
	// Alone means that those flags lead to no other cluster, so that no name is needed.
	Alone bool `json:"-"`
	// Applied is the object as its installer last applied it, defaults and all, if the place keeps such a copy.
	Applied *Object `json:"-"`
	// Err tells why the object cannot be read. It matters only to a caller that wants the object.
	Err error `json:"-"`

	outline *outline
	// positions indexes the large blocks as they are searched, so one goroutine at a time may use an object from a file.
	positions map[*outline]map[string]int
}

// Metadata is the part of an object's metadata that we use.
type Metadata struct {
	Name              Text            `json:"name"`
	Namespace         Text            `json:"namespace"`
	Labels            map[string]Text `json:"labels"`
	Annotations       map[string]Text `json:"annotations"`
	UID               Text            `json:"uid"`
	Generation        Text            `json:"generation"`
	DeletionTimestamp Text            `json:"deletionTimestamp"`
	OwnerReferences   []struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"ownerReferences"`
}

// Text is a string that may have been typed without quotes, such as 22 or true.
type Text string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (t *Text) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if kind := dec.PeekKind(); kind == '{' || kind == '[' {
		return errors.Join(dec.SkipValue(), errNotText)
	}
	token, err := dec.ReadToken()
	if err == nil && token.Kind() != 'n' {
		*t = Text(token.String())
	}
	return err
}

var errNotText = errors.New("not text")

// Strings returns the map with plain strings.
func Strings(m map[string]Text) map[string]string {
	plain := make(map[string]string, len(m))
	for key, value := range m {
		plain[key] = string(value)
	}
	return plain
}

// FromJSON reads one object as an API server sends it. The object knows no line numbers.
func FromJSON(data []byte, location string) *Object {
	o := &Object{Location: location, Place: APIServer}
	o.Err = o.decode("", data, o)
	return o
}

// Name returns the object's name.
func (o *Object) Name() string { return string(o.Metadata.Name) }

// Namespace returns the object's namespace, which a file may leave out.
func (o *Object) Namespace() string { return string(o.Metadata.Namespace) }

// Label returns a label's value.
func (o *Object) Label(key string) string { return string(o.Metadata.Labels[key]) }

// Annotation returns an annotation's value, and whether it is there.
func (o *Object) Annotation(key string) (string, bool) {
	value, ok := o.Metadata.Annotations[key]
	return string(value), ok
}

// Group returns the API group.
func (o *Object) Group() string {
	group, _, _ := strings.Cut(o.APIVersion, "/")
	return group
}

// Version returns the API version without its group.
func (o *Object) Version() string { return o.APIVersion[strings.LastIndex(o.APIVersion, "/")+1:] }

// DecodeSpec reads the spec into a struct. Keys are case-sensitive, as they are for the installers.
func (o *Object) DecodeSpec(into any, options ...json.Options) error {
	if o.Err != nil {
		return o.Err
	}
	if o.Spec.Kind() != '{' {
		return o.Errorf("spec", "the %s has no spec; is the file complete?", o.Kind)
	}
	return o.decode("spec", o.Spec, into, options...)
}

// DecodeStatus reads the status, if there is one, into a struct.
func (o *Object) DecodeStatus(into any) error {
	if len(o.Status) == 0 {
		return nil
	}
	return o.decode("status", o.Status, into)
}

func (o *Object) decode(path string, data []byte, into any, options ...json.Options) error {
	// Parse has refused repeated keys, and an API server sends none.
	err := json.Unmarshal(data, into, append(options, jsontext.AllowDuplicateNames(true))...)
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return o.Errorf(path, "%v", err)
	}
	for token := range semantic.JSONPointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path += "[" + token + "]"
		} else {
			path = Field(path, token)
		}
	}
	if errors.Is(err, json.ErrUnknownName) {
		return o.Errorf(path, "unknown field; %s has %s", parentOf(path), fieldNames(semantic.GoType))
	}
	if field, found := o.locate(path); found && field.isPlaceholder {
		return o.Errorf(path, TemplateAdvice)
	}
	return o.Errorf(path, "must be %s", describe(semantic.GoType, semantic.JSONKind))
}

func parentOf(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

func fieldNames(t reflect.Type) string {
	var names []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// describe says what a field of the type takes, to someone who wrote a value of another kind.
func describe(t reflect.Type, written jsontext.Kind) string {
	if t == nil {
		return "of another type"
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return describe(t.Elem(), written)
	case kind == reflect.Slice:
		return `a list; put each entry on its own line after "- "`
	case kind == reflect.Struct || kind == reflect.Map:
		if written == 't' || written == 'f' {
			return "a block of keys and values, not true or false; write {} for an empty one, or leave it out"
		}
		return "a block of keys and values; check the indentation"
	case kind == reflect.Bool:
		return "true or false, without quotes"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return "a whole number, without quotes"
	}
	return "a single piece of text; put it in quotes"
}

// Errorf returns an error that names the file, the line and the field.
func (o *Object) Errorf(field, format string, args ...any) error {
	return errorAt(o.Location, o.Line(field), field, fmt.Sprintf(format, args...))
}

func errorAt(location string, line int, field, message string) error {
	if line > 0 {
		location += ":" + strconv.Itoa(line)
	}
	if field != "" {
		location += ": " + field
	}
	return fmt.Errorf("%s: %s", cmp.Or(location, "input"), message)
}
