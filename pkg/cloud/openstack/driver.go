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
	if q.Fresh {
		d.forgetQuota()
	}
	if q.BeforeWriting {
		// Fetched now, the quota costs no round trip, and a run that adds no rule does not wait for it.
		d.startQuota(ctx)
	}

	s := cloud.NewSnapshot(d.identity)
	s.NewGroupRules = neutron.OpenEgress()
	var targets, attached []*rule.Target
	g, ctx := cloud.NewGatherer(ctx, maxReads)
	if len(listeners) > 0 && d.octavia != nil {
		cloud.Require(g, func() (octaviaAnswer, error) { return d.octavia.read(ctx, q), nil }, func(found octaviaAnswer) {
			targets = append(targets, found.listeners...)
			s.Versions[octavia.Kind] = found.version
			maps.Copy(s.Unreadable, found.unreadable)
			maps.Copy(s.Beside, found.beside)
		})
	}
	for _, filter := range slices.Concat(filters("name", q.Names(rule.SecurityGroup)), filters("id", q.UnnamedIDs()), filters("description", q.Described)) {
		cloud.Require(g, func() ([]*rule.Target, error) { return d.readGroups(ctx, filter) }, func(groups []*rule.Target) {
			targets = append(targets, groups...)
		})
	}
	for _, filter := range filters("id", q.Attached) {
		cloud.Try(g, func() ([]*rule.Target, error) { return d.readGroups(ctx, filter) }, func(groups []*rule.Target, err error) {
			attached = append(attached, groups...)
			for _, id := range filter["id"] {
				s.Unread[id] = cloud.Needs("the Neutron policy get_security_group", err)
			}
		})
	}
	d.gatherHosts(ctx, g, q, s)
	var untagged []*cloud.Door
	var errUntagged error
	cloud.Try(g, func() ([]*cloud.Door, error) { return d.untaggedHosts(ctx, q.HostValues(cloud.ByTag)) }, func(hosts []*cloud.Door, err error) {
		untagged, errUntagged = hosts, err
	})
	for _, id := range distinct(q.UsersOf) {
		for _, users := range []func(context.Context, string) ([]cloud.User, error){d.portsUsing, d.rulesUsing, d.projectsUsing} {
			cloud.Require(g, func() ([]cloud.User, error) { return users(ctx, id) }, func(found []cloud.User) {
				s.Users[id] = append(s.Users[id], found...)
			})
		}
	}
	for _, source := range q.Lists {
		cloud.Try(g, func() (rule.Set, error) { return d.addressGroup(ctx, source) }, func(addresses rule.Set, err error) {
			s.Lists[source.ID] = rule.Union(s.Lists[source.ID], addresses)
			s.Unread[source.ID] = cmp.Or(s.Unread[source.ID], cloud.Needs("the Neutron policy get_address_group", err))
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if errUntagged == nil {
		setCarriers(s, q, untagged, targets)
	}
	s.Add(targets...)
	s.AddAttached(attached...)
	return s, nil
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
	size := cmp.Or(map[plan.Op]int{plan.OpAddRules: maxBulk, plan.OpDescribeRules: 1, plan.OpRemoveRules: 1}[step.Op], len(step.Changes))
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
	case plan.OpDescribeRules:
		return d.describeRule(ctx, batch.Target, batch.Changes[0])
	case plan.OpReplaceRules:
		return d.octavia.write(ctx, batch.Target, batch.Rules)
	case plan.OpRemoveRules:
		return d.removeRule(ctx, batch.Target, batch.Changes[0].Before.ID)
	case plan.OpDeleteGroup:
		return d.remove(ctx, groupsPath, batch.Target.ID)
	}
	return cloud.ErrUnsupported
}

// Caller implements cloud.Driver.
func (d *Driver) Caller(context.Context) string { return d.caller }
