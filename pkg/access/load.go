package access

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/access/v1alpha1"
	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// Load reads a policy file. It returns a policy or an error: a file that is missing, empty or faulty never means "no
// policy".
func Load(path string) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w; name an AccessPolicy file that can be read", err)
	}
	defer file.Close()

	return Parse(file, path)
}

// Parse is Load for a file that is already open.
func Parse(r io.Reader, location string) (*Policy, error) {
	objects, err := document.Parse(r, location, document.File)
	switch {
	case err != nil:
		return nil, err
	case len(objects) == 0:
		return nil, fmt.Errorf("%s: holds no policy; write one that starts with \"apiVersion: %s\" and \"kind: %s\"",
			location, v1alpha1.APIVersion, v1alpha1.Kind)
	case len(objects) > 1:
		return nil, objects[1].Errorf("kind", "a policy file holds one document; move its rules into the first")
	}

	o := objects[0]
	if err := checkHeader(o); err != nil {
		return nil, err
	}
	var spec v1alpha1.Spec
	if err := o.DecodeSpec(&spec, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	if err := errors.Join(o.CheckEntries(), checkBlanks(o)); err != nil {
		return nil, err
	}
	return compile(o, &spec)
}

// checkHeader checks all that is outside the spec. A block that is indented wrongly ends up there.
func checkHeader(o *document.Object) error {
	switch {
	case o.Err != nil:
		return o.Err
	case o.Kind != v1alpha1.Kind:
		return o.Errorf("kind", "%.60q is not a policy; the kind must be %s", o.Kind, v1alpha1.Kind)
	case o.APIVersion != v1alpha1.APIVersion:
		return o.Errorf("apiVersion", "%.60q is unknown; use %s", o.APIVersion, v1alpha1.APIVersion)
	}
	return errors.Join(
		checkKeys(o, "", "apiVersion", "kind", "metadata", "spec"),
		checkKeys(o, "metadata", "name", "labels", "annotations"))
}

func checkKeys(o *document.Object, block string, known ...string) error {
	for _, key := range o.Keys(block) {
		if !slices.Contains(known, key) {
			return o.Errorf(document.Field(block, key), "unknown field; check the indentation, or use one of %s",
				strings.Join(known, ", "))
		}
	}
	return nil
}

// checkBlanks refuses a key with no value. Decoding would take it for a key that is left out, which sets no bound.
func checkBlanks(o *document.Object) error {
	if !bytes.Contains(o.Spec, []byte("null")) {
		return nil
	}

	decoder := jsontext.NewDecoder(bytes.NewBuffer(o.Spec))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return o.Errorf("spec", "%v", err)
		}
		if token.Kind() == 'n' {
			return o.Errorf(fieldAt(decoder.StackPointer()), "has no value; give it one, or remove it")
		}
	}
}

func fieldAt(pointer jsontext.Pointer) string {
	field := "spec"
	for step := range pointer.Tokens() {
		if i, err := strconv.Atoi(step); err == nil {
			field = document.Index(field, i)
		} else {
			field = document.Field(field, step)
		}
	}
	return field
}
