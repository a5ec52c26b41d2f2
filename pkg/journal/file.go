package journal

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/adrg/xdg"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/natefinch/atomic"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// keep is how many journals stay in the state folder, besides those that hold some cluster's last sync.
const keep = 50

// DefaultDir returns the folder for journals, under the user's state folder.
func DefaultDir() string { return filepath.Join(xdg.StateHome, "kubectl-secgroups", "journals") }

// NewIn returns an empty journal that will be saved in a folder. Names sort by time.
func NewIn(dir string, now time.Time) *Journal {
	return New(filepath.Join(dir, fmt.Sprintf("%s-%.6s.json", now.UTC().Format("20060102T150405.000000000Z"), rand.Text())), now)
}

// New returns an empty journal that will be saved as a file.
func New(path string, now time.Time) *Journal {
	return &Journal{Kind: kind, Version: version, Time: now.UTC().Truncate(time.Second), path: path}
}

// Path returns the journal's file.
func (j *Journal) Path() string { return j.path }

// CheckPath refuses a path that holds something other than a journal, which Save would destroy.
func CheckPath(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; give --journal the name of a file", path)
	}
	if _, err := Load(path); err != nil {
		return fmt.Errorf("not overwriting it: %w", err)
	}
	return nil
}

// Save writes the journal atomically, readable by its owner alone.
func (j *Journal) Save() error {
	data, err := json.Marshal(j, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(j.path), 0o700)
	}
	if err == nil {
		err = atomic.WriteFile(j.path, bytes.NewReader(append(data, '\n')))
	}
	if err == nil {
		err = os.Chmod(j.path, 0o600) // a file that was there passes its own mode on
	}
	if err != nil {
		return fmt.Errorf("saving the undo journal %s: %w", j.path, err)
	}
	j.saved = true
	return nil
}

// Saved reports whether Save has succeeded.
func (j *Journal) Saved() bool { return j.saved }

// Discard removes the file of a journal that has come to hold nothing, so that undo finds the sync before it.
func (j *Journal) Discard() error { return os.Remove(j.path) }

// Load reads a journal.
func Load(path string) (*Journal, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the undo journal: %w", err)
	}
	defer file.Close()
	j := &Journal{path: path}
	err = json.UnmarshalRead(document.UTF8(file), j)
	switch {
	case j.Kind != kind:
		return nil, fmt.Errorf("%s is not an undo journal", path)
	case j.Version > version:
		return nil, fmt.Errorf("%s has journal version %d, and this release reads version %d; upgrade secgroups", path, j.Version, version)
	case err == nil:
		err = j.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return j, nil
}

func (j *Journal) validate() error {
	if j.Version != version {
		return errors.New("it has no version")
	}
	for _, e := range j.Clusters {
		if e == nil || slices.Contains(e.Targets, nil) {
			return errors.New("an entry is empty")
		}
		for _, t := range e.Targets {
			for _, c := range t.Rules {
				if c.Before == nil && c.After == nil {
					return errors.New("a change has no rule")
				}
				for _, r := range []*rule.Rule{c.Before, c.After} {
					if r != nil && r.Validate() != nil {
						return r.Validate()
					}
				}
			}
		}
	}
	return nil
}

// newestFirst lists the journals in a folder.
func newestFirst(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing undo journals: %w", err)
	}
	var paths []string
	for _, entry := range slices.Backward(entries) {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}

// Latest returns the newest journal in a folder, or with a name the newest that has that cluster.
func Latest(dir, name string) (*Journal, error) {
	paths, err := newestFirst(dir)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		// A journal that cannot be read may be the one wanted, so we must not go on to an older one.
		if j, err := Load(path); err != nil || len(j.Entries(name)) > 0 {
			return j, err
		}
	}
	if name != "" {
		name = " of " + name
	}
	return nil, fmt.Errorf("no sync%s is on record in %s; if it ran with --journal, pass the same file", name, dir)
}

// Entries returns the entries of the clusters with that name, or all of them.
func (j *Journal) Entries(name string) []*Entry {
	return slices.DeleteFunc(slices.Clone(j.Clusters), func(e *Entry) bool { return name != "" && e.Name != name })
}

// Prune removes old journals from a folder, except those that hold some cluster's last sync. It does nothing until
// there are twice as many as it keeps, since it has to read them all.
func Prune(dir string) error {
	paths, err := newestFirst(dir)
	if err != nil || len(paths) < 2*keep {
		return err
	}
	seen := map[[3]string]bool{}
	var errs []error
	for i, path := range paths {
		j, err := Load(path)
		if err != nil {
			continue // perhaps a later release's
		}
		needed := i < keep
		for _, e := range j.Clusters {
			key := [3]string{e.Name, e.Namespace, e.Identity.ID}
			needed, seen[key] = needed || !seen[key], true
		}
		if !needed {
			if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}
