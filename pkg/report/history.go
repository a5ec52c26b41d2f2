package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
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
}

// NewHistory returns runs as history shows them.
func NewHistory(runs []*journal.Run) History {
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
			c := RunCluster{
				Name:      e.Name,
				Namespace: e.Namespace,
				Installer: e.Product,
				Account:   e.Identity,
				Caller:    e.Caller,
				State:     e.State,
				Undoes:    e.Undoes,
				Changes:   NewChanges(e.Changes()),
			}
			if !run.Ended {
				c.State = "unfinished"
			}
			h.Runs[i].Clusters = append(h.Runs[i].Clusters, c)
		}
	}
	return h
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
			c.text(w)
		}
	}
}

func (c RunCluster) text(w io.Writer) {
	text := fmt.Sprintf("%s (%s %s", spec.Ref{Name: c.Name, Namespace: c.Namespace}.FullName(), c.Account.Cloud, cmp.Or(c.Account.Name, c.Account.ID))
	if c.Caller != "" {
		text += ", as " + c.Caller
	}
	text += ")"
	if c.State != "" {
		text += ": " + c.State
	}
	if len(c.Undoes) > 0 {
		text += "; reverses run " + strings.Join(c.Undoes, " and ")
	}
	Line(w, "%s", text)
	Changes(w, c.Changes, nil)
}
