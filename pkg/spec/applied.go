package spec

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/go-json-experiment/json"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const appliedVersion = 1

// applied is the value of the last-applied annotation. Users store it, so every later release must read this version.
type applied struct {
	Version int                      `json:"version"`
	Targets map[string]appliedTarget `json:"targets"`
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

// Applied returns the value of the last-applied annotation for a cluster that has just been synced.
func (c *Cluster) Applied() (string, error) {
	a := applied{Version: appliedVersion, Targets: map[string]appliedTarget{}}
	for i := range c.Intent {
		var t appliedTarget
		index := map[rule.Traffic]int{}
		for _, r := range c.Intent[i].Desired {
			if r.Name != "" || r.Egress || r.Source().Kind != rule.Range {
				t.Rules = append(t.Rules, r)
				continue
			}
			at, ok := index[r.Traffic]
			if !ok {
				at, index[r.Traffic] = len(t.Ranges), len(t.Ranges)
				t.Ranges = append(t.Ranges, appliedRanges{Traffic: r.Traffic})
			}
			t.Ranges[at].From = append(t.Ranges[at].From, r.Source().Prefix)
		}
		a.Targets[c.Intent[i].Target.Name] = t
	}
	text, err := json.Marshal(a, json.Deterministic(true))
	return string(text), err
}

// DecodeApplied reads the last-applied annotation.
func DecodeApplied(text string) ([]*rule.Target, error) {
	var a applied
	if err := json.Unmarshal([]byte(text), &a); err != nil {
		return nil, errors.New("cannot be read")
	}
	if a.Version != appliedVersion {
		return nil, fmt.Errorf("has version %d, and this release reads version %d", a.Version, appliedVersion)
	}
	targets := make([]*rule.Target, 0, len(a.Targets))
	for _, name := range slices.Sorted(maps.Keys(a.Targets)) {
		rules := a.Targets[name].Rules
		for _, ranges := range a.Targets[name].Ranges {
			for _, p := range ranges.From {
				rules = append(rules, rule.Allow(ranges.Traffic, rule.From(p)))
			}
		}
		for i := range rules {
			if err := rules[i].Validate(); err != nil {
				return nil, fmt.Errorf("cannot be read: %w", err)
			}
			rules[i].Status = rule.Wanted
		}
		if err := checkPortRanges(name, rules); err != nil {
			return nil, fmt.Errorf("cannot be read: %w", err)
		}
		targets = append(targets, &rule.Target{Ref: rule.Ref{Name: name}, Rules: rules})
	}
	return targets, nil
}
