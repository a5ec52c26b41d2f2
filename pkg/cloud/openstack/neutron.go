package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

const (
	groupsPath = "v2.0/security-groups"
	rulesPath  = "v2.0/security-group-rules"
)

type neutronGroup struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Project     string `json:"project_id"`
	Tenant      string `json:"tenant_id"`
	// Created stays text: some clouds leave the time zone out.
	Created  string        `json:"created_at"`
	Revision *int          `json:"revision_number"`
	Rules    []neutronRule `json:"security_group_rules"`
	Tags     []string      `json:"tags"`
}

type neutronRule struct {
	ID           string `json:"id,omitempty"`
	Group        string `json:"security_group_id"`
	Direction    string `json:"direction"`
	EtherType    string `json:"ethertype"`
	Protocol     string `json:"protocol,omitempty"`
	Min          *int   `json:"port_range_min,omitempty"`
	Max          *int   `json:"port_range_max,omitempty"`
	Prefix       string `json:"remote_ip_prefix,omitempty"`
	RemoteGroup  string `json:"remote_group_id,omitempty"`
	AddressGroup string `json:"remote_address_group_id,omitempty"`
	Description  string `json:"description,omitempty"`
}

func (d *Driver) readGroups(ctx context.Context, filter url.Values) ([]*rule.Target, error) {
	// An admin sees other projects' groups of the same name, and so does anyone with whom one is shared.
	byName := !filter.Has("id")
	if byName {
		filter.Set("project_id", d.identity.ID)
	}
	groups, err := list[neutronGroup](ctx, d.neutron, groupsPath, "security_groups", filter)
	if err != nil {
		return nil, err
	}
	var targets []*rule.Target
	for _, g := range groups {
		if byName && cmp.Or(g.Project, g.Tenant, d.identity.ID) != d.identity.ID {
			continue
		}
		if g.Rules == nil {
			return nil, fmt.Errorf("reading group %q: the reply leaves its rules out", g.Name)
		}
		t := &rule.Target{Kind: rule.SecurityGroup, Name: g.Name, ID: g.ID, Description: g.Description,
			Created: g.Created, Rules: make([]rule.Rule, len(g.Rules))}
		if g.Revision != nil {
			t.Version = strconv.Itoa(*g.Revision)
		}
		for i, r := range g.Rules {
			if t.Rules[i], err = r.model(); err != nil {
				return nil, fmt.Errorf("reading rule %s of group %q: %w", r.ID, g.Name, err)
			}
		}
		slices.SortFunc(t.Rules, func(a, b rule.Rule) int { return a.Compare(&b) })
		setTags(t, g.Tags)
		targets = append(targets, t)
	}
	return targets, nil
}

func (in neutronRule) model() (rule.Rule, error) {
	family, err := rule.ParseFamily(in.EtherType)
	if err != nil {
		return rule.Rule{}, err
	}
	protocol, _ := rule.ParseProtocol(in.Protocol) // an unknown one is OtherProtocol, which is in no slot
	unset := rule.Unset
	r := rule.Rule{ID: in.ID, Egress: in.Direction == "egress", Description: in.Description,
		Traffic:  rule.NewTraffic(protocol.In(family), *cmp.Or(in.Min, &unset), *cmp.Or(in.Max, &unset)),
		Spelling: rule.Spelling{Protocol: in.Protocol}}
	source := rule.From(family.Everywhere())
	switch {
	case in.RemoteGroup != "":
		source = rule.Source{Kind: rule.Group, ID: in.RemoteGroup, Family: family}
	case in.AddressGroup != "":
		source = rule.Source{Kind: rule.AddressGroup, ID: in.AddressGroup, Family: family}
	case in.Prefix == "":
		r.Spelling.NoSource = true
	default:
		p, err := rule.ParseLiveRange(in.Prefix)
		if err != nil {
			return r, err
		}
		if source = rule.From(p); p != source.Prefix { // Neutron keeps host bits
			r.Spelling.Sources = []string{in.Prefix}
		}
	}
	r.Sources = []rule.Source{source}
	return r, nil
}

func wireRule(groupID string, r *rule.Rule) neutronRule {
	source := r.Source()
	out := neutronRule{Group: groupID, Direction: "ingress", EtherType: source.Family.String(), Description: r.Description,
		Protocol: r.Spelling.Protocol}
	if r.Egress {
		out.Direction = "egress"
	}
	if out.Protocol == "" && r.Protocol != rule.AnyProtocol {
		out.Protocol = r.Protocol.String()
	}
	if r.Ports.From != rule.Unset {
		out.Min = &r.Ports.From
	}
	if r.Ports.To != rule.Unset {
		out.Max = &r.Ports.To
	}
	switch {
	case source.Kind == rule.Group:
		out.RemoteGroup = source.ID
	case source.Kind == rule.AddressGroup:
		out.AddressGroup = source.ID
	case !r.Spelling.NoSource:
		out.Prefix = r.SourceSpellings()[0]
	}
	return out
}

func (d *Driver) addRules(ctx context.Context, batch plan.Step) error {
	rules := make([]neutronRule, len(batch.Changes))
	for i, c := range batch.Changes {
		// Sent with no source, the rule would admit everyone.
		if source := c.After.Source(); source.Kind != rule.Range && source.ID == "" {
			return fmt.Errorf("%w: %s has no ID", cloud.ErrRefused, source)
		}
		rules[i] = wireRule(batch.Target.ID, c.After)
	}
	err := d.neutron.call(ctx, http.MethodPost, rulesPath, map[string][]neutronRule{"security_group_rules": rules}, nil, nil)
	return raced(err)
}

type groupFields struct {
	Name        string `json:"name,omitempty"`
	Description string `json:"description"`
}

func (d *Driver) createGroup(ctx context.Context, name, description string) error {
	return d.neutron.call(ctx, http.MethodPost, groupsPath, map[string]groupFields{"security_group": {name, description}}, nil, nil)
}

func (d *Driver) describeGroup(ctx context.Context, t *rule.Target, description string) error {
	headers := map[string]string{}
	if t.Version != "" {
		headers["If-Match"] = "revision_number=" + t.Version
	}
	body := map[string]groupFields{"security_group": {Description: description}}
	return raced(d.neutron.call(ctx, http.MethodPut, groupsPath+"/"+url.PathEscape(t.ID), body, nil, headers))
}

func (d *Driver) remove(ctx context.Context, path, id string) error {
	err := d.neutron.call(ctx, http.MethodDelete, path+"/"+url.PathEscape(id), nil, nil, nil)
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return raced(err)
}

// raced marks the errors that another writer causes. A full quota is a 409 too, and is not one of them.
func raced(err error) error {
	status, ok := errors.AsType[*statusError](err)
	switch {
	case !ok || status.kind == "OverQuota":
		return err
	case status.code == http.StatusNotFound || status.kind == "SecurityGroupInUse":
		return fmt.Errorf("%w: %w", cloud.ErrObstructed, err)
	case status.code == http.StatusConflict || status.code == http.StatusPreconditionFailed:
		return conflict(err)
	}
	return err
}

func (d *Driver) rulesUsing(ctx context.Context, groupID string) ([]cloud.User, error) {
	rules, err := list[neutronRule](ctx, d.neutron, rulesPath, "security_group_rules", url.Values{"remote_group_id": {groupID}})
	var users []cloud.User
	for _, r := range rules {
		if r.RemoteGroup == groupID && r.Group != groupID {
			users = append(users, cloud.User{Rule: r.ID, Group: r.Group})
		}
	}
	return users, err
}

// projectsUsing returns the projects that a group is shared with. We cannot see their rules, and Neutron would delete
// those that name the group along with it.
func (d *Driver) projectsUsing(ctx context.Context, groupID string) ([]cloud.User, error) {
	type share struct {
		Object  string `json:"object_id"`
		Project string `json:"target_tenant"`
	}
	shares, err := list[share](ctx, d.neutron, "v2.0/rbac-policies", "rbac_policies", url.Values{"object_id": {groupID}})
	switch {
	case hasStatus(err, http.StatusNotFound): // This Neutron cannot share anything.
		return nil, nil
	case hasStatus(err, http.StatusForbidden):
		return []cloud.User{{Stranger: "any project that it may be shared with (we may not list RBAC policies)"}}, nil
	}
	var users []cloud.User
	for _, s := range shares {
		if s.Object == groupID && s.Project != d.identity.ID {
			users = append(users, cloud.User{Stranger: "project " + s.Project + ", which it is shared with"})
		}
	}
	return users, err
}

// addressGroup returns the addresses of the source's family.
func (d *Driver) addressGroup(ctx context.Context, source rule.Source) (rule.Set, error) {
	var reply struct {
		Group struct {
			Addresses []netip.Prefix `json:"addresses"`
		} `json:"address_group"`
	}
	if err := d.neutron.call(ctx, http.MethodGet, "v2.0/address-groups/"+url.PathEscape(source.ID), nil, &reply, nil); err != nil {
		return rule.Set{}, fmt.Errorf("reading address group %s: %w", source.ID, err)
	}
	return rule.SetOf(slices.DeleteFunc(reply.Group.Addresses, func(p netip.Prefix) bool {
		return !p.IsValid() || rule.FamilyOf(p) != source.Family
	})...), nil
}
