package journal

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Filter says which runs to show. The zero value shows all.
type Filter struct {
	Name, Namespace string
	Since           time.Time
	// Addresses keeps the clusters in which a rule that covers some of them changed.
	Addresses []netip.Prefix
}

// History returns the runs that pass a filter, newest first, each with only the clusters that do. With an error it
// still returns what could be read.
func History(ctx context.Context, store Store, filter Filter) ([]*Run, error) {
	choice := Choice{Name: filter.Name, Namespace: filter.Namespace}
	addresses := rule.SetOf(filter.Addresses...)
	var runs []*Run
	var errs []error
	for run, err := range store.Runs(ctx, filter.Since) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		run.Clusters = slices.DeleteFunc(run.Clusters, func(e *Entry) bool {
			return !choice.takes(e) || !addresses.Empty() && !e.touches(addresses)
		})
		if len(run.Clusters) > 0 {
			runs = append(runs, run)
		}
	}
	return runs, errors.Join(errs...)
}

func (e *Entry) touches(addresses rule.Set) bool {
	covers := func(r *rule.Rule) bool {
		return r != nil && !r.Egress &&
			slices.ContainsFunc(r.Sources, func(s rule.Source) bool { return s.Addresses().Overlaps(addresses) })
	}
	for _, c := range e.Changes() {
		if covers(c.Before) || covers(c.After) {
			return true
		}
	}
	return false
}
