package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// answer returns an error reply in the dialect of the call's cloud.
func answer(c *faultproxy.Call, status int, ec2Code string, header ...string) *faultproxy.Reply {
	reply := &faultproxy.Reply{Status: status, Header: http.Header{}, Body: []byte(`{"error":{"code":"Injected","message":"injected"}}`)}
	if c.Action != "" {
		reply.Body = []byte("<Response><Errors><Error><Code>" + ec2Code + "</Code><Message>injected</Message></Error></Errors></Response>")
	}
	if header != nil {
		reply.Header.Set(header[0], header[1])
	}
	return reply
}

type fault struct {
	name string
	hook faultproxy.Hook
}

var faults = []fault{
	{"429", func(c *faultproxy.Call) *faultproxy.Reply { return answer(c, 429, "RequestLimitExceeded") }},
	{"429 with Retry-After", func(c *faultproxy.Call) *faultproxy.Reply {
		return answer(c, 429, "RequestLimitExceeded", "Retry-After", "1")
	}},
	{"503", func(c *faultproxy.Call) *faultproxy.Reply { return answer(c, 503, "Unavailable") }},
	{"500 after the call was carried out", func(c *faultproxy.Call) *faultproxy.Reply { c.Forward(); return answer(c, 500, "InternalError") }},
	{"expired token", func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Login {
			return c.Forward()
		}
		return answer(c, 401, "RequestExpired")
	}},
	{"reply lost", func(c *faultproxy.Call) *faultproxy.Reply { c.Forward(); return nil }},
	{"reply cut short", func(c *faultproxy.Call) *faultproxy.Reply {
		reply := c.Forward()
		reply.CutShort = true
		return reply
	}},
	{"someone else was first", func(c *faultproxy.Call) *faultproxy.Reply { c.Forward(); return c.Forward() }},
	{"timeout", func(c *faultproxy.Call) *faultproxy.Reply { <-c.Context().Done(); return nil }},
}

// The two specs that the fault tests go back and forth between.
var specA, specB = both(office, branch), both(office, vpn)

// kindOf tells calls apart, but not the polls of one wait, whose number varies.
func kindOf(c *faultproxy.Call, seen map[string]int) string {
	path := strings.Split(c.URL.Path, "/")
	kind := c.Method + " " + c.Action + strings.Join(slices.DeleteFunc(path, func(part string) bool { return len(part) > 25 }), "/")
	if seen[kind]++; strings.Contains(c.URL.Path, "/loadbalancers/") {
		return kind
	}
	return fmt.Sprint(kind, " #", seen[kind])
}

func TestEachFaultAtEachCall(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		// Most of the time goes to waiting, so the faults run side by side, each in a world of its own.
		var wg sync.WaitGroup
		for _, f := range faults {
			wg.Go(func() { t.Run(f.name, func(t *testing.T) { faultAtEachCall(t, m.start(t, specA), f) }) })
		}
		wg.Wait()
	})
}

// faultAtEachCall syncs until the fault has hit every call that an undisturbed sync makes, one call a sync.
func faultAtEachCall(t *testing.T, w *world, f fault) {
	// A busy load balancer can cost one sync a call that others do not make, so only those of three in a row count.
	kinds := w.kindsOfSync(specB)
	for _, to := range []lists{specA, specB} {
		again := w.kindsOfSync(to)
		kinds = slices.DeleteFunc(kinds, func(kind string) bool { return !slices.Contains(again, kind) })
	}
	equal(t, "some calls are common to them", len(kinds) > 0, true)

	from, to := specB, specA
	timeout := longestTimeout
	if f.name == "timeout" {
		timeout = 2 * time.Second
	}
	for _, kind := range kinds {
		// For the same reason, a sync may do without the call. The fault then waits for the next one.
		const tries = 5
		var hit atomic.Bool
		for try := 0; try < tries && !hit.Load() && !t.Failed(); try++ {
			w.proxy.Set(w.watched(from, to, f.at(kind, &hit)))
			for !w.syncInTime(to, timeout) {
				timeout *= 2
				w.proxy.Set(nil)
				w.sync(0, w.spec(from))
				hit.Store(false)
				w.proxy.Set(w.watched(from, to, f.at(kind, &hit)))
			}
			w.matches(to)
			from, to = to, from
		}
		if !hit.Load() || t.Failed() {
			t.Fatalf("at %s; the fault was injected: %v", kind, hit.Load())
		}
	}
}

// kindsOfSync returns the kinds of call that an undisturbed sync makes, in order.
func (w *world) kindsOfSync(to lists) []string {
	w.proxy.Set(nil)
	w.sync(0, w.spec(to))
	var kinds []string
	seen := map[string]int{}
	for _, c := range w.proxy.Calls() {
		if kind := kindOf(&c, seen); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// at returns a hook that breaks the first call of a kind, and then sets hit.
func (f fault) at(kind string, hit *atomic.Bool) faultproxy.Hook {
	var mu sync.Mutex
	seen := map[string]int{}
	return func(c *faultproxy.Call) *faultproxy.Reply {
		mu.Lock()
		now := kindOf(c, seen) == kind && hit.CompareAndSwap(false, true)
		mu.Unlock()
		if now {
			return f.hook(c)
		}
		return c.Forward()
	}
}

// longestTimeout is the plugin's default. With that much time for each call, a slow machine is no excuse.
const longestTimeout = time.Minute

// syncInTime syncs with a timeout for each call, of which the proxy may leave one unanswered. The sync must succeed,
// unless other calls ran out of time too. Then it reports false, and the caller must try again with a longer timeout.
func (w *world) syncInTime(l lists, timeout time.Duration) bool {
	w.t.Helper()
	file := w.write("cluster.yaml", w.spec(l))
	r := w.start("kubectl-secgroups", "sync", "--yes", "-f", file, "--cloud-timeout="+timeout.String()).wait()

	// A write that the plugin has given up on must not land in the middle of the next sync.
	eventually(w.t, "the cloud to finish every call", func() bool {
		return !slices.ContainsFunc(w.proxy.Calls(), func(c faultproxy.Call) bool { return c.End.IsZero() })
	})
	late := 0
	for _, c := range w.proxy.Calls() {
		// The plugin's clock starts a little before the proxy's.
		if c.End.Sub(c.Start) > timeout*3/4 {
			late++
		}
	}
	if r.code != 0 && late > 1 && timeout < longestTimeout {
		w.t.Logf("%d calls were late, so %s is too short on this machine", late, timeout)
		return false
	}
	r.exits(0)
	return true
}

// signalAt runs the plugin, and signals it when the n-th call that passes a test has been carried out but not
// answered. It reports false if the run ended first.
func (u *user) signalAt(proxy *faultproxy.Proxy, signal os.Signal, n int, counts func(*faultproxy.Call) bool, args ...string) (*result, bool) {
	var seen atomic.Int64
	var inFlight sync.RWMutex
	started := make(chan *os.Process, 1)
	proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		inFlight.RLock()
		defer inFlight.RUnlock()
		if signal == syscall.SIGKILL && seen.Load() >= int64(n) {
			return nil // it was sent, and never arrives
		}
		reply := c.Forward()
		if counts(c) && seen.Add(1) == int64(n) {
			_ = (<-started).Signal(signal) // it may have just ended
		}
		return reply
	})
	r := u.start("kubectl-secgroups", args...)
	started <- r.cmd.Process
	r.wait()
	inFlight.Lock()
	defer inFlight.Unlock()
	proxy.Set(nil)
	return r, seen.Load() >= int64(n)
}

func isWrite(c *faultproxy.Call) bool { return c.Write }

func TestKillAtEachWrite(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, specA)
		kill := func(n int) bool {
			_, killed := w.signalAt(w.proxy, syscall.SIGKILL, n, isWrite, "sync", "--yes", "-f", w.write("cluster.yaml", w.spec(specB)))
			w.between(specA, specB)
			return killed
		}
		n := 1
		for start := w.state(); kill(n); n++ {
			w.run(0, "undo", "--yes")
			equal(t, "after a kill and undo", w.state(), start)
			kill(n)
			w.sync(0, w.spec(specB))
			w.matches(specB)
			w.sync(0, w.spec(specA))
		}
		equal(t, "some write was hit", n > 1, true)
	})
}

func TestSixRunsAtOnce(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, specA)
		w.proxy.Set(w.watched(specA, specB, (*faultproxy.Call).Forward))
		w.race(6, "sync", "--yes", "-f", w.write("cluster.yaml", w.spec(specB)))
		w.matches(specB)
	})
}

// race runs the plugin several times at once. Every run must end with 0.
func (u *user) race(runs int, args ...string) {
	u.t.Helper()
	var started []*result
	for range runs {
		started = append(started, u.start("kubectl-secgroups", args...))
	}
	for _, r := range started {
		r.wait()
	}
	for _, r := range started {
		r.exits(0)
	}
}

func TestFailedAdditionRemovesNothing(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, specA)
		var refused atomic.Bool
		w.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
			if c.Write && refused.CompareAndSwap(false, true) {
				return answer(c, http.StatusForbidden, "UnauthorizedOperation")
			}
			return c.Forward()
		})
		w.sync(2, w.spec(specB)).says("Not done in", "injected")
		w.eachPlace(w.state(), func(p place, live []string, of func(lists) []string) {
			for _, source := range of(specA) {
				equal(t, fmt.Sprint(source, " is still in ", p), slices.Contains(live, source), true)
			}
		})
		w.sync(0, w.spec(specB))
		w.matches(specB)
	})
}

var (
	soakRuns = flag.Int("soak", 16, "number of random syncs in TestSoak")
	soakSeed = flag.Uint64("soak-seed", 1, "seed of TestSoak")
)

// TestSoak runs random syncs on OpenStack with random faults, hand-made rules, kills and rival specs.
func TestSoak(t *testing.T) {
	t.Parallel()
	// A listener takes a second to settle, so it gets a smaller share.
	makers := []worldMaker{kopsPublicWorld, kopsPublicWorld, kopsPublicWorld, kopsPublicWorld, setWorld, setWorld, kopsOctaviaWorld, capoWorld}
	var wg sync.WaitGroup
	var syncs, injected, kills, rivals atomic.Int64
	record := "--journal=" + t.TempDir()
	for i, m := range makers {
		wg.Go(func() {
			t.Run(m.name, func(t *testing.T) {
				random := rand.New(rand.NewPCG(*soakSeed, uint64(i)))
				from := specA
				w := m.start(t, from)
				for run := i; run < *soakRuns && !t.Failed(); run += len(makers) {
					to := lists{randomList(random), randomList(random)}
					if random.IntN(5) == 0 {
						if _, killed := w.signalAt(w.proxy, syscall.SIGKILL, 1+random.IntN(4), isWrite, "sync", "--yes", "-f", w.write("cluster.yaml", w.spec(to))); killed {
							kills.Add(1)
						}
						w.between(from, to)
					}
					hook := randomFaults(random, &injected)
					raced := random.IntN(5) == 0
					if raced {
						w.proxy.Set(nil)
						w.raceTwoSpecs(to, lists{randomList(random), randomList(random)}, record)
						rivals.Add(1)
					}
					if random.IntN(5) == 0 {
						w.tamper("203.0.113.254/32")
					} else if !raced {
						hook = w.watched(from, to, hook)
					}
					w.proxy.Set(hook)
					for timeout := 10 * time.Second; !w.syncInTime(to, timeout); timeout *= 2 {
						w.proxy.Set(hook)
					}
					w.matches(to)
					syncs.Add(1)
					from = to
				}
			})
		})
	}
	wg.Wait()
	t.Logf("%d syncs, %d injected faults, %d kills, %d races of different specs, seed %d",
		syncs.Load(), injected.Load(), kills.Load(), rivals.Load(), *soakSeed)
}

func randomList(random *rand.Rand) []string {
	pool := []string{branch, vpn, laptop, office6, "192.0.2.0/25", "192.0.2.128/26", "2001:db8:1::/48"}
	list := slices.DeleteFunc(pool, func(string) bool { return random.IntN(3) > 0 })
	return append(list, []string{office, "198.51.100.9/32"}[random.IntN(4)/3])
}

// randomFaults breaks up to three of a sync's first calls, each with another fault.
func randomFaults(random *rand.Rand, injected *atomic.Int64) faultproxy.Hook {
	at := map[int]fault{}
	for _, i := range random.Perm(len(faults))[:random.IntN(4)] {
		if faults[i].name != "timeout" || random.IntN(4) == 0 {
			at[1+random.IntN(12)] = faults[i]
		}
	}
	return func(c *faultproxy.Call) *faultproxy.Reply {
		if f, ok := at[c.N]; ok {
			injected.Add(1)
			return f.hook(c)
		}
		return c.Forward()
	}
}
