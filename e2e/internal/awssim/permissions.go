package awssim

import (
	"cmp"
	"regexp"
	"strconv"
)

// A permission is EC2's older view of rules: one kind of traffic with all of its peers. This file converts between
// permissions and rules.

// protocolNames holds the protocols that EC2 reports by name. Only these have ports, or an ICMP type and code.
var protocolNames = map[string]string{"1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6"}

var validDescription = regexp.MustCompile(`^[a-zA-Z0-9 ._\-:/()#,@\[\]+=&;{}!$*]{0,255}$`)

// parsePermissions returns an inbound rule for each peer in a call's permissions.
func parsePermissions(p params) ([]*rule, error) {
	var rules []*rule
	for _, permission := range p.structures("IpPermissions") {
		t, err := parseTraffic(permission)
		if err != nil {
			return nil, err
		}
		for _, list := range []string{"IpRanges", "Ipv6Ranges", "Groups", "PrefixListIds"} {
			for _, entry := range permission.structures(list) {
				source, err := parsePeer(list, entry)
				if err != nil {
					return nil, err
				}
				if !validDescription.MatchString(entry["Description"]) {
					return nil, refuse("InvalidParameterValue", "Invalid rule description %q", entry["Description"])
				}
				rules = append(rules, &rule{traffic: t, peer: source, description: entry["Description"]})
			}
		}
	}
	if len(rules) == 0 {
		return nil, refuse("MissingParameter", "The request must contain a permission with a source")
	}
	return rules, nil
}

func parseTraffic(p params) (traffic, error) {
	protocol := cmp.Or(protocolNames[p["IpProtocol"]], p["IpProtocol"])
	switch protocol {
	case "tcp", "udp":
		t, err := parseRange(protocol, p)
		if err == nil && (t.from < 0 || t.from > t.to || t.to > 65535) {
			err = refuse("InvalidParameterValue", "Invalid TCP/UDP port range (%d:%d)", t.from, t.to)
		}
		return t, err
	case "icmp", "icmpv6":
		if protocol == "icmpv6" && p["FromPort"] == "" && p["ToPort"] == "" {
			return traffic{protocol, -1, -1}, nil
		}
		t, err := parseRange(protocol, p)
		outOfRange := min(t.from, t.to) < -1 || max(t.from, t.to) > 255
		codeWithoutType := t.from == -1 && t.to != -1
		if err == nil && (outOfRange || codeWithoutType) {
			err = refuse("InvalidParameterValue", "Invalid ICMP type and code (%d:%d)", t.from, t.to)
		}
		return t, err
	default:
		number, err := strconv.Atoi(protocol)
		if err != nil || number < -1 || number > 255 {
			return traffic{}, refuse("InvalidParameterValue", "Invalid value '%s' for IP protocol.", protocol)
		}
		// EC2 ignores the ports of every other protocol.
		return traffic{protocol, -1, -1}, nil
	}
}

func parseRange(protocol string, p params) (traffic, error) {
	from, errFrom := p.number("FromPort")
	to, errTo := p.number("ToPort")
	return traffic{protocol, from, to}, cmp.Or(errFrom, errTo)
}

// parsePeer reads an entry of one of a permission's four lists.
func parsePeer(list string, entry params) (peer, error) {
	switch list {
	case "Groups":
		return peer{groupID: entry["GroupId"]}, entry.require("GroupId")
	case "PrefixListIds":
		return peer{prefixListID: entry["PrefixListId"]}, entry.require("PrefixListId")
	case "Ipv6Ranges":
		cidr, err := entry.cidrIn(ipv6, "CidrIpv6")
		return peer{cidr: cidr}, err
	default:
		cidr, err := entry.cidrIn(ipv4, "CidrIp")
		return peer{cidr: cidr}, err
	}
}

type permissionXML struct {
	Protocol    string    `xml:"ipProtocol"`
	From        *int      `xml:"fromPort"`
	To          *int      `xml:"toPort"`
	Groups      []peerXML `xml:"groups>item"`
	IPv4        []peerXML `xml:"ipRanges>item"`
	IPv6        []peerXML `xml:"ipv6Ranges>item"`
	PrefixLists []peerXML `xml:"prefixListIds>item"`

	traffic traffic
}

type peerXML struct {
	UserID       string `xml:"userId,omitempty"`
	GroupID      string `xml:"groupId,omitempty"`
	IPv4         string `xml:"cidrIp,omitempty"`
	IPv6         string `xml:"cidrIpv6,omitempty"`
	PrefixListID string `xml:"prefixListId,omitempty"`
	Description  string `xml:"description,omitempty"`
}

// permissionsOf gathers the rules of each direction into one permission for each kind of traffic.
func permissionsOf(rules []*rule) (ingress, egress []*permissionXML) {
	for _, r := range rules {
		if r.egress {
			egress = withRule(egress, r)
		} else {
			ingress = withRule(ingress, r)
		}
	}
	return ingress, egress
}

// withRule adds a rule's peer to the permission for its traffic, which it first makes if there is none.
func withRule(permissions []*permissionXML, r *rule) []*permissionXML {
	p := find(permissions, func(p *permissionXML) bool { return p.traffic == r.traffic })
	if p == nil {
		p = newPermission(r.traffic)
		permissions = append(permissions, p)
	}

	switch {
	case r.peer.groupID != "":
		p.Groups = append(p.Groups, peerXML{UserID: Account, GroupID: r.peer.groupID, Description: r.description})
	case r.peer.prefixListID != "":
		p.PrefixLists = append(p.PrefixLists, peerXML{PrefixListID: r.peer.prefixListID, Description: r.description})
	case r.peer.cidr.Addr().Is4():
		p.IPv4 = append(p.IPv4, peerXML{IPv4: r.peer.cidr.String(), Description: r.description})
	default:
		p.IPv6 = append(p.IPv6, peerXML{IPv6: r.peer.cidr.String(), Description: r.description})
	}
	return permissions
}

// newPermission leaves the ports out for a protocol that has none. A rule shows them as -1 instead.
func newPermission(t traffic) *permissionXML {
	p := &permissionXML{Protocol: t.protocol, traffic: t}
	for _, name := range protocolNames {
		if name == t.protocol {
			p.From = &t.from
			p.To = &t.to
		}
	}
	return p
}
