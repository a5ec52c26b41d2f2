package report

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// Format is a value of -o.
type Format string

// The formats.
const (
	Text      Format = "text"
	Wide      Format = "wide"
	Markdown  Format = "markdown"
	HTML      Format = "html"
	CSV       Format = "csv"
	JSON      Format = "json"
	YAML      Format = "yaml"
	SARIF     Format = "sarif"
	GitHub    Format = "github"
	Terraform Format = "terraform"
)

// IsText reports whether the format is one of the two for a terminal.
func (f Format) IsText() bool { return f == Text || f == Wide }

// Document writes a value as YAML if that is the format, and otherwise as JSON.
func Document(w io.Writer, format Format, value any) error {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	text := escapeUnprintable(string(data)) + "\n"
	if format == YAML {
		if data, err = yaml.JSONToYAML([]byte(text)); err != nil {
			return err
		}
		// The YAML library leaves some unprintable characters as they are. JSON, which escapes them, is YAML too.
		if plain := string(data); plain == escapeUnprintable(plain) {
			text = plain
		}
	}
	_, err = io.WriteString(w, text)
	return err
}

// escapeUnprintable escapes what JSON allows in a string and a terminal would still obey.
func escapeUnprintable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) || utf16.RuneLen(r) != 1 {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}
