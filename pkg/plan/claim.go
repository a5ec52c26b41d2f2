// Package plan is the only code that decides what changes. It turns claims into a plan, which is plain data.
// It knows no installer and calls no cloud.
package plan

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Claim is what a spec wants of one target.
type Claim struct {
	// Target is the live target. One with no ID is to be created, and holds the rules that it will start with.
	Target *rule.Target
	Scope  Scope
	// Desired rules are created if they are missing.
	Desired []rule.Rule
	// Reserved rules are the installer's to create. We only spare them.
	Reserved []rule.Rule
	// Watched holds the ports that guards and findings watch.
	Watched []Port
	// Inherited holds the watched ports of the other groups that hosts carry along with this one.
	Inherited []Port
	// ReadOnly marks a target that is not the installer's. It is judged, and never written.
	ReadOnly bool
	// Order lists rule names in the order that the installer expects, ahead of all other rules.
	Order []string

	// Description, if set, is the description that the group must have.
	Description *string
	// Delete, if set, asks for the group to be deleted, and says why.
	Delete string
	// Duplicate marks a group to delete that only repeats another.
	Duplicate bool
}

// Scope tells which live rules a claim owns. The zero value owns none.
type Scope struct {
	// Slots own the ingress rules that have exactly their traffic and an address for a source.
	Slots []Slot
	// Marked owns every rule that carries our description.
	Marked bool
	// IDs own single rules.
	IDs []string
	// Ingress and Egress own a whole direction.
	Ingress, Egress bool
	// Shared, if set, narrows Slots and Marked for a group that others write too.
	Shared *Shared
	// Descriptions makes a named rule's description and port spelling part of what must match.
	Descriptions bool
	// Reason is what a plan shows beside a stale rule that is in no slot.
	Reason string
}

// Slot is a protocol and an exact port range that an access list owns.
type Slot struct {
	Traffic rule.Traffic
	// List is the name of the list in the spec.
	List string
	// Elsewhere means that the topology sends the list to another target, so the slot must be empty.
	Elsewhere bool
}

// Shared tells our rules from other people's in a group that the installer does not own.
type Shared struct {
	// Description is the exact description that we give this cluster's rules.
	Description string
	// Installers holds the IDs of the rules that carry the installer's mark for this cluster.
	Installers map[string]bool
	// Others names the other clusters that the group's hosts and marks show to be using it.
	Others []string
}

// List is one of the access lists that every installer has in some form.
type List string

// The access lists, by the names that annotations use for them.
const (
	SSH       List = "sshAccess"
	API       List = "kubernetesApiAccess"
	NodePorts List = "nodePortAccess"
)

// Lists holds every access list.
var Lists = [...]List{SSH, API, NodePorts}

// Service names what the list protects.
func (l List) Service() string {
	switch l {
	case SSH:
		return "SSH"
	case API:
		return "the API"
	case NodePorts:
		return "node ports"
	}
	return string(l)
}

// Port is a port of one target that guards and findings watch.
type Port struct {
	Traffic rule.Traffic `json:"traffic"`
	// Host narrows the port to the hosts in the group of that name, on a target whose rules have destinations.
	Host string `json:"host,omitzero"`
	// List is the access list that guards the port, if one does.
	List List `json:"list,omitzero"`
	// Field is the path in the spec that says who may use the port.
	Field string `json:"-"`
	// Name says what is behind a port that has no list.
	Name string `json:"-"`
	// Unused means that today's topology sends the list elsewhere.
	Unused bool `json:"unused,omitzero"`
	// Watch is Guarded for nearly every port.
	Watch Watch `json:"-"`
}

// Watch says how closely a port is watched.
type Watch int

const (
	// Guarded is a way in, which must admit its list and no one else, and must not be shut by accident.
	Guarded Watch = iota
	// Behind is guarded, but is no way in by itself: people reach it through a load balancer.
	Behind
	// Optional must admit no one beyond its list, and may be shut.
	Optional
	// Unlisted has no list to compare with. It only must not admit everyone.
	Unlisted
)

// Guards returns the list that guards the port, or that an annotation would mean by its number.
func (p Port) Guards() List {
	switch {
	case p.List == "" && p.Traffic == rule.TCPPort(22):
		return SSH
	case p.List == "" && p.Traffic == rule.TCPPort(6443):
		return API
	}
	return p.List
}

// Service names what is behind the port.
func (p Port) Service() string {
	if p.List != "" {
		return p.List.Service()
	}
	if p.Name != "" {
		return p.Name
	}
	for _, service := range rule.Sensitive {
		if service.Traffic == p.Traffic {
			return service.Name
		}
	}
	return p.Traffic.String()
}

// Sensitive returns the target's sensitive ports: those that are watched, and those that are sensitive everywhere.
func (c *Claim) Sensitive() []Port {
	ports := append(make([]Port, 0, len(c.Watched)+len(rule.Sensitive)), c.Watched...)
	add := func(port Port) {
		if !slices.ContainsFunc(ports, func(p Port) bool { return p.Traffic == port.Traffic }) {
			ports = append(ports, port)
		}
	}
	for _, port := range c.Inherited {
		port.Unused = true
		add(port)
	}
	for _, service := range rule.Sensitive {
		add(Port{Traffic: service.Traffic})
	}
	return ports
}

// Wanted returns the target as it would be with only the claim's rules in it.
func (c *Claim) Wanted() *rule.Target {
	rules := slices.Concat(c.Desired, c.Reserved)
	for i := range rules {
		rules[i].Status = rule.Wanted
		if i >= len(c.Desired) {
			rules[i].Status = rule.Reserved
		}
	}
	return c.Target.With(rules)
}
