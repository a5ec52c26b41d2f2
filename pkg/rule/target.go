package rule

import (
	"encoding/json"
)

// TargetKind is what messages and stored formats call a kind of firewall. The packages under pkg/firewall declare
// the kinds that only one cloud has. Code asks a target's Traits what it can do, and never switches on its kind.
type TargetKind string

// SecurityGroup is the usual kind: it is written rule by rule, and any rule admits.
const SecurityGroup TargetKind = "group"

// Traits say how a target differs from a security group.
type Traits struct {
	// WrittenWhole means that one call replaces all of the target's rules.
	WrittenWhole bool
	// FirstMatch means that rules have priorities and may deny.
	FirstMatch bool
	// EmptyIsOpen means that a target with no rules admits everyone.
	EmptyIsOpen bool
}

// Ref names a target.
type Ref struct {
	Kind TargetKind `json:"kind"`
	Name string     `json:"name,omitzero"`
	// ID is empty until the target exists.
	ID string `json:"id,omitzero"`
	// Parent is what holds the target, such as a resource group or a load balancer.
	Parent string `json:"parent,omitzero"`
}

// Lookup returns what two refs share if they look for the same name.
func (r Ref) Lookup() Ref {
	r.ID = ""
	return r
}

// Place returns what two refs of one account share if they are the same target, whether or not it exists yet.
func (r Ref) Place() Ref {
	if r.ID != "" {
		return Ref{Kind: r.Kind, ID: r.ID}
	}
	return r
}

// GroupRef returns the ref of a security group.
func GroupRef(name string) Ref { return Ref{Kind: SecurityGroup, Name: name} }

// Target is something that holds rules.
type Target struct {
	Ref
	Traits
	Rules []Rule
	// Version changes whenever the target does: an ETag or a revision number.
	Version     string
	Description string
	// Created is a time stamp whose text sorts by age.
	Created string
	Tags    map[string]string
	// Network is the network that the target belongs to, where it belongs to one.
	Network string
	// Provider names what puts the rules in force, where a cloud offers a choice.
	Provider string
	// Port is set on a target that filters a single TCP port.
	Port int
	// Hosts holds addresses that the hosts behind the target may have, beyond the private ranges.
	Hosts Set
	// NotInForce says why the rules may not be filtering traffic, if that is so.
	NotInForce string
	// OverriddenBy holds the IDs of groups that filter the traffic in place of the target's own rules.
	OverriddenBy []string
	// Lists holds the addresses of listed sources by ID, where they have been read.
	Lists map[string]Set
	// Raw is the cloud's own copy of a target that is written whole.
	Raw json.RawMessage

	// Budget, if set, bounds the work of Admit and Split, for this target and its copies.
	Budget *Budget

	index *portIndex
}

// With returns a copy of the target that holds other rules.
func (t *Target) With(rules []Rule) *Target {
	changed := *t
	changed.Rules, changed.index = rules, nil
	return &changed
}

// AsSource returns the source that stands for the group's members.
func (t *Target) AsSource(family Family) Source {
	return Source{Kind: Group, Name: t.Name, ID: t.ID, Family: family}
}
