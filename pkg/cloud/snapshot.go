package cloud

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// User is something that uses a group: a port, a rule of another group, or a project that the group is shared with.
type User struct {
	// Port is the ID of a port.
	Port string
	// Rule is the ID of a rule in the group whose ID is Group.
	Rule, Group string
	// Stranger describes someone whose use of the group we cannot see, such as another project.
	Stranger string
}

func (u User) String() string {
	switch {
	case u.Stranger != "":
		return u.Stranger
	case u.Port != "":
		return "port " + u.Port
	}
	return fmt.Sprintf("rule %s of group %s", u.Rule, u.Group)
}

// Snapshot is the cloud's answer to a query.
type Snapshot struct {
	Identity Identity
	// Versions holds, for a kind of target whose abilities depend on it, the version of the service that has it.
	Versions map[rule.TargetKind]int
	// ParentNoun is what the cloud calls a target's parent, if a message has to name it for the target to be found.
	ParentNoun string
	// NewGroupRules holds the rules that the cloud gives a group when it is created.
	NewGroupRules []rule.Rule
	// Users holds an entry for each group ID that the query asked about.
	Users map[string][]User
	Lists map[string]rule.Set
	// Beside holds, by a target's ID, the other targets of its parent: the rest of a load balancer's listeners.
	Beside map[string][]*rule.Target
	// Networks holds the networks that exist, by their path.
	Networks map[string]*Network
	// Unread holds why attached groups, networks and lists could not be read, by their ID or path.
	Unread map[string]error
	// Unreadable holds the targets that could not be read although the others could, by Ref.Lookup.
	Unreadable map[rule.Ref]error

	hosts       map[HostFilter]doorAnswer
	balancers   *doorAnswer
	byName      map[rule.Ref][]*rule.Target
	byID        map[string]*rule.Target
	named       map[*rule.Target]bool
	byDescribed map[string][]*rule.Target
}

// NewSnapshot returns a snapshot that holds the targets.
func NewSnapshot(identity Identity, targets ...*rule.Target) *Snapshot {
	s := &Snapshot{
		Identity:    identity,
		Versions:    map[rule.TargetKind]int{},
		Users:       map[string][]User{},
		Lists:       map[string]rule.Set{},
		Unreadable:  map[rule.Ref]error{},
		byName:      map[rule.Ref][]*rule.Target{},
		byID:        map[string]*rule.Target{},
		named:       map[*rule.Target]bool{},
		Beside:      map[string][]*rule.Target{},
		Networks:    map[string]*Network{},
		Unread:      map[string]error{},
		hosts:       map[HostFilter]doorAnswer{},
		byDescribed: map[string][]*rule.Target{},
	}
	s.Add(targets...)
	return s
}

// Add puts targets in the snapshot, unless it has them.
func (s *Snapshot) Add(targets ...*rule.Target) {
	targets = slices.SortedFunc(slices.Values(targets), func(a, b *rule.Target) int { return strings.Compare(a.ID, b.ID) })
	s.AddAttached(targets...)
	for _, t := range targets {
		t = s.byID[t.ID]
		if !s.named[t] {
			s.named[t] = true
			s.byName[t.Lookup()] = append(s.byName[t.Lookup()], t)
			s.byDescribed[t.Description] = append(s.byDescribed[t.Description], t)
		}
	}
}

// AddAttached puts in groups that only their ID is to find: another project's may have the name of one of the cluster's.
// It names the groups that their rules refer to.
func (s *Snapshot) AddAttached(targets ...*rule.Target) {
	for _, t := range targets {
		if s.byID[t.ID] == nil {
			t.Lists = s.Lists
			s.byID[t.ID] = t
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

// Alias lets another spelling of a target's name find it, for a cloud whose names ignore case.
func (s *Snapshot) Alias(ref rule.Ref, t *rule.Target) { s.byName[ref.Lookup()] = []*rule.Target{t} }

// Merge adds the answer to a follow-up query.
func (s *Snapshot) Merge(o *Snapshot) {
	s.AddAttached(slices.Collect(maps.Values(o.byID))...)
	s.Add(slices.Collect(maps.Keys(o.named))...)
	maps.Copy(s.Versions, o.Versions)
	maps.Copy(s.Users, o.Users)
	maps.Copy(s.Lists, o.Lists)
	maps.Copy(s.Beside, o.Beside)
	maps.Copy(s.Networks, o.Networks)
	maps.Copy(s.Unread, o.Unread)
	maps.Copy(s.hosts, o.hosts)
	s.balancers = cmp.Or(o.balancers, s.balancers)
	maps.Copy(s.Unreadable, o.Unreadable)
}

// Unseen returns a query for the groups that doors carry and the snapshot lacks.
func (s *Snapshot) Unseen(doors []*Door) Query {
	var q Query
	for _, door := range doors {
		for _, id := range door.Groups {
			if s.byID[id] == nil {
				q.Attached = append(q.Attached, id)
			}
		}
	}
	return q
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
