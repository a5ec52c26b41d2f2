package cli

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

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
