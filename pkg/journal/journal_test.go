package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Users keep journals. testdata/v1.json must stay as it is, and every field of it must be read.
func TestVersion1OpensWhole(t *testing.T) {
	j := must(Load("testdata/v1.json"))
	j.path = filepath.Join(t.TempDir(), "copy.json")
	if err := j.Save(); err != nil {
		t.Fatal(err)
	}
	var stored, saved any
	for path, into := range map[string]*any{"testdata/v1.json": &stored, j.path: &saved} {
		if err := json.Unmarshal(must(os.ReadFile(path)), into); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(stored, saved); diff != "" {
		t.Error(diff)
	}
}

func TestAJournalThatWindowsSavedAgain(t *testing.T) {
	stored, path := must(os.ReadFile("testdata/v1.json")), filepath.Join(t.TempDir(), "copy.json")
	for _, e := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		if err := os.WriteFile(path, must(e.NewEncoder().Bytes(append(stored, "\r\n"...))), 0o600); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(must(Load(path)).Clusters, must(Load("testdata/v1.json")).Clusters) {
			t.Errorf("%s reads differently", e)
		}
	}
}

func TestRefusedJournals(t *testing.T) {
	stored := string(must(os.ReadFile("testdata/v1.json")))
	for want, text := range map[string]string{
		"not an undo journal":    "kind: Cluster",
		"upgrade secgroups":      strings.Replace(stored, `"version":1`, `"version":2`, 1),
		"is damaged":             stored[:len(stored)/2],
		"a broken address range": strings.Replace(stored, `"prefix":"203.0.113.9/32",`, "", 1),
	} {
		dir := t.TempDir()
		// An older journal must not be taken in its place.
		for name, content := range map[string]string{"1.json": stored, "2.json": text} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Latest(dir, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPruneKeepsEachClustersLastSync(t *testing.T) {
	dir := t.TempDir()
	for i := range 2 * keep {
		j := NewIn(dir, time.Unix(int64(i), 0))
		j.Clusters = []*Entry{{Name: map[bool]string{true: "rare", false: "busy"}[i < 2]}}
		if err := j.Save(); err != nil {
			t.Fatal(err)
		}
	}
	if err := Prune(dir); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(len(must(os.ReadDir(dir))), must(Latest(dir, "rare")).Time.Unix(), must(Latest(dir, "")).Time.Unix())
	if want := fmt.Sprint(keep+1, 1, 2*keep-1); got != want {
		t.Errorf("journals, and the times of the last for rare and for any: got %s, want %s", got, want)
	}
}
