package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"secgroups.dev/kubectl-secgroups/pkg/bucket"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample(name string) string { return string(must(os.ReadFile("testdata/" + name))) }

func decoded(text string) (document map[string]any) {
	must(0, json.Unmarshal([]byte(text), &document))
	return document
}

var epoch = time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)

// adding returns the entry of a sync that added a range to a cluster.
func adding(cluster, source string) *Entry {
	namespace, name, found := strings.Cut(cluster, "/")
	if !found {
		namespace, name = "", cluster
	}
	r := rule.Allow(rule.TCPPort(22), rule.From(netip.MustParsePrefix(source)))
	e := &Entry{Name: name, Namespace: namespace, SpecDigest: "spec", Complete: true}
	e.SetChanges(nil, []plan.Change{{Kind: plan.AddRule, Target: &rule.Target{Name: name, ID: name}, After: &r}})
	return e
}

func save(store Store, at time.Duration, entries ...*Entry) *Run {
	run := NewRun(Sync, Author{}, epoch.Add(at))
	run.Clusters, run.Ended = entries, true
	must(store.Save(context.Background(), run))
	return run
}

// Users keep journals. The samples must stay as they are, and every field of them must be read.
func TestVersion1OpensWhole(t *testing.T) {
	file := File(write(t, filepath.Join(t.TempDir(), "copy.json"), sample("v1.json")))
	before := must(file.read())[0]
	save(file, 0, adding("other", "192.0.2.0/24"))

	stored := decoded(sample("v1.json"))
	migrated := decoded(string(must(os.ReadFile(string(file)))))["runs"].([]any)[1].(map[string]any)
	for _, field := range []string{"time", "clusters"} {
		if diff := cmp.Diff(stored[field], migrated[field]); diff != "" {
			t.Error(field, diff)
		}
	}
	if migrated["id"] != before.ID {
		t.Errorf("the ID went from %s to %s", before.ID, migrated["id"])
	}
}

func TestVersion2OpensWhole(t *testing.T) {
	saved := must(encode(must(File("testdata/v2.json").read())...))
	if diff := cmp.Diff(decoded(sample("v2.json")), decoded(string(saved))); diff != "" {
		t.Error(diff)
	}
}

func TestAJournalThatWindowsSavedAgain(t *testing.T) {
	for _, e := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		path := write(t, filepath.Join(t.TempDir(), "copy.json"), must(e.NewEncoder().String(sample("v1.json")+"\r\n")))
		if !reflect.DeepEqual(must(File(path).read())[0].Clusters, must(File("testdata/v1.json").read())[0].Clusters) {
			t.Errorf("%s reads differently", e)
		}
	}
}

func TestRefusedJournals(t *testing.T) {
	stored := sample("v1.json")
	for want, text := range map[string]string{
		"not an undo journal":    "kind: Cluster",
		"upgrade secgroups":      strings.Replace(stored, `"version":1`, `"version":3`, 1),
		"is damaged":             stored[:len(stored)/2],
		"a broken address range": strings.Replace(stored, `"prefix":"203.0.113.9/32",`, "", 1),
	} {
		// An older run must not be taken in its place, unless it is named.
		dir := t.TempDir()
		const older = "20270101T000000.000000000Z-AAAAAA"
		write(t, filepath.Join(dir, older+".json"), stored)
		write(t, filepath.Join(dir, "20270102T000000.000000000Z-AAAAAA.json"), text)
		if _, err := Select(t.Context(), NewHome(dir), Choice{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if _, err := Select(t.Context(), NewHome(dir), Choice{RunID: older}); err != nil {
			t.Error(err)
		}
	}
}

func TestPrune(t *testing.T) {
	const day = 24 * time.Hour
	home := NewHome(t.TempDir())
	save(home, 0, adding("rare", "192.0.2.0/24"))
	lastOfRare := save(home, time.Second, adding("rare", "192.0.2.0/25"))
	save(home, 2*time.Second, adding("busy", "192.0.2.0/24"))
	young := save(home, 2*day, adding("busy", "192.0.2.0/24"))
	for i := range keepCount + 10 {
		save(home, 401*day+time.Duration(i)*time.Second, adding("busy", "192.0.2.0/24"))
	}
	runs := must(History(t.Context(), home, Filter{}))
	var oldest []string
	for _, run := range runs[keepCount+10:] {
		oldest = append(oldest, run.ID)
	}
	if diff := cmp.Diff([]string{young.ID, lastOfRare.ID}, oldest); diff != "" {
		t.Error(diff)
	}
}

func TestRunsAtTheSameMomentLoseNothing(t *testing.T) {
	dir := t.TempDir()
	for name, open := range map[string]func() Store{
		"file": func() Store { return File(filepath.Join(dir, "journal.json")) },
		"folder": func() Store {
			return NewShared(t.Context(), "team", OnDisk(filepath.Join(dir, "team")), NewHome(t.TempDir()), "")
		},
	} {
		const writers = 20
		var wg sync.WaitGroup
		for range writers {
			store := open()
			wg.Go(func() { save(store, 0, adding("c", "192.0.2.0/24")) })
		}
		wg.Wait()
		if got := len(must(History(t.Context(), open(), Filter{}))); got != writers {
			t.Errorf("the %s has %d of %d runs", name, got, writers)
		}
	}
}

func TestATeamCanReadAndWriteItsFolder(t *testing.T) {
	dir := t.TempDir()
	must(0, os.Chmod(dir, 0o770))
	run := save(NewShared(t.Context(), dir, OnDisk(dir), NewHome(t.TempDir()), ""), 0, adding("c", "192.0.2.0/24"))
	modes := fmt.Sprint(must(os.Stat(filepath.Join(dir, run.ID+extension))).Mode(), must(os.Stat(filepath.Join(dir, "last"))).Mode())
	if want := "-rw-r----- drwxrwx---"; modes != want {
		t.Errorf("got %s, want %s", modes, want)
	}
}

func TestASharedRecordThatHangs(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		hang := func(ctx context.Context) (bucket.Bucket, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		store := NewShared(t.Context(), "s3://team", hang, NewHome(dir), "")
		start := time.Now()
		run := save(store, 0, adding("c", "192.0.2.0/24"))
		receipt := must(store.Save(t.Context(), run))
		if waited := time.Since(start); waited != patience || receipt.Warning == nil {
			t.Errorf("two saves waited %s on the test's clock, and warned: %v", waited, receipt.Warning)
		}
		if s := must(Select(t.Context(), store, Choice{})); s.Runs[0].ID != run.ID || !errors.Is(s.Warning, ErrDown) {
			t.Errorf("undo found %v, and warned: %v", s.Runs, s.Warning)
		}
	})
}

func TestSelect(t *testing.T) {
	const a, b = "192.0.2.1/32", "192.0.2.2/32"
	failed := func(e *Entry) *Entry {
		e.Complete = false
		return e
	}
	otherSpec := func(e *Entry) *Entry {
		e.SpecDigest = "other"
		return e
	}
	for name, c := range map[string]struct {
		runs   [][]*Entry
		apart  time.Duration
		choice Choice
		// first names the first run with --run.
		first bool
		want  string
	}{
		"takes the last run":              {runs: [][]*Entry{{adding("c", a)}, {adding("c", b)}}, want: "c " + b},
		"takes a named run":               {runs: [][]*Entry{{adding("c", a)}, {adding("c", b)}}, first: true, want: "c " + a},
		"takes a cluster's last run":      {runs: [][]*Entry{{adding("c", a)}, {adding("d", b)}}, choice: Choice{Name: "c"}, want: "c " + a},
		"joins a retry to its failed run": {runs: [][]*Entry{{failed(adding("c", a))}, {adding("c", b)}}, want: "c " + a + " c " + b},
		"joins a failed run to its retry": {runs: [][]*Entry{{failed(adding("c", a))}, {adding("c", b)}}, first: true, want: "c " + a + " c " + b},
		"another spec is no retry":        {runs: [][]*Entry{{failed(adding("c", a))}, {otherSpec(adding("c", b))}}, want: "c " + b},
		"joins the rest of a failed run": {runs: [][]*Entry{{failed(adding("c", a)), adding("d", a)}, {adding("c", b)}},
			want: "c " + a + " c " + b + " d " + a},
		"leaves the rest of a failed run of long ago": {runs: [][]*Entry{{failed(adding("c", a)), adding("d", a)}, {adding("c", b)}},
			apart: 2 * retryWithin, want: "c " + a + " c " + b},
		"a name in two namespaces is ambiguous": {runs: [][]*Entry{{adding("prod/c", a), adding("staging/c", b)}},
			choice: Choice{Name: "c"}, want: "c may mean prod/c or staging/c"},
		"also in two runs": {runs: [][]*Entry{{adding("prod/c", a)}, {adding("staging/c", b)}},
			choice: Choice{Name: "c"}, want: "c may mean prod/c or staging/c"},
		"a namespace chooses": {runs: [][]*Entry{{adding("prod/c", a), adding("staging/c", b)}},
			choice: Choice{Name: "c", Namespace: "staging"}, want: "c " + b},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, filepath.Join(dir, "notes.json"), `{"a stray": "file"}`)
			home := NewHome(dir)
			for i, entries := range c.runs {
				if run := save(home, time.Duration(i)*(c.apart+time.Minute), entries...); i == 0 && c.first {
					c.choice.RunID = run.ID
				}
			}
			s, err := Select(t.Context(), home, c.choice)
			got := fmt.Sprint(err)
			if err == nil {
				var words []string
				for _, r := range s.Reversals {
					for _, change := range r.Changes() {
						words = append(words, r.Name, change.After.SourceText())
					}
				}
				got = strings.Join(words, " ")
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
