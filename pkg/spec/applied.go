package spec

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// The versions of the last-applied annotation. Users store it, so every later release must read both.
const (
	// plainVersion has its targets as JSON.
	plainVersion = 1
	// packedVersion has that JSON compressed, or has no targets if even that is too long.
	packedVersion = 2
)

const (
	// maxApplied leaves most of an object's 256 KiB of annotations to kubectl's own copy of the spec.
	maxApplied  = 32 << 10
	maxUnpacked = 1 << 20
	// maxBlocks is more than the first release could fit in an annotation.
	maxBlocks = 16_000
)

// Applied is what the last-applied annotation says.
type Applied struct {
	// Targets is the firewall that a sync wrote. It is nil if that is not known.
	Targets []*rule.Target
	// Time is when a sync first wrote that firewall. The first release did not record it.
	Time time.Time
}

// Caveat says what the annotation cannot know: a sync from a file, or the installer's own update, does not set it.
func (a Applied) Caveat() string {
	if a.Time.IsZero() {
		return ", unless it was closed since the last sync of this object"
	}
	return ", unless it was closed since this object's sync of " + a.Time.UTC().Format("2006-01-02 15:04 MST")
}

// applied is the value of the annotation.
type applied struct {
	Version int                      `json:"version"`
	Time    time.Time                `json:"time,omitzero"`
	Targets map[string]appliedTarget `json:"targets,omitzero"`
	Gzip    []byte                   `json:"gzip,omitzero"`
}

type appliedTarget struct {
	// Ranges holds the plain rules, which are most, in little space: annotations are limited to 256 KiB.
	Ranges []appliedRanges `json:"ranges,omitzero"`
	Rules  []rule.Rule     `json:"rules,omitzero"`
}

type appliedRanges struct {
	Traffic rule.Traffic   `json:"to"`
	From    []netip.Prefix `json:"from"`
}

// Applied returns the value of the last-applied annotation for a cluster that was synced at some time.
func (c *Cluster) Applied(at time.Time) (string, error) {
	at = at.UTC().Truncate(time.Second)
	targets := map[string]appliedTarget{}
	for i := range c.Intent {
		targets[c.Intent[i].Target.Name] = newAppliedTarget(c.Intent[i].Desired)
	}
	plain, err := json.Marshal(applied{Version: plainVersion, Time: at, Targets: targets}, json.Deterministic(true))
	if err != nil || len(plain) <= maxApplied {
		return string(plain), err
	}

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.MarshalWrite(packer, targets, json.Deterministic(true)), packer.Close()); err != nil {
		return "", err
	}
	text, err := json.Marshal(applied{Version: packedVersion, Time: at, Gzip: packed.Bytes()})
	if len(text) > maxApplied || len(plain) > maxUnpacked || tooManyValues(plain) {
		text, err = json.Marshal(applied{Version: packedVersion, Time: at})
	}
	return string(text), err
}

// IsApplied reports whether the object's annotation already says that this spec was synced, and when.
func (c *Cluster) IsApplied() bool {
	old, _ := c.Object.Annotation(LastApplied)
	value, err := c.Applied(c.Settings.LastApplied.Time)
	return err == nil && value == old && !c.Settings.LastApplied.Time.IsZero()
}

func newAppliedTarget(rules []rule.Rule) appliedTarget {
	var t appliedTarget
	index := map[rule.Traffic]int{}
	for _, r := range rule.Expand(rules) {
		if r.Name != "" || r.Egress || r.Source().Kind != rule.Range {
			t.Rules = append(t.Rules, r)
			continue
		}
		if _, ok := index[r.Traffic]; !ok {
			index[r.Traffic] = len(t.Ranges)
			t.Ranges = append(t.Ranges, appliedRanges{Traffic: r.Traffic})
		}
		ranges := &t.Ranges[index[r.Traffic]]
		ranges.From = append(ranges.From, r.Source().Prefix)
	}
	return t
}

// DecodeApplied reads the last-applied annotation.
func DecodeApplied(text string) (Applied, error) {
	var a applied
	if err := decodeBounded([]byte(text), &a); err != nil {
		return Applied{}, errors.New("cannot be read")
	}
	switch {
	case a.Version != plainVersion && a.Version != packedVersion:
		return Applied{}, fmt.Errorf("has version %d, and this release reads up to version %d", a.Version, packedVersion)
	case a.Version == packedVersion && a.Gzip == nil:
		return Applied{Time: a.Time}, nil
	case a.Version == packedVersion && a.unpack() != nil:
		return Applied{}, errors.New("cannot be unpacked")
	}

	targets := make([]*rule.Target, 0, len(a.Targets))
	for _, name := range slices.Sorted(maps.Keys(a.Targets)) {
		rules, err := a.Targets[name].rules()
		if err := cmp.Or(err, checkPortRanges(name, rules)); err != nil {
			return Applied{}, fmt.Errorf("cannot be read: %w", err)
		}
		targets = append(targets, &rule.Target{Name: name, Rules: rules})
	}
	return Applied{Targets: targets, Time: a.Time}, nil
}

func (a *applied) unpack() error {
	unpacker, err := gzip.NewReader(bytes.NewReader(a.Gzip))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(unpacker, maxUnpacked))
	if err != nil {
		return err
	}
	return decodeBounded(text, &a.Targets)
}

// decodeBounded refuses text with more blocks than a sync writes. Anyone who may edit the object can write the
// annotation, and two bytes of it can stand for a whole rule in memory.
func decodeBounded[T any](text []byte, into *T) error {
	if tooManyValues(text) {
		return document.ErrLimit
	}
	return json.Unmarshal(text, into)
}

func tooManyValues(text []byte) bool {
	return bytes.Count(text, []byte("{")) > maxBlocks || bytes.Count(text, []byte(",")) > MaxRules
}

func (t appliedTarget) rules() ([]rule.Rule, error) {
	rules := t.Rules
	for _, ranges := range t.Ranges {
		r := rule.Rule{Traffic: ranges.Traffic, Sources: make([]rule.Source, len(ranges.From))}
		for i, p := range ranges.From {
			r.Sources[i] = rule.From(p)
		}
		rules = append(rules, r)
	}

	for i := range rules {
		if err := rules[i].Validate(); err != nil {
			return nil, err
		}
		rules[i].Status = rule.Wanted
	}
	return rules, nil
}
