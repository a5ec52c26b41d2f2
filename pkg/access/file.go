package access

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

// reloadEvery is how often a followed file is read. Reading it by name also follows the symbolic link that the kubelet
// swaps when a ConfigMap changes, which a watch on the file would miss.
const reloadEvery = time.Second

// File is a policy file that may change under a program that keeps running.
type File struct {
	Path string
	// Changed is given each new policy, or the reason why the file now holds none.
	Changed func(*Policy, error)

	// seen is the latest reading, and handled the latest that was parsed.
	seen, handled reading
}

// reading is a file's text, or why it could not be read.
type reading struct{ text, failure string }

// Load reads the file for the first time.
func (f *File) Load() (*Policy, error) {
	f.seen = f.read()
	return f.parse()
}

// Follow reloads the file every second, until the context ends.
func (f *File) Follow(ctx context.Context) {
	ticks := time.Tick(reloadEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			f.Reload()
		}
	}
}

// Reload passes a change on once two readings in a row agree, since a file may be half written.
func (f *File) Reload() {
	previous := f.seen
	f.seen = f.read()
	if f.seen == previous && f.seen != f.handled {
		f.Changed(f.parse())
	}
}

func (f *File) read() reading {
	data, err := os.ReadFile(f.Path)
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{text: string(data)}
}

func (f *File) parse() (*Policy, error) {
	f.handled = f.seen
	if f.seen.failure != "" {
		return nil, fmt.Errorf("reading the policy: %s", f.seen.failure)
	}
	return Parse(strings.NewReader(f.seen.text), f.Path)
}
