package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Door is a host or a load balancer, with every group that it carries.
type Door struct {
	// Kind is the cloud's word for it, such as "instance".
	Kind        string
	ID, Name    string
	Description string
	Tags        map[string]string
	// Network is the ID of the network that it is in, if the cloud says.
	Network string
	// Groups holds IDs, and GroupNames their names if the cloud gives them.
	Groups, GroupNames []string
	// Unfiltered means that it admits everyone, whatever groups exist.
	Unfiltered bool
	// Public holds a host's own public addresses, if the cloud says.
	Public rule.Set
}

func (d *Door) String() string { return strings.TrimSpace(d.Kind + " " + cmp.Or(d.Name, d.ID)) }

// Carries reports whether the door has a group, which may be nil.
func (d *Door) Carries(group *rule.Target) bool {
	return group != nil && slices.Contains(d.Groups, group.ID)
}

// HostField is something that hosts can be found by.
type HostField int

// The fields.
const (
	// ByTag takes a value like "key=value".
	ByTag HostField = iota
	ByGroup
	ByGroupName
	ByDescription
)

// HostFilter asks for the hosts that have a value in a field.
type HostFilter struct {
	By    HostField
	Value string
}

// HostValues returns the values by which the query asks for hosts in one field.
func (q *Query) HostValues(by HostField) []string {
	var values []string
	for _, filter := range q.Hosts {
		if filter.By == by {
			values = append(values, filter.Value)
		}
	}
	return values
}

func (d *Door) values(by HostField) []string {
	switch by {
	case ByGroup:
		return d.Groups
	case ByGroupName:
		return d.GroupNames
	case ByDescription:
		return []string{d.Description}
	case ByTag:
	}
	var tags []string
	for key, value := range d.Tags {
		tags = append(tags, key+"="+value)
	}
	return tags
}

// doorAnswer is what a cloud said about some doors. Failing to read them fails no other read.
type doorAnswer struct {
	doors []*Door
	err   error
}

var errNotAsked = errors.New("they were not read")

// SetHosts stores the answer to a call that asked for several values at once. It sorts the hosts out itself, since a
// cloud may ignore a filter that it does not know.
func (s *Snapshot) SetHosts(by HostField, values []string, hosts []*Door, err error) {
	slices.SortFunc(hosts, func(a, b *Door) int { return cmp.Compare(a.ID, b.ID) })
	found := map[string][]*Door{}
	for _, host := range hosts {
		for _, value := range host.values(by) {
			found[value] = append(found[value], host)
		}
	}
	for _, value := range values {
		s.hosts[HostFilter{by, value}] = doorAnswer{found[value], err}
	}
}

// HasHosts reports whether the snapshot holds the answer for a filter.
func (s *Snapshot) HasHosts(filter HostFilter) bool {
	_, answered := s.hosts[filter]
	return answered
}

// Hosts returns the hosts that pass any of the filters, each once. With an error, some may be missing.
func (s *Snapshot) Hosts(filters ...HostFilter) ([]*Door, error) {
	var all []*Door
	var err error
	seen := map[string]bool{}
	for _, filter := range filters {
		answer, asked := s.hosts[filter]
		if !asked {
			answer.err = errNotAsked
		}
		err = cmp.Or(err, answer.err)
		for _, host := range answer.doors {
			if !seen[host.ID] {
				seen[host.ID] = true
				all = append(all, host)
			}
		}
	}
	return all, err
}

// SetBalancers stores the account's load balancers.
func (s *Snapshot) SetBalancers(balancers []*Door, err error) {
	slices.SortFunc(balancers, func(a, b *Door) int { return cmp.Compare(a.ID, b.ID) })
	s.balancers = &doorAnswer{balancers, err}
}

// Balancers returns the load balancers that pass a test. With an error, some may be missing.
func (s *Snapshot) Balancers(keep func(*Door) bool) ([]*Door, error) {
	if s.balancers == nil {
		return nil, errNotAsked
	}
	return slices.DeleteFunc(slices.Clone(s.balancers.doors), func(d *Door) bool { return !keep(d) }), s.balancers.err
}

// Network is a network that a cluster is in.
type Network struct {
	Tags      map[string]string
	Addresses rule.Set
}

// Needs adds to the error of a read what permission the read takes. It returns nil for no error.
func Needs(permission string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (the read needs %s)", err, permission)
}
