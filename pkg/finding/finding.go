// Package finding names what can be wrong with a spec or a firewall. It decides nothing.
package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ID is the public name of a kind of finding.
type ID string

// The kinds of finding.
const (
	Policy       ID = "policy"
	WorldOpen    ID = "world-open"
	Lockout      ID = "lockout"
	InvalidEntry ID = "invalid-entry"
	Bypassed     ID = "bypassed"
	Unverified   ID = "unverified"
	NodesCutOff  ID = "nodes-cut-off"
	IgnoredField ID = "ignored-field"
	NotEnforced  ID = "not-enforced"
	BroadRange   ID = "broad-range"
	StaleRule    ID = "stale-rule"
	LeftBehind   ID = "left-behind"
)

// IDs lists every kind, worst first.
var IDs = []ID{
	Policy, WorldOpen, Lockout, InvalidEntry, Bypassed, Unverified, IgnoredField, NotEnforced, BroadRange, StaleRule,
	NodesCutOff, LeftBehind,
}

// Summary says in one line what the kind means.
func (id ID) Summary() string {
	return map[ID]string{
		Policy:       "An entry or a rule breaks the access policy",
		WorldOpen:    "A sensitive port admits everyone",
		Lockout:      "An edit locks everyone, or a required range, out",
		InvalidEntry: "An entry cannot be applied",
		Bypassed:     "A foreign rule admits addresses that the spec does not",
		Unverified:   "Something that bears on access could not be read, or is not in force",
		NodesCutOff:  "The cluster's own nodes may not reach its API",
		IgnoredField: "The installer will ignore or refuse a field",
		NotEnforced:  "An entry has no effect",
		BroadRange:   "A sensitive port admits a very large range",
		StaleRule:    "Access that left the spec stays live until a sync",
		LeftBehind:   "A group is no longer part of the cluster",
	}[id]
}

// Finding is one thing that is wrong.
type Finding struct {
	ID ID `json:"id"`
	// Field is the path in the object, if the finding has one.
	Field   string `json:"field"`
	Message string `json:"message"`
	File    string `json:"file,omitzero"`
	Line    int    `json:"line,omitzero"`
	// Accepted means that an annotation, or a mark on the rule, says that this is on purpose.
	Accepted bool `json:"accepted,omitzero"`
	// Open means that a port admits sources that its list or the policy does not, and that no sync can mend it.
	Open bool `json:"stillOpen,omitzero"`
}

// New returns a finding about a field.
func New(id ID, field, format string, args ...any) Finding {
	return Finding{ID: id, Field: field, Message: fmt.Sprintf(format, args...)}
}

// Text is the finding as one line, field first.
func (f Finding) Text() string {
	if f.Field == "" {
		return f.Message
	}
	return f.Field + ": " + f.Message
}

// TextWithID is Text, followed by the ID in brackets.
func (f Finding) TextWithID() string { return fmt.Sprintf("%s [%s]", f.Text(), f.ID) }

// Sorted returns the findings worst first, each once. Those of one kind keep their order.
func Sorted(findings []Finding) []Finding {
	seen := make(map[Finding]bool, len(findings))
	unique := make([]Finding, 0, len(findings))
	for _, f := range findings {
		if !seen[f] {
			seen[f] = true
			unique = append(unique, f)
		}
	}
	slices.SortStableFunc(unique, func(a, b Finding) int {
		return cmp.Compare(slices.Index(IDs, a.ID), slices.Index(IDs, b.ID))
	})
	return unique
}

// Warning is the finding as the webhook and check show it. kubectl names no object in a warning, so the text does.
func (f Finding) Warning(cluster string) string {
	tag := string(f.ID)
	if !strings.Contains(f.Message, "sync "+cluster) {
		tag += " in " + cluster
	}
	if f.Accepted {
		tag += ", accepted"
	}
	return Printable(f.Text() + " [" + tag + "]")
}

// Printable escapes what could drive a terminal, reorder a line or make an API server drop a warning.
func Printable(text string) string {
	unsafe := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
