package rule

import (
	"encoding/json"
	"strings"
)

// TargetKind is a kind of firewall.
type TargetKind string

// The kinds of firewall.
const (
	SecurityGroup TargetKind = "group"    // Neutron or EC2: written rule by rule; any rule admits
	Listener      TargetKind = "listener" // Octavia: written whole; empty means open
	NSG           TargetKind = "nsg"      // Azure: written whole; the first match decides
)

// WrittenWhole reports whether one call replaces all of the target's rules.
func (k TargetKind) WrittenWhole() bool { return k != SecurityGroup }

// FirstMatch reports whether rules have priorities and may deny.
func (k TargetKind) FirstMatch() bool { return k == NSG }

// EmptyIsOpen reports whether a target with no rules admits everyone.
func (k TargetKind) EmptyIsOpen() bool { return k == Listener }

// Ref names a target.
type Ref struct {
	Kind TargetKind `json:"kind"`
	Name string     `json:"name,omitzero"`
	// ID is empty until the target exists.
	ID string `json:"id,omitzero"`
	// Parent is an NSG's resource group, or the name of a listener's load balancer.
	Parent string `json:"parent,omitzero"`
}

// Lookup returns what two refs share if they look for the same name.
func (r Ref) Lookup() Ref {
	if r.Kind == NSG { // Azure names ignore case
		return Ref{Kind: NSG, Name: strings.ToLower(r.Name), Parent: strings.ToLower(r.Parent)}
	}
	return Ref{Kind: r.Kind, Name: r.Name}
}

// Target is something that holds rules.
type Target struct {
	Ref
	Rules []Rule
	// Version changes whenever the target does: an ETag or a revision number.
	Version     string
	Description string
	// Created is a time stamp whose text sorts by age.
	Created string
	Tags    map[string]string
	// Network is an EC2 group's VPC.
	Network string
	// Provider is the driver of a listener's load balancer.
	Provider string
	// Port is a listener's port.
	Port int
	// Lists holds the addresses of listed sources by ID, where they have been read.
	Lists map[string]Set
	// Raw is the cloud's own copy of a target that is written whole.
	Raw json.RawMessage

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

// OpenEgress returns the two rules that Neutron gives every new group.
func OpenEgress() []Rule {
	var rules []Rule
	for _, family := range Families {
		r := Allow(Traffic{AnyProtocol, AllPorts}, From(family.Everywhere()))
		r.Egress, r.Spelling.NoSource = true, true
		rules = append(rules, r)
	}
	return rules
}
