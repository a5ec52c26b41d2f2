package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

const hotel = "203.0.113.200/32"

func (u *user) grant(code int, flags ...string) *result {
	u.t.Helper()
	return u.run(code, append([]string{"grant", "--yes", "-f", "cluster.yaml", "--from", hotel}, flags...)...)
}

func (u *user) grants() []report.Grant {
	u.t.Helper()
	return u.run(0, "grants", "-f", "cluster.yaml", "-o", "json").document().Clusters[0].Grants
}

// grantBriefly grants for as short a time as this machine can meet, and waits until that is over.
func (u *user) grantBriefly(flags ...string) {
	u.t.Helper()
	u.grantBrieflyWith(append([]string{"-f", "cluster.yaml"}, flags...)...)
}

// grantBrieflyWith takes flags that also say where the spec is.
func (u *user) grantBrieflyWith(flags ...string) {
	u.t.Helper()
	for seconds := 3; ; seconds *= 2 {
		args := []string{"grant", "--yes", "--from", hotel, "--for", fmt.Sprint(seconds, "s"), "-o", "json"}
		r := u.start("kubectl-secgroups", append(args, flags...)...).wait()
		if !strings.Contains(r.output(), "time was up") {
			time.Sleep(time.Until(r.exits(0).document().Clusters[0].Grants[0].Until))
			return
		}
	}
}

func TestGrants(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(office))
		if m.name == "capo" {
			unchanged(t, w.proxy, func() { w.grant(2).says("CAPO's controller would remove the grant at once") })
			return
		}
		// This looks at the cloud itself, whichever rule holds the grant.
		admits := func(want bool) {
			t.Helper()
			for _, p := range slices.Concat(w.ssh, w.api) {
				port := p.traffic[strings.LastIndexAny(p.traffic, " /")+1:]
				got := slices.ContainsFunc(w.state(), func(l line) bool {
					return l.Target == p.target && strings.HasSuffix(l.Traffic, port) && strings.HasPrefix(l.Source, hotel)
				})
				if p.family != "6" && !strings.HasPrefix(p.traffic, "icmp") && got != want {
					t.Errorf("%v admits the hotel: got %t, want %t", p, got, want)
				}
			}
		}
		elsewhere := w.with("HOME="+t.TempDir(), "XDG_STATE_HOME="+t.TempDir())

		t.Log("only the grant is written, whatever else has drifted")
		w.write("cluster.yaml", w.spec(both(branch)))
		w.grant(0, "--for", "1h", "--reason", "INC-42").says("The grant ends at", "until a sync").omits(branch)
		admits(true)
		w.run(1, "diff", "-f", "cluster.yaml").says(hotel+" reaches SSH, granted until", "INC-42")

		t.Log("a sync from another home keeps it, and granting again extends it")
		elsewhere.sync(0, w.spec(both(office, vpn)))
		admits(true)
		first := w.grants()
		w.grant(0, "--for", "3h", "--reason", "INC-43")
		w.grant(0, "--for", "2h").says("No changes")
		longer := elsewhere.grants()
		equal(t, "grants", len(longer), 2)
		equal(t, "extended", longer[0].Until.Sub(first[0].Until) >= 2*time.Hour && longer[1].Reason == "INC-43", true)
		w.run(0, "undo", "--yes")
		equal(t, "after undo", w.grants(), first)
		w.run(1, "audit", "-f", "cluster.yaml", "--from", hotel).says("granted", "INC-42")

		w.run(0, "revoke", "--yes", "-f", "cluster.yaml", "--from", hotel)
		admits(false)
		w.run(0, "revoke", "--yes", "-f", "cluster.yaml", "--from", hotel).says("no grant is for exactly")

		t.Log("a later sync removes it, and undo does not bring it back")
		w.grantBriefly()
		admits(true)
		w.run(0, "grants", "-f", "cluster.yaml").says("ended", "still open")
		elsewhere.sync(0, w.spec(both(office))).says("its grant ended at")
		admits(false)
		elsewhere.run(0, "undo", "--yes").says("does not come back")
		w.matches(both(office, vpn))
		w.run(0, "history").says("grant by", "revoke by", "Reason: INC-42")
	})
}

func TestGrantsAndGuards(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	closed := public(lists{api: []string{office}})
	o.sync(0, closed, "--allow-lockout")

	unchanged(t, o.proxy, func() {
		o.grant(2, "--for", "25h").says("at most 24h")
		o.grant(2, "--for", "2").says("write it like 30m or 2h")
		o.grant(2, "--from", "198.18.0.0/23").says("at most an IPv4 /24")
		o.grant(2, "--to", "etcd").says("--to takes ssh, api or nodeports")
		o.grant(0, "--dry-run").says("kops update cluster would remove the grant")
	})

	t.Log("the end of the only way in is no lockout, and needs no approval")
	o.run(0, "diff", "-f", "cluster.yaml", "--out", "plan.json")
	o.grantBriefly("--to", "ssh")
	o.run(0, "sync", "-f", "cluster.yaml", "--plan", "plan.json").omits("typo")
	o.admits(nodes, "tcp/22")

	t.Log("a source that the spec lists outlives its grant, and is defended again")
	o.grantBriefly("--to", "ssh")
	o.sync(0, public(lists{[]string{hotel}, []string{office}})).says("stays for sshAccess")
	o.admits(nodes, "tcp/22", hotel)
	equal(t, "grants", len(o.grants()), 0)
	o.refuses(closed).says("would let no one reach SSH")
}

func TestGrantsThatOverlapOrComeBack(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	o.sync(0, public(both(office)))
	const street = "203.0.113.0/24"
	revoke := func(u *user, code int, from string, flags ...string) *result {
		return u.run(code, append([]string{"revoke", "--yes", "-f", "cluster.yaml", "--from", from}, flags...)...)
	}
	o.grant(0, "--from", street, "--to", "ssh")

	revoke(o.user, 2, hotel).says("revoke that with --from " + street + " --to ssh")
	o.admits(nodes, "tcp/22", office, street)
	revoke(o.user, 2, "203.0.0.0/16", "--dry-run").says("the grant for " + street)
	revoke(o.user, 0, hotel, "--to", "api")

	t.Log("a grant that is out of bounds has not ended, and still admits its range")
	strict := o.with("SECGROUPS_POLICY=" + o.write("policy.yaml", accessPolicy("grants: {max: 10s}")))
	strict.run(0, "grants", "-f", "cluster.yaml").says("not valid").omits("ended")
	revoke(strict, 2, hotel).says("the grant for " + street)

	revoke(o.user, 0, street)
	o.run(0, "undo", "--yes").says("restored: granted until").omits("The spec is unchanged")
	o.admits(nodes, "tcp/22", office, street)
}

func TestGrantStopsAtAnAzureDeny(t *testing.T) {
	t.Parallel()
	w := capzWorld.start(t, both(office))
	rules := []string{capzRule("allow_ssh", 2200, "22", "source: "+office), capzRule("allow_apiserver", 2201, "6443", "source: "+office)}
	w.sync(0, capzCluster(append(rules, capzRule("rest", 2202, "*", `source: "*", action: Deny`))...))
	w.grant(0).says("secgroups-grant-tcp-22-203.0.113.200_32 (2199)")

	w.sync(0, capzCluster(append(rules, capzRule("blocked", 150, "22", "source: 198.18.0.0/16, action: Deny"))...))
	w.grant(2, "--from", "198.18.0.1").says("a Deny on prod-controlplane-nsg would stop 198.18.0.1/32")
}

func TestGrantsUnderAPolicy(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	o.sync(0, public(both(office)))
	u := o.with("SECGROUPS_POLICY=" + o.write("policy.yaml", `{apiVersion: secgroups.dev/v1alpha1, kind: AccessPolicy, metadata: {name: company}, spec: {
		ranges: {office: [`+office+`]}, banned: [198.18.0.9/32], rules: [{sshAccess: {within: [office]}, grants: {max: 4h, widestIPv4: 28}}]}}`))

	unchanged(t, o.proxy, func() {
		u.grant(2, "--for", "5h").says("at most 4h")
		u.grant(2, "--from", "198.18.1.0/24").says("at most an IPv4 /28")
		u.grant(2, "--from", "198.18.0.0/28").says("198.18.0.9/32, which the policy bans")
	})

	t.Log("within does not bind a grant, and listing its source does not make it last")
	listed := public(lists{[]string{office, hotel}, []string{office}})
	u.write("cluster.yaml", listed)
	u.grantBriefly("--to", "ssh")
	u.sync(2, listed).says("its grant has ended", "beyond the policy")
	o.admits(nodes, "tcp/22", office)
}

func TestGrantOnAListenerThatAdmitsEveryone(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addGroup(masters, ingress("tcp/22", office), ingress("tcp/443", "10.0.0.0/16"))
	o.addGroup(nodes, ingress("tcp/22", office))
	o.addListener(o.addBalancer(apiName), apiName, 443)
	spec := public(both(office), balancedAPI, octaviaBlock)
	o.write("cluster.yaml", spec)

	o.grant(0, "--to", "api").says("its empty list admits everyone, and is written as 0.0.0.0/0")
	o.admits(apiName, "listener", anyone, hotel)
	o.sync(0, spec)
	o.admits(apiName, "listener", office, hotel)
}

func TestGrantThatEndsWhileItIsWritten(t *testing.T) {
	o, _, _ := kopsProject(t)
	// The spec lists the source for SSH only, so the grant meets both kinds of rule.
	o.write("cluster.yaml", public(lists{[]string{office, hotel}, []string{office}}))
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write {
			time.Sleep(3 * time.Second)
		}
		return c.Forward()
	})
	o.grant(2, "--for", "3s").says("time was up").omits("another writer")

	o.proxy.Set(nil)
	o.sync(0, public(both(office)))
	o.admits(nodes, "tcp/22", office)
}

func TestGrantThatAnotherWriterRemoves(t *testing.T) {
	for name, c := range map[string]struct {
		length string
		delay  time.Duration
		want   string
	}{
		"in its time":    {length: "1h", want: "another writer"},
		"after its time": {length: "3s", delay: 3 * time.Second, want: "time was up"},
	} {
		t.Run(name, func(t *testing.T) {
			o, _, _ := kopsProject(t)
			o.sync(0, public(both(office, branch)))

			// The other writer's spec has no branch either, and a grant must not bring that back.
			var mu sync.Mutex
			wait := sync.OnceFunc(func() { time.Sleep(c.delay) })
			o.proxy.Set(func(call *faultproxy.Call) *faultproxy.Reply {
				if !call.Write {
					return call.Forward()
				}
				mu.Lock()
				defer mu.Unlock()
				reply := call.Forward()
				wait()
				o.removeSources(hotel, branch)
				return reply
			})
			o.grant(2, "--for", c.length, "-o", "json").says(c.want).omits("Deny")
			o.admits(nodes, "tcp/22", office)
		})
	}
}

// removeSources deletes every rule for some ranges.
func (o *openStack) removeSources(ranges ...string) {
	for _, g := range o.groups() {
		for _, r := range g.Rules {
			if slices.Contains(ranges, r.Prefix) {
				o.call(http.MethodDelete, o.neutron+"/security-group-rules/"+r.ID, nil, nil)
			}
		}
	}
}

func TestHistoryCallsOnlyAnUndoneRevokeRestored(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(office)))
	o.grant(0, "--for", "1h")
	o.grant(0, "--for", "2h")
	o.run(0, "undo", "--yes").says("granted until").omits("restored")
	o.run(0, "revoke", "--yes", "-f", "cluster.yaml", "--from", hotel)
	o.run(0, "history").says("granted until").omits("restored")
	o.run(0, "undo", "--yes")
	o.run(0, "history").says("restored: granted until")
}

func TestRequireAccessSaysThatGrantsDoNotCount(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(office)))
	o.grant(0)
	o.refuses(public(both(office)), "--require-access", hotel).says("grants do not count")
	o.refuses(public(both(office)), "--require-access", laptop).says("check the lists for a typo")
}

func TestGrantSaysWhatToTakes(t *testing.T) {
	t.Parallel()
	newUser(t).grant(2, "--to", "22").says("--to takes ssh, api or nodeports")
}
