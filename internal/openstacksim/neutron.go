package openstacksim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Rule is a security group rule as Neutron's API has it.
type Rule struct {
	ID           string `json:"id,omitempty"`
	Group        string `json:"security_group_id"`
	Direction    string `json:"direction"`
	EtherType    string `json:"ethertype"`
	Protocol     string `json:"protocol,omitempty"`
	Min          *int   `json:"port_range_min"`
	Max          *int   `json:"port_range_max"`
	Prefix       string `json:"remote_ip_prefix,omitempty"`
	RemoteGroup  string `json:"remote_group_id,omitempty"`
	AddressGroup string `json:"remote_address_group_id,omitempty"`
	Description  string `json:"description"`
}

// TCP returns an ingress rule for one port and an IPv4 range.
func TCP(port int, prefix, description string) Rule {
	return Rule{Direction: "ingress", EtherType: "IPv4", Protocol: "tcp", Min: &port, Max: &port, Prefix: prefix, Description: description}
}

type group struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Project     string   `json:"project_id"`
	Created     string   `json:"created_at"`
	Revision    int      `json:"revision_number"`
	Rules       []Rule   `json:"security_group_rules"`
	Tags        []string `json:"tags"`
}

func refusal(status int, kind, format string, args ...any) (int, any) {
	return status, object{"NeutronError": object{"type": kind, "message": fmt.Sprintf(format, args...)}}
}

func (c *Cloud) neutronRoutes() map[string]handler {
	const root = " /network/v2.0/"
	return map[string]handler{
		"GET" + root + "security-groups":                    c.listGroups,
		"POST" + root + "security-groups":                   c.createGroup,
		"PUT" + root + "security-groups/{id}":               c.onGroup(c.updateGroup),
		"DELETE" + root + "security-groups/{id}":            c.onGroup(c.deleteGroup),
		"PUT" + root + "security-groups/{id}/tags/{tag}":    c.onGroup(addTag),
		"DELETE" + root + "security-groups/{id}/tags/{tag}": c.onGroup(deleteTag),
		"GET" + root + "security-group-rules":               c.listRules,
		"POST" + root + "security-group-rules":              c.createRules,
		"DELETE" + root + "security-group-rules/{id}":       c.deleteRule,
		"GET" + root + "rbac-policies":                      c.listShares,
		"GET" + root + "ports":                              c.listPorts,
		"POST" + root + "ports":                             c.createPort,
		"PUT" + root + "ports/{id}/tags":                    c.setPortTags,
		"POST" + root + "address-groups":                    c.createAddressGroup,
		"GET" + root + "address-groups/{id}":                c.showAddressGroup,
		"GET" + root + "quotas/{project}/details":           c.showQuota,
		"PUT" + root + "quotas/{project}":                   c.setQuota,
	}
}

// AddGroup creates a group with rules.
func (c *Cloud) AddGroup(name string, rules ...Rule) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newGroup(name, "").add(rules)
}

func (c *Cloud) newGroup(name, description string) *group {
	g := &group{ID: newID(), Name: name, Description: description, Project: c.ProjectID, Created: time.Now().UTC().Format(time.RFC3339)}
	g.add([]Rule{{Direction: "egress", EtherType: "IPv4"}, {Direction: "egress", EtherType: "IPv6"}})
	c.groups = append(c.groups, g)
	return g
}

func (g *group) add(rules []Rule) {
	for i := range rules {
		rules[i].ID, rules[i].Group = newID(), g.ID
	}
	g.Rules, g.Revision = append(g.Rules, rules...), g.Revision+1
}

func (c *Cloud) group(id string) *group {
	return find(c.groups, func(g *group) bool { return g.ID == id })
}

func (c *Cloud) onGroup(h func(*http.Request, *group) (int, any)) handler {
	return func(r *http.Request) (int, any) {
		if g := c.group(r.PathValue("id")); g != nil {
			return h(r, g)
		}
		return refusal(http.StatusNotFound, "SecurityGroupNotFound", "Security group %s does not exist", r.PathValue("id"))
	}
}

func (c *Cloud) listGroups(r *http.Request) (int, any) {
	groups := matching(r, c.groups, func(g *group) map[string][]string {
		return map[string][]string{"id": {g.ID}, "name": {g.Name}, "description": {g.Description}, "project_id": {g.Project}}
	})
	query := r.URL.Query()
	groups = groups[slices.IndexFunc(groups, func(g *group) bool { return g.ID == query.Get("marker") })+1:]
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || len(groups) < limit {
		return http.StatusOK, object{"security_groups": groups}
	}
	query.Set("marker", groups[limit-1].ID)
	return http.StatusOK, object{"security_groups": groups[:limit],
		"security_groups_links": []object{{"rel": "next", "href": c.URL + r.URL.Path + "?" + query.Encode()}}}
}

type groupBody struct {
	Group group `json:"security_group"`
}

func (c *Cloud) createGroup(r *http.Request) (int, any) {
	var in groupBody
	if !decode(r, &in) || len(in.Group.Description) > 255 {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	return http.StatusCreated, groupBody{*c.newGroup(in.Group.Name, in.Group.Description)}
}

func (c *Cloud) updateGroup(r *http.Request, g *group) (int, any) {
	var in groupBody
	if !decode(r, &in) || len(in.Group.Description) > 255 {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	if match := r.Header.Get("If-Match"); match != "" && match != "revision_number="+strconv.Itoa(g.Revision) {
		return refusal(http.StatusPreconditionFailed, "RevisionNumberConstraintFailed", "The revision is %d", g.Revision)
	}
	g.Description, g.Revision = in.Group.Description, g.Revision+1
	return http.StatusOK, groupBody{*g}
}

func addTag(r *http.Request, g *group) (int, any) {
	tag := r.PathValue("tag")
	if len(tag) > 255 {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	if !slices.Contains(g.Tags, tag) {
		g.Tags = append(g.Tags, tag)
	}
	return http.StatusCreated, nil
}

func deleteTag(r *http.Request, g *group) (int, any) {
	i := slices.Index(g.Tags, r.PathValue("tag"))
	if i < 0 {
		return refusal(http.StatusNotFound, "TagNotFound", "Tag %s could not be found.", r.PathValue("tag"))
	}
	g.Tags = slices.Delete(g.Tags, i, i+1)
	return http.StatusNoContent, nil
}

func (c *Cloud) deleteGroup(_ *http.Request, g *group) (int, any) {
	if find(c.ports, func(p *port) bool { return slices.Contains(p.Groups, g.ID) }) != nil {
		return refusal(http.StatusConflict, "SecurityGroupInUse", "Security Group %s in use.", g.ID)
	}
	c.groups = slices.DeleteFunc(c.groups, func(other *group) bool { return other == g })
	for _, other := range c.groups {
		other.Rules = slices.DeleteFunc(other.Rules, func(r Rule) bool { return r.RemoteGroup == g.ID })
	}
	return http.StatusNoContent, nil
}

func (c *Cloud) allRules() (all []Rule) {
	for _, g := range c.groups {
		all = append(all, g.Rules...)
	}
	return all
}

func (c *Cloud) listRules(r *http.Request) (int, any) {
	return http.StatusOK, object{"security_group_rules": matching(r, c.allRules(), func(r Rule) map[string][]string {
		return map[string][]string{"remote_group_id": {r.RemoteGroup}}
	})}
}

// normalise rewrites a rule as Neutron stores it, and reports whether Neutron would take it.
func (r *Rule) normalise() bool {
	r.Protocol = strings.ToLower(r.Protocol)
	if r.EtherType == "IPv6" && (r.Protocol == "icmp" || r.Protocol == "icmpv6") {
		r.Protocol = "ipv6-icmp"
	}
	if r.Min != nil && r.Max != nil && *r.Min == 1 && *r.Max == 65535 {
		r.Min, r.Max = nil, nil
	}
	if r.Prefix == "" {
		return len(r.Description) <= 255
	}
	if addr, err := netip.ParseAddr(r.Prefix); err == nil {
		r.Prefix = netip.PrefixFrom(addr, addr.BitLen()).String()
	}
	p, err := netip.ParsePrefix(r.Prefix)
	r.Prefix = p.String() // host bits stay
	return err == nil && p.Addr().Is6() == (r.EtherType == "IPv6") && r.RemoteGroup == "" && len(r.Description) <= 255
}

// identity is equal for the rules that Neutron calls duplicates.
func (r *Rule) identity() string {
	none := -1
	prefix := strings.TrimPrefix(strings.TrimPrefix(r.Prefix, "0.0.0.0/0"), "::/0")
	protocol := cmp.Or(map[string]string{"tcp": "6", "udp": "17", "icmp": "1", "ipip": "4"}[r.Protocol], r.Protocol)
	remote := r.RemoteGroup + r.AddressGroup
	return fmt.Sprintln(r.Direction, r.EtherType, protocol, *cmp.Or(r.Min, &none), *cmp.Or(r.Max, &none), prefix, remote)
}

type rulesBody struct {
	Rules []Rule `json:"security_group_rules"`
}

// createRules makes all of a bulk request, or none of it.
func (c *Cloud) createRules(r *http.Request) (int, any) {
	var in rulesBody
	if !decode(r, &in) || len(in.Rules) == 0 {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	g := c.group(in.Rules[0].Group)
	if g == nil {
		return refusal(http.StatusNotFound, "SecurityGroupNotFound", "Security group %s does not exist", in.Rules[0].Group)
	}
	if c.ruleQuota >= 0 && len(c.allRules())+len(in.Rules) > c.ruleQuota {
		return refusal(http.StatusConflict, "OverQuota", "Quota exceeded for resources: ['security_group_rule'].")
	}
	existing, posted := map[string]string{}, map[string]bool{}
	for _, rule := range g.Rules {
		existing[rule.identity()] = rule.ID
	}
	for i := range in.Rules {
		switch rule := &in.Rules[i]; {
		case !rule.normalise() || rule.Group != g.ID:
			return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input for rule %d", i)
		case rule.RemoteGroup != "" && c.group(rule.RemoteGroup) == nil:
			return refusal(http.StatusNotFound, "SecurityGroupNotFound", "Security group %s does not exist", rule.RemoteGroup)
		case posted[rule.identity()]:
			return refusal(http.StatusConflict, "DuplicateSecurityGroupRuleInPost", "Duplicate Security Group Rule in POST.")
		case existing[rule.identity()] != "":
			return refusal(http.StatusConflict, "SecurityGroupRuleExists", "Security group rule already exists. Rule id is %s.", existing[rule.identity()])
		}
		posted[in.Rules[i].identity()] = true
	}
	g.add(in.Rules)
	return http.StatusCreated, in
}

func (c *Cloud) deleteRule(r *http.Request) (int, any) {
	for _, g := range c.groups {
		if i := slices.IndexFunc(g.Rules, func(rule Rule) bool { return rule.ID == r.PathValue("id") }); i >= 0 {
			g.Rules, g.Revision = slices.Delete(g.Rules, i, i+1), g.Revision+1
			return http.StatusNoContent, nil
		}
	}
	return refusal(http.StatusNotFound, "SecurityGroupRuleNotFound", "Security group rule %s does not exist", r.PathValue("id"))
}

// listShares finds none, since there is no other project to share with.
func (c *Cloud) listShares(*http.Request) (int, any) {
	return http.StatusOK, object{"rbac_policies": []object{}}
}

func (c *Cloud) showQuota(*http.Request) (int, any) {
	return http.StatusOK, object{"quota": object{"security_group_rule": object{"limit": c.ruleQuota, "used": len(c.allRules()), "reserved": 0}}}
}

func (c *Cloud) setQuota(r *http.Request) (int, any) {
	var in struct {
		Quota struct {
			Rules int `json:"security_group_rule"`
		} `json:"quota"`
	}
	if !decode(r, &in) {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	c.ruleQuota = in.Quota.Rules
	return http.StatusOK, in
}
