package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/journal"
)

// recorder keeps the record of one pass. It is safe for concurrent use.
type recorder struct {
	pass *pass

	mu sync.Mutex
	// run is nil until there is something to record.
	run     *journal.Run
	entries map[*job]*journal.Entry
	// location is empty until the run has been saved.
	location string
}

// announce records what jobs are about to write, so that even a run that is killed is on record and can be undone.
func (r *recorder) announce(ctx context.Context, a *account, jobs []*job) error {
	caller := a.driver.Caller(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range jobs {
		e := r.entry(j)
		e.Caller = caller
		e.SetChanges(j.first, slices.Concat(j.sent, j.next.Changes()))
	}
	receipt, err := r.pass.Journal.Save(ctx, r.snapshot())
	r.location = cmp.Or(receipt.Location, r.location)
	return err
}

func (r *recorder) entry(j *job) *journal.Entry {
	if r.run == nil {
		r.run = journal.NewRun(r.pass.work.command(), r.pass.options.Author, r.pass.Now())
		r.entries = map[*job]*journal.Entry{}
	}
	if r.entries[j] == nil {
		r.entries[j] = &journal.Entry{
			Alias:     j.task.alias,
			Name:      j.task.ref.Name,
			Namespace: j.task.ref.Namespace,
			Product:   j.task.ref.Product,
			Account:   j.task.account,
			Identity:  j.identity,
			Undoes:    j.task.undoes,
		}
	}
	r.entries[j].SpecDigest = j.task.digest
	return r.entries[j]
}

// snapshot returns a copy of the run as it stands. A store that has been given up on may still be writing the last one.
func (r *recorder) snapshot() *journal.Run {
	run := *r.run
	for _, j := range r.pass.jobs {
		if e := r.entries[j]; e != nil {
			run.Clusters = append(run.Clusters, new(*e))
		}
	}
	return &run
}

// close records how each cluster ended, and takes out what was never sent. A reversal that found nothing to change
// is recorded too, so that it is not tried again.
func (r *recorder) close(ctx context.Context, run *Run) {
	if r.run != nil && r.location == "" {
		return // The record could not be saved, so nothing was written.
	}
	for i, j := range r.pass.jobs {
		if r.entries[j] == nil && (j.task.undoes == nil || !j.matches()) {
			continue
		}
		e := r.entry(j)
		e.SetChanges(j.first, j.sent)
		e.State = string(run.Results[i].State)
		e.Complete = j.matches()
	}
	if r.run == nil {
		return
	}
	r.run.Ended = true
	record := r.snapshot()
	receipt, err := r.pass.Journal.Save(ctx, record)
	// If that failed, what was saved before stays, as it would after a kill.
	run.Warnings = append(run.Warnings, err, receipt.Warning)
	if record.Wrote() {
		run.Record = record
		run.Location = cmp.Or(receipt.Location, r.location)
	}
}
