package webhook

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/access"
)

// reloadEvery is how often the policy file is read. Reading it by name also follows the symbolic link that the kubelet
// swaps when a ConfigMap changes, which a watch on the file would miss.
const reloadEvery = time.Second

// policyFile keeps the last good policy that a file held.
type policyFile struct {
	path    string
	log     *slog.Logger
	metrics *Metrics
	inForce *atomic.Pointer[access.Policy]

	// seen is the latest reading, and handled the latest that was put in force or reported.
	seen, handled reading
}

// reading is a file's text, or why it could not be read.
type reading struct{ text, failure string }

// loadPolicy puts a file's policy in force. With no good policy to fall back on, a broken one is an error.
func (h *Handler) loadPolicy(path string) (*policyFile, error) {
	f := &policyFile{path: path, log: h.log, metrics: h.metrics, inForce: &h.policy}
	f.seen = f.read()
	return f, f.apply()
}

func (f *policyFile) read() reading {
	data, err := os.ReadFile(f.path)
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{text: string(data)}
}

func (f *policyFile) apply() error {
	f.handled = f.seen
	if f.seen.failure != "" {
		return fmt.Errorf("reading the policy: %s", f.seen.failure)
	}
	p, err := access.Parse(bytes.NewBufferString(f.seen.text), f.path)
	if err != nil {
		return err
	}

	f.inForce.Store(p)
	f.log.Info("policy loaded", "file", f.path)
	return nil
}

// reload acts on a change once two readings in a row agree, since a file may be half written.
func (f *policyFile) reload() {
	previous := f.seen
	f.seen = f.read()
	if f.seen != previous || f.seen == f.handled {
		return
	}

	if err := f.apply(); err != nil {
		f.metrics.policyBroken.Set(1)
		f.log.Error("the policy file is broken; the last good one stays in force", "error", err.Error())
		return
	}
	f.metrics.policyBroken.Set(0)
}

func (f *policyFile) watch(ctx context.Context) {
	ticks := time.Tick(reloadEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			f.reload()
		}
	}
}
