package openstacksim

import (
	"net/http"
	"net/netip"
	"slices"
)

type balancer struct {
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	Provider  string   `json:"provider"`
	Status    string   `json:"provisioning_status"`
	Listeners []object `json:"listeners"`
}

type listener struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	Status     string   `json:"provisioning_status"`
	Port       int      `json:"protocol_port"`
	Allowed    []string `json:"allowed_cidrs"`
	Tags       []string `json:"tags"`
	BalancerID string   `json:"loadbalancer_id"`
	Balancers  []object `json:"loadbalancers"`
}

type listenerBody struct {
	Listener listener `json:"listener"`
}

func fault(status int, text string) (int, any) { return status, object{"faultstring": text} }

func (c *Cloud) octaviaRoutes() map[string]handler {
	const root = " /octavia/v2.0/lbaas/"
	return map[string]handler{
		"GET /octavia/{$}": func(*http.Request) (int, any) {
			return http.StatusOK, object{"versions": []object{{"id": "v2.0"}, {"id": "v2.26"}}}
		},
		"GET" + root + "loadbalancers": func(r *http.Request) (int, any) {
			return http.StatusOK, object{"loadbalancers": matching(r, c.balancers, func(b *balancer) map[string][]string { return map[string][]string{"name": {b.Name}} })}
		},
		"GET" + root + "listeners": func(r *http.Request) (int, any) {
			return http.StatusOK, object{"listeners": matching(r, c.listeners, func(l *listener) map[string][]string {
				return map[string][]string{"name": {l.Name}, "load_balancer_id": {l.BalancerID}}
			})}
		},
		"POST" + root + "loadbalancers":     c.createBalancer,
		"GET" + root + "loadbalancers/{id}": c.showBalancer,
		"POST" + root + "listeners":         c.createListener,
		"PUT" + root + "listeners/{id}":     c.updateListener,
	}
}

func (c *Cloud) balancer(id string) *balancer {
	return find(c.balancers, func(b *balancer) bool { return b.ID == id })
}

func (c *Cloud) createBalancer(r *http.Request) (int, any) {
	var in struct {
		Balancer balancer `json:"loadbalancer"`
	}
	if !decode(r, &in) {
		return fault(http.StatusBadRequest, "Invalid input")
	}
	in.Balancer.ID, in.Balancer.Status = newID(), "PENDING_CREATE"
	c.balancers = append(c.balancers, &in.Balancer)
	return http.StatusCreated, in
}

// showBalancer lets a change take effect once someone has seen it pending, so that a client that does not wait gets a 409.
func (c *Cloud) showBalancer(r *http.Request) (int, any) {
	b := c.balancer(r.PathValue("id"))
	if b == nil {
		return fault(http.StatusNotFound, "Load Balancer not found.")
	}
	seen := *b
	b.Status = "ACTIVE"
	return http.StatusOK, object{"loadbalancer": seen}
}

func (c *Cloud) createListener(r *http.Request) (int, any) {
	var in listenerBody
	if !decode(r, &in) || c.balancer(in.Listener.BalancerID) == nil {
		return fault(http.StatusNotFound, "Load Balancer not found.")
	}
	l := &in.Listener
	l.ID, l.Balancers = newID(), []object{{"id": l.BalancerID}}
	l.Status = "ACTIVE" // Only the load balancer is simulated as pending.
	status, body := c.setAllowed(l, l.Allowed)
	if status != http.StatusOK {
		return status, body
	}
	c.listeners = append(c.listeners, l)
	b := c.balancer(l.BalancerID)
	b.Listeners = append(b.Listeners, object{"id": l.ID})
	return http.StatusCreated, body
}

func (c *Cloud) updateListener(r *http.Request) (int, any) {
	var in listenerBody
	l := find(c.listeners, func(l *listener) bool { return l.ID == r.PathValue("id") })
	if !decode(r, &in) || l == nil {
		return fault(http.StatusNotFound, "Listener not found.")
	}
	status, body := c.setAllowed(l, in.Listener.Allowed)
	if status != http.StatusOK || in.Listener.Tags == nil {
		return status, body
	}
	l.Tags = in.Listener.Tags
	return status, listenerBody{*l}
}

func (c *Cloud) setAllowed(l *listener, texts []string) (int, any) {
	b := c.balancer(l.BalancerID)
	if b.Status != "ACTIVE" {
		return fault(http.StatusConflict, "Load Balancer "+b.ID+" is immutable and cannot be updated.")
	}
	var allowed []string // an empty list reads back as null
	for _, text := range texts {
		p, err := netip.ParsePrefix(text)
		if err != nil || !p.Addr().Is4() {
			return fault(http.StatusBadRequest, "Validation failure: CIDR "+text+" IP version incompatible with VIP IP version.")
		}
		if slices.Contains(allowed, p.Masked().String()) {
			return fault(http.StatusInternalServerError, "Duplicate entry")
		}
		allowed = append(allowed, p.Masked().String())
	}
	l.Allowed, b.Status = allowed, "PENDING_UPDATE"
	return http.StatusOK, listenerBody{*l}
}
