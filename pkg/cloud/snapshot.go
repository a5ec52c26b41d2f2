package cloud

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
	// Lists asks for the addresses of listed sources.
	Lists []rule.Source
	// Writing hints that Quotas may be called next.
	Writing bool
}

// Empty reports whether the query asks for nothing.
func (q *Query) Empty() bool { return len(q.Targets)+len(q.Described)+len(q.UsersOf)+len(q.Lists) == 0 }

// Add makes the query ask for what o does too.
func (q *Query) Add(o Query) {
	q.Targets = append(q.Targets, o.Targets...)
	q.Described = append(q.Described, o.Described...)
	q.UsersOf = append(q.UsersOf, o.UsersOf...)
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

// Balancing is what an OpenStack's load balancer service can do.
type Balancing int

// The levels of load balancing.
const (
	NoBalancing Balancing = iota // no service, or it was not asked
	OldOctavia                   // no allowed_cidrs
	Octavia212                   // allowed_cidrs, which CAPO uses and kOps does not
	NewOctavia
)

// User is something that uses a group: a port, or a rule of another group.
type User struct {
	// Port is the ID of a port.
	Port string
	// Rule is the ID of a rule in the group whose ID is Group.
	Rule, Group string
}

func (u User) String() string {
	if u.Port != "" {
		return "port " + u.Port
	}
	return fmt.Sprintf("rule %s of group %s", u.Rule, u.Group)
}

// Snapshot is the cloud's answer to a query.
type Snapshot struct {
	Identity  Identity
	Balancing Balancing
	// Users holds an entry for each group ID that the query asked about.
	Users map[string][]User
	Lists map[string]rule.Set
	// Unreadable holds the targets that could not be read although the others could, by Ref.Lookup.
	Unreadable map[rule.Ref]error

	byName      map[rule.Ref][]*rule.Target
	byID        map[string]*rule.Target
	byDescribed map[string][]*rule.Target
}

// NewSnapshot returns a snapshot that holds the targets.
func NewSnapshot(identity Identity, targets ...*rule.Target) *Snapshot {
	s := &Snapshot{Identity: identity, Users: map[string][]User{}, Lists: map[string]rule.Set{},
		Unreadable: map[rule.Ref]error{}, byName: map[rule.Ref][]*rule.Target{}, byID: map[string]*rule.Target{},
		byDescribed: map[string][]*rule.Target{}}
	s.Add(targets...)
	return s
}

// Add puts targets in the snapshot, unless it has them, and names the groups that their rules refer to.
func (s *Snapshot) Add(targets ...*rule.Target) {
	targets = slices.SortedFunc(slices.Values(targets), func(a, b *rule.Target) int { return strings.Compare(a.ID, b.ID) })
	for _, t := range targets {
		if s.byID[t.ID] == nil {
			t.Lists = s.Lists
			s.byID[t.ID] = t
			s.byName[t.Lookup()] = append(s.byName[t.Lookup()], t)
			s.byDescribed[t.Description] = append(s.byDescribed[t.Description], t)
		}
	}
	for _, t := range targets {
		for i := range t.Rules {
			for j, source := range t.Rules[i].Sources {
				if group := s.byID[source.ID]; group != nil && source.Kind == rule.Group {
					t.Rules[i].Sources[j].Name = group.Name
				}
			}
		}
	}
}

// Merge adds the answer to a follow-up query.
func (s *Snapshot) Merge(o *Snapshot) {
	s.Add(slices.Collect(maps.Values(o.byID))...)
	s.Balancing = max(s.Balancing, o.Balancing)
	maps.Copy(s.Users, o.Users)
	maps.Copy(s.Lists, o.Lists)
	maps.Copy(s.Unreadable, o.Unreadable)
}

// ByID returns the target with that ID, or nil.
func (s *Snapshot) ByID(id string) *rule.Target { return s.byID[id] }

// Named returns the targets that have the ref's name, in order of ID.
func (s *Snapshot) Named(ref rule.Ref) []*rule.Target { return slices.Clone(s.byName[ref.Lookup()]) }

// Described returns the groups that have exactly this description, in order of ID.
func (s *Snapshot) Described(description string) []*rule.Target { return s.byDescribed[description] }

// Find returns the one target that has the ref's name, or nil.
func (s *Snapshot) Find(ref rule.Ref) (*rule.Target, error) {
	if err := s.Unreadable[ref.Lookup()]; err != nil {
		return nil, err
	}
	return Only(s.Named(ref))
}

// Only returns the one target of a name, or nil. Several are an error: we could not tell which guards the cluster.
func Only(targets []*rule.Target) (*rule.Target, error) {
	switch len(targets) {
	case 0:
		return nil, nil
	case 1:
		return targets[0], nil
	}
	ids := make([]string, len(targets))
	for i, t := range targets {
		ids[i] = t.ID
	}
	return nil, fmt.Errorf("%d %ss are named %q (%s); delete or rename the ones that the cluster does not use",
		len(targets), targets[0].Kind, targets[0].Name, strings.Join(ids, ", "))
}
