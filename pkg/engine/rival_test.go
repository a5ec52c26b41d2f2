package engine_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

var (
	oneRange  = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/25")}
	twoRanges = append(slices.Clone(oneRange), netip.MustParsePrefix("198.51.100.0/25"))
	// withListener has its SSH list in a group, and its API list in a listener.
	withListener = installers[1]
)

// syncLists syncs the cluster with a listener, and returns how that failed, if it did.
func syncLists(t *testing.T, driver cloud.Driver, l lists) *engine.Failure {
	t.Helper()
	objects, err := document.Parse(strings.NewReader(withListener.spec(l)), "cluster.yaml", document.File)
	if err != nil {
		t.Fatal(err)
	}
	work := engine.Specs{Source: engine.Loaded(kinds.Read(objects))}
	run, err := newEngine(driver, &journal.Memory{}).Sync(t.Context(), work, engine.WriteOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return run.Results[0].Failure
}

func cloudWith(t *testing.T, l lists) *memory {
	t.Helper()
	m := &memory{targets: withListener.targets()}
	if f := syncLists(t, m, l); f != nil {
		t.Fatal(f)
	}
	return m
}

func wantReason(t *testing.T, f *engine.Failure, want engine.Reason) {
	t.Helper()
	if f == nil || f.Reason != want {
		t.Fatalf("the failure is %v, want %s", f, want)
	}
}

// TestARivalUndoesEachWrite never lets a read show our change, so that only the cloud's answers tell it from lag.
func TestARivalUndoesEachWrite(t *testing.T) {
	for name, c := range map[string]struct {
		target       string
		theirs, ours lists
	}{
		"we remove from a listener": {"api.c", lists{oneRange, twoRanges}, lists{oneRange, oneRange}},
		"we add to a listener":      {"api.c", lists{oneRange, oneRange}, lists{oneRange, twoRanges}},
		"we remove from a group":    {"bastion.c", lists{twoRanges, oneRange}, lists{oneRange, oneRange}},
		"we add to a group":         {"bastion.c", lists{oneRange, oneRange}, lists{twoRanges, oneRange}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := cloudWith(t, c.theirs)
				target := m.named(c.target)
				theirs := copies(target.Rules...)
				m.afterWrite = func() {
					target.Rules = nil
					m.add(target, theirs...)
					if target.WrittenWhole {
						target.Rules = copies(theirs...) // A listener's entries keep their IDs.
					}
				}
				wantReason(t, syncLists(t, m, c.ours), engine.AnotherWriter)
			})
		})
	}
}

// meddled is a cloud whose writes a test answers.
type meddled struct {
	*memory
	write func(plan.Step) error
}

func (m meddled) Write(_ context.Context, batch plan.Step) error { return m.write(batch) }

func TestTheLastRoundAloneDoesNotNameTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lastRound = 14
		m := cloudWith(t, lists{twoRanges, oneRange})
		round := 0
		rival := meddled{m, func(batch plan.Step) error {
			if round++; round == lastRound {
				return cloud.ErrConflict
			}
			another := netip.MustParsePrefix(fmt.Sprintf("203.0.113.%d/32", round))
			m.add(m.named("bastion.c"), rule.Allow(rule.TCPPort(22), rule.From(another)))
			return m.Write(t.Context(), batch)
		}}
		wantReason(t, syncLists(t, rival, lists{oneRange, oneRange}), engine.AnotherWriter)
	})
}

func TestARemovalThatShowsLate(t *testing.T) {
	// removeAfter syncs with a cloud that accepts a removal at once, and carries it out only after a while.
	removeAfter := func(t *testing.T, lag time.Duration) *engine.Failure {
		m := cloudWith(t, lists{twoRanges, oneRange})
		shows := time.Now().Add(lag)
		late := meddled{m, func(batch plan.Step) error {
			if time.Now().Before(shows) {
				return nil
			}
			return m.Write(t.Context(), batch)
		}}
		return syncLists(t, late, lists{oneRange, oneRange})
	}
	synctest.Test(t, func(t *testing.T) {
		if f := removeAfter(t, 10*time.Second); f != nil {
			t.Errorf("the sync did not wait: %v", f)
		}
		wantReason(t, removeAfter(t, time.Hour), engine.WriteFailed)
	})
}
