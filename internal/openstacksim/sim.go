// Package openstacksim is a small Keystone, Neutron and Octavia on loopback, for the demo and the quick tests.
// It has one project. The acceptance suite runs on it and on the real services, so that it cannot drift from them.
package openstacksim

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// The one user, whose project has the same name.
const (
	Project  = "demo"
	Password = "demo-password"
	// token is what a login returns. Tests look for its prefix, that of a Fernet token, in output.
	token = "gAAAAA-simulated"
)

// Cloud is a running simulator.
type Cloud struct {
	// URL is that of all three services.
	URL       string
	ProjectID string
	server    *http.Server

	mu        sync.Mutex
	groups    []*group
	ports     []*port
	balancers []*balancer
	listeners []*listener
	ruleQuota int

	addressGroups []*addressGroup
}

// object is a JSON object in a reply.
type object map[string]any

// handler answers a request with a status and a body.
type handler func(*http.Request) (int, any)

// Start starts a simulator with nothing in it.
func Start(ctx context.Context) (*Cloud, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c := &Cloud{URL: "http://" + socket.Addr().String(), ProjectID: newID(), ruleQuota: -1}
	mux := http.NewServeMux()
	for _, routes := range []map[string]handler{{"POST /v3/auth/tokens": c.login}, c.neutronRoutes(), c.octaviaRoutes()} {
		for pattern, h := range routes {
			mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, h) })
		}
	}
	c.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go c.server.Serve(socket) //nolint:errcheck // it returns only when closed
	return c, nil
}

// Close stops the simulator.
func (c *Cloud) Close() { _ = c.server.Close() }

// AuthURL returns Keystone's URL.
func (c *Cloud) AuthURL() string { return c.URL + "/v3" }

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request, h handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status, body := http.StatusUnauthorized, any(object{"error": object{"message": "The request you have made requires authentication."}})
	if strings.HasPrefix(r.URL.Path, "/v3/") || r.Header.Get("X-Auth-Token") == token {
		status, body = h(r)
	}
	w.Header().Set("Content-Type", "application/json")
	if status == http.StatusCreated && strings.HasPrefix(r.URL.Path, "/v3/") {
		w.Header().Set("X-Subject-Token", token)
	}
	w.WriteHeader(status)
	if body != nil {
		_ = json.NewEncoder(w).Encode(body) // the client has gone
	}
}

func (c *Cloud) login(r *http.Request) (int, any) {
	var in struct {
		Auth struct {
			Identity struct {
				Password struct{ User struct{ Password string } }
			}
		}
	}
	if !decode(r, &in) || in.Auth.Identity.Password.User.Password != Password {
		return http.StatusUnauthorized, object{"error": object{"message": "The request you have made requires authentication."}}
	}
	var catalog []object
	for kind, path := range map[string]string{"network": "/network", "load-balancer": "/octavia"} {
		catalog = append(catalog, object{"type": kind, "endpoints": []object{{"interface": "public", "region_id": "RegionOne", "url": c.URL + path}}})
	}
	return http.StatusCreated, object{"token": object{
		"project": object{"id": c.ProjectID, "name": Project},
		"user":    object{"name": Project},
		"catalog": catalog,
	}}
}

func decode(r *http.Request, into any) bool { return json.NewDecoder(r.Body).Decode(into) == nil }

func newID() string {
	var b [16]byte
	rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// matching returns the items whose fields pass the request's filters. As in MariaDB, filters ignore case.
func matching[T any](r *http.Request, items []T, fields func(T) map[string][]string) []T {
	filters := map[string]map[string]bool{}
	for key, values := range r.URL.Query() {
		filters[key] = map[string]bool{}
		for _, value := range values {
			filters[key][strings.ToLower(value)] = true
		}
	}
	found := []T{}
	for _, item := range items {
		passes := true
		for key, values := range fields(item) {
			passes = passes && (filters[key] == nil || slices.ContainsFunc(values, func(v string) bool { return filters[key][strings.ToLower(v)] }))
		}
		if passes {
			found = append(found, item)
		}
	}
	return found
}

func find[T any](items []*T, is func(*T) bool) *T {
	if i := slices.IndexFunc(items, is); i >= 0 {
		return items[i]
	}
	return nil
}
