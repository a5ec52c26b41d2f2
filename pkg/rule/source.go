package rule

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
)

// Family is an IP version.
type Family uint8

// The address families. AnyFamily is for sources that the cloud does not tie to one.
const (
	AnyFamily Family = 0
	IPv4      Family = 4
	IPv6      Family = 6
)

// Families lists both IP versions.
var Families = [...]Family{IPv4, IPv6}

func (f Family) String() string { return fmt.Sprintf("IPv%d", uint8(f)) }

// ParseFamily reads "IPv4" or "IPv6".
func ParseFamily(text string) (Family, error) {
	switch strings.ToLower(text) {
	case "ipv4":
		return IPv4, nil
	case "ipv6":
		return IPv6, nil
	}
	return AnyFamily, fmt.Errorf("%q is not an address family; use IPv4 or IPv6", text)
}

// Everywhere is the range of all addresses in the family.
func (f Family) Everywhere() netip.Prefix {
	if f == IPv6 {
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}

// FamilyOf returns the family of a range.
func FamilyOf(p netip.Prefix) Family {
	if p.Addr().Is4() {
		return IPv4
	}
	return IPv6
}

// SourceKind tells how a source names its addresses.
type SourceKind string

// The kinds of source.
const (
	Range        SourceKind = "range"
	Anyone       SourceKind = "anyone" // both families: Azure's "*", an empty Octavia list
	Group        SourceKind = "group"
	PrefixList   SourceKind = "prefixList"   // EC2
	AddressGroup SourceKind = "addressGroup" // Neutron
	ServiceTag   SourceKind = "serviceTag"   // Azure
	// Outbound stands for the public addresses of a network, a gateway or a load balancer. No rule has it.
	Outbound SourceKind = "outbound"
)

// Source is the far end of a rule: where ingress comes from, or where egress goes.
type Source struct {
	Kind   SourceKind   `json:"kind"`
	Prefix netip.Prefix `json:"prefix,omitzero"`
	// Name is for display, and identifies a group only until that group exists and has an ID.
	Name   string `json:"name,omitzero"`
	ID     string `json:"id,omitzero"`
	Family Family `json:"family,omitzero"`
}

// From returns the source for a range. Host bits are dropped, as the clouds drop them when they filter.
func From(p netip.Prefix) Source { return Source{Kind: Range, Prefix: p.Masked(), Family: FamilyOf(p)} }

// Closed is the entry that shuts a listener, where an empty list would admit everyone.
var Closed = From(netip.MustParsePrefix("127.0.0.1/32"))

func (s Source) String() string {
	switch s.Kind {
	case Range:
		return s.Prefix.String()
	case Anyone:
		return "*"
	case Group:
		if s.Family == IPv6 {
			return "group:" + cmp.Or(s.Name, s.ID) + " (IPv6)"
		}
		return "group:" + cmp.Or(s.Name, s.ID)
	case AddressGroup:
		return "address-group:" + s.ID
	case PrefixList, ServiceTag, Outbound:
	}
	return cmp.Or(s.Name, s.ID)
}

// Key is equal for sources that mean the same.
func (s Source) Key() Source {
	if s.ID != "" {
		s.Name = ""
	}
	if s.Kind == ServiceTag {
		s.Name = strings.ToLower(s.Name)
	}
	return s
}

// Listed reports whether the source's addresses are in a list that the cloud keeps.
func (s Source) Listed() bool { return s.Kind == PrefixList || s.Kind == AddressGroup }

// Internal reports whether the source is a part of the cluster's own network.
func (s Source) Internal() bool {
	return s.Kind == Group || s == Closed || s.isTag("VirtualNetwork") || s.isTag("AzureLoadBalancer")
}

func (s Source) isTag(name string) bool {
	return s.Kind == ServiceTag && strings.EqualFold(s.Name, name)
}

// Addresses returns the addresses that the source alone makes known: none for a group, a list or most tags.
func (s Source) Addresses() Set {
	switch {
	case s.Kind == Range:
		return SetOf(s.Prefix)
	case s.Kind == Anyone:
		return everything
	case s.isTag("Internet"):
		return public
	}
	return Set{}
}

// Compare orders ranges by address, before all other sources.
func (s Source) Compare(o Source) int {
	switch {
	case s.Kind == Range && o.Kind == Range:
		return s.Prefix.Compare(o.Prefix)
	case s.Kind == Range:
		return -1
	case o.Kind == Range:
		return 1
	}
	return cmp.Or(cmp.Compare(s.Kind, o.Kind), cmp.Compare(s.Name, o.Name), cmp.Compare(s.ID, o.ID),
		cmp.Compare(s.Family, o.Family))
}

// ParseLiveRange reads a range or an address as a cloud stores it, host bits included.
func ParseLiveRange(text string) (netip.Prefix, error) {
	if strings.Contains(text, "/") {
		return netip.ParsePrefix(text)
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return netip.Prefix{}, err
	}
	return netip.ParsePrefix(fmt.Sprintf("%s/%d", addr, addr.BitLen()))
}

// ParseRange reads a range or an address as a user typed it, and refuses what could mean two things.
func ParseRange(text string) (netip.Prefix, error) {
	trimmed := strings.TrimSpace(text)
	p, err := ParseLiveRange(trimmed)
	switch {
	case err != nil && strings.ContainsAny(trimmed, ",; "):
		err = fmt.Errorf("%.60q is not one address range; give each range its own entry, with no spaces inside", text)
	case err != nil:
		err = fmt.Errorf("%.60q is not an address range; write it like 192.0.2.0/24 or 2001:db8::/32", text)
	case p.Addr().Is4In6():
		err = fmt.Errorf("%q is an IPv4 address in IPv6 form, which matches no traffic; write it as IPv4", text)
	case p != p.Masked():
		err = fmt.Errorf("%q has host bits set; use %s or %s/%d", text, p.Masked(), p.Addr(), p.Addr().BitLen())
	case p.Addr().IsUnspecified() && !strings.Contains(trimmed, "/"):
		err = fmt.Errorf("%q matches no one; for everyone, write %s/0", text, trimmed)
	default:
		return p, nil
	}
	return netip.Prefix{}, err
}
