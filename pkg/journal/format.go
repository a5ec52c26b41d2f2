package journal

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Users keep journals, so every later release must read versions 1 and 2. Version 1 holds one sync, and version 2 any
// number of runs.
const (
	kind    = "SecgroupsJournal"
	version = 2
)

// errNotJournal is the error for a file that is something else altogether.
var errNotJournal = errors.New("is not an undo journal")

type stored struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	Runs    []*Run `json:"runs"`

	// Version 1 has these in place of runs.
	Time     time.Time `json:"time,omitzero"`
	Clusters []*Entry  `json:"clusters,omitzero"`
}

func encode(runs ...*Run) ([]byte, error) {
	// With Marshal, the library would keep a buffer of the largest run's size, and return a copy.
	var data bytes.Buffer
	encoder := jsontext.NewEncoder(&data, jsontext.AllowInvalidUTF8(true))
	err := json.MarshalEncode(encoder, stored{Kind: kind, Version: version, Runs: runs}, json.Deterministic(true))
	return data.Bytes(), err
}

// decode returns a journal's runs, newest first.
func decode(r io.Reader, location string) ([]*Run, error) {
	data, err := io.ReadAll(document.UTF8(r))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", location, err)
	}
	var s stored
	err = json.Unmarshal(data, &s)
	switch {
	case s.Kind != kind:
		return nil, fmt.Errorf("%s %w", location, errNotJournal)
	case s.Version > version:
		return nil, fmt.Errorf("%s has journal version %d, and this release reads up to version %d; upgrade secgroups",
			location, s.Version, version)
	case err == nil && s.Version < 1:
		err = errors.New("it has no version")
	case err == nil && s.Version == 1:
		s.Runs = []*Run{fromVersion1(s, location)}
	}
	if err := cmp.Or(err, validate(s.Runs)); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", location, err)
	}
	for _, run := range s.Runs {
		run.Location = location
	}
	slices.SortFunc(s.Runs, newestFirst)
	return s.Runs, nil
}

// fromVersion1 gives the sync an ID: its file's name if we chose that, and otherwise one made from its content.
func fromVersion1(s stored, location string) *Run {
	run := &Run{Time: s.Time, Command: Sync, Ended: true, Clusters: s.Clusters}
	run.ID = strings.TrimSuffix(path.Base(filepath.ToSlash(location)), extension)
	if exact, ok := timeOf(run.ID); ok {
		run.Time = exact
		return run
	}
	content, _ := json.Marshal(s.Clusters, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // It was JSON.
	run.ID = fmt.Sprintf("%s-%.3X", s.Time.UTC().Format(idTime), sha256.Sum256(content))
	return run
}

// validate checks runs that someone may have edited.
func validate(runs []*Run) error {
	for _, run := range runs {
		if run == nil || run.ID == "" {
			return errors.New("a run has no ID")
		}
		for _, e := range run.Clusters {
			if e == nil || slices.Contains(e.Targets, nil) {
				return errors.New("an entry is empty")
			}
			for _, t := range e.Targets {
				if err := t.validate(); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *target) validate() error {
	for _, c := range t.Rules {
		if c.Before == nil && c.After == nil {
			return errors.New("a change has no rule")
		}
		for _, r := range []*rule.Rule{c.Before, c.After} {
			if r == nil {
				continue
			}
			if err := r.Validate(); err != nil {
				return err
			}
		}
	}
	return nil
}
