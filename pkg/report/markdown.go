package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
)

const (
	// commentLimit is the most characters that GitHub takes in a comment. We count bytes, which are never fewer.
	commentLimit = 65536
	// cutNoticeRoom is kept free for saying what was cut.
	cutNoticeRoom = 500
)

// Comment is a plan as a comment on a pull request. Whatever came from a spec or a cloud stands in a code span or a
// code block, where GitHub makes no markup, link or mention of it.
type Comment struct {
	// Summary holds the run's counts. It is the only field that is taken as Markdown.
	Summary string
	Plans   Plans
	Errors  []string
	// Warnings are those about the whole run. Each plan brings its own.
	Warnings []string
}

// Markdown returns the comment. If it is too long, it is cut from the end, where the least important part is.
func (c Comment) Markdown() string {
	title := "### Firewall plan\n\n**" + cmp.Or(c.Summary, "No plan could be made") + "**\n\n"
	var body strings.Builder
	var cuts []string
	room := commentLimit - cutNoticeRoom - len(title)
	for _, s := range c.sections() {
		text, whole := s.fit(room)
		body.WriteString(text)
		room -= len(text)
		if whole < len(s.lines) {
			cuts = append(cuts, fmt.Sprintf("%d of %d %s", len(s.lines)-whole, len(s.lines), s.unit))
			room = 0
		}
	}
	if cuts != nil {
		title += "> [!WARNING]\n> Left out to fit a comment: " + strings.Join(cuts, ", ") +
			". Read all of it with `diff -o wide` before you approve.\n\n"
	}
	return title + body.String()
}

// sections returns the parts of the comment, the most important first.
func (c Comment) sections() []commentSection {
	warnings := append(remarkTexts(c.Plans.Warnings(false)), c.Warnings...)
	sections := []commentSection{
		listSection("Errors", c.Errors),
		listSection("Refusals", remarkTexts(c.Plans.Refusals("sync would refuse: ", false))),
		listSection("Warnings", warnings),
		listSection("Notes", remarkTexts(c.Plans.Notes(false))),
	}
	changed := c.Plans.changed()
	if len(changed) == 0 {
		return sections
	}
	brief := blockSection("lines of the plan", c.Plans.WriteBrief)
	brief.open = "#### Changes\n\n" + brief.open
	details := blockSection("lines of the details", changed.WriteFull)
	details.open = "<details>\n<summary>Each changed cluster in full</summary>\n\n" + details.open
	details.close += "</details>\n"
	return append(sections, brief, details)
}

func remarkTexts(remarks []Remark) []string {
	texts := make([]string, len(remarks))
	for i, r := range remarks {
		texts[i] = r.Text
		if r.Clusters != nil {
			names := strings.Join(shortNames(r.Clusters), " ")
			texts[i] += fmt.Sprintf(" (in %s: %s)", Plural(len(r.Clusters), "cluster"), names)
		}
	}
	return texts
}

// commentSection is a list or a code block.
type commentSection struct {
	// unit is what the lines are called when some are cut.
	unit        string
	open, close string
	// Each of the lines stands between lineOpen and lineClose.
	lines               []string
	lineOpen, lineClose string
}

func listSection(title string, texts []string) commentSection {
	s := commentSection{
		unit: strings.ToLower(title),
		open: "#### " + title + "\n\n", close: "\n",
		lineOpen: "- ` ", lineClose: " `\n",
	}
	for _, text := range texts {
		s.lines = append(s.lines, asCode(strings.ReplaceAll(text, "\n", "; ")))
	}
	return s
}

// indentedSign matches the start of a change's row. GitHub colours a row only if its sign is in the first column.
var indentedSign = regexp.MustCompile(`^(` + changeIndent + `)([-+~]) `)

func blockSection(unit string, write func(io.Writer)) commentSection {
	var text strings.Builder
	write(&text)
	s := commentSection{unit: unit, open: "```diff\n", close: "```\n\n", lineClose: "\n"}
	for line := range strings.SplitSeq(strings.TrimRight(text.String(), "\n"), "\n") {
		s.lines = append(s.lines, asCode(indentedSign.ReplaceAllString(line, "$2$1 ")))
	}
	return s
}

// asCode escapes the only things that can end a code span or block: line breaks and backticks.
func asCode(text string) string {
	return strings.ReplaceAll(finding.Printable(text), "`", `\x60`)
}

// fit returns as much of the section as fits in the room, and how many of the lines are whole in it.
func (s commentSection) fit(room int) (text string, whole int) {
	const (
		cutMark = " [cut]"
		// A shorter start of a line than this would tell the reader too little, or could pass for another address.
		shortestStart = 200
	)
	var lines strings.Builder
	for _, line := range s.lines {
		left := room - len(s.open) - lines.Len() - len(s.lineOpen) - len(s.lineClose) - len(s.close)
		if len(line) > left {
			if left >= shortestStart {
				start := strings.ToValidUTF8(line[:left-len(cutMark)], "")
				lines.WriteString(s.lineOpen + start + cutMark + s.lineClose)
			}
			break
		}
		lines.WriteString(s.lineOpen + line + s.lineClose)
		whole++
	}
	if lines.Len() == 0 {
		return "", 0
	}
	return s.open + lines.String() + s.close, whole
}
