package e2e

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

func (u *user) history(flags ...string) []report.Run {
	u.t.Helper()
	var h report.History
	must(u.t, json.Unmarshal(u.run(0, append([]string{"history", "-o", "json"}, flags...)...).stdout.Bytes(), &h))
	return h.Runs
}

// approvedChange is the story of a change that is reviewed before a pipeline applies it.
func approvedChange(o *openStack, mastersID string, record ...string) {
	t := o.t
	author, pipeline := o.colleague("author").with(record...), o.colleague("pipeline").with(record...)
	spec := public(both(branch))
	plan := filepath.Join(t.TempDir(), "plan.json")
	save := func() { author.run(1, "diff", "-f", author.write("cluster.yaml", spec), "--out", plan) }
	apply := func(code int) *result {
		return pipeline.run(code, "sync", "-f", pipeline.write("elsewhere.yaml", "# A comment changes nothing.\n"+spec),
			"--plan", plan, "--reason", "the office moved")
	}
	save()
	o.addRules(mastersID, ingress("tcp/22", laptop, "emergency"))
	unchanged(t, o.proxy, func() { apply(2).says("refused", laptop, "emergency", "make a new plan") })
	author.run(2, "sync", "-f", "cluster.yaml", "--plan", plan, "--dry-run").says("make a new plan")
	save()
	apply(0).says("3 added, 4 removed").omits("Warning: the shared record")
	o.admits(masters, "tcp/22", branch)
	unchanged(t, o.proxy, func() { apply(0).says("No changes") })

	runs := author.history()
	equal(t, "runs", len(runs), 1)
	c := runs[0].Clusters[0]
	equal(t, "who and why", []string{strings.Split(runs[0].Actor, "@")[0], c.Caller, runs[0].Reason, c.State},
		[]string{"pipeline", o.name, "the office moved", "in-sync"})
	author.run(0, "history", prod, "--since", "7d", "--address", "198.51.100.7").says("sync by pipeline@", "the office moved", "- tcp/22")
	equal(t, "runs that touched another address", len(author.history("--address", "198.51.100.8")), 0)
	equal(t, "runs since a later date", len(author.history("--since", "2999-01-01")), 0)

	t.Log("an old checkout brings a range back")
	author.run(1, "diff", "-f", author.write("old.yaml", public(both(office, branch)))).says("sshAccess; removed 20", "by pipeline@", "the office moved")

	t.Log("someone else's run has to be named")
	author.run(2, "undo", "--yes").says("no sync made by you", "--run")
	author.run(0, "undo", "--yes", "--run", runs[0].ID, "--reason", "too early")
	o.admits(masters, "tcp/22", office, laptop)
	pipeline.run(0, "undo", "--yes").says("Nothing is left to undo")
	equal(t, "the newest run reverses", pipeline.history()[0].Clusters[0].Undoes, []string{runs[0].ID})
}

func TestApprovedChange(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	approvedChange(o, mastersID, "SECGROUPS_JOURNAL="+filepath.Join(t.TempDir(), "new")+"/")
}

func TestHistorySaysWhyARunIsListed(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	o.addRules(nodesID, ingress("tcp/22", anyone))
	o.sync(0, public(both(office)))
	o.run(0, "history", "--address", "203.0.113.9").says("listed because 0.0.0.0/0 covers 203.0.113.9/32\n")
	o.run(0, "history", "--address", anyone).says("- tcp/22").omits("listed because")
	o.run(0, "history").omits("listed because")

	o.sync(0, public(both(office, laptop)))
	o.run(0, "history", "--address", "198.51.0.0/16").says("listed because " + laptop + " covers part of 198.51.0.0/16\n")
}

func TestRefusedPlans(t *testing.T) {
	o, _, _ := kopsProject(t)
	spec := public(both(branch))
	o.run(2, "diff", "-f", o.write("cluster.yaml", spec), "--out", "cluster.yaml").says("not a saved plan")
	o.run(1, "diff", "-f", "cluster.yaml", "--out", "plan.json")
	plan := readFile(t, o.home, "plan.json")
	for says, text := range map[string]string{
		"is damaged":          plan[:len(plan)/2],
		"has been edited":     replace(t, plan, branch, vpn),
		"has plan version 2":  replace(t, plan, `"version": 1`, `"version": 2`),
		"is not a saved plan": spec,
	} {
		o.refuses(spec, "--plan", o.write("bad.json", text)).says(says)
	}
	o.refuses(spec, "--plan", "").says("empty")
	o.refuses(public(both(branch, vpn)), "--plan", "plan.json").says("the spec has changed")
	o.refuses(kopsSpec(fleetName(0), "openstack", both(branch)), "--plan", "plan.json").says("not among these specs")

	other := newOpenStack(t)
	other.addKopsGroups(prod)
	other.refuses(spec, "--plan", other.write("plan.json", plan)).says("another account", o.project, other.project)

	t.Log("a diff that fails leaves no earlier plan to be applied")
	o.run(2, "diff", "-f", o.write("broken.yaml", "kind: ["), "--out", "plan.json")
	o.refuses(spec, "--plan", "plan.json").says("no such file")
}

func TestTheTypoWarningIsForTheReviewer(t *testing.T) {
	const warning = "check the list for a typo"
	o, _, _ := kopsProject(t)
	spec := public(both(branch))
	o.run(1, "diff", "-f", o.write("cluster.yaml", spec), "--out", "plan.json").says(warning)

	t.Log("no one has reviewed another spec")
	o.refuses(public(both(vpn)), "--plan", "plan.json").says(warning)

	o.sync(0, spec, "--plan", "plan.json", "--dry-run").omits(warning)
	o.sync(0, spec, "--plan", "plan.json").says("3 added").omits(warning)
}

// Every installer's plan must be the same when it is made again, even once its groups have been created.
func TestSavedPlans(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.make(t)
		for _, l := range []lists{specA, specB} {
			w.run(1, "diff", "-f", w.write("cluster.yaml", w.spec(l)), "--out", "plan.json")
			w.run(0, "sync", "-f", "cluster.yaml", "--plan", "plan.json")
			w.settled()
		}
		w.run(1, "diff", "-f", w.write("cluster.yaml", w.spec(specA)), "--out", "plan.json")
		w.tamper(laptop)
		unchanged(t, w.proxy, func() { w.run(2, "sync", "-f", "cluster.yaml", "--plan", "plan.json").says("make a new plan") })
	})
}

func TestARetryIsUndoneWithItsFailedRun(t *testing.T) {
	o, _, _ := kopsProject(t)
	start := o.state()
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Method == http.MethodDelete {
			return answer(c, http.StatusForbidden, "")
		}
		return c.Forward()
	})
	o.sync(2, public(both(branch)), "--journal", "j.json").says("Done in", "To go back: kubectl secgroups undo --journal j.json")
	o.proxy.Set(nil)
	o.sync(0, public(both(branch)), "--journal", "j.json").says("0 added, 3 removed")
	equal(t, "runs in the file, and copies for a plain undo", []int{len(o.history("--journal", "j.json")), len(o.history())}, []int{2, 2})
	o.run(0, "undo", "--yes", "--journal", "j.json")
	equal(t, "after undo", o.state(), start)
}

func TestUndoIsGuardedInANewState(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(office))
		pipeline := w.colleague("pipeline")
		w.sync(0, w.spec(both(office, branch)))
		pipeline.sync(0, w.spec(both(branch)))
		if w.ssh[0].target == "nsg" {
			t.Log("a named rule that someone has changed since is left alone")
			unchanged(t, w.proxy, func() { w.run(0, "undo", "--yes").says("has been changed since") })
			return
		}
		unchanged(t, w.proxy, func() { w.run(2, "undo", "--yes").says("would let no one reach the API", "--allow-lockout") })

		w.sync(0, w.spec(both(anyone)), "--allow-world")
		w.sync(0, w.spec(both(office)))
		w.run(0, "undo", "--dry-run").says("to everyone [world-open]")
		w.tamper(laptop)
		unchanged(t, w.proxy, func() { w.run(2, "undo", "--yes").says("others have written since", "--allow-world") })
		w.run(0, "undo", "--yes", "--allow-world")
	})
}

func TestASharedRecordThatIsDown(t *testing.T) {
	o, _, _ := kopsProject(t)
	u := o.with("SECGROUPS_JOURNAL=" + o.write("a-file", "") + "/team/")
	u.sync(0, public(both(branch))).says("the shared record", "is down", "journals")
	o.admits(masters, "tcp/22", branch)
	u.run(2, "history").says("cannot be read", "+ tcp/22")
	u.run(0, "undo", "--yes").says("only your own copies")
	o.admits(masters, "tcp/22", office)
	o.refuses(public(both(branch)), "--journal", "ftp://team").says("unknown scheme")
}

// The sample is what the first release saved when it replaced the office with the branch.
func TestAVersion1JournalIsUndone(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	start := o.state()
	o.colleague("other").sync(0, public(both(branch)))
	text := strings.NewReplacer("PROJECT", o.project, "MASTERS", mastersID, "NODES", nodesID).Replace(readFile(t, "testdata", "journal-v1.json"))
	o.write("state/kubectl-secgroups/journals/20270103T022346.000000000Z-ABCDEF.json", text)
	o.run(0, "history").says("sync by <unknown>", "- tcp/22")
	o.run(0, "undo", "--yes")
	equal(t, "after undo", o.state(), start)
	o.run(0, "undo", "--yes").says("Nothing is left to undo")
}

func TestStates(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addFleet(4)
	o.addRules(o.group("nodes."+fleetName(1)).ID, ingress("any", laptop))
	for i, l := range []lists{both(office), both(office), both(branch), both(anyone), both(office)} {
		o.putInFolder(fleetName(i), l)
	}
	states := func(args ...string) (all []string) {
		for _, c := range o.run(2, append(args, "--state", "store", "--all", "-o", "json")...).document().Clusters {
			all = append(all, string(c.State)+string(c.ErrorReason))
		}
		return all
	}
	equal(t, "diff", states("diff"), []string{"in-sync", "still-open", "drifted", "refused", "failedwrong-layout"})
	equal(t, "sync", states("sync", "--yes"), []string{"in-sync", "still-open", "in-sync", "refused", "failedwrong-layout"})
}

func TestHistoryCallsAnUndoDone(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.sync(0, public(both(branch)))
	o.run(0, "undo", "--yes")
	text := o.run(0, "history").says(": done; reverses run").output()
	equal(t, "runs that are in sync", strings.Count(text, "in-sync"), 1)
	equal(t, "the same in JSON", strings.Count(o.run(0, "history", "-o", "json").output(), `"in-sync"`), 2)
}

func TestHistoryNamesItsFilter(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.run(0, "history").says("No runs were found in")
	u.run(0, "history", "first", "--since", "2027-01-01", "--address", "192.0.2.1").
		says(`No runs for a cluster named "first" since 2027-01-01T00:00:00Z that changed a rule for 192.0.2.1 were found`)
}
