// Package openstack reads and writes Neutron's security groups and Octavia's listeners.
package openstack

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/neutron"
	"secgroups.dev/kubectl-secgroups/pkg/firewall/octavia"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const (
	// maxReads bounds the reads in flight.
	maxReads = 8
	// maxQuery keeps a URL under the 8 KiB that web servers accept.
	maxQuery = 7000
	// maxBulk bounds the rules of one create, which Neutron makes in one transaction.
	maxBulk = 500
)

// Driver implements cloud.Driver for one project.
type Driver struct {
	identity cloud.Identity
	neutron  *service
	// octavia is nil if the cloud has none.
	octavia *balancers

	caller string

	// quota waits for the read of the quota that is under way or done. It is nil if there is none that still holds.
	quota   func() quotaDetails
	quotaMu sync.Mutex
}

// Connect logs in, and returns the driver for the project.
func Connect(ctx context.Context, c Credentials, timeout time.Duration) (*Driver, error) {
	s, err := Login(ctx, c, timeout)
	if err != nil {
		return nil, err
	}
	network, err := s.service("network")
	if err != nil {
		return nil, err
	}
	d := &Driver{identity: s.identity, caller: s.user, neutron: network}
	if service, err := s.service("load-balancer"); err == nil {
		d.octavia = &balancers{service: service, project: s.identity.ID}
	} else if !errors.Is(err, errNoEndpoint) {
		return nil, err
	}
	return d, nil
}

// Read implements cloud.Driver. All its calls run side by side, so it takes one round trip.
func (d *Driver) Read(ctx context.Context, q cloud.Query) (*cloud.Snapshot, error) {
	listeners := q.Names(octavia.Kind)
	if q.BeforeWriting {
		d.forgetQuota()
	}
	if q.BeforeWriting && len(listeners) == 0 {
		// Fetched now, the quota costs no time. Behind a load balancer most syncs add no group rule, and never need it.
		d.startQuota(ctx)
	}

	snapshot := cloud.NewSnapshot(d.identity)
	snapshot.NewGroupRules = neutron.OpenEgress()
	var mu sync.Mutex
	var targets []*rule.Target
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxReads)
	// read runs a call, and then, under the lock, what the call returned for storing its result.
	read := func(call func() (store func(), err error)) {
		g.Go(func() error {
			store, err := call()
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				store()
			}
			return err
		})
	}
	if len(listeners) > 0 && d.octavia != nil {
		read(func() (func(), error) {
			found := d.octavia.read(ctx, q)
			return func() {
				targets = append(targets, found.listeners...)
				snapshot.Versions[octavia.Kind] = found.version
				maps.Copy(snapshot.Unreadable, found.unreadable)
			}, nil
		})
	}
	for _, filter := range slices.Concat(filters("name", q.Names(rule.SecurityGroup)), filters("id", q.UnnamedIDs()), filters("description", q.Described)) {
		read(func() (func(), error) {
			groups, err := d.readGroups(ctx, filter)
			return func() { targets = append(targets, groups...) }, err
		})
	}
	for _, id := range distinct(q.UsersOf) {
		for _, users := range []func(context.Context, string) ([]cloud.User, error){d.portsUsing, d.rulesUsing, d.projectsUsing} {
			read(func() (func(), error) {
				found, err := users(ctx, id)
				return func() { snapshot.Users[id] = append(snapshot.Users[id], found...) }, err
			})
		}
	}
	for _, source := range q.Lists {
		read(func() (func(), error) {
			addresses, err := d.addressGroup(ctx, source)
			return func() { snapshot.Lists[source.ID] = rule.Union(snapshot.Lists[source.ID], addresses) }, err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	snapshot.Add(targets...)
	return snapshot, nil
}

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

// filters spreads the values of one filter over as few queries as fit in a URL.
func filters(key string, values []string) []url.Values {
	var all []url.Values
	size := maxQuery
	for _, value := range distinct(values) {
		length := len(key) + len(url.QueryEscape(value)) + len("&=")
		if size += length; size > maxQuery {
			all, size = append(all, url.Values{}), length
		}
		all[len(all)-1].Add(key, value)
	}
	return all
}

// Batches implements cloud.Driver. Neutron creates rules in bulk and deletes them one by one.
func (*Driver) Batches(step plan.Step) []plan.Step {
	size := cmp.Or(map[plan.Op]int{plan.OpAddRules: maxBulk, plan.OpRemoveRules: 1}[step.Op], len(step.Changes))
	var batches []plan.Step
	for changes := range slices.Chunk(step.Changes, size) {
		batches = append(batches, step.With(changes))
	}
	return batches
}

// Write implements cloud.Driver.
func (d *Driver) Write(ctx context.Context, batch plan.Step) error {
	if batch.Op != plan.OpReplaceRules {
		defer d.forgetQuota()
	}
	switch batch.Op {
	case plan.OpCreateGroup:
		return d.createGroup(ctx, batch.Target.Name, batch.Changes[0].Description)
	case plan.OpDescribeGroup:
		return d.describeGroup(ctx, batch.Target, batch.Changes[0].Description)
	case plan.OpAddRules:
		return d.addRules(ctx, batch)
	case plan.OpReplaceRules:
		return d.octavia.write(ctx, batch.Target, batch.Rules)
	case plan.OpRemoveRules:
		return d.remove(ctx, rulesPath, batch.Changes[0].Before.ID)
	case plan.OpDeleteGroup:
		return d.remove(ctx, groupsPath, batch.Target.ID)
	}
	return cloud.ErrUnsupported
}

// Caller implements cloud.Driver.
func (d *Driver) Caller(context.Context) string { return d.caller }
