package e2e

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// elsewhere returns the URL of a server that nothing may call.
func elsewhere(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a call went astray: %s", r.URL) }))
	t.Cleanup(server.Close)
	return server.URL
}

func isGroupList(c *faultproxy.Call) bool {
	return c.Method == http.MethodGet && strings.HasSuffix(c.URL.Path, "/security-groups")
}

func TestPagedLists(t *testing.T) {
	o, _, _ := kopsProject(t)
	link, wrongHost := regexp.MustCompile(`"href": ?"http://[^/]+`), elsewhere(t)
	var pages atomic.Int64
	paging := func(c *faultproxy.Call) *faultproxy.Reply {
		if !isGroupList(c) {
			return c.Forward()
		}
		if pages.Add(1); !c.URL.Query().Has("limit") {
			c.URL.RawQuery += "&limit=1"
		}
		reply := c.Forward()
		reply.Body = link.ReplaceAll(reply.Body, []byte(`"href":"`+wrongHost))
		return reply
	}
	o.proxy.Set(paging)
	o.sync(0, public(both(branch)))
	o.admits(masters, "tcp/22", branch)
	o.admits(nodes, "tcp/22", branch)
	equal(t, "both reads took several pages", pages.Load() >= 6, true)

	t.Log("a list whose last page cannot be read is not planned from")
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.URL.Query().Has("marker") {
			return answer(c, http.StatusForbidden, "")
		}
		return paging(c)
	})
	o.sync(2, public(both(office))).says("listing security_groups")
	equal(t, "writes", o.proxy.Writes(), 0)
}

func TestOddReplies(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(office)))
	diff := func(code int, hook faultproxy.Hook) *result {
		t.Helper()
		o.proxy.Set(hook)
		return o.run(code, "diff", "-f", "cluster.yaml")
	}
	editing := func(old, replacement string) faultproxy.Hook {
		return rewriting("/security-groups", func(body string) string { return replace(t, body, old, replacement) })
	}
	diff(0, editing(`Z"`, `"`)) // a time stamp with no zone
	diff(2, editing(`"security_group_rules"`, `"other"`)).says("leaves its rules out")
	diff(2, editing(`"security_groups"`, `"other"`)).says("no such list")
	diff(2, rewriting("/security-groups", func(string) string { return "<html>Please sign in</html>" }))
	wrongHost := elsewhere(t)
	diff(2, func(c *faultproxy.Call) *faultproxy.Reply {
		return answer(c, http.StatusTemporaryRedirect, "", "Location", wrongHost)
	})
	diff(2, func(c *faultproxy.Call) *faultproxy.Reply { // an error page that echoes the request
		if c.Login {
			return c.Forward()
		}
		return &faultproxy.Reply{Status: http.StatusBadRequest, Body: []byte("X-Auth-Token: " + c.Header.Get("X-Auth-Token"))}
	})
	diff(2, func(c *faultproxy.Call) *faultproxy.Reply { return answer(c, http.StatusTooManyRequests, "") }).says("429")
	equal(t, "tries of a call that is always throttled", len(o.proxy.Calls()), 6)
}

func TestSomeoneElseAddsTheSameRule(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	var theirs atomic.Value
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if bytes.Contains(c.Payload, []byte(nodesID)) && theirs.Load() == nil {
			theirs.Store(o.addRules(nodesID, ingress("tcp/22", branch, "theirs"))[0])
		}
		return c.Forward()
	})
	o.sync(0, public(both(branch, vpn)))
	o.admits(nodes, "tcp/22", branch, vpn)
	for _, c := range o.proxy.Calls() {
		if strings.HasSuffix(c.URL.Path, theirs.Load().(string)) {
			t.Errorf("%s of the rule that the 409 named", c.Method)
		}
	}
}

func TestOneOfThreeWritesIsRefused(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	ids := o.addRules(mastersID, ingress("tcp/22", branch), ingress("tcp/22", vpn), ingress("tcp/22", laptop))
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if strings.HasSuffix(c.URL.Path, ids[1]) {
			return answer(c, http.StatusForbidden, "")
		}
		return c.Forward()
	})
	done, notDone, _ := strings.Cut(o.sync(2, public(both(office))).says("Done in").stderr.String(), "Not done in")
	equal(t, "what is listed where", []bool{strings.Contains(done, branch), strings.Contains(done, laptop), strings.Contains(notDone, vpn)}, []bool{true, true, true})
	o.proxy.Set(nil)
	o.sync(0, public(both(office))).says("0 added, 1 removed")
}

func TestFullQuota(t *testing.T) {
	o, _, _ := kopsProject(t)
	var details struct {
		Quota map[string]struct{ Used int }
	}
	o.call(http.MethodGet, o.neutron+"/quotas/"+o.project+"/details", nil, &details)
	o.admin.call(http.MethodPut, o.neutron+"/quotas/"+o.project, object{"quota": object{"security_group_rule": details.Quota["security_group_rule"].Used}}, nil)
	o.refuses(public(both(branch))).says("--remove-first")
	o.refuses(public(both(branch, vpn)), "--remove-first").says("have the project's quota raised")

	t.Log("a cloud that hides its quota refuses the additions, and nothing is removed")
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if strings.Contains(c.URL.Path, "/quotas/") {
			return answer(c, http.StatusForbidden, "")
		}
		return c.Forward()
	})
	o.sync(2, public(both(branch))).says("OverQuota")
	o.admits(masters, "tcp/22", office)

	o.proxy.Set(nil)
	o.sync(0, public(both(branch)), "--remove-first")
	o.admits(masters, "tcp/22", branch)
	o.run(0, "undo", "--yes", "--remove-first")
	o.admits(masters, "tcp/22", office)
}

func TestInterrupt(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.sync(0, public(both(append(hosts(20), office)...)))
	before := len(o.state())
	r, _ := o.signalAt(o.proxy, os.Interrupt, 2, isWrite, "sync", "--yes", "-o", "json", "-f", o.write("cluster.yaml", public(both(office))))
	outcomes := map[string]int{}
	for _, c := range r.exits(2).says("interrupted", "Done in", "Not done in").document().Clusters[0].Changes {
		outcomes[string(c.Outcome)]++
	}
	removed := before - len(o.state())
	equal(t, "outcomes", outcomes, map[string]int{"done": removed, "not-done": 60 - removed})
	o.run(0, "undo", "--yes")
	equal(t, "rules after undo", len(o.state()), before)
}

func TestJournal(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.run(2, "undo").says("no sync is on record")
	o.refuses(public(both(branch)), "--journal", "cluster.yaml").says("not overwriting")
	o.refuses(public(both(branch)), "--journal", "cluster.yaml/journal.json")

	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if found, _ := filepath.Glob(filepath.Join(o.home, "state", "kubectl-secgroups", "journals", "*.json")); c.Write && found == nil {
			t.Error("a write came before the journal")
		}
		return c.Forward()
	})
	path := o.sync(0, public(both(branch)), "-o", "json").document().Journal
	info, err := os.Stat(path)
	must(t, err)
	equal(t, "mode", info.Mode(), 0o600)
	for _, secret := range secrets {
		equal(t, "the journal holds "+secret, strings.Contains(readFile(t, path), secret), false)
	}
	o.sync(0, public(both(branch))) // it changes nothing, and must not hide the sync before it

	other := newOpenStack(t)
	other.addGroup(masters, ingress("tcp/22", branch))
	unchanged(t, other.proxy, func() { other.run(2, "undo", "--yes", "--journal", path).says(o.project, other.project) })
	o.run(2, "undo", "--yes", "other.example.com").says("no sync of other.example.com")
	o.run(0, "undo", "--yes", prod)
	o.admits(masters, "tcp/22", office)
}
