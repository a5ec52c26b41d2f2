//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
	"secgroups.dev/kubectl-secgroups/internal/openstacksim"
)

func (w *watched) applyFleet(n int) {
	w.addFleet(n)
	specs := joined(n, "---\n", func(i int) string { return kopsSpec(fleetName(i), "openstack", both(office)) })
	w.admin.typing(specs).kubectl(0, "create", "-f", "-", "--validate=false")
}

// lastWrite returns when the last write since the proxy was set was answered.
func lastWrite(proxy *faultproxy.Proxy) (last time.Time) {
	for _, c := range proxy.Calls() {
		if c.Write && c.End.After(last) {
			last = c.End
		}
	}
	return last
}

// BenchmarkWatch times an edit from the API server's reply until the cloud matches.
func BenchmarkWatch(b *testing.B) {
	header("Clusters", "`sync`", "`watch`", "Ratio", "Calls of `diff --all`", "Of an idle pass")
	for _, n := range []int{1, 200} {
		w := newWatched(b, newOpenStack(b))
		w.applyFleet(n)
		name := fleetName(0)
		edit := func(round int) {
			w.admin.apply(0, kopsSpec(name, "openstack", both([]string{branch, office}[round%2])), "--server-side", "--force-conflicts")
		}

		var syncs, edits samples
		for round := range rounds + 1 {
			edit(round)
			syncs = append(syncs, w.admin.measure(w.proxy, 0, "sync", name, "--yes"))
		}
		diffCalls := w.admin.measure(w.proxy, 0, "diff", "--all").calls

		watch := w.replica("--enforce=all", "--interval=1h")
		for i := range n {
			watch.reaches(fleetName(i), "in-sync")
		}
		w.settles(kopsClusters, fleetName(n-1))
		for round := range rounds + 1 {
			w.proxy.Set(faultproxy.Delay(latency))
			changes := strings.Count(watch.log(), `"msg":"change"`)
			edit(round)
			replied := w.kube.lastPatch()
			eventually(b, "the edit", func() bool { return strings.Count(watch.log(), `"msg":"change"`) > changes })
			edits = append(edits, sample{took: lastWrite(w.proxy).Sub(replied)})
			w.settles(kopsClusters, name)
		}
		watch.stop()

		idle := w.idleCalls()
		row(n, syncs.median().took, edits.median().took, ratio(edits.median().took, syncs.median().took), diffCalls, idle)
		atMost(b, fmt.Sprint(n, " clusters, time"), edits.median().took, syncs.median().took)
		atMost(b, fmt.Sprint(n, " clusters, idle calls"), idle, diffCalls)
	}
}

// lastPatch returns when the server finished its answer to the administrator's last patch, from its audit log.
func (k *kube) lastPatch() (at time.Time) {
	for line := range strings.Lines(readFile(k.t, k.auditLog)) {
		var entry struct {
			Verb, Stage, UserAgent string
			StageTimestamp         time.Time
		}
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Verb == "patch" && entry.Stage == "ResponseComplete" && strings.HasPrefix(entry.UserAgent, "kubectl/") {
			at = entry.StageTimestamp
		}
	}
	return at
}

// idleCalls returns the calls of a pass with nothing to do. It fails if such a pass reads a spec.
func (w *watched) idleCalls() int {
	watch := w.replica("--enforce=all", "--interval=10s")
	defer watch.stop()
	watch.passes(2)
	w.proxy.Set(nil)
	requests := len(readFile(w.t, w.kube.auditLog))
	watch.passes(1)
	equal(w.t, "requests for specs in an idle pass", readFile(w.t, w.kube.auditLog)[requests:], "")
	return len(w.proxy.Calls())
}

// BenchmarkWatchMemory uses the simulator, since a thousand passes on real Neutron would take half an hour.
func BenchmarkWatchMemory(b *testing.B) {
	sim, err := openstacksim.Start(b.Context())
	must(b, err)
	defer sim.Close()
	w := newWatched(b, connectOpenStack(b, sim.AuthURL(), openstacksim.Project, openstacksim.Password))
	w.applyFleet(200)
	watch := w.replica("--enforce=all", "--interval=20ms")

	// The size swings with the collector, so each figure is the median of the passes up to that one.
	sizeAt := func(passes float64) int {
		var sizes []int
		for watch.metric("secgroups_passes_total") < passes {
			watch.passes(1)
			w.proxy.Set(nil)
			sizes = append(sizes, int(watch.metric("process_resident_memory_bytes"))>>20)
		}
		return slices.Sorted(slices.Values(sizes))[len(sizes)/2]
	}
	sizeAt(50)
	early := sizeAt(100)
	sizeAt(950)
	late := sizeAt(1000)

	header("Clusters", "MiB after 100 passes", "After 1,000", "Peak")
	row(200, early, late, watch.peakMiB())
	equal(b, "the size was read", early > 0 && late > 0, true)
	atMost(b, "peak", watch.peakMiB(), 150)
	atMost(b, "after 1,000 passes", late, early)
}
