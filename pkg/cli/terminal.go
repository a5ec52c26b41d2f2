package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// clearLine erases the line that the cursor is on.
const clearLine = "\r\x1b[K"

func isTerminal(stream any) bool {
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

// progress keeps one line on a terminal up to date, once the work has taken long enough to need it.
type progress struct {
	done atomic.Int64
	// finish ends the line that is being shown. It is nil if there is none.
	finish func()
}

func (p *progress) add(n int) { p.done.Add(int64(n)) }

// start shows what is going on until stop is called. With a total, it also shows how much is done.
func (p *progress) start(w io.Writer, what string, total int) {
	if !isTerminal(w) {
		return
	}
	const tick = 500 * time.Millisecond
	stop := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		start, ticks, erase := time.Now(), time.Tick(tick), ""
		for {
			select {
			case <-stop:
				fmt.Fprint(w, erase)
				return
			case <-ticks:
			}
			count := ""
			if total > 0 {
				count = fmt.Sprintf(" %d of %d", min(int(p.done.Load()), total), total)
			}
			unlessPrompting(func() { fmt.Fprintf(w, "%s%s%s (%s)", clearLine, what, count, time.Since(start).Truncate(time.Second)) })
			erase = clearLine
		}
	})
	p.finish = func() {
		close(stop)
		wg.Wait()
	}
}

// stop clears the line, so that something else can use the terminal.
func (p *progress) stop() {
	if p.finish != nil {
		p.finish()
		p.finish = nil
	}
}

// output is standard output. It remembers a failed write, so that a result that was lost never ends with exit code 0.
type output struct {
	io.Writer
	err error
}

// Write ignores a reader that has gone, such as head: it has all that it wants.
func (o *output) Write(data []byte) (int, error) {
	n, err := o.Writer.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		return len(data), nil
	}
	o.err = cmp.Or(o.err, err)
	return n, err
}
