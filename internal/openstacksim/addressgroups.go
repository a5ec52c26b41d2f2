package openstacksim

import "net/http"

// addressGroup is a named list of ranges, which a rule can have as its source.
type addressGroup struct {
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
}

type addressGroupBody struct {
	Group addressGroup `json:"address_group"`
}

func (c *Cloud) createAddressGroup(r *http.Request) (int, any) {
	var in addressGroupBody
	if !decode(r, &in) {
		return refusal(http.StatusBadRequest, "HTTPBadRequest", "Invalid input")
	}
	in.Group.ID = newID()
	c.addressGroups = append(c.addressGroups, &in.Group)
	return http.StatusCreated, in
}

func (c *Cloud) showAddressGroup(r *http.Request) (int, any) {
	id := r.PathValue("id")
	g := find(c.addressGroups, func(g *addressGroup) bool { return g.ID == id })
	if g == nil {
		return refusal(http.StatusNotFound, "AddressGroupNotFound", "Address group %s could not be found.", id)
	}
	return http.StatusOK, addressGroupBody{*g}
}
