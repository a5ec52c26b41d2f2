package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"

	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// clearLine erases the line that the cursor is on.
const clearLine = "\r\x1b[K"

func isTerminal(stream any) bool {
	if wrapped, ok := stream.(*output); ok {
		stream = wrapped.Writer
	}
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func warn(s streams, format string, args ...any) { report.Line(s.ErrOut, "Warning: "+format, args...) }

// openKeyboard opens the process's terminal for reading, wherever standard input leads.
func openKeyboard() (*os.File, error) {
	if runtime.GOOS == "windows" {
		return os.Open("CONIN$")
	}
	return os.Open("/dev/tty")
}

// openTerminal returns where answers are typed, or nil if no one is there. If the specs came through a pipe, that is
// the terminal on which the question shows.
func openTerminal(s streams, stdinIsUsed bool) (in io.Reader, release func()) {
	if isTerminal(s.In) {
		return s.In, func() {}
	}
	if !stdinIsUsed || !isTerminal(s.ErrOut) {
		return nil, func() {}
	}
	terminal, err := openKeyboard()
	if err != nil {
		return nil, func() {}
	}
	return terminal, func() { terminal.Close() }
}

// ask puts a question on the terminal. Anything but yes is no.
func ask(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	fmt.Fprintf(out, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // at the end of input, what was typed is the answer
		answer <- line
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(out)
		return false
	case line := <-answer:
		line = strings.ToLower(strings.TrimSpace(line))
		return line == "y" || line == "yes"
	}
}
