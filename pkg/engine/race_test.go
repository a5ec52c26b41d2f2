package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"secgroups.dev/kubectl-secgroups/internal/property"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// turns lets the calls of two writers reach the cloud in a given order. Once that is used up, or a writer has ended,
// calls go through as they come.
type turns struct {
	changed *sync.Cond
	order   []int
}

func (s *turns) take(writer int, call func()) {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for len(s.order) > 0 && s.order[0] != writer {
		s.changed.Wait()
	}
	call()
	s.order = s.order[min(1, len(s.order)):]
	s.changed.Broadcast()
}

func (s *turns) end() {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	s.order = nil
	s.changed.Broadcast()
}

// racer is one writer's view of the cloud.
type racer struct {
	*memory
	turns  *turns
	writer int
}

func (r racer) Read(ctx context.Context, q cloud.Query) (s *cloud.Snapshot, err error) {
	r.turns.take(r.writer, func() { s, err = r.memory.Read(ctx, q) })
	return s, err
}

func (r racer) Write(ctx context.Context, batch plan.Step) (err error) {
	r.turns.take(r.writer, func() { err = r.memory.Write(ctx, batch) })
	return err
}

// TestTwoWriters races two specs, with a shared record on disk.
func TestTwoWriters(t *testing.T) {
	for _, in := range installers {
		t.Run(in.name, func(outer *testing.T) {
			property.Check(outer, func(t *rapid.T) { checkTwoWriters(t, in, outer.TempDir()) })
		})
	}
}

func checkTwoWriters(t *rapid.T, in installer, dir string) {
	list := rapid.SliceOfN(property.Prefix().Filter(func(p netip.Prefix) bool { return p.Addr().Is4() }), 1, 2)
	var specs [2]lists
	for i := range specs {
		specs[i] = lists{list.Draw(t, "SSH"), list.Draw(t, "API")}
	}
	from := lists{list.Draw(t, "old SSH"), list.Draw(t, "old API")}
	if rapid.Bool().Draw(t, "both are live") {
		for i := range from {
			from[i] = slices.Concat(specs[0][i], specs[1][i])
		}
	}
	m := in.start(t, from)
	order := &turns{sync.NewCond(&sync.Mutex{}), rapid.SliceOfN(rapid.IntRange(0, 1), 10, 40).Draw(t, "turns")}

	record := func(home string) journal.Store {
		shared := filepath.Join(dir, "shared")
		return journal.NewShared(t.Context(), shared, journal.OnDisk(shared), journal.NewHome(filepath.Join(dir, home)), "")
	}
	var runs [2]*engine.Run
	var errs [2]error
	var wg sync.WaitGroup
	for i := range specs {
		e, work := newEngine(racer{m, order, i}, record(fmt.Sprint(i))), in.edit(t, from, specs[i])
		ctx := t.Context()
		wg.Go(func() {
			defer order.end()
			runs[i], errs[i] = e.Sync(ctx, work, engine.WriteOptions{})
		})
	}
	wg.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		t.Fatal(err)
	}

	admitted := m.admitted(in.doors)
	for _, d := range in.doors {
		someone := slices.ContainsFunc(property.Addresses(), func(from netip.Addr) bool { return admitted[visit{d, from}] })
		if d.list != none && !someone {
			t.Fatalf("%v admits no one", d)
		}
	}
	onRecord, err := journal.History(t.Context(), record("reader"), journal.Filter{})
	if err != nil {
		t.Fatal(err)
	}
	for _, run := range runs {
		if f := run.Results[0].Failure; f != nil && f.Reason != engine.AnotherWriter {
			t.Fatalf("a run failed with %s: %v", f.Reason, f)
		}
		if run.Record != nil && !slices.ContainsFunc(onRecord, func(r *journal.Run) bool { return r.ID == run.Record.ID && r.Ended }) {
			t.Fatalf("run %s is not on record", run.Record.ID)
		}
	}
}
