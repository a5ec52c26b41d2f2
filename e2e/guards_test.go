package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// stranger is an address that no spec lists.
const stranger = "203.0.113.222/32"

// asJSON runs a command with JSON output, and leaves its exit code for the caller to check.
func (u *user) asJSON(args ...string) *result {
	u.t.Helper()
	return u.start("kubectl-secgroups", slices.Concat(args, []string{"-o", "json"})...).wait()
}

// onSpec saves a spec as cluster.yaml, and runs a command on it like asJSON. A sync does not ask.
func (u *user) onSpec(command, spec string, flags ...string) *result {
	u.t.Helper()
	args := []string{command, "-f", u.write("cluster.yaml", spec)}
	if command == "sync" {
		args = append(args, "--yes")
	}
	return u.asJSON(append(args, flags...)...)
}

// exitsOneOf is for the cases in which more than one answer is right.
func (r *result) exitsOneOf(codes ...int) *result {
	r.t.Helper()
	if !slices.Contains(codes, r.code) {
		r.t.Fatalf("exit code %d, want one of %v: %s", r.code, codes, r)
	}
	return r
}

func (r *result) onlyCluster() *report.Cluster {
	r.t.Helper()
	clusters := r.document().Clusters
	if len(clusters) != 1 {
		r.t.Fatalf("%d clusters, want 1: %s", len(clusters), r)
	}
	return clusters[0]
}

// endsIn checks the state of each cluster, in the order of their names.
func (r *result) endsIn(want ...string) *result {
	r.t.Helper()
	var got []string
	for _, c := range r.document().Clusters {
		got = append(got, string(c.State))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("states %v, want %v: %s", got, want, r)
	}
	return r
}

// findingsOf returns the text of the only cluster's findings of one kind, without those that are accepted.
func (r *result) findingsOf(id string) string {
	r.t.Helper()
	var texts []string
	for _, f := range r.onlyCluster().Findings {
		if string(f.ID) == id && !f.Accepted {
			texts = append(texts, f.Text())
		}
	}
	return strings.Join(texts, "\n")
}

// finds checks that there are findings of a kind that are not accepted, and that they mention each name.
func (r *result) finds(id string, names ...string) *result {
	r.t.Helper()
	text := r.findingsOf(id)
	if text == "" {
		r.t.Errorf("no finding is %s: %s", id, r)
		return r
	}
	for _, name := range names {
		if !strings.Contains(text, name) {
			r.t.Errorf("no %s finding mentions %s: %s", id, name, r)
		}
	}
	return r
}

func (r *result) findsNo(id string) *result {
	r.t.Helper()
	if r.findingsOf(id) != "" {
		r.t.Errorf("a finding is %s: %s", id, r)
	}
	return r
}

// stoppedBy checks that a guard refused the only cluster, and that its messages mention each name.
func (r *result) stoppedBy(guard string, names ...string) *result {
	r.t.Helper()
	r.exits(2).endsIn("refused")
	var messages []string
	for _, refusal := range r.onlyCluster().Refusals {
		if string(refusal.Guard) == guard {
			messages = append(messages, refusal.Message)
		}
	}
	if len(messages) == 0 {
		r.t.Fatalf("the guard %s did not refuse: %s", guard, r)
	}
	for _, name := range names {
		if !strings.Contains(strings.Join(messages, "\n"), name) {
			r.t.Errorf("the guard %s does not mention %s: %s", guard, name, r)
		}
	}
	return r
}

// failingPaths returns a hook that answers with an error status wherever the path contains a text.
func failingPaths(part string, status int) faultproxy.Hook {
	return func(c *faultproxy.Call) *faultproxy.Reply {
		if strings.Contains(c.URL.Path, part) {
			return answer(c, status, "")
		}
		return c.Forward()
	}
}

// hardenedSpec lets no one in on SSH.
func hardenedSpec() string { return public(lists{api: []string{office}}) }

// hardenedProject returns a cluster that matches hardenedSpec, but for one SSH rule, whose ID it also returns.
func hardenedProject(t *testing.T, ssh neutronRule) (o *openStack, ruleID string) {
	t.Parallel()
	o = newOpenStack(t)
	o.addGroup(nodes)
	mastersID := o.addGroup(masters, ingress("tcp/443", office))
	return o, o.addRules(mastersID, ssh)[0]
}

// syncHardenedFromStore syncs hardenedSpec from a state store. applied is the spec that kOps last applied, if any.
func (u *user) syncHardenedFromStore(applied string) *result {
	u.t.Helper()
	u.putInFolder(prod, lists{api: []string{office}})
	if applied != "" {
		u.write("store/"+prod+"/cluster-completed.spec", applied)
	}
	return u.asJSON("sync", "--yes", "--state", "store", prod)
}

func TestLockoutJudgesTheEdit(t *testing.T) {
	t.Parallel()
	byHand := ingress("tcp/22", anyone, "by hand")

	t.Run("a list that was already empty heals without a flag", func(t *testing.T) {
		o, _ := hardenedProject(t, byHand)
		o.syncHardenedFromStore(hardenedSpec()).exits(0).endsIn("in-sync")
		o.admits(masters, "tcp/22")
	})
	t.Run("a list that has just been emptied is guarded", func(t *testing.T) {
		o, _ := hardenedProject(t, ingress("tcp/22", office))
		o.syncHardenedFromStore(public(both(office))).stoppedBy("lockout")
		o.admits(masters, "tcp/22", office)
	})
	t.Run("a store without the applied spec is no evidence", func(t *testing.T) {
		o, _ := hardenedProject(t, byHand)
		o.syncHardenedFromStore("").stoppedBy("lockout")
		o.admits(masters, "tcp/22", anyone)
	})
	t.Run("the evidence does not cover a rule with our mark", func(t *testing.T) {
		o, _ := hardenedProject(t, ingress("tcp/22", office, "managed by secgroups ("+prod+")"))
		o.syncHardenedFromStore(hardenedSpec()).stoppedBy("lockout")
		o.admits(masters, "tcp/22", office)
	})
	t.Run("from a file alone the rule has to be named", func(t *testing.T) {
		o, ruleID := hardenedProject(t, byHand)
		o.onSpec("sync", hardenedSpec()).stoppedBy("lockout").says("--remove-rule")
		o.onSpec("sync", hardenedSpec(), "--remove-rule", ruleID).exits(0)
		o.admits(masters, "tcp/22")
	})
	t.Run("a rule that --close-world selects is not defended", func(t *testing.T) {
		o, _ := hardenedProject(t, ingress("tcp", anyone))
		o.onSpec("sync", hardenedSpec(), "--close-world").exits(0)
		o.admits(masters, "tcp")
	})
}

func TestRemovingAllTCPIsNoLockoutOfNodePorts(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	ruleID := o.addRules(nodesID, ingress("tcp", anyone))[0]
	o.onSpec("sync", public(both(office)), "--remove-rule", ruleID).exits(0).endsIn("in-sync")
	o.admits(nodes, "tcp")
}

func TestADescriptionCannotAcceptAWideRule(t *testing.T) {
	t.Parallel()
	for id, source := range map[string]string{"world-open": anyone, "broad-range": "192.0.0.0/3"} {
		t.Run(id, func(t *testing.T) {
			o, mastersID, _ := kopsProject(t)
			spec := public(both(office))
			ruleID := o.addRules(mastersID, ingress("tcp/22", source, "secgroups:ignore"))[0]
			o.onSpec("diff", spec).exitsOneOf(1, 3)
			o.onSpec("audit", spec).exits(1).finds(id)

			t.Log("the spec's author can accept it")
			accepting := annotated(t, spec, "secgroups.dev/ignore-rules", ruleID)
			o.onSpec("sync", accepting).exits(0)
			o.admits(masters, "tcp/22", office, source)

			t.Log("--remove-rule beats both the description and the annotation")
			o.onSpec("sync", accepting, "--remove-rule", ruleID).exits(0)
			o.admits(masters, "tcp/22", office)
		})
	}
}

func TestRequireAccessMeansGettingInAfterwards(t *testing.T) {
	o, _, _ := kopsProject(t)
	const mistyped = "198.51.100.77/32"
	unchanged(t, o.proxy, func() {
		r := o.onSpec("sync", public(both(office, mistyped)), "--require-access", laptop)
		r.stoppedBy("require-access", "198.51.100.7")
	})

	t.Log("for a range that is new, the API alone is enough")
	onAPI := lists{ssh: []string{office}, api: []string{office, laptop}}
	o.onSpec("sync", public(onAPI), "--require-access", laptop).exits(0)

	t.Log("it must keep what it has, whatever else it gains")
	onSSH := lists{ssh: []string{office, laptop}, api: []string{office}}
	o.onSpec("sync", public(onSSH), "--require-access", laptop).stoppedBy("require-access")
	o.admits(masters, "tcp/443", office, laptop)
}

func TestAReportOnlyClusterInAFleet(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addFleet(2)
	reportOnly := annotated(t, kopsSpec(fleetName(0), "openstack", both(branch)), "secgroups.dev/report-only", "true")
	fleet := reportOnly + "---\n" + kopsSpec(fleetName(1), "openstack", both(branch))

	o.onSpec("sync", fleet, "--all").exits(3).endsIn("drifted", "in-sync")
	o.admits("masters."+fleetName(0), "tcp/22", office)
	o.admits("masters."+fleetName(1), "tcp/22", branch)
}

func TestCloseWorld(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	spec := public(both(office))
	o.addRules(mastersID, ingress("tcp/1-1024", anyone))
	o.addRules(nodesID, ingress("tcp", anyone), ingress("tcp/80", anyone), ingress("tcp/9100", branch))
	o.onSpec("sync", spec).exits(3).endsIn("still-open")

	t.Log("a required range that gets in only through those rules is still guarded")
	unchanged(t, o.proxy, func() {
		o.onSpec("sync", spec, "--close-world", "--require-access", laptop).stoppedBy("require-access")
	})

	t.Log("only the rules that open a sensitive port to everyone go")
	o.onSpec("sync", spec, "--close-world").exits(0).endsIn("in-sync")
	o.admits(masters, "tcp/1-1024")
	o.admits(nodes, "tcp")
	o.admits(nodes, "tcp/80", anyone)
	o.admits(nodes, "tcp/9100", branch)
	o.admits(nodes, "tcp/22", office)

	t.Log("a group that is not the installer's is never written")
	o.addKopsPort(prod, nodesID, o.addGroup("debugging", ingress("tcp", anyone)))
	unchanged(t, o.proxy, func() { o.onSpec("sync", spec, "--close-world").exits(3).endsIn("still-open") })
}

func TestCloseWorldInAFleet(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addFleet(2)
	for i := range 2 {
		o.putInFolder(fleetName(i), both(office))
		o.addRules(o.group("nodes."+fleetName(i)).ID, ingress("any", anyone))
	}
	o.asJSON("sync", "--yes", "--state", "store", "--all", "--close-world").exits(0).endsIn("in-sync", "in-sync")
	for i := range 2 {
		o.admits("nodes."+fleetName(i), "any")
	}
}

func TestAuditExitCodes(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	spec := public(both(office))
	o.addKopsPort(prod, mastersID)
	o.onSpec("audit", spec).exits(0)
	o.onSpec("audit", spec, "--from", stranger).exits(0)

	t.Log("the ports cannot be read")
	o.proxy.Set(failingPaths("/ports", http.StatusForbidden))
	o.onSpec("audit", spec).exits(3).finds("unverified")
	o.onSpec("audit", spec, "--from", stranger).exits(3)
	o.onSpec("audit", spec, "--from", office).exits(1)

	t.Log("any other finding comes first, but with --from only a way in counts")
	o.addRules(mastersID, ingress("tcp/1-1024", laptop))
	o.onSpec("audit", spec).exits(1).finds("bypassed").finds("unverified")
	o.onSpec("audit", spec, "--from", stranger).exits(3)

	t.Log("an error comes before both")
	o.proxy.Set(failingPaths("/security-groups", http.StatusForbidden))
	o.onSpec("audit", spec).exits(2)
}

func TestListsThatKopsIgnores(t *testing.T) {
	t.Parallel()
	const ssh, api, nodePorts = "sshAccess", "kubernetesApiAccess", "nodePortAccess"
	for cloud, ignored := range map[string][]string{
		"digitalocean": {ssh, api, nodePorts},
		"scaleway":     {ssh, api, nodePorts},
		"linode":       {ssh, api, nodePorts},
		"hetzner":      {api},
		"gce":          nil,
	} {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			spec := kopsSpec(prod, cloud, both(office), "  nodePortAccess: ["+office+"]\n")
			text := newUser(t).onSpec("check", spec).exitsOneOf(0, 1).findingsOf("not-enforced")
			for _, list := range []string{ssh, api, nodePorts} {
				equal(t, list+" is not enforced", strings.Contains(text, list), slices.Contains(ignored, list))
			}
		})
	}
}

func TestRemoveRuleSaysWhyItRemovesNothing(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	id := o.addRules(nodesID, ingress("tcp/9100", branch, "metrics"))[0]
	wanted := o.addRules(nodesID, ingress("tcp/22", laptop))[0]
	otherGroup := o.addGroup("monitoring")
	theirs := o.addRules(otherGroup, ingress("tcp/9200", branch))[0]
	o.addKopsPort(prod, nodesID, otherGroup)
	spec := public(both(office, laptop))
	o.sync(0, spec)
	o.run(0, "audit", "-f", "cluster.yaml", "-o", "wide").says(id)

	unchanged(t, o.proxy, func() {
		for value, want := range map[string]string{
			id[:len(id)-1]: id + " (tcp/9100 from " + branch,
			"metrics":      "pass the full ID: " + id,
			"gone":         "no rule has that ID, so it is gone already or mistyped",
			wanted:         "the spec asks for that rule",
			theirs:         "on monitoring, which is not the installer's",
		} {
			o.sync(0, spec, "--remove-rule", value).says(want)
		}
		o.typing(spec).run(0, "diff", "-f", "-", "--remove-rule", "metrics").says(id)
	})
}

func TestABypassSaysHowToRemoveIt(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	id := o.addRules(nodesID, ingress("tcp/1-1024", branch))[0]
	o.addKopsPort(prod, nodesID, o.addGroup("debugging", ingress("tcp/22", laptop)))
	r := o.sync(3, public(both(office))).says("remove it with sync --remove-rule "+id, "remove it in the cloud")
	r.says("a port stays open to more than the spec allows")
	equal(t, "rules that the flag can remove", strings.Count(r.output(), "--remove-rule"), 1)
}
