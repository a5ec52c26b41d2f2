package awssim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// maxRules is the default quota of inbound rules in one group. It applies to IPv4 and to IPv6 separately.
const maxRules = 60

// traffic is a protocol with its ports, or with its ICMP type and code. The number -1 stands for all.
type traffic struct {
	protocol string
	from, to int
}

var allTraffic = traffic{protocol: "-1", from: -1, to: -1}

// peer is the other end of a rule. Exactly one of its fields is set.
type peer struct {
	cidr         netip.Prefix
	groupID      string
	prefixListID string
}

func (p peer) String() string {
	if p.cidr.IsValid() {
		return p.cidr.String()
	}
	return cmp.Or(p.groupID, p.prefixListID)
}

// rule is a rule of a security group.
type rule struct {
	id, groupID string
	egress      bool
	traffic     traffic
	peer        peer
	description string
	tags        []tag
}

// sameAs reports whether EC2 takes two rules for the same. Their descriptions and tags do not count.
func (r *rule) sameAs(other *rule) bool {
	return r.egress == other.egress && r.traffic == other.traffic && r.peer == other.peer
}

func (r *rule) String() string {
	return fmt.Sprintf("peer: %s, %s, from port: %d, to port: %d, ALLOW",
		r.peer, strings.ToUpper(r.traffic.protocol), r.traffic.from, r.traffic.to)
}

func (c *Cloud) addRule(g *group, r *rule) {
	r.id = c.newID("sgr")
	r.groupID = g.id
	g.rules = append(g.rules, r)
}

func ruleNotFound(id string) error {
	return refuse("InvalidSecurityGroupRuleId.NotFound", "The security group rule ID '%s' does not exist", id)
}

type authorizeResult struct {
	Return bool      `xml:"return"`
	Rules  []ruleXML `xml:"securityGroupRuleSet>item"`
}

// authorizeIngress adds all of a call's rules, or none.
func (c *Cloud) authorizeIngress(p params) (*authorizeResult, error) {
	g, err := c.group(p["GroupId"])
	if err != nil {
		return nil, err
	}
	rules, err := parsePermissions(p)
	if err != nil {
		return nil, err
	}
	tags, err := ec2Tags(p, "security-group-rule")
	if err != nil {
		return nil, err
	}
	if err := c.checkNewRules(g, rules); err != nil {
		return nil, err
	}
	if err := c.checkRuleQuota(slices.Concat(g.rules, rules)); err != nil {
		return nil, err
	}

	for _, r := range rules {
		r.tags = tags
		c.addRule(g, r)
	}
	return &authorizeResult{Return: true, Rules: rulesToXML(rules)}, nil
}

// checkNewRules refuses a rule that repeats another, and one that refers to a group that it cannot refer to.
func (c *Cloud) checkNewRules(g *group, rules []*rule) error {
	for i, r := range rules {
		if slices.ContainsFunc(rules[:i], r.sameAs) {
			return refuse("InvalidParameterValue", "The same permission must not appear multiple times")
		}
		if slices.ContainsFunc(g.rules, r.sameAs) {
			return refuse("InvalidPermission.Duplicate", "the specified rule %q already exists", r)
		}
		if r.peer.groupID == "" {
			continue
		}
		source, err := c.group(r.peer.groupID)
		if err != nil {
			return err
		}
		if source.vpc != g.vpc {
			return refuse("InvalidGroup.NotFound", "You have specified two resources that belong to different networks.")
		}
	}
	return nil
}

// checkRuleQuota counts inbound rules as EC2 does. A rule for a group counts in both address families, and a rule for
// a prefix list counts as often as the list can have entries. A list that does not exist is an error.
func (c *Cloud) checkRuleQuota(rules []*rule) error {
	used := map[string]int{}
	for _, r := range rules {
		switch {
		case r.egress:
			continue
		case r.peer.groupID != "":
			used[ipv4]++
			used[ipv6]++
		case r.peer.prefixListID != "":
			list, err := c.prefixList(r.peer.prefixListID)
			if err != nil {
				return err
			}
			used[list.Family] += list.MaxEntries
		default:
			used[familyOf(r.peer.cidr)]++
		}
	}
	if max(used[ipv4], used[ipv6]) > maxRules {
		return refuse("RulesPerSecurityGroupLimitExceeded", "A group can have at most %d inbound rules", maxRules)
	}
	return nil
}

type revokeResult struct {
	Return bool `xml:"return"`
}

// revokeIngress removes all of a call's rules, or none.
func (c *Cloud) revokeIngress(p params) (*revokeResult, error) {
	g, err := c.group(p["GroupId"])
	if err != nil {
		return nil, err
	}
	revoked, err := g.rulesToRevoke(p)
	if err != nil {
		return nil, err
	}

	g.rules = slices.DeleteFunc(g.rules, func(r *rule) bool { return slices.Contains(revoked, r) })
	return &revokeResult{Return: true}, nil
}

// describeIngress replaces the descriptions of the rules that a call names by their content.
func (c *Cloud) describeIngress(p params) (*revokeResult, error) {
	g, err := c.group(p["GroupId"])
	if err != nil {
		return nil, err
	}
	described, errDescribed := parsePermissions(p)
	rules, errRules := g.rulesToRevoke(p)
	if err := cmp.Or(errDescribed, errRules); err != nil {
		return nil, err
	}
	for i, r := range described {
		rules[i].description = r.description
	}
	return &revokeResult{Return: true}, nil
}

// rulesToRevoke finds the inbound rules that a call names, either by their IDs or by their content.
func (g *group) rulesToRevoke(p params) ([]*rule, error) {
	if ids := p.list("SecurityGroupRuleId"); len(ids) > 0 {
		return findEach(ids, g.ingressRule)
	}

	described, err := parsePermissions(p)
	if err != nil {
		return nil, err
	}
	var rules []*rule
	for _, wanted := range described {
		r := find(g.rules, wanted.sameAs)
		if r == nil {
			return nil, refuse("InvalidPermission.NotFound", "The specified rule does not exist in this security group.")
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func (g *group) ingressRule(id string) (*rule, error) {
	r := find(g.rules, func(r *rule) bool { return r.id == id && !r.egress })
	if r == nil {
		return nil, ruleNotFound(id)
	}
	return r, nil
}

func (c *Cloud) allRules() []*rule {
	var rules []*rule
	for _, g := range c.groups {
		rules = append(rules, g.rules...)
	}
	return rules
}

func (c *Cloud) rule(id string) (*rule, error) {
	r := find(c.allRules(), func(r *rule) bool { return r.id == id })
	if r == nil {
		return nil, ruleNotFound(id)
	}
	return r, nil
}

var ruleFilters = filters[*rule]{
	fields: map[string]func(*rule) []string{
		"group-id": func(r *rule) []string { return []string{r.groupID} },
	},
	tags: func(r *rule) []tag { return r.tags },
}

type describeRulesResult struct {
	Rules     []ruleXML `xml:"securityGroupRuleSet>item"`
	NextToken string    `xml:"nextToken,omitempty"`
}

func (c *Cloud) describeRules(p params) (*describeRulesResult, error) {
	rules, err := namedOrAll(p.list("SecurityGroupRuleId"), c.rule, c.allRules())
	if err != nil {
		return nil, err
	}
	rules, err = ruleFilters.apply(p, rules)
	if err != nil {
		return nil, err
	}
	rules, nextToken, err := page(p, ec2Paging, rules)
	if err != nil {
		return nil, err
	}
	return &describeRulesResult{Rules: rulesToXML(rules), NextToken: nextToken}, nil
}

type ruleXML struct {
	ID           string   `xml:"securityGroupRuleId"`
	GroupID      string   `xml:"groupId"`
	OwnerID      string   `xml:"groupOwnerId"`
	Egress       bool     `xml:"isEgress"`
	Protocol     string   `xml:"ipProtocol"`
	From         int      `xml:"fromPort"`
	To           int      `xml:"toPort"`
	IPv4         string   `xml:"cidrIpv4,omitempty"`
	IPv6         string   `xml:"cidrIpv6,omitempty"`
	PrefixListID string   `xml:"prefixListId,omitempty"`
	Group        *peerXML `xml:"referencedGroupInfo"`
	Description  string   `xml:"description,omitempty"`
	Tags         []tag    `xml:"tagSet>item"`
}

func rulesToXML(rules []*rule) []ruleXML {
	var items []ruleXML
	for _, r := range rules {
		item := ruleXML{
			ID:          r.id,
			GroupID:     r.groupID,
			OwnerID:     Account,
			Egress:      r.egress,
			Protocol:    r.traffic.protocol,
			From:        r.traffic.from,
			To:          r.traffic.to,
			Description: r.description,
			Tags:        r.tags,
		}
		switch {
		case r.peer.groupID != "":
			item.Group = &peerXML{UserID: Account, GroupID: r.peer.groupID}
		case r.peer.prefixListID != "":
			item.PrefixListID = r.peer.prefixListID
		case r.peer.cidr.Addr().Is4():
			item.IPv4 = r.peer.cidr.String()
		default:
			item.IPv6 = r.peer.cidr.String()
		}
		items = append(items, item)
	}
	return items
}
