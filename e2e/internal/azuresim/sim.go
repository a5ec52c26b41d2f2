// Package azuresim simulates Azure's network security groups over HTTP: ETags, long-running operations, throttling
// and the refusals that Azure is known to make. Other network resources can only be read.
// It shares no code with the plugin.
package azuresim

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"
)

// Token is the bearer token that the simulated managed identity hands out.
const Token = "azure-bearer-secret"

// Object is a JSON object.
type Object = map[string]any

// Cloud is a running simulator.
type Cloud struct {
	URL string

	mu         sync.Mutex
	groups     map[string]*group
	resources  map[string]Object
	operations map[string]*operation
	throttle   int
	failNext   string
}

type group struct {
	id, etag string
	// body is what was last put. Every field of it is kept.
	body    Object
	running *operation
	// failed is set from Fail until a write succeeds.
	failed bool
}

type operation struct {
	group *group
	polls int
	ends  time.Time
	// failure is the code with which the operation fails, if it does. previous is then put back.
	failure  string
	previous Object
}

// Start starts a simulator that stops with the test.
func Start(t testing.TB) *Cloud {
	c := &Cloud{groups: map[string]*group{}, resources: map[string]Object{}, operations: map[string]*operation{}}
	const nsg = " /subscriptions/{s}/resourceGroups/{g}/providers/Microsoft.Network/networkSecurityGroups/{n}"
	mux := http.NewServeMux()
	mux.HandleFunc("GET /token", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, Object{"access_token": Token, "token_type": "Bearer", "resource": r.URL.Query().Get("resource"),
			"expires_on": fmt.Sprint(time.Now().Add(time.Hour).Unix())})
	})
	mux.HandleFunc("GET"+nsg, c.guarded(c.get))
	mux.HandleFunc("PUT"+nsg, c.guarded(c.put))
	mux.HandleFunc("GET "+networkPath("{s}", "{g}", "{kind}", "{n}"), c.guarded(c.getResource))
	mux.HandleFunc("GET /operations/{id}", c.guarded(c.poll))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// ID returns a group's resource ID.
func ID(subscription, resourceGroup, name string) string {
	return fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/networkSecurityGroups/%s", subscription, resourceGroup, name)
}

// Set creates or replaces a group's rules, as another writer would.
func (c *Cloud) Set(id string, rules ...Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[strings.ToLower(id)]
	if g == nil {
		g = &group{id: id, body: Object{"location": "eastus", "tags": Object{"team": "platform"}, "properties": Object{"flushConnection": true}}}
		c.groups[strings.ToLower(id)] = g
	}
	g.body["properties"].(Object)["securityRules"] = append([]Object{}, rules...)
	g.body, g.etag = clone(g.body), newETag()
}

// Group returns what a group holds, without the fields that Azure fills in.
func (c *Cloud) Group(id string) Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	return clone(c.groups[strings.ToLower(id)].body)
}

// Rules returns a group's rules, in order.
func (c *Cloud) Rules(id string) []Object { return rulesOf(c.Group(id)) }

// Tag adds a tag to a group.
func (c *Cloud) Tag(id, key, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[strings.ToLower(id)]
	g.body["tags"].(Object)[key] = value
	g.etag = newETag()
}

// Fail puts a group in the provisioning state Failed. As in Azure, the next write that succeeds ends that state.
func (c *Cloud) Fail(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups[strings.ToLower(id)].failed = true
}

// Throttle answers the next n calls with 429.
func (c *Cloud) Throttle(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.throttle = n
}

// FailNextOperation makes the next write, once it has been accepted, end with an error code.
func (c *Cloud) FailNextOperation(code string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failNext = code
}

func newETag() string { return `W/"` + rand.Text() + `"` }

func clone(o Object) (copied Object) {
	data, err := json.Marshal(o)
	if err == nil {
		err = json.Unmarshal(data, &copied)
	}
	if err != nil {
		panic(err)
	}
	return copied
}

func rulesOf(body Object) (rules []Object) {
	properties, _ := body["properties"].(Object)
	list, _ := properties["securityRules"].([]any)
	for _, r := range list {
		rules = append(rules, r.(Object))
	}
	return rules
}

func reply(w http.ResponseWriter, status int, body Object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client was killed
}

func refuse(w http.ResponseWriter, status int, code string, details ...string) {
	failure := Object{"code": code, "message": "Refused with " + code + "."}
	for _, detail := range details {
		failure["details"] = []Object{{"code": detail, "message": detail}}
	}
	reply(w, status, Object{"error": failure})
}

func (c *Cloud) guarded(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case r.Header.Get("Authorization") != "Bearer "+Token:
			refuse(w, http.StatusUnauthorized, "AuthenticationFailed")
		case !r.URL.Query().Has("api-version"):
			refuse(w, http.StatusBadRequest, "MissingApiVersionParameter")
		case c.throttle > 0:
			c.throttle--
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		default:
			h(w, r)
		}
	}
}

// find returns the group, after ending an operation that no one has waited for.
func (c *Cloud) find(w http.ResponseWriter, r *http.Request) *group {
	g := c.groups[strings.ToLower(r.URL.Path)]
	if g != nil {
		if g.running != nil && time.Now().After(g.running.ends) {
			g.running.end()
		}
		return g
	}
	code := "ResourceGroupNotFound"
	for id := range c.groups {
		if path.Dir(id) == path.Dir(strings.ToLower(r.URL.Path)) {
			code = "ResourceNotFound"
		}
	}
	refuse(w, http.StatusNotFound, code)
	return nil
}

func (op *operation) end() {
	if g := op.group; g.running == op {
		g.running, g.etag = nil, newETag()
		if op.failure != "" {
			g.body = op.previous
		} else {
			g.failed = false
		}
	}
}

func (c *Cloud) get(w http.ResponseWriter, r *http.Request) {
	if g := c.find(w, r); g != nil {
		w.Header().Set("ETag", g.etag)
		reply(w, http.StatusOK, g.render())
	}
}

func (c *Cloud) put(w http.ResponseWriter, r *http.Request) {
	g := c.find(w, r)
	var body Object
	switch match := r.Header.Get("If-Match"); {
	case g == nil:
		return
	case json.NewDecoder(r.Body).Decode(&body) != nil || body["location"] == nil:
		refuse(w, http.StatusBadRequest, "LocationRequired")
		return
	case match != "" && match != g.etag:
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed", "PreconditionFailedEtagMismatch")
		return
	case g.running != nil:
		refuse(w, http.StatusTooManyRequests, "RetryableError", "RetryableErrorDueToAnotherOperation")
		return
	}
	if code := validate(rulesOf(body)); code != "" {
		refuse(w, http.StatusBadRequest, code)
		return
	}
	dropReadOnly(body)
	delete(body, "name")
	for _, rule := range rulesOf(body) {
		dropReadOnly(rule)
	}
	id := rand.Text()
	g.running = &operation{group: g, ends: time.Now().Add(200 * time.Millisecond), failure: c.failNext, previous: g.body}
	c.operations[id], c.failNext, g.body, g.etag = g.running, "", body, newETag()
	w.Header().Set("Azure-AsyncOperation", c.URL+"/operations/"+id+"?api-version=2025-03-01")
	reply(w, http.StatusOK, g.render())
}

func dropReadOnly(o Object) {
	for _, key := range []string{"id", "etag", "type"} {
		delete(o, key)
	}
	maps.DeleteFunc(o["properties"].(Object), func(key string, value any) bool {
		list, isList := value.([]any)
		return key == "provisioningState" || key == "resourceGuid" || key == "defaultSecurityRules" || isList && len(list) == 0 && key != "securityRules"
	})
}

func (c *Cloud) poll(w http.ResponseWriter, r *http.Request) {
	op := c.operations[r.PathValue("id")]
	// The first poll never sees the end, however late it comes, so that a write takes the same calls on any machine.
	if op.polls++; op.polls == 1 {
		reply(w, http.StatusOK, Object{"status": "InProgress"})
		return
	}
	op.end()
	if op.failure != "" {
		reply(w, http.StatusOK, Object{"status": "Failed", "error": Object{"code": op.failure, "message": "The operation failed."}})
		return
	}
	reply(w, http.StatusOK, Object{"status": "Succeeded"})
}

func (g *group) render() Object {
	state := "Succeeded"
	switch {
	case g.running != nil:
		state = "Updating"
	case g.failed:
		state = "Failed"
	}
	fill := func(rule Object, collection string) Object {
		maps.Copy(rule, Object{"id": fmt.Sprint(g.id, "/", collection, "/", rule["name"]), "etag": g.etag, "type": "Microsoft.Network/networkSecurityGroups/" + collection})
		p := rule["properties"].(Object)
		p["provisioningState"] = state
		for _, key := range []string{"sourcePortRanges", "destinationPortRanges", "sourceAddressPrefixes", "destinationAddressPrefixes"} {
			if p[key] == nil {
				p[key] = []string{}
			}
		}
		return rule
	}
	out := clone(g.body)
	for _, rule := range rulesOf(out) {
		fill(rule, "securityRules")
	}
	var defaults []Object
	for _, d := range [][6]any{
		{"AllowVnetInBound", "Inbound", 65000, "Allow", "VirtualNetwork", "VirtualNetwork"}, {"AllowAzureLoadBalancerInBound", "Inbound", 65001, "Allow", "AzureLoadBalancer", "*"},
		{"DenyAllInBound", "Inbound", 65500, "Deny", "*", "*"}, {"AllowVnetOutBound", "Outbound", 65000, "Allow", "VirtualNetwork", "VirtualNetwork"},
		{"AllowInternetOutBound", "Outbound", 65001, "Allow", "*", "Internet"}, {"DenyAllOutBound", "Outbound", 65500, "Deny", "*", "*"},
	} {
		defaults = append(defaults, fill(Object{"name": d[0], "properties": Object{"description": d[0], "direction": d[1], "priority": d[2], "access": d[3],
			"sourceAddressPrefix": d[4], "destinationAddressPrefix": d[5], "protocol": "*", "sourcePortRange": "*", "destinationPortRange": "*"}}, "defaultSecurityRules"))
	}
	maps.Copy(out, Object{"name": path.Base(g.id), "id": g.id, "etag": g.etag, "type": "Microsoft.Network/networkSecurityGroups"})
	maps.Copy(out["properties"].(Object), Object{"provisioningState": state, "resourceGuid": "00000000-0000-0000-0000-000000000001", "defaultSecurityRules": defaults})
	return out
}
