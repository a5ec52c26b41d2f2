package rule

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Protocol is an IP protocol number. The zero value matches every protocol.
type Protocol uint8

// The protocols that the installers name.
const (
	AnyProtocol Protocol = 0
	ICMP        Protocol = 1
	TCP         Protocol = 6
	UDP         Protocol = 17
	ICMPv6      Protocol = 58
	// OtherProtocol stands for a protocol that a cloud calls by a name we do not know.
	OtherProtocol Protocol = 255

	dccp    Protocol = 33
	sctp    Protocol = 132
	udplite Protocol = 136
)

// protocolNames holds the name that we print and that Neutron accepts.
var protocolNames = map[Protocol]string{
	AnyProtocol: "any", ICMP: "icmp", 2: "igmp", 4: "ipip", TCP: "tcp", 8: "egp", UDP: "udp", dccp: "dccp",
	41: "ipv6-encap", 43: "ipv6-route", 44: "ipv6-frag", 46: "rsvp", 47: "gre", 50: "esp", 51: "ah",
	ICMPv6: "icmpv6", 59: "ipv6-nonxt", 60: "ipv6-opts", 89: "ospf", 112: "vrrp", 113: "pgm", sctp: "sctp",
	udplite: "udplite",
}

var protocolsByName = func() map[string]Protocol {
	byName := map[string]Protocol{"": AnyProtocol, "*": AnyProtocol, "-1": AnyProtocol, "all": AnyProtocol,
		"ip": AnyProtocol, "ipv6-icmp": ICMPv6}
	for p, name := range protocolNames {
		byName[name] = p
	}
	return byName
}()

// ParseProtocol reads a name or a number, in any cloud's spelling. With an error it returns OtherProtocol.
func ParseProtocol(text string) (Protocol, error) {
	if p, ok := protocolsByName[strings.ToLower(strings.TrimSpace(text))]; ok {
		return p, nil
	}
	if n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 8); err == nil {
		return Protocol(n), nil
	}
	return OtherProtocol, fmt.Errorf("%q is not a protocol; use tcp, udp, icmp, any or a number up to 255", text)
}

func (p Protocol) String() string {
	if name, ok := protocolNames[p]; ok {
		return name
	}
	return strconv.Itoa(int(p))
}

// MarshalText implements encoding.TextMarshaler.
func (p Protocol) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Protocol) UnmarshalText(text []byte) (err error) {
	*p, err = ParseProtocol(string(text))
	return err
}

// In returns the protocol as Neutron reads it in a rule of that family, where "icmp" also means ICMPv6.
func (p Protocol) In(family Family) Protocol {
	if p == ICMP && family == IPv6 {
		return ICMPv6
	}
	return p
}

// IsICMP reports whether the protocol has types and codes in place of ports.
func (p Protocol) IsICMP() bool { return p == ICMP || p == ICMPv6 }

// HasPorts reports whether a rule of this protocol can open a port.
func (p Protocol) HasPorts() bool {
	return p == AnyProtocol || p == TCP || p == UDP || p == dccp || p == sctp || p == udplite
}

// Unset is the value of a port, ICMP type or ICMP code that a rule leaves open. It is not 0: ICMP type 0 is real.
const Unset = -1

const maxPort = 65535

// Ports is an inclusive port range. For ICMP, From is the type and To is the code.
type Ports struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// AllPorts matches every port, or every ICMP type.
var AllPorts = Ports{Unset, Unset}

// PortRange returns a range, with the full range reduced to AllPorts.
func PortRange(from, to int) Ports {
	if from <= 1 && (to == maxPort || to == Unset) {
		return AllPorts
	}
	return Ports{from, to}
}

// ParsePorts reads "22", "30000-32767" or "*".
func ParsePorts(text string) (Ports, error) {
	if strings.TrimSpace(text) == "*" {
		return AllPorts, nil
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	from, errFrom := strconv.ParseUint(strings.TrimSpace(first), 10, 16)
	to, errTo := strconv.ParseUint(strings.TrimSpace(last), 10, 16)
	if errFrom != nil || errTo != nil || from > to {
		return Ports{}, fmt.Errorf("%q is not a port or a range of ports; write it like 22 or 30000-32767", text)
	}
	return PortRange(int(from), int(to)), nil
}

// Bounds returns the first and the last port.
func (p Ports) Bounds() (from, to int) {
	if p == AllPorts {
		return 0, maxPort
	}
	return p.From, p.To
}

// Traffic is a protocol and its ports.
type Traffic struct {
	Protocol Protocol `json:"protocol"`
	Ports    Ports    `json:"ports"`
}

// AllTraffic matches every packet.
var AllTraffic = Traffic{AnyProtocol, AllPorts}

// NewTraffic builds traffic from the two numbers that Neutron and EC2 store, either of which may be Unset.
func NewTraffic(protocol Protocol, from, to int) Traffic {
	switch {
	case from == Unset:
		return Traffic{protocol, AllPorts}
	case protocol.IsICMP():
		return Traffic{protocol, Ports{from, to}}
	case to == Unset:
		return Traffic{protocol, Ports{from, from}}
	}
	return Traffic{protocol, PortRange(from, to)}
}

// TCPPort is the traffic of one TCP port.
func TCPPort(port int) Traffic { return Traffic{TCP, Ports{port, port}} }

// PortText is "22", "30000-32767", "3:4" for an ICMP type and code, or "" for all.
func (t Traffic) PortText() string {
	from, to := strconv.Itoa(t.Ports.From), strconv.Itoa(t.Ports.To)
	switch {
	case t.Ports == AllPorts:
		return ""
	case t.Protocol.IsICMP() && t.Ports.To != Unset:
		return from + ":" + to
	case t.Protocol.IsICMP() || from == to:
		return from
	}
	return from + "-" + to
}

func (t Traffic) String() string {
	if t.Ports == AllPorts {
		return t.Protocol.String()
	}
	return t.Protocol.String() + "/" + t.PortText()
}

// Overlaps reports whether some packet matches both.
func (t Traffic) Overlaps(o Traffic) bool {
	if t.Protocol != o.Protocol && t.Protocol != AnyProtocol && o.Protocol != AnyProtocol {
		return false
	}
	if t.Ports == AllPorts || o.Ports == AllPorts {
		return true
	}
	if t.Protocol.IsICMP() || o.Protocol.IsICMP() {
		return t.Ports.From == o.Ports.From && (t.Ports.To == o.Ports.To || t.Ports.To == Unset || o.Ports.To == Unset)
	}
	return t.Ports.From <= o.Ports.To && o.Ports.From <= t.Ports.To
}

// Covers reports whether every packet that matches o matches t too.
func (t Traffic) Covers(o Traffic) bool {
	first, last := t.Ports.Bounds()
	from, to := o.Ports.Bounds()
	return t.Overlaps(o) && first <= from && to <= last
}

// Compare orders traffic by port, then by protocol.
func (t Traffic) Compare(o Traffic) int {
	return cmp.Or(cmp.Compare(t.Ports.From, o.Ports.From), cmp.Compare(t.Ports.To, o.Ports.To),
		cmp.Compare(t.Protocol, o.Protocol))
}
