package report

import (
	"fmt"
	"io"
	"strings"
)

// Colored is a writer on which changes are shown in colour.
type Colored struct{ io.Writer }

// changeIndent stands before the sign of each change.
const changeIndent = "    "

// signColors holds the terminal's codes for green, red and yellow.
var signColors = map[byte]int{'+': 32, '-': 31, '~': 33}

// writeChangeRows writes an aligned table of changes. Colour comes last, so that it takes up no width in the table.
func writeChangeRows(w io.Writer, rows string) {
	_, colored := w.(Colored)
	for row := range strings.Lines(rows) {
		if code, ok := signColors[row[len(changeIndent)]]; ok && colored {
			row = fmt.Sprintf("\x1b[%dm%s\x1b[0m\n", code, strings.TrimSuffix(row, "\n"))
		}
		fmt.Fprint(w, row)
	}
}
