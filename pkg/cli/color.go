package cli

import (
	"io"
	"os"

	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// colored marks a stream as one that takes colour, if it is a terminal and the user has not turned colour off.
func colored(w io.Writer) io.Writer {
	if !isTerminal(w) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return w
	}
	return report.Colored{Writer: w}
}
