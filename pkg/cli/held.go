package cli

import (
	"bytes"
	"fmt"
	"io"
	"strings"
)

// heldWarnings keeps back warnings that are known before the plan is, and that a long plan would push off the screen.
type heldWarnings struct {
	waiting bytes.Buffer
	// released holds the text of each warning that has been shown.
	released []string
}

// streams returns streams on which a warning waits for release.
func (h *heldWarnings) streams() streams { return streams{ErrOut: &h.waiting} }

// release shows the warnings that are waiting.
func (h *heldWarnings) release(w io.Writer) {
	for line := range strings.Lines(h.waiting.String()) {
		fmt.Fprint(w, line)
		h.released = append(h.released, strings.TrimSpace(strings.TrimPrefix(line, "Warning: ")))
	}
	h.waiting.Reset()
}
