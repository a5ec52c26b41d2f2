package e2e

import (
	"testing"
)

// Three ranges from the documentation blocks, a single address, and an IPv6 range.
const (
	office  = "192.0.2.0/24"
	branch  = "203.0.113.0/25"
	vpn     = "198.51.100.128/25"
	laptop  = "198.51.100.7/32"
	office6 = "2001:db8::/32"
	anyone  = "0.0.0.0/0"
)

func both(entries ...string) lists { return lists{entries, entries} }

// settled checks that a second run finds nothing and writes nothing.
func (w *world) settled() {
	w.t.Helper()
	unchanged(w.t, w.proxy, func() {
		w.run(0, "diff", "-f", "cluster.yaml").says("No changes")
		w.run(0, "sync", "-f", "cluster.yaml")
	})
}

// TestTransitions is the suite that every installer passes on every cloud, real and simulated.
func TestTransitions(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(anyone))
		step := func(name string, typed, meant lists, flags ...string) {
			t.Helper()
			t.Log(name)
			unchanged(t, w.proxy, func() { w.run(1, "diff", "-f", w.write("cluster.yaml", w.spec(typed))) })
			w.sync(0, w.spec(typed), flags...)
			w.matches(meant)
			w.settled()
		}
		refused := func(l lists, says string, flags ...string) {
			t.Helper()
			unchanged(t, w.proxy, func() { w.sync(2, w.spec(l), flags...).says(says) })
		}

		refused(both("198.51.100.7/24"), `"198.51.100.7/24" has host bits set; use 198.51.100.0/24 or 198.51.100.7/32`)
		refused(both("198.51.100.7/24"), "still live")
		step("the world gives way to two offices", both(office, branch), both(office, branch))
		step("one of two ranges leaves", lists{[]string{office}, []string{office, branch}}, lists{[]string{office}, []string{office, branch}})
		step("a range repeats", both(office, vpn, office), both(office, vpn))
		w.write("cluster.yaml", w.spec(both(vpn, office)))
		w.settled()
		step("a bare address, and spaces", both("198.51.100.7", " 192.0.2.0/24 "), both(laptop, office))
		halves := both(laptop, "192.0.2.0/25", "192.0.2.128/25")
		step("a range is split", halves, halves, "--require-access", office)
		w.tamper("203.0.113.9/32")
		step("someone adds a range by hand", halves, halves)
		if !w.noIPv6 {
			step("IPv6 joins", both(laptop, office6), both(laptop, office6))
		}
		refused(both(office), "would lose SSH", "--require-access", laptop)
		refused(both(anyone), "--allow-world")
		refused(both("0.0.0.0/1", "128.0.0.0/1"), "--allow-world")
		unchanged(t, w.proxy, func() { w.run(2, "sync", "-f", w.write("cluster.yaml", w.spec(both(office)))).says("--yes") })
		if !w.noEmpty {
			refused(lists{api: []string{laptop}}, "--allow-lockout")
			step("both lists are emptied on purpose", lists{}, lists{}, "--allow-lockout")
		}
		step("the world is let in on purpose", both(anyone), both(anyone), "--allow-world")
	})
}

func TestUndo(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(office, branch))
		w.tamper("203.0.113.200/32")
		start := w.state()
		w.sync(0, w.spec(both(office, vpn))).says("To go back: kubectl secgroups undo")
		w.write("cluster.yaml", "the spec is not needed")
		unchanged(t, w.proxy, func() {
			w.run(0, "undo", "--dry-run").says(branch)
			w.run(2, "undo").says("--yes")
		})
		w.run(0, "undo", "--yes")
		equal(t, "after undo", w.state(), start)
		unchanged(t, w.proxy, func() { w.run(0, "undo", "--yes").says("Nothing is left to undo") })

		t.Log("what someone adds after the sync stays")
		w.sync(0, w.spec(both(vpn)), "--journal", "kept.json")
		w.tamper(laptop)
		w.run(0, "undo", "--yes", "--journal", "kept.json")
		kept := false
		for _, l := range w.state() {
			kept = kept || l.Source == laptop
		}
		equal(t, "the later rule is there", kept, true)
	})
}
