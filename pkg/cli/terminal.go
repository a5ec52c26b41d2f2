package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"secgroups.dev/kubectl-secgroups/pkg/report"
)

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func warn(s streams, format string, args ...any) { report.Line(s.ErrOut, "Warning: "+format, args...) }

// ask puts a question on the terminal. Anything but yes is no.
func ask(ctx context.Context, s streams, question string) bool {
	fmt.Fprintf(s.ErrOut, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.In).ReadString('\n') // at the end of input, what was typed is the answer
		answer <- line
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(s.ErrOut)
		return false
	case line := <-answer:
		line = strings.ToLower(strings.TrimSpace(line))
		return line == "y" || line == "yes"
	}
}

// progress keeps one line on a terminal up to date, once the work has taken long enough to need it.
type progress struct {
	w    io.Writer
	done atomic.Int64
	// mu is held while the line is drawn, and while something else uses the terminal.
	mu    sync.Mutex
	shown bool
}

// during runs work, and meanwhile shows what it is. With a total, it also shows how much is done.
func (p *progress) during(what string, total int, work func()) {
	if !isTerminal(p.w) {
		work()
		return
	}
	const tick = 500 * time.Millisecond
	stop := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for start, ticks := time.Now(), time.Tick(tick); ; {
			select {
			case <-stop:
				return
			case <-ticks:
			}
			count := ""
			if total > 0 {
				count = fmt.Sprintf(" %d of %d", min(int(p.done.Load()), total), total)
			}
			p.mu.Lock()
			fmt.Fprintf(p.w, "\r\x1b[K%s%s (%s)", what, count, time.Since(start).Truncate(time.Second))
			p.shown = true
			p.mu.Unlock()
		}
	})
	work()
	close(stop)
	wg.Wait()
	p.paused(func() {})
}

// paused clears the line, and keeps it clear while something else uses the terminal.
func (p *progress) paused(use func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		fmt.Fprint(p.w, "\r\x1b[K")
	}
	p.shown = false
	use()
}
