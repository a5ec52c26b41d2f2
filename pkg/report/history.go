package report

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// History is the document that history prints.
type History struct {
	Runs []Run `json:"runs"`
}

// Run is one run on record.
type Run struct {
	ID       string          `json:"id"`
	Time     time.Time       `json:"time"`
	Command  journal.Command `json:"command"`
	Actor    string          `json:"actor"`
	Reason   string          `json:"reason"`
	Version  string          `json:"version,omitzero"`
	Clusters []RunCluster    `json:"clusters"`
}

// RunCluster is what a run did to one cluster.
type RunCluster struct {
	Name      string         `json:"name"`
	Namespace string         `json:"namespace,omitzero"`
	Installer string         `json:"installer"`
	Account   cloud.Identity `json:"account"`
	Caller    string         `json:"caller,omitzero"`
	// State is "unfinished" for a run that was killed or is under way, whose changes are those that it was about to make.
	State   string   `json:"state,omitzero"`
	Undoes  []string `json:"undoes,omitzero"`
	Changes []Change `json:"changes"`

	// overlaps says how the changed rules bear on the addresses that were asked about, where their sources do not show it.
	overlaps []string
}

// NewHistory returns runs as history shows them. The addresses are those by which the runs were chosen, if any.
func NewHistory(runs []*journal.Run, addresses []netip.Prefix) History {
	h := History{Runs: make([]Run, len(runs))}
	for i, run := range runs {
		h.Runs[i] = Run{
			ID:      run.ID,
			Time:    run.Time.Truncate(time.Second),
			Command: run.Command,
			Actor:   run.Actor,
			Reason:  run.Reason,
			Version: run.Release,
		}
		for _, e := range run.Clusters {
			changes := e.Changes()
			if run.Command != journal.Undo {
				markGiven(changes)
			}
			c := RunCluster{
				Name:      e.Name,
				Namespace: e.Namespace,
				Installer: e.Product,
				Account:   e.Identity,
				Caller:    e.Caller,
				State:     e.State,
				Undoes:    e.Undoes,
				Changes:   NewChanges(changes),
				overlaps:  overlaps(changes, addresses),
			}
			if !run.Ended {
				c.State = "unfinished"
			}
			h.Runs[i].Clusters = append(h.Runs[i].Clusters, c)
		}
	}
	return h
}

// overlaps has a text like "0.0.0.0/0 covers 203.0.113.9/32" for each changed source that is wider or narrower than
// one of the addresses.
func overlaps(changes []plan.Change, addresses []netip.Prefix) []string {
	var texts []string
	for _, address := range addresses {
		asked := rule.SetOf(address)
		for _, source := range ingressSources(changes) {
			switch held := source.Addresses(); {
			case source == rule.From(address):
				// The line of the change shows the address itself.
			case held.Covers(asked):
				texts = appendNew(texts, fmt.Sprintf("%s covers %s", source, address))
			case held.Overlaps(asked):
				texts = appendNew(texts, fmt.Sprintf("%s covers part of %s", source, address))
			}
		}
	}
	return texts
}

// ingressSources returns the sources of the changed ingress rules, as they were and as they became.
func ingressSources(changes []plan.Change) []rule.Source {
	var sources []rule.Source
	for _, c := range changes {
		for _, r := range []*rule.Rule{c.Before, c.After} {
			if r != nil && !r.Egress {
				sources = append(sources, r.Sources...)
			}
		}
	}
	return sources
}

// Text writes each run: who made it and why, and then what it changed.
func (h History) Text(w io.Writer) {
	for i, run := range h.Runs {
		if i > 0 {
			Line(w, "")
		}
		Line(w, "%s %s by %s (run %s)", run.Time.Format(time.RFC3339), run.Command, cmp.Or(run.Actor, "<unknown>"), run.ID)
		if run.Reason != "" {
			Line(w, "Reason: %s", run.Reason)
		}
		for _, c := range run.Clusters {
			c.text(w, run.Command)
		}
	}
}

func (c RunCluster) text(w io.Writer, command journal.Command) {
	text := fmt.Sprintf("%s (%s %s", spec.Ref{Name: c.Name, Namespace: c.Namespace}.FullName(), c.Account.Cloud, cmp.Or(c.Account.Name, c.Account.ID))
	if c.Caller != "" {
		text += ", as " + c.Caller
	}
	text += ")"
	switch {
	case c.State == string(engine.InSync) && command == journal.Undo:
		// An undo reads no spec, so it cannot say that the firewall matches one.
		text += ": done"
	case c.State != "":
		text += ": " + c.State
	}
	if len(c.Undoes) > 0 {
		text += "; reverses run " + strings.Join(c.Undoes, " and ")
	}
	Line(w, "%s", text)
	if len(c.overlaps) > 0 {
		Line(w, "  listed because %s", strings.Join(c.overlaps, ", "))
	}
	Changes(w, c.Changes, nil)
}
