package document

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
)

// ErrLimit is in every error about input that is over a stated limit.
var ErrLimit = errors.New("over a limit")

// OverLimit is Errorf for an object that is over a stated limit.
func (o *Object) OverLimit(field, format string, args ...any) error {
	return fmt.Errorf("%w (%w)", o.Errorf(field, format, args...), ErrLimit)
}

// CheckEntries refuses a spec that has more than MaxEntries in its lists, wherever the object came from.
func (o *Object) CheckEntries() error {
	// Each entry comes after a comma or a bracket, so nearly every spec needs no closer look.
	if bytes.Count(o.Spec, []byte(","))+bytes.Count(o.Spec, []byte("[")) <= MaxEntries {
		return nil
	}

	decoder := jsontext.NewDecoder(bytes.NewBuffer(o.Spec), jsontext.AllowDuplicateNames(true))
	for entries := int64(0); entries <= MaxEntries; {
		if decoder.PeekKind() == ']' {
			_, length := decoder.StackIndex(decoder.StackDepth())
			entries += length
		}
		if _, err := decoder.ReadToken(); err != nil {
			return nil //nolint:nilerr // This is the end of the spec, or a fault that decoding it will name.
		}
	}
	return o.OverLimit("spec", "more than %d entries in its lists; use fewer, wider ranges", MaxEntries)
}
