package openstacksim

import (
	"net/http"
	"slices"
	"strings"
)

type port struct {
	ID           string   `json:"id"`
	Name         string   `json:"name"`
	Description  string   `json:"description"`
	Project      string   `json:"project_id"`
	DeviceOwner  string   `json:"device_owner"`
	PortSecurity bool     `json:"port_security_enabled"`
	Groups       []string `json:"security_groups"`
	Tags         []string `json:"tags"`
}

type portBody struct {
	Port port `json:"port"`
}

func (c *Cloud) listPorts(r *http.Request) (int, any) {
	ports := matching(r, c.ports, func(p *port) map[string][]string {
		return map[string][]string{
			"id":              {p.ID},
			"name":            {p.Name},
			"description":     {p.Description},
			"project_id":      {p.Project},
			"device_owner":    {p.DeviceOwner},
			"security_groups": p.Groups,
		}
	})

	// Unlike the other filters, these take their values separated by commas.
	for key, keep := range map[string]bool{"tags-any": true, "not-tags-any": false} {
		if values := r.URL.Query()[key]; len(values) > 0 {
			named := strings.Split(strings.Join(values, ","), ",")
			ports = slices.DeleteFunc(ports, func(p *port) bool {
				return slices.ContainsFunc(p.Tags, func(tag string) bool { return slices.Contains(named, tag) }) != keep
			})
		}
	}
	return http.StatusOK, object{"ports": ports}
}

// createPort gives the port no tags, since Neutron sets them only in a call of their own.
func (c *Cloud) createPort(r *http.Request) (int, any) {
	in := portBody{port{PortSecurity: true}}
	if !decode(r, &in) {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	p := &in.Port
	for _, id := range p.Groups {
		if c.group(id) == nil {
			return refusal(http.StatusNotFound, "SecurityGroupNotFound", "Security group %s does not exist", id)
		}
	}
	if !p.PortSecurity && len(p.Groups) > 0 {
		return refusal(http.StatusBadRequest, "PortSecurityAndIPRequiredForSecurityGroups",
			"Port security must be enabled in order to use security groups")
	}

	p.ID = newID()
	p.Project = c.ProjectID
	p.Groups = append([]string{}, p.Groups...)
	p.Tags = []string{}
	c.ports = append(c.ports, p)
	return http.StatusCreated, in
}

func (c *Cloud) setPortTags(r *http.Request) (int, any) {
	p := find(c.ports, func(p *port) bool { return p.ID == r.PathValue("id") })
	if p == nil {
		return refusal(http.StatusNotFound, "PortNotFound", "Port %s could not be found.", r.PathValue("id"))
	}
	var in struct {
		Tags []string `json:"tags"`
	}
	if !decode(r, &in) || in.Tags == nil {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	p.Tags = in.Tags
	return http.StatusOK, in
}
