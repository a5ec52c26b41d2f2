// Package rule models firewalls: sources, ports, rules, the targets that hold them, and who a target admits.
// It knows no installer and calls no cloud.
//
// The JSON form of these types is stored in undo journals. A change to it needs a new journal version.
package rule

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	// Mark starts the description of what we create, unless the spec or the installer sets the description.
	Mark = "managed by secgroups"
	// IgnoreMark in a description makes us keep a rule.
	IgnoreMark = "secgroups:ignore"
)

// Status is the planner's verdict on a rule.
type Status string

// The verdicts. Only a stale rule is ever removed.
const (
	Wanted   Status = "wanted"   // the spec asks for it
	Reserved Status = "reserved" // the installer or the cloud needs it
	Accepted Status = "accepted" // the user told us to keep it
	Granted  Status = "granted"  // a grant holds it open for a time
	Stale    Status = "stale"    // ours, and no longer wanted
	Foreign  Status = "foreign"  // not ours
	Shared   Status = "shared"   // no longer wanted here, in a group that another cluster may need it in
)

// Rule is one firewall rule. In a cloud other than Azure it has one source and one port range.
type Rule struct {
	// ID is unique within the target. A rule that is only desired has none.
	ID     string `json:"id,omitzero"`
	Egress bool   `json:"egress,omitzero"`
	Deny   bool   `json:"deny,omitzero"`
	Traffic
	Sources     []Source          `json:"sources"`
	Description string            `json:"description,omitzero"`
	Tags        map[string]string `json:"tags,omitzero"`

	Name        string  `json:"name,omitzero"`
	Priority    int     `json:"priority,omitzero"`
	MorePorts   []Ports `json:"morePorts,omitzero"`
	SourcePorts []Ports `json:"sourcePorts,omitzero"` // none means any
	// Destinations are the hosts that the rule applies to; none means all. Azure's direction does not swap the two ends.
	Destinations []Source `json:"destinations,omitzero"`
	// Fixed marks a rule that the cloud supplies and that cannot be written.
	Fixed bool `json:"-"`

	Spelling Spelling `json:"spelling,omitzero"`
	// Raw is the cloud's own copy. It is what gets written back, so that fields we do not model survive.
	Raw json.RawMessage `json:"raw,omitzero"`

	// In names the rule's own target, where the rules of several targets are judged together.
	In     string `json:"-"`
	Origin Origin `json:"-"`
	Status Status `json:"-"`

	// fields holds the path of each source, in a rule that stands for a List.
	fields []string
}

// Spelling is the text of a rule, for installers that compare text. An empty field takes the canonical form.
type Spelling struct {
	Protocol string   `json:"protocol,omitzero"`
	Ports    string   `json:"ports,omitzero"`
	Sources  []string `json:"sources,omitzero"`
	// NoSource means that "everyone" is written by leaving the source out.
	NoSource bool `json:"noSource,omitzero"`
	// Plural means that the sources go in Azure's plural field, even a single one.
	Plural bool `json:"plural,omitzero"`
}

// Origin tells why a rule is desired.
type Origin struct {
	// Field is the path of the spec entry, such as spec.sshAccess[0].
	Field string
	// Reason is what a plan shows beside the rule, such as sshAccess.
	Reason string
	// Implied describes a rule that the spec does not spell out, such as "CAPZ's default rule allow_ssh".
	Implied string
	// BuiltIn marks an installer's own rule, which no field narrows. Advice says how else to get rid of it, if there is a way.
	BuiltIn bool
	Advice  string
	// Predicted marks a rule that the installer may add by itself. Offline it counts as desired, but we never create it.
	Predicted bool
	// ByDescription marks a rule that is reserved only because of its name or description, which anyone can write.
	ByDescription bool
	// Selected marks a rule that the user has asked to remove, and that no guard need therefore defend.
	Selected bool
	// EndedGrant marks a rule whose grant no longer holds. No guard defends it either.
	EndedGrant bool
	// InvalidGrant marks one whose grant never held, and so may be an imitation.
	InvalidGrant bool
}

// Allow returns an ingress rule for one source.
func Allow(traffic Traffic, source Source) Rule {
	return Rule{Traffic: traffic, Sources: []Source{source}}
}

// Source returns the first source, which outside Azure is the only one.
func (r *Rule) Source() Source {
	if len(r.Sources) == 0 {
		return Source{}
	}
	return r.Sources[0]
}

// Key identifies a rule within its target: by name where rules have names, otherwise by meaning.
type Key struct {
	name    string
	egress  bool
	traffic Traffic
	source  Source
}

// Key returns the rule's identity. The description is no part of it.
func (r *Rule) Key() Key {
	if r.Name != "" {
		return Key{name: strings.ToLower(r.Name)}
	}
	return Key{egress: r.Egress, traffic: r.Traffic, source: r.Source().Key()}
}

// ByKey returns the rules by their identity. Of two with the same, it holds the last.
func ByKey(rules []Rule) map[Key]*Rule {
	keyed := make(map[Key]*Rule, len(rules))
	for i := range rules {
		keyed[rules[i].Key()] = &rules[i]
	}
	return keyed
}

// Same reports whether two rules filter alike, whatever their spelling and description.
func (r *Rule) Same(o *Rule) bool {
	return r.Egress == o.Egress && r.Deny == o.Deny && r.Priority == o.Priority && r.Traffic == o.Traffic &&
		slices.Equal(r.MorePorts, o.MorePorts) && slices.Equal(r.SourcePorts, o.SourcePorts) &&
		sameSources(r.Sources, o.Sources) && sameSources(r.Destinations, o.Destinations)
}

// SameRules reports whether two lists hold the same rules in the same order.
func SameRules(a, b []Rule) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if !a[i].SameAsWritten(&b[i]) {
			return false
		}
	}
	return true
}

// SameAsWritten is Same for rules whose sources are in the same order too. It never has to sort them.
func (r *Rule) SameAsWritten(o *Rule) bool { return slices.Equal(r.Sources, o.Sources) && r.Same(o) }

func sameSources(a, b []Source) bool {
	return slices.Equal(a, b) || slices.Equal(sourceKeys(a), sourceKeys(b))
}

func sourceKeys(sources []Source) []Source {
	keys := make([]Source, len(sources))
	for i, s := range sources {
		keys[i] = s.Key()
	}
	slices.SortFunc(keys, Source.Compare)
	return slices.Compact(keys)
}

// Matches reports whether the rule applies to some of the traffic.
func (r *Rule) Matches(traffic Traffic) bool {
	return r.Overlaps(traffic) ||
		slices.ContainsFunc(r.MorePorts, func(p Ports) bool { return Traffic{r.Protocol, p}.Overlaps(traffic) })
}

// AllTraffic returns the traffic of each of the rule's port ranges.
func (r *Rule) AllTraffic() []Traffic {
	all := []Traffic{r.Traffic}
	for _, p := range r.MorePorts {
		all = append(all, Traffic{r.Protocol, p})
	}
	return all
}

// PortsText lists all of the rule's ports, or is empty if it leaves them open.
func (r *Rule) PortsText() string {
	return join(r.AllTraffic(), Traffic.PortText)
}

// TrafficText is like "tcp/22" or "tcp/80,443".
func (r *Rule) TrafficText() string {
	return strings.TrimSuffix(r.Protocol.String()+"/"+r.PortsText(), "/")
}

// SourceText lists the rule's sources.
func (r *Rule) SourceText() string { return join(r.Sources, Source.String) }

// SourceSpellings returns the sources as they are to be written.
func (r *Rule) SourceSpellings() []string {
	if len(r.Spelling.Sources) > 0 {
		return r.Spelling.Sources
	}
	texts := make([]string, len(r.Sources))
	for i, s := range r.Sources {
		texts[i] = s.String()
	}
	return texts
}

// Meaning spells out all that Same compares, and the name.
func (r *Rule) Meaning() string {
	text := "allow "
	if r.Deny {
		text = "deny "
	}
	if r.Egress {
		text += "egress "
	}
	text += r.TrafficText() + " from " + spellEnd(r.Sources, r.ID != "")
	if len(r.SourcePorts) > 0 {
		text += " ports " + join(r.SourcePorts, func(p Ports) string { return Traffic{Ports: p}.PortText() })
	}
	if len(r.Destinations) > 0 {
		text += " to " + spellEnd(r.Destinations, r.ID != "")
	}
	if r.Name != "" {
		text += fmt.Sprintf(" as %s at priority %d", strings.ToLower(r.Name), r.Priority)
	}
	return text
}

// spellEnd lists one end of a rule in a fixed order. A live rule knows a group by its ID, and has its name only if the
// group happened to be read too. A desired rule knows the name, and has the ID only once the group exists.
func spellEnd(sources []Source, live bool) string {
	texts := make([]string, len(sources))
	for i, s := range sources {
		if live {
			s = s.Key()
		}
		texts[i] = s.String()
	}
	slices.Sort(texts)
	return strings.Join(texts, ",")
}

// Label is how a message refers to the rule.
func (r *Rule) Label() string { return cmp.Or(r.Name, TrafficInWords(r.Protocol, r.PortsText())) }

// TrafficInWords is like "tcp/22", and says so if the traffic has every port: "all tcp" or "all traffic".
func TrafficInWords(protocol Protocol, ports string) string {
	switch {
	case ports != "":
		return protocol.String() + "/" + ports
	case protocol == AnyProtocol:
		return "all traffic"
	case protocol.HasPorts():
		return "all " + protocol.String()
	}
	return protocol.String()
}

// Compare gives rules the order in which we show them.
func (r *Rule) Compare(o *Rule) int {
	if c := cmp.Or(cmp.Compare(r.Priority, o.Priority), r.Traffic.Compare(o.Traffic)); c != 0 {
		return c
	}
	return cmp.Or(r.Source().Compare(o.Source()), cmp.Compare(r.ID, o.ID))
}

func join[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, ",")
}

// Validate checks a rule that was decoded from stored JSON, which someone may have edited.
func (r *Rule) Validate() error {
	for _, s := range slices.Concat(r.Sources, r.Destinations) {
		if s.Kind == Range && (!s.Prefix.IsValid() || s != From(s.Prefix)) {
			return fmt.Errorf("rule %s has a broken address range", r.Label())
		}
	}
	if len(r.Sources) == 0 {
		return fmt.Errorf("rule %s has no source", r.Label())
	}
	return nil
}
