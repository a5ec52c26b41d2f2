package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/bucket/remote"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/source/store"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// comparePatience bounds the comparison with a state store. One that is down must not hold a sync up.
const comparePatience = 3 * time.Second

// CompareWithStore compares specs from files with their copies in the user's state store, in the background. The
// installer reads the store, so its next run would revert a sync from a file that says something else.
//
// It returns a function that waits for the warnings.
func CompareWithStore(ctx context.Context, readings []spec.Reading, options remote.Options) func() []string {
	var clusters []*spec.Cluster
	for _, r := range readings {
		if r.Err == nil && r.Cluster.Object.Place == document.File && store.Holds(r.Cluster.Object) {
			clusters = append(clusters, r.Cluster)
		}
	}
	url, err := store.Configured()
	if err != nil && clusters != nil {
		return func() []string { return notCompared("KOPS_STATE_STORE", err) }
	}
	if _, inKubernetes := store.InKubernetes(url); url == "" || inKubernetes || clusters == nil {
		return func() []string { return nil }
	}

	remote.AskForCode(ctx, url, options) // The time that someone takes to type must not count.
	ctx, cancel := context.WithTimeout(ctx, comparePatience)
	done := make(chan []string, 1)
	go func() { done <- compare(ctx, url, clusters, options) }()
	return sync.OnceValue(func() []string {
		defer cancel()
		select {
		case warnings := <-done:
			return warnings
		case <-ctx.Done():
		}
		if len(done) > 0 { // Both were ready.
			return <-done
		}
		return notCompared(url, ctx.Err())
	})
}

func notCompared(url string, err error) []string {
	return []string{fmt.Sprintf("the specs were not compared with state store %s, whose lists the installer will apply: %v", url, err)}
}

func compare(ctx context.Context, url string, clusters []*spec.Cluster, options remote.Options) []string {
	const maxReads = 32
	s, err := store.Open(ctx, url, options)
	if err != nil {
		return notCompared(url, err)
	}
	warnings := make([]string, len(clusters))
	var g errgroup.Group
	g.SetLimit(maxReads)
	for i, c := range clusters {
		g.Go(func() error {
			o, err := s.Config(ctx, c.Name)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil {
				return err
			}
			stored := kinds.Read([]*document.Object{o})[0]
			if lists := differingLists(c, stored.Cluster); stored.Err == nil && lists != nil {
				warnings[i] = fmt.Sprintf("%s: the state store (%s) has another %s, so the next %s update will revert this sync; update the store too",
					c.Name, o.Location, strings.Join(lists, " and "), c.Product)
			}
			return stored.Err
		})
	}
	err = g.Wait()
	warnings = slices.DeleteFunc(warnings, func(text string) bool { return text == "" })
	if err != nil {
		warnings = append(warnings, notCompared(url, err)...)
	}
	return warnings
}

// differingLists names the parts of their firewalls in which two copies of a spec differ.
func differingLists(a, b *spec.Cluster) []string {
	var names []string
	for i := range min(len(a.Intent), len(b.Intent)) {
		one, other := rule.Expand(a.Intent[i].Desired), rule.Expand(b.Intent[i].Desired)
		if !maps.EqualFunc(rule.ByKey(one), rule.ByKey(other), (*rule.Rule).Same) {
			names = append(names, a.Intent[i].Target.Name)
		}
	}
	return names
}
