//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// BenchmarkFloors holds each command to a bare client that makes the same calls: on each cloud, from each place that
// keeps specs, for one cluster and for 200.
func BenchmarkFloors(b *testing.B) {
	k := newKube(b)
	header("Cloud", "Clusters", "Specs in", "Command", "Floor", "Ours", "Calls", "Ratio", "Target", "MiB")
	for _, c := range []struct {
		cloud string
		sizes []int
		make  func(*testing.B, int) *fleet
	}{
		{"Neutron", []int{1}, func(b *testing.B, size int) *fleet { return openStackFleet(b, size, func(int) bool { return false }) }},
		// A fifth of the clusters have a load balancer, and so do half of those that are edited.
		{"Octavia", []int{1, 200}, func(b *testing.B, size int) *fleet {
			return openStackFleet(b, size, func(i int) bool { return i%20 < 4 })
		}},
		{"AWS", []int{1, 200}, awsFleet},
		{"Azure", []int{1, 200}, azureFleet},
	} {
		for _, size := range c.sizes {
			b.Run(fmt.Sprint(c.cloud, "_", size), func(b *testing.B) {
				f := c.make(b, size)
				before := f.inFiles(f.files(both(office, branch), both(office, branch)))
				before.run(0, append([]string{"sync", "--yes"}, before.flags...)...)

				files := f.files(both(office, branch), both(office, vpn))
				for _, place := range []specPlace{f.inFiles(files), f.inS3(files), f.inAPIServer(k, files)} {
					for _, r := range f.race(b, place) {
						floor, got := r.floors.fastest(), r.ours.fastest()
						target := floor.took*115/100 + 60*time.Millisecond
						row(c.cloud, size, place.name, r.command, floor.took, got.took, got.calls, ratio(got.took, floor.took), target, got.mib)
						atMost(b, r.command+" from "+place.name, got.took, target)
					}
				}
			})
		}
	}
}

// race is one command's runs, and those of its floor.
type race struct {
	command      string
	ours, floors samples
}

// race times the commands. A sync swaps one range in the edited clusters, and a grant opens them to one more.
func (f *fleet) race(b *testing.B, place specPlace) []*race {
	diff, audit, sync, undo, grant := &race{command: "diff"}, &race{command: "audit"}, &race{command: "sync"}, &race{command: "undo"}, &race{command: "grant"}
	// ours runs a command, and returns a function that runs its floor. The cloud must by then be as the command found it.
	ours := func(r *race, code int, args ...string) func() {
		ids := f.ruleIDs()
		r.ours = append(r.ours, place.measure(f.proxy, code, append([]string{r.command}, args...)...))
		bare := bareRunOf(f.proxy.Calls())
		return func() {
			bare.renumber(ids, f.ruleIDs())
			r.floors = append(r.floors, timed(f.proxy, func() { bare.play(b) }))
		}
	}

	turns := 5
	if f.size > 1 {
		turns = 3
	}
	for range turns {
		ours(diff, 1, place.flags...)()
		ours(audit, 1, place.flags...)()

		place.reset()
		bareSync := ours(sync, 0, slices.Concat(place.flags, []string{"--yes"})...)
		bareUndo := ours(undo, 0, "--yes")
		bareSync()
		bareUndo()

		bareGrant := ours(grant, 0, slices.Concat(place.flags, []string{"--yes", "--from", hotel, "-l", "edited"})...)
		bareRevoke := ours(&race{command: "undo"}, 0, "--yes")
		bareGrant()
		bareRevoke()
	}
	return []*race{diff, audit, sync, grant, undo}
}
