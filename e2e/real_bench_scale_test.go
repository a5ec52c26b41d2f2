//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

func joined(n int, separator string, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, separator)
}

// BenchmarkShapes times check on edits that grow in different ways.
func BenchmarkShapes(b *testing.B) {
	ranges := hosts(5001)
	manyClusters := shape{"Clusters in a file", 5000, func(n, shift int) string {
		return joined(n, "---\n", func(i int) string {
			name := fmt.Sprint("c", i, ".example.com")
			return kopsSpec(name, "aws", both(ranges[i+shift])) + instanceGroup(name, "Node")
		})
	}}

	u, proxy := newUser(b), faultproxy.New(b)
	header("Shape", "Small", "Time", "Large", "Time", "Ratio", "MiB")
	for _, shape := range append(shapes(), manyClusters) {
		var got [2]sample
		for i, n := range shape.sizes() {
			old, edited := u.write("old.yaml", shape.spec(n, 0)), u.write("new.yaml", shape.spec(n, 1))
			var runs samples
			for range rounds {
				runs = append(runs, u.measure(proxy, 0, "check", "--fail-on=none", "-f", edited, "--previous", old))
			}
			got[i] = runs.median()
		}
		row(shape.name, shape.sizes()[0], got[0].took, shape.largest, got[1].took, ratio(got[1].took, got[0].took), got[1].mib)
		atMost(b, shape.name, ratio(got[1].took, got[0].took), 15)
	}
}

// BenchmarkHistory reads a shared folder that holds copies of one real run, each under an ID of its own.
func BenchmarkHistory(b *testing.B) {
	o := newOpenStack(b)
	o.addKopsGroups(prod)
	first := o.sync(0, public(both(office, branch)), "-o", "json").document()
	text := readFile(b, first.Journal)
	header("Runs on record", "`history`", "MiB")
	var took []time.Duration
	for _, n := range []int{1000, 10000} {
		folder := fmt.Sprint("record", n)
		for i := range n {
			id := time.Unix(int64(i), 0).UTC().Format("20060102T150405Z") + "-ABCDEF"
			o.write(filepath.Join(folder, id+".json"), replace(b, text, first.Run, id))
		}
		var all samples
		for range rounds {
			all = append(all, o.measure(o.proxy, 0, "history", "--journal", folder))
		}
		equal(b, "runs shown", len(o.history("--journal", folder)), n)
		row(n, all.median().took, all.median().mib)
		took = append(took, all.median().took)
	}
	atMost(b, "ten times the runs", took[1], 15*took[0])
}

// BenchmarkRepository checks a folder in which few files are specs. The floor reads each file, and nothing more.
func BenchmarkRepository(b *testing.B) {
	const files, specs = 10_000, 20
	u, proxy := newUser(b), faultproxy.New(b)
	for i := range files {
		text := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata:\n", i) +
			joined(10+i%200, "", func(k int) string { return fmt.Sprintf("  key%d: some value of the usual length\n", k) })
		if i%(files/specs) == 0 {
			text = kopsSpec(fleetName(i), "aws", both(office))
		}
		u.write(fmt.Sprintf("repo/%d/%d.yaml", i/20, i), text)
	}
	readAll := func() {
		must(b, filepath.WalkDir(filepath.Join(u.home, "repo"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				_, err = os.ReadFile(path)
			}
			return err
		}))
	}
	u.run(0, "check", "-R", "-f", "repo").says(fmt.Sprint(specs, " clusters"))
	var ours, floors samples
	for range rounds {
		floors = append(floors, timed(proxy, readAll))
		ours = append(ours, u.measure(proxy, 0, "check", "-R", "-f", "repo"))
	}
	floor, got := floors.median(), ours.median()
	target := 2*floor.took + 100*time.Millisecond
	header("Files", "Specs", "Floor", "`check -R`", "Ratio", "Target", "MiB")
	row(files, specs, floor.took, got.took, ratio(got.took, floor.took), target, got.mib)
	atMost(b, "time", got.took, target)
}

// BenchmarkFormats compares each format with the text form, for a fleet in which every cluster has changes.
func BenchmarkFormats(b *testing.B) {
	const clusters = 200
	o := newOpenStack(b)
	o.addFleet(clusters)
	for i := range clusters {
		o.putInFolder(fleetName(i), both(branch))
	}

	header("Command", "Text", "Format", "Time", "Ratio")
	for _, c := range []struct {
		command string
		formats []string
	}{
		{"audit", []string{"text", "wide", "json", "yaml", "html", "csv"}},
		{"diff", []string{"text", "wide", "json", "yaml", "markdown"}},
	} {
		runs := map[string]samples{}
		for range rounds {
			for _, format := range c.formats {
				runs[format] = append(runs[format], o.measure(o.proxy, 1, c.command, "--all", "--state", "store", "-o", format))
			}
		}
		text := runs["text"].median().took
		for _, format := range c.formats[1:] {
			took := runs[format].median().took
			row(c.command, text, format, took, ratio(took, text))
			atMost(b, c.command+" -o "+format, ratio(took, text), 1.2)
		}
	}
}

// BenchmarkGrant compares a grant with a sync that adds the same range to the spec.
func BenchmarkGrant(b *testing.B) {
	header("Cluster", "`sync`, one more range", "Calls", "`grant`", "Calls", "Ratio")
	for _, m := range []worldMaker{kopsPublicWorld, kopsOctaviaWorld, kopsAWSWorld, kopsAzureWorld} {
		w := m.start(b, both(office))
		more := w.write("more.yaml", w.spec(both(office, hotel)))
		var syncs, grants samples
		for range rounds {
			syncs = append(syncs, w.measure(w.proxy, 0, "sync", "--yes", "-f", more))
			w.run(0, "undo", "--yes")
			grants = append(grants, w.measure(w.proxy, 0, "grant", "--yes", "-f", "cluster.yaml", "--from", hotel))
			w.run(0, "undo", "--yes")
		}
		sync, grant := syncs.median(), grants.median()
		row(m.name, sync.took, sync.calls, grant.took, grant.calls, ratio(grant.took, sync.took))
		atMost(b, m.name+", round trips", grant.trips, sync.trips)
		atMost(b, m.name+", time", grant.took, sync.took)
	}
}
