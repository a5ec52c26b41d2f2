package openstack

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

type neutronPort struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	Groups      []string `json:"security_groups"`
	Owner       string   `json:"device_owner"`
	// Filtered is nil on a cloud that cannot turn port security off.
	Filtered *bool `json:"port_security_enabled"`
}

// portFields are those of neutronPort. Asking for just these spares Neutron most of its work.
var portFields = []string{"id", "name", "description", "tags", "security_groups", "device_owner", "port_security_enabled"}

func (d *Driver) listPorts(ctx context.Context, filter url.Values) ([]neutronPort, error) {
	query := maps.Clone(filter)
	query["fields"] = portFields
	return list[neutronPort](ctx, d.neutron, "v2.0/ports", "ports", query)
}

// gatherHosts reads the ports that the query asks for. Those found by name are only the project's own, since an admin
// sees other projects' clusters of the same name.
func (d *Driver) gatherHosts(ctx context.Context, g *cloud.Gatherer, q cloud.Query, s *cloud.Snapshot) {
	keys := map[cloud.HostField]string{cloud.ByTag: "tags-any", cloud.ByGroup: "security_groups", cloud.ByDescription: "description"}
	for by, key := range keys {
		for _, filter := range filters(key, q.HostValues(by)) {
			values := filter[key]
			if by == cloud.ByTag {
				filter.Set(key, strings.Join(values, ","))
			}
			if by != cloud.ByGroup {
				filter.Set("project_id", d.identity.ID)
			}
			cloud.Try(g, func() ([]neutronPort, error) { return d.listPorts(ctx, filter) }, func(ports []neutronPort, err error) {
				s.SetHosts(by, values, hostsOf(ports), cloud.Needs("the Neutron policy get_port", err))
			})
		}
	}
}

// fewPorts is how many untagged ports are worth reading to save a round trip.
const fewPorts = 50

var errNotFew = errors.New("there may be more than a few untagged ports")

// untaggedHosts reads the project's ports that have none of the tags. It fails if there are more than a few.
func (d *Driver) untaggedHosts(ctx context.Context, tags []string) ([]*cloud.Door, error) {
	if len(filters("not-tags-any", tags)) != 1 {
		return nil, errNotFew
	}
	query := url.Values{
		"not-tags-any": {strings.Join(tags, ",")},
		"project_id":   {d.identity.ID},
		"limit":        {strconv.Itoa(fewPorts)},
		"fields":       portFields,
	}
	var page struct {
		Ports []neutronPort `json:"ports"`
		Links []pageLink    `json:"ports_links"`
	}
	err := d.neutron.call(ctx, http.MethodGet, "v2.0/ports?"+query.Encode(), nil, &page, nil)
	more := slices.ContainsFunc(page.Links, func(link pageLink) bool { return link.Rel == "next" })
	if err != nil || page.Ports == nil || len(page.Ports) >= fewPorts || more {
		return nil, cmp.Or(err, errNotFew)
	}
	return hostsOf(page.Ports), nil
}

// setCarriers says which hosts carry each group, once every port of the project is known. Neutron finds ports only by a
// group's ID, so asking would take another round trip.
func setCarriers(s *cloud.Snapshot, q cloud.Query, untagged []*cloud.Door, targets []*rule.Target) {
	var byTag []cloud.HostFilter
	for _, tag := range q.HostValues(cloud.ByTag) {
		byTag = append(byTag, cloud.HostFilter{By: cloud.ByTag, Value: tag})
	}
	tagged, err := s.Hosts(byTag...)
	if err != nil {
		return
	}
	var ids []string
	for _, t := range targets {
		if t.Kind == rule.SecurityGroup && !s.HasHosts(cloud.HostFilter{By: cloud.ByGroup, Value: t.ID}) {
			ids = append(ids, t.ID)
		}
	}
	s.SetHosts(cloud.ByGroup, ids, slices.Concat(tagged, untagged), nil)
}

// hostsOf leaves out the ports of routers and DHCP servers, which no group ever filters.
func hostsOf(ports []neutronPort) []*cloud.Door {
	var hosts []*cloud.Door
	for _, p := range ports {
		if strings.HasPrefix(p.Owner, "network:") {
			continue
		}
		host := &cloud.Door{
			Kind:        "port",
			ID:          p.ID,
			Name:        p.Name,
			Description: p.Description,
			Tags:        map[string]string{},
			Groups:      p.Groups,
			Unfiltered:  p.Filtered != nil && !*p.Filtered,
		}
		for _, tag := range p.Tags {
			key, value, _ := strings.Cut(tag, "=")
			host.Tags[key] = value
		}
		hosts = append(hosts, host)
	}
	return hosts
}

func (d *Driver) portsUsing(ctx context.Context, groupID string) ([]cloud.User, error) {
	ports, err := d.listPorts(ctx, url.Values{"security_groups": {groupID}})
	var users []cloud.User
	for _, port := range ports {
		if slices.Contains(port.Groups, groupID) { // An old Neutron ignores the filter.
			users = append(users, cloud.User{Port: port.ID})
		}
	}
	return users, err
}
