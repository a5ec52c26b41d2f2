package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// watcher is a running watch.
type watcher struct {
	*server
	address string
}

// watch starts a watcher with a short interval, unless the flags give one.
func (u *user) watch(flags ...string) *watcher {
	port := freePort(u.t)
	args := append([]string{"watch", "--listen=127.0.0.1:" + port}, flags...)
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--interval") }) {
		args = append(args, "--interval=300ms")
	}
	return &watcher{u.serve(port, "kubectl-secgroups", args...), "http://127.0.0.1:" + port}
}

func (w *watcher) metrics() string {
	_, text := get(w.t, http.DefaultClient, w.address+"/metrics")
	return text
}

// metric returns the value of a series, or -1 if there is none.
func (w *watcher) metric(series string) float64 {
	_, rest, found := strings.Cut(w.metrics(), "\n"+series+" ")
	if !found {
		return -1
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	must(w.t, err)
	return value
}

func (w *watcher) reaches(cluster, state string) {
	w.t.Helper()
	eventually(w.t, cluster+" to be "+state, func() bool {
		return slices.ContainsFunc(strings.Split(w.metrics(), "\n"), func(line string) bool {
			return strings.HasPrefix(line, `secgroups_cluster_state{cluster="`+cluster+`"`) && strings.HasSuffix(line, `state="`+state+`"} 1`)
		})
	})
}

func (w *watcher) logs(text string) {
	w.t.Helper()
	eventually(w.t, "the log to say "+text, func() bool { return strings.Contains(w.log(), text) })
}

// passes waits for some more passes to end.
func (w *watcher) passes(n float64) {
	w.t.Helper()
	start := w.metric("secgroups_passes_total")
	eventually(w.t, "more passes", func() bool { return w.metric("secgroups_passes_total") >= start+n })
}

func (w *watcher) stop() {
	must(w.t, w.Process.Signal(syscall.SIGTERM))
	must(w.t, w.Wait())
}

// saveAtOnce replaces a file in one step, as an editor does.
func (u *user) saveAtOnce(name, text string) {
	must(u.t, os.Rename(filepath.Join(u.home, u.write(name+".new", text)), filepath.Join(u.home, name)))
}

func (w *world) comesTo(l lists) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint("the firewall to be ", l), func() bool {
		same := true
		w.eachPlace(w.state(), func(_ place, live []string, of func(lists) []string) { same = same && slices.Equal(live, of(l)) })
		return same
	})
}

func TestWatchFollowsAFile(t *testing.T) {
	eachWorld(t, func(t *testing.T, m worldMaker) {
		w := m.start(t, both(office))
		watch := w.watch("-f", "cluster.yaml", "--enforce=all")
		w.saveAtOnce("cluster.yaml", w.spec(both(branch)))
		w.comesTo(both(branch))
		watch.logs(`"state":"in-sync"`)
		if m.name != "capz" { // A file does not say which of an NSG's other rules are ours.
			w.tamper(laptop)
			watch.logs(`"msg":"closed a hole"`)
		}
		watch.stop()
		w.matches(both(branch))
		w.run(0, "history").says("Reason: watch --enforce all")
	})
}

func TestWatchSaysWhatItWaitsFor(t *testing.T) {
	o, _, _ := kopsProject(t)
	w := o.watch("-f", o.write("cluster.yaml", public(both(office))))
	waits := func() int { return strings.Count(w.log(), "waiting for a second read") }
	w.reaches(prod, "in-sync")
	w.passes(2)
	equal(t, "waits at the start", waits(), 1)

	o.saveAtOnce("cluster.yaml", public(both(branch)))
	w.reaches(prod, "drifted")
	equal(t, "waits after an edit", waits(), 2)
}

func TestWatchChecksItsRecordAtTheStart(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(office)))
	// Permissions do not stop root, so these folders are blocked by a file and by a link that leads nowhere.
	blocked := filepath.Join(o.home, o.write("a-file", ""))
	must(t, os.Symlink("nowhere", filepath.Join(o.home, "unmounted")))
	noState := o.with("XDG_STATE_HOME=" + blocked)
	refused := func(u *user, flags ...string) *result {
		t.Helper()
		args := append([]string{"watch", "-f", "cluster.yaml", "--enforce=grants"}, flags...)
		return u.run(2, args...).says("no run can be saved")
	}
	refused(o.user, "--journal", "cluster.yaml").says("not overwriting it")
	refused(o.user, "--journal", "unmounted/new/journal.json").says("writing in unmounted")
	refused(noState).says("not a directory")
	refused(noState, "--journal", "unmounted/team/").says("unmounted", "not a directory")

	t.Log("a watcher that only reports needs no record")
	noState.watch("-f", "cluster.yaml").reaches(prod, "in-sync")

	t.Log("the user's own folder stands in for a shared one")
	w := o.watch("-f", "cluster.yaml", "--enforce=all", "--journal", "unmounted/team/")
	w.logs("the shared record is down")
	w.reaches(prod, "in-sync")

	t.Log("a folder that is yet to be made is fine, and the check leaves nothing behind")
	team := t.TempDir()
	w = o.watch("-f", "cluster.yaml", "--enforce=all", "--journal", team+"/new/")
	w.reaches(prod, "in-sync")
	equal(t, "warned", strings.Contains(w.log(), "is down"), false)
	left, err := os.ReadDir(team)
	must(t, err)
	equal(t, "files left behind", len(left), 0)
}

func TestWatchOnlyReportsByDefault(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	o.write("cluster.yaml", public(both(office)))
	o.grantBriefly()
	o.addRules(nodesID, ingress("tcp/22", anyone, "by hand"))

	o.proxy.Set(nil)
	w := o.watch("-f", "cluster.yaml")
	w.reaches(prod, "drifted")
	w.passes(2)
	equal(t, "world-open findings", w.metric(`secgroups_findings{cluster="`+prod+`",id="world-open",namespace=""}`), 1)
	equal(t, "times that it was logged", strings.Count(w.log(), "opens SSH to everyone"), 1)
	equal(t, "writes", o.proxy.Writes(), 0)
	w.stop()

	t.Log("--enforce grants ends the grant, and leaves the rest")
	w = o.watch("-f", "cluster.yaml", "--enforce=grants")
	w.logs("its grant ended at")
	w.stop()
	o.admits(nodes, "tcp/22", anyone, office)
	o.run(0, "history").says("expire by")
}

func TestWatchWakesWhenAGrantEnds(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(office)))
	o.start("kubectl-secgroups", "grant", "--yes", "-f", "cluster.yaml", "--from", hotel, "--for", "10s").wait().says("3 added")

	t.Log("a guard that stops the sync does not keep the grant open")
	o.write("cluster.yaml", public(lists{}))
	w := o.watch("-f", "cluster.yaml", "--enforce=all", "--interval=1h")
	w.logs("its grant ended at")
	w.reaches(prod, "refused")
	o.admits(nodes, "tcp/22", office)
}

func TestWatchChangesNothingOnABadSource(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	whole := public(lists{[]string{office, branch}, []string{office}})
	o.sync(0, whole)
	w := o.watch("-f", "cluster.yaml", "--enforce=all")
	w.reaches(prod, "in-sync")

	o.proxy.Set(nil)
	for _, text := range []string{"", "kind: Cluster\napiVersion: kops.k8s.io/v1alpha2\nspec: ["} {
		o.saveAtOnce("cluster.yaml", text)
		w.reaches(prod, "failed")
		o.saveAtOnce("cluster.yaml", whole)
		w.reaches(prod, "in-sync")
	}
	equal(t, "writes", o.proxy.Writes(), 0)

	t.Log("it stops fighting another writer, until the spec changes")
	for range 3 {
		o.addRules(nodesID, ingress("tcp/22", laptop, "the other writer's"))
		eventually(t, "the rule to go", func() bool { return !slices.Contains(sources(o.state(), nodes, "tcp/22"), laptop) })
		w.passes(2)
	}
	o.addRules(nodesID, ingress("tcp/22", laptop, "the other writer's"))
	w.reaches(prod, "refused")
	w.logs("another writer has undone this 3 times")
	o.admits(nodes, "tcp/22", office, laptop, branch)
	o.saveAtOnce("cluster.yaml", public(both(office)))
	w.reaches(prod, "in-sync")
	o.admits(nodes, "tcp/22", office)
}

func TestWatchGoesOnBesideAnAccountThatHangs(t *testing.T) {
	t.Parallel()
	east, west := newOpenStack(t), newOpenStack(t)
	east.addFleet(1)
	west.addKopsGroups(prod)
	u := newUser(t, "OS_CLOUD=east")
	u.write(".config/openstack/clouds.yaml", "clouds:\n"+cloudsEntry("east", east)+cloudsEntry("west", west))
	u.write("specs/east.yaml", kopsSpec(fleetName(0), "openstack", both(branch)))
	u.write("specs/west.yaml", annotated(t, public(both(vpn)), "secgroups.dev/cloud", "west"))

	hang := make(chan struct{})
	release := sync.OnceFunc(func() { close(hang) })
	defer release()
	west.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		<-hang
		return c.Forward()
	})
	w := u.watch("-f", "specs", "--enforce=all")
	w.reaches(fleetName(0), "in-sync")
	release()
	w.reaches(prod, "in-sync")

	t.Log("two specs of one cluster stop each other, though they log in differently")
	u.write(".config/openstack/clouds.yaml", "clouds:\n"+cloudsEntry("east", east)+cloudsEntry("west", west)+cloudsEntry("again", east))
	u.saveAtOnce("specs/copy.yaml", annotated(t, kopsSpec(fleetName(0), "openstack", both(vpn)), "secgroups.dev/cloud", "again"))
	w.logs("make the two agree")
	east.admits("nodes."+fleetName(0), "tcp/22", branch)
}

func TestWatchFinishesItsWriteOnSIGTERM(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(branch)))
	writing, signalled := make(chan struct{}), make(chan struct{})
	noteWrite := sync.OnceFunc(func() { close(writing) })
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write {
			noteWrite()
			<-signalled
		}
		return c.Forward()
	})

	w := o.watch("-f", "cluster.yaml", "--enforce=all")
	<-writing
	must(t, w.Process.Signal(syscall.SIGTERM))
	close(signalled)
	must(t, w.Wait())
	o.admits(nodes, "tcp/22", branch)
	o.run(0, "history").says("in-sync").omits("unfinished")
}

// TestSoakWatch edits and tampers under random faults, and now and then kills the watcher.
func TestSoakWatch(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	w := kopsPublicWorld.start(t, specA)
	var injected atomic.Int64
	start := func() *watcher { return w.watch("-f", "cluster.yaml", "--enforce=all", "--interval=100ms") }
	watch, kills := start(), 0
	for range *soakRuns / 2 {
		to := lists{randomList(random), randomList(random)}
		w.proxy.Set(randomFaults(random, &injected))
		w.saveAtOnce("cluster.yaml", w.spec(to))
		if random.IntN(4) == 0 {
			watch.passes(1)
			must(t, watch.Process.Kill())
			watch = start()
			kills++
		}
		w.comesTo(to)
		if random.IntN(3) == 0 {
			w.tamper("203.0.113.254/32")
			w.comesTo(to)
		}
		w.matches(to)
	}
	t.Logf("%d edits, %d injected faults, %d kills, seed %d", *soakRuns/2, injected.Load(), kills, *soakSeed)
}

func TestWatchKeepsAClusterWhoseFileIsEmptied(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.addFleet(1)
	o.write("specs/prod.yaml", public(both(office)))
	o.write("specs/other.yaml", kopsSpec(fleetName(0), "openstack", both(office)))
	w := o.watch("-f", "specs")
	w.reaches(prod, "in-sync")

	o.saveAtOnce("specs/prod.yaml", "# nothing\n")
	w.reaches(prod, "failed")
	w.logs("is empty; restore it")
	must(t, os.Remove(filepath.Join(o.home, "specs/prod.yaml")))
	w.logs("no longer watched")
}

func TestWatchEndsGrantsDespiteATypo(t *testing.T) {
	edited := public(both(branch))
	for name, c := range map[string]struct {
		faulty string
		names  []string
	}{
		"in a range":                  {faulty: public(both(branch, "198.51.100.7/33"))},
		"in the YAML":                 {faulty: edited + "x: ["},
		"in the YAML of a named spec": {faulty: edited + "x: [", names: []string{prod}},
	} {
		t.Run(name, func(t *testing.T) {
			o, _, _ := kopsProject(t)
			o.write("good.yaml", public(both(office)))
			o.write("cluster.yaml", public(both(office)))
			w := o.watch(append(c.names, "-f", "cluster.yaml", "--enforce=all")...)
			w.reaches(prod, "in-sync")
			o.saveAtOnce("cluster.yaml", c.faulty)
			w.reaches(prod, "failed")

			t.Log("it keeps looking for grants; with a back-off, these passes would take longer than the test waits")
			w.passes(14)
			o.grantBrieflyWith("-f", "good.yaml")
			w.logs("its grant ended at")
			eventually(t, "the grant to go", func() bool { return !strings.Contains(fmt.Sprint(o.state()), hotel) })
			o.admits(nodes, "tcp/22", office)

			o.saveAtOnce("cluster.yaml", edited)
			w.reaches(prod, "in-sync")
			o.admits(nodes, "tcp/22", branch)
		})
	}
}

func TestWatchFollowsItsPolicy(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(office, branch)))
	policy := func(allowed string) string {
		return "apiVersion: secgroups.dev/v1alpha1\nkind: AccessPolicy\nspec: {rules: [{sshAccess: {within: [" + allowed + "]}}]}"
	}
	w := o.watch("-f", "cluster.yaml", "--enforce=all", "--policy", o.write("policy.yaml", policy(office)))
	w.reaches(prod, "refused")

	o.saveAtOnce("policy.yaml", "")
	w.logs("holds no policy")
	w.passes(2)
	o.admits(nodes, "tcp/22", office)

	o.saveAtOnce("policy.yaml", policy(office+", "+branch))
	w.reaches(prod, "in-sync")
	o.admits(nodes, "tcp/22", office, branch)
}

func TestWatchWarnsOfAReplacedList(t *testing.T) {
	for enforce, state := range map[string]string{"all": "in-sync", "none": "drifted"} {
		t.Run(enforce, func(t *testing.T) {
			o, _, _ := kopsProject(t)
			w := o.watch("-f", o.write("cluster.yaml", public(both(office))), "--enforce="+enforce)
			w.reaches(prod, "in-sync")
			o.saveAtOnce("cluster.yaml", public(lists{[]string{office}, []string{branch}}))
			w.logs("no one who reaches the API now would afterwards")
			w.passes(2)
			w.reaches(prod, state)
			equal(t, "warnings", strings.Count(w.log(), `"level":"WARN","msg":"a list is replaced"`), 1)
		})
	}
}
