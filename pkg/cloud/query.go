package cloud

import (
	"maps"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Query says what to read.
type Query struct {
	// Targets are looked up by name, or by ID if they have no name. One that does not exist is no error.
	Targets []rule.Ref
	// Described asks for the groups that have exactly these descriptions.
	Described []string
	// UsersOf asks what uses the groups with these IDs.
	UsersOf []string

	// The rest only informs. If some of it cannot be read, the snapshot says so, and holds everything else.

	Hosts []HostFilter
	// Balancers asks for the load balancers that carry groups, or could.
	Balancers bool
	// Attached asks for groups that are not the installer's, by ID.
	Attached []string
	// Networks asks for networks, by the cloud's own path.
	Networks []string
	// Lists asks for the addresses of listed sources.
	Lists []rule.Source

	// Fresh makes the driver forget what it has cached.
	Fresh bool
	// BeforeWriting says that a write may follow. The driver starts to fetch what Quotas and Caller need.
	BeforeWriting bool
}

// Empty reports whether the query asks for nothing.
func (q *Query) Empty() bool {
	asked := len(q.Targets) + len(q.Described) + len(q.UsersOf) + len(q.Hosts) + len(q.Attached) + len(q.Networks) + len(q.Lists)
	return asked == 0 && !q.Balancers
}

// Asked remembers what has been asked for, so that a follow-up repeats nothing.
type Asked struct {
	targets            map[rule.Ref]bool
	described, usersOf map[string]bool
	attached, networks map[string]bool
	hosts              map[HostFilter]bool
	balancers          bool
	lists              map[rule.Source]bool
}

// New returns the part of a query that has not been asked before, and remembers it.
func (a *Asked) New(q Query) Query {
	q.Targets = unseen(q.Targets, &a.targets)
	q.Described = unseen(q.Described, &a.described)
	q.UsersOf = unseen(q.UsersOf, &a.usersOf)
	q.Hosts = unseen(q.Hosts, &a.hosts)
	q.Balancers = q.Balancers && !a.balancers
	a.balancers = a.balancers || q.Balancers
	q.Attached = unseen(q.Attached, &a.attached)
	q.Networks = unseen(q.Networks, &a.networks)
	q.Lists = unseen(q.Lists, &a.lists)
	return q
}

func unseen[T comparable](items []T, seen *map[T]bool) []T {
	if *seen == nil {
		*seen = map[T]bool{}
	}
	var fresh []T
	for _, item := range items {
		if !(*seen)[item] {
			(*seen)[item] = true
			fresh = append(fresh, item)
		}
	}
	return fresh
}

// Add makes the query ask for what o does too.
func (q *Query) Add(o Query) {
	q.Targets = append(q.Targets, o.Targets...)
	q.Described = append(q.Described, o.Described...)
	q.UsersOf = append(q.UsersOf, o.UsersOf...)
	q.Hosts = append(q.Hosts, o.Hosts...)
	q.Balancers = q.Balancers || o.Balancers
	q.Attached = append(q.Attached, o.Attached...)
	q.Networks = append(q.Networks, o.Networks...)
	q.Lists = append(q.Lists, o.Lists...)
}

// Values returns a field of the targets of one kind, sorted, without blanks and repeats.
func (q *Query) Values(kind rule.TargetKind, field func(rule.Ref) string) []string {
	values := map[string]bool{}
	for _, ref := range q.Targets {
		if ref.Kind == kind && field(ref) != "" {
			values[field(ref)] = true
		}
	}
	return slices.Sorted(maps.Keys(values))
}

// Names returns the names of the targets of one kind.
func (q *Query) Names(kind rule.TargetKind) []string {
	return q.Values(kind, func(ref rule.Ref) string { return ref.Name })
}

// UnnamedIDs returns the IDs of the groups that are asked for by ID alone.
func (q *Query) UnnamedIDs() []string {
	return q.Values(rule.SecurityGroup, func(ref rule.Ref) string {
		if ref.Name != "" {
			return ""
		}
		return ref.ID
	})
}
