package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
	"secgroups.dev/kubectl-secgroups/internal/openstacksim"
)

// openStack sets a project up and reads it back, straight through the API and with none of the plugin's code.
// Its user reaches the same project through the proxy.
type openStack struct {
	*user
	proxy *faultproxy.Proxy
	admin *openStack

	authURL, name, password, token, project, userID string
	neutron, octavia, swift                         string
	// network returns where ports and load balancers go.
	network      func() (networkID, subnetID string)
	hasListeners bool
}

type neutronRule = openstacksim.Rule

type neutronGroup struct {
	ID, Name, Description string
	Rules                 []neutronRule `json:"security_group_rules"`
}

func loginBody(name, password string) object {
	domain := object{"id": "default"}
	return object{"auth": object{"scope": object{"project": object{"name": name, "domain": domain}},
		"identity": object{"methods": []string{"password"}, "password": object{"user": object{"name": name, "password": password, "domain": domain}}}}}
}

func connectOpenStack(t testing.TB, authURL, name, password string) *openStack {
	o := &openStack{user: newUser(t), proxy: faultproxy.New(t), name: name, password: password}
	var login struct {
		Token struct {
			Project, User struct{ ID string }
			Catalog       []struct {
				Type      string
				Endpoints []struct{ URL string }
			}
		}
	}
	o.token = o.call(http.MethodPost, authURL+"/auth/tokens", loginBody(name, password), &login).Get("X-Subject-Token")
	o.project, o.userID = login.Token.Project.ID, login.Token.User.ID
	urls := map[string]string{}
	for _, service := range login.Token.Catalog {
		urls[service.Type] = service.Endpoints[0].URL
		o.front(service.Endpoints[0].URL)
	}
	o.authURL, o.neutron, o.octavia, o.swift = o.front(authURL), urls["network"]+"/v2.0", urls["load-balancer"]+"/v2.0/lbaas", urls["object-store"]
	o.user = o.with("OS_AUTH_URL="+o.authURL, "OS_USERNAME="+name, "OS_PASSWORD="+password, "OS_PROJECT_NAME="+name,
		"OS_USER_DOMAIN_NAME=Default", "OS_PROJECT_DOMAIN_NAME=Default", "OS_REGION_NAME=RegionOne")
	return o
}

func (o *openStack) front(address string) string {
	parsed, err := url.Parse(address)
	must(o.t, err)
	return o.proxy.Front("http://"+parsed.Host) + parsed.Path
}

// call is safe for any goroutine: it marks the test as failed, and does not end it.
func (o *openStack) call(method, address string, body, into any) http.Header {
	o.t.Helper()
	header, err := o.try(method, address, body, into)
	if err != nil {
		o.t.Error(err)
	}
	return header
}

func (o *openStack) try(method, address string, body, into any) (http.Header, error) {
	payload, isRaw := body.([]byte)
	if !isRaw && body != nil {
		payload, _ = json.Marshal(body) // only maps and plain structs
	}
	request, err := http.NewRequestWithContext(o.t.Context(), method, address, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Auth-Token": {o.token}}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s %s: %s: %s", method, address, reply.Status, data)
	}
	if err == nil && into != nil {
		err = json.Unmarshal(data, into)
	}
	return reply.Header, err
}

// create posts a resource, and returns its ID.
func (o *openStack) create(address, kind string, fields object) string {
	o.t.Helper()
	var reply map[string]struct{ ID string }
	o.call(http.MethodPost, address, object{kind: fields}, &reply)
	return reply[kind].ID
}

func (o *openStack) addGroup(name string, rules ...neutronRule) string {
	o.t.Helper()
	id := o.create(o.neutron+"/security-groups", "security_group", object{"name": name})
	o.addRules(id, rules...)
	return id
}

func (o *openStack) addRules(groupID string, rules ...neutronRule) (ids []string) {
	o.t.Helper()
	if len(rules) == 0 {
		return nil
	}
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].Group = groupID
	}
	var reply neutronGroup
	o.call(http.MethodPost, o.neutron+"/security-group-rules", object{"security_group_rules": rules}, &reply)
	for _, r := range reply.Rules {
		ids = append(ids, r.ID)
	}
	return ids
}

// ingress returns a rule for traffic like "tcp/22", "udp/1-1024" or "any". The source is a range, a group's ID or nothing.
func ingress(traffic, source string, description ...string) neutronRule {
	protocol, ports, _ := strings.Cut(traffic, "/")
	r := neutronRule{Direction: "ingress", EtherType: "IPv4", Protocol: strings.TrimPrefix(protocol, "any"), Description: strings.Join(description, "")}
	if first, last, _ := strings.Cut(ports, "-"); ports != "" {
		from, _ := strconv.Atoi(first) // a test's own literal
		to, _ := strconv.Atoi(cmp.Or(last, first))
		r.Min, r.Max = &from, &to
	}
	if strings.Contains(source, ":") {
		r.EtherType = "IPv6"
	}
	if strings.Contains(source, "/") {
		r.Prefix = source
	} else {
		r.RemoteGroup = source
	}
	return r
}

func (o *openStack) groups() []neutronGroup {
	o.t.Helper()
	var reply struct {
		Groups []neutronGroup `json:"security_groups"`
	}
	o.call(http.MethodGet, o.neutron+"/security-groups?project_id="+o.project, nil, &reply)
	return slices.DeleteFunc(reply.Groups, func(g neutronGroup) bool { return g.Name == "default" })
}

func (o *openStack) group(name string) neutronGroup {
	o.t.Helper()
	found := slices.DeleteFunc(o.groups(), func(g neutronGroup) bool { return g.Name != name })
	if len(found) != 1 {
		o.t.Fatalf("%d groups are named %s", len(found), name)
	}
	return found[0]
}

func (o *openStack) addPort(groupIDs ...string) string {
	o.t.Helper()
	network, _ := o.network()
	return o.create(o.neutron+"/ports", "port", object{"network_id": network, "security_groups": groupIDs})
}

func (o *openStack) addBalancer(name string) string {
	o.t.Helper()
	_, subnet := o.network()
	return o.create(o.octavia+"/loadbalancers", "loadbalancer", object{"name": name, "vip_subnet_id": subnet})
}

func (o *openStack) awaitBalancer(id string) {
	o.t.Helper()
	eventually(o.t, "the load balancer", func() bool {
		var reply map[string]struct {
			Status string `json:"provisioning_status"`
		}
		o.call(http.MethodGet, o.octavia+"/loadbalancers/"+id, nil, &reply)
		return reply["loadbalancer"].Status == "ACTIVE" || o.t.Failed()
	})
}

func (o *openStack) addListener(balancerID, name string, port int, allowed ...string) string {
	o.t.Helper()
	o.awaitBalancer(balancerID)
	o.hasListeners = true
	fields := object{"name": name, "loadbalancer_id": balancerID, "protocol": "TCP", "protocol_port": port,
		"allowed_cidrs": append([]string{}, allowed...)}
	var reply map[string]struct{ ID string }
	// Octavia can still call a balancer immutable just after it has shown it as ACTIVE.
	eventually(o.t, "the load balancer to take a listener", func() bool {
		_, err := o.try(http.MethodPost, o.octavia+"/listeners", object{"listener": fields}, &reply)
		if err != nil && strings.Contains(err.Error(), "is immutable") {
			return false
		}
		must(o.t, err)
		return true
	})
	id := reply["listener"].ID
	o.awaitBalancer(balancerID)
	return id
}

// line is one source of one rule, in any cloud.
type line struct{ Target, Traffic, Source, Note string }

func sorted(lines []line) []line {
	slices.SortFunc(lines, func(a, b line) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return lines
}

func (r recordedRule) line(group string) line {
	l := line{Target: group, Traffic: cmp.Or(r.Protocol, "any"), Source: cmp.Or(r.Prefix, r.RemoteName+"("+r.EtherType+")"), Note: r.Description}
	if r.Min != nil {
		l.Traffic += fmt.Sprint("/", *r.Min)
	}
	if r.Max != nil && (*r.Max != *r.Min || strings.Contains(r.Protocol, "icmp")) {
		l.Traffic += fmt.Sprint("-", *r.Max)
	}
	if r.Direction == "egress" {
		l.Traffic = "egress " + l.Traffic
	}
	return l
}

// recordedRule is a rule whose remote group goes by name.
type recordedRule struct {
	neutronRule
	RemoteName string `json:"remote_group"`
}

// state returns everything in the project that filters traffic.
func (o *openStack) state() (lines []line) {
	o.t.Helper()
	groups, names := o.groups(), map[string]string{}
	for _, g := range groups {
		names[g.ID] = g.Name
	}
	for _, g := range groups {
		for _, r := range g.Rules {
			lines = append(lines, recordedRule{r, names[r.RemoteGroup]}.line(g.Name))
		}
	}
	var reply struct {
		Listeners []struct {
			Name    string
			Allowed []string `json:"allowed_cidrs"`
		}
	}
	if o.hasListeners {
		o.call(http.MethodGet, o.octavia+"/listeners?project_id="+o.project, nil, &reply)
	}
	for _, l := range reply.Listeners {
		if len(l.Allowed) == 0 {
			l.Allowed = []string{"everyone"}
		}
		for _, source := range l.Allowed {
			lines = append(lines, line{Target: l.Name, Traffic: "listener", Source: source})
		}
	}
	return sorted(lines)
}

// sources returns who a target admits for some traffic.
func sources(lines []line, target, traffic string) (found []string) {
	for _, l := range lines {
		if l.Target == target && l.Traffic == traffic {
			found = append(found, l.Source)
		}
	}
	slices.Sort(found)
	return found
}

func (o *openStack) admits(target, traffic string, want ...string) {
	o.t.Helper()
	equal(o.t, target+" "+traffic, sources(o.state(), target, traffic), slices.Sorted(slices.Values(want)))
}

// unchanged runs something that must not write.
func unchanged(t testing.TB, proxy *faultproxy.Proxy, run func()) {
	t.Helper()
	proxy.Set(nil)
	run()
	equal(t, "writes", proxy.Writes(), 0)
}

// rewriting returns a hook that replaces text in the replies to paths that end in a suffix.
func rewriting(suffix string, edit func(body string) string) faultproxy.Hook {
	return func(c *faultproxy.Call) *faultproxy.Reply {
		reply := c.Forward()
		if reply != nil && c.Method == http.MethodGet && strings.HasSuffix(c.URL.Path, suffix) {
			reply.Body = []byte(edit(string(reply.Body)))
		}
		return reply
	}
}
