// Package journal keeps the record of what was written, by whom and why, and turns it back into claims for undo.
// The record holds no secret.
package journal

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Command is what a run did.
type Command string

// The commands that write.
const (
	Sync Command = "sync"
	Undo Command = "undo"
	// Grant and Revoke are a person's, and Expire only ends the grants whose time is up.
	Grant  Command = "grant"
	Revoke Command = "revoke"
	Expire Command = "expire"
)

// Author says who makes a run, and why.
type Author struct {
	// Actor is the local user.
	Actor  string `json:"actor,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Release is our own version.
	Release string `json:"release,omitzero"`
}

// Run is the record of one command. It is saved before each round of writes, and once more when it has ended.
type Run struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Command Command   `json:"command"`
	Author
	// Ended is false while the run is under way, and for ever if it was killed.
	Ended bool `json:"ended,omitzero"`
	// SharedIn is the shared record that the run was meant for, if there was one.
	SharedIn string   `json:"sharedIn,omitzero"`
	Clusters []*Entry `json:"clusters"`

	// Location is where the run was read.
	Location string `json:"-"`
	// Own means that the caller made the run, as far as the store can tell.
	Own bool `json:"-"`
}

// idTime is the layout of the time with which an ID starts. When parsing, Go takes any fraction after the seconds.
const idTime = "20060102T150405Z"

var idPattern = regexp.MustCompile(`^(\d{8}T\d{6}(?:\.\d+)?Z)-[A-Z0-9]{6}$`)

// NewRun returns a run with no clusters.
func NewRun(command Command, author Author, now time.Time) *Run {
	now = now.UTC().Truncate(time.Microsecond)
	id := fmt.Sprintf("%s-%.6s", now.Format("20060102T150405.000000Z"), rand.Text())
	return &Run{ID: id, Time: now, Command: command, Author: author}
}

// timeOf returns the time in an ID, and false if the text is no ID.
func timeOf(id string) (time.Time, bool) {
	match := idPattern.FindStringSubmatch(id)
	if match == nil {
		return time.Time{}, false
	}
	t, err := time.Parse(idTime, match[1])
	return t, err == nil
}

// Wrote reports whether the run may have changed something.
func (r *Run) Wrote() bool {
	return slices.ContainsFunc(r.Clusters, func(e *Entry) bool { return len(e.Targets) > 0 })
}

// String says when the run was made and by whom, as far as that is on record.
func (r *Run) String() string {
	text := r.Time.Format(time.RFC3339)
	if r.Actor != "" {
		text += " by " + r.Actor
	}
	if r.Reason != "" {
		text += fmt.Sprintf(" (%q)", r.Reason)
	}
	return text
}

func newestFirst(a, b *Run) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.ID, a.ID)) }

// Entry is what a run changed, or was about to change when it was killed, in one cluster.
type Entry struct {
	Name      string         `json:"name"`
	Namespace string         `json:"namespace,omitzero"`
	Product   string         `json:"installer"`
	Account   cloud.Account  `json:"account"`
	Identity  cloud.Identity `json:"identity"`
	// Alias is the cluster's other name. A policy's rule that matches it binds an undo too.
	Alias string `json:"alias,omitzero"`
	// Caller is the cloud's name for the login.
	Caller     string `json:"caller,omitzero"`
	SpecDigest string `json:"specDigest,omitzero"`
	// State is the state in which the cluster ended. It is empty if the run was killed, and in version 1.
	State string `json:"state,omitzero"`
	// Complete means that every change was made.
	Complete bool `json:"complete,omitzero"`
	// Undoes holds the IDs of the runs that this entry reverses.
	Undoes []string `json:"undoes,omitzero"`
	// Undone is how version 1 marked an entry that had been reversed.
	Undone  bool      `json:"undone,omitzero"`
	Targets []*target `json:"targets"`
}

// Key tells clusters apart in the record.
type Key struct {
	cloud                            cloud.Kind
	account, region, namespace, name string
}

// KeyOf returns a cluster's key.
func KeyOf(ref spec.Ref, in cloud.Identity) Key {
	return Key{in.Cloud, in.ID, in.Region, cmp.Or(ref.Namespace, "default"), ref.Name}
}

// Key returns the key of the entry's cluster.
func (e *Entry) Key() Key { return KeyOf(e.Ref(), e.Identity) }

// Ref returns the ref of the entry's cluster, with no location.
func (e *Entry) Ref() spec.Ref {
	return spec.Ref{Name: e.Name, Namespace: e.Namespace, Product: e.Product}
}

// Entry returns the run's entry for a cluster, or nil.
func (r *Run) Entry(key Key) *Entry {
	for _, e := range r.Clusters {
		if e.Key() == key {
			return e
		}
	}
	return nil
}
