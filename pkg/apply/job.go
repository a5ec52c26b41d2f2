// Package apply runs clusters against their clouds: it reads, plans, and writes until nothing is left. It decides
// order, concurrency and when to read again, and never what changes.
package apply

import (
	"context"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Outcome is what became of a change.
type Outcome string

// The outcomes.
const (
	NotDone Outcome = "not-done"
	Done    Outcome = "done"
	// Unknown means that the write was sent and no clear answer came.
	Unknown Outcome = "unknown"
)

// Job is one cluster's way through a run.
type Job struct {
	Cluster *spec.Cluster
	Options spec.Options

	// These come from the latest read.
	Identity cloud.Identity
	Layout   spec.Layout
	Plan     plan.Plan
	Refusals []policy.Refusal
	// Err ends the job, and no other.
	Err error

	// Changes holds every change that a plan of this run has had, in order.
	Changes []plan.Change
	// Outcomes holds what became of them, by signature. It is nil until Apply has taken up the job.
	Outcomes map[string]Outcome

	// sent holds the changes that the cloud may have carried out.
	sent []plan.Change
	// tries counts the rounds in a row that got nowhere, and retry holds why the last did not.
	tries int
	retry error
}

// Runnable reports whether the job has changes and nothing stands in their way.
func (j *Job) Runnable() bool { return j.Err == nil && len(j.Refusals) == 0 && !j.Plan.Empty() }

// Journal keeps what undo needs.
type Journal interface {
	// Record replaces what is kept for each job with the changes that may happen or have happened.
	Record(changes map[*Job][]plan.Change) error
}

// Runner holds what the jobs of a run share.
type Runner struct {
	Connect   func(context.Context, cloud.Account) (cloud.Driver, error)
	Overrides policy.Overrides
	// Remove names foreign rules to remove.
	Remove []string
	// Writing says that Apply may follow Survey. Unguarded turns all guards off, for undo.
	Writing, Unguarded bool
	// Inspecting surveys for a reader, not for a write: it takes specs with invalid entries, reads every listed
	// source and asks for no quota.
	Inspecting bool

	// Journal may be nil.
	Journal Journal
	// Confirm is asked before a change that no earlier plan had. It may be nil, and is called by one goroutine at a time.
	Confirm func(*Job, []plan.Change) bool
	// Progress is told how many changes have just been made. It may be nil, and must be safe for concurrent use.
	Progress func(done int)

	accounts []*account
	// mu serialises Confirm and Journal.
	mu sync.Mutex
}

// account is the jobs that share a login.
type account struct {
	driver cloud.Driver
	jobs   []*Job
}
