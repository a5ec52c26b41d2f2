package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// colleague returns someone with the same cloud credentials, and a home folder of their own.
func (u *user) colleague(name string) *user {
	other := *u
	other.home = u.t.TempDir()
	return other.with("HOME="+other.home, "XDG_STATE_HOME="+filepath.Join(other.home, "state"), "USER="+name)
}

func (u *user) atPrompt(spec string) *terminal {
	return u.onTerminal("sync", "-f", u.write("cluster.yaml", spec)).await("[y/N]")
}

func TestTheCloudChangesAtThePrompt(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.sync(0, public(both(office, branch)))
	term := o.atPrompt(public(both(office)))
	o.colleague("other").sync(0, public(both(branch)))
	unchanged(t, o.proxy, func() { term.press("y\n").await("now also needs").await("+ tcp/22").await("[y/N]") })

	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		reply := c.Forward()
		if c.Write && len(sources(o.state(), masters, "tcp/22")) == 0 {
			t.Error("SSH admits no one")
		}
		return reply
	})
	term.press("y\n").await("3 added, 3 removed").exits(0)
	o.admits(masters, "tcp/22", office)
}

func TestTheSpecChangesAtThePrompt(t *testing.T) {
	o, _, _ := kopsProject(t)
	planned := public(both(branch, vpn))
	changeTo := func(spec string) *terminal {
		term := o.atPrompt(planned)
		o.write("cluster.yaml", spec)
		return term.press("y\n")
	}
	unchanged(t, o.proxy, func() {
		changeTo(annotated(t, planned, "secgroups.dev/report-only", "true")).await("left alone").exits(3)
		changeTo(annotated(t, planned, "secgroups.dev/require-access", office)).await("would lose SSH").exits(2)
		changeTo("kind: [").await("reading the spec again").exits(2)
		changeTo(public(both(branch))).await("The spec of " + prod + " has changed").await("[y/N]").press("n\n").await("not confirmed").exits(2)
	})
	changeTo(public(both(branch))).await("[y/N]").press("y\n").await("3 added, 3 removed").exits(0)
	o.admits(masters, "tcp/22", branch)
}

// raceTwoSpecs syncs two specs at once, from a state that has both, and returns how many runs met the other.
func (w *world) raceTwoSpecs(a, b lists, flags ...string) (met int) {
	w.t.Helper()
	var runs []*result
	for i, l := range []lists{a, b} {
		u := w.colleague(fmt.Sprint("writer", i))
		args := append([]string{"sync", "--yes", "-f", u.write("cluster.yaml", w.spec(l))}, flags...)
		runs = append(runs, u.start("kubectl-secgroups", args...))
	}
	for _, r := range runs {
		if r.wait().code != 0 {
			r.exits(2).says("another writer")
			met++
		}
	}
	w.eachPlace(w.state(), func(p place, live []string, of func(lists) []string) {
		if len(live) == 0 && len(of(a)) > 0 && len(of(b)) > 0 {
			w.t.Errorf("%v admits no one after:\n%s\n%s", p, runs[0], runs[1])
		}
	})
	return met
}

func TestTwoSpecsRemoveEachOthersRules(t *testing.T) {
	t.Parallel()
	w := kopsPublicWorld.start(t, both(office, branch))
	// Each run has sent its three removals before any of them is carried out.
	const removals = 6
	var carriedOut atomic.Int64
	w.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Method != http.MethodDelete {
			return c.Forward()
		}
		eventually(t, "both runs to remove", func() bool { return w.proxy.Writes() >= removals })
		reply := c.Forward()
		carriedOut.Add(1)
		eventually(t, "every removal", func() bool { return carriedOut.Load() >= removals })
		return reply
	})
	equal(t, "runs that say another writer is at work", w.raceTwoSpecs(both(office), both(branch)), 2)
	w.matches(both(office, branch))
}

var races = flag.Int("races", 4, "number of races of different specs in TestRaces")

func TestRaces(t *testing.T) {
	t.Parallel()
	w := kopsPublicWorld.start(t, specA)
	record := "--journal=" + t.TempDir()
	met := 0
	for i := range *races {
		w.sync(0, w.spec([]lists{both(office, branch), both(vpn)}[i%2]))
		met += w.raceTwoSpecs(both(office), both(branch), record)
	}
	onRecord := len(w.history(record))
	equal(t, "each race left at least one run on record", onRecord >= *races, true)
	t.Logf("%d races, %d runs on record, %d of which met the other", *races, onRecord, met)
}

func TestAGuardJudgesALaterRound(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	var once sync.Once
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write {
			once.Do(func() { o.addRules(nodesID, ingress("tcp/30000-32767", laptop, "emergency")) })
		}
		return c.Forward()
	})
	o.sync(2, public(both(branch))).says("3 added, 3 removed", "would let no one reach node ports")
	o.admits(nodes, "tcp/30000-32767", laptop)
}

func TestFlagsThatPassAGuardNeedNames(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addFleet(2)
	for i := range 2 {
		o.write(filepath.Join("specs", fleetName(i)+".yaml"), kopsSpec(fleetName(i), "openstack", both(anyone)))
	}
	open := []string{"sync", "--yes", "--allow-world", "-f", "specs"}
	unchanged(t, o.proxy, func() {
		o.run(2, open...).says("name the clusters")
		o.run(2, append(open, "-l", "!x")...).says("name the clusters")
	})
	o.run(0, append(open, fleetName(0), fleetName(1))...)
}

func TestTheStateStoreSaysSomethingElse(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.putInFolder(prod, both(office))
	u := o.with("KOPS_STATE_STORE=store")
	u.sync(0, public(both(office))).omits("Warning")
	u.sync(0, public(lists{[]string{office, branch}, []string{office}})).says("has another sshAccess, so the next kOps update will revert this sync")

	t.Log("a store that never answers holds no write up")
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(silent.Close)
	down := o.with("KOPS_STATE_STORE=s3://state", "S3_ENDPOINT="+silent.URL, "S3_ACCESS_KEY_ID=id", "S3_SECRET_ACCESS_KEY=aws-secret-key")
	down.sync(0, public(both(office))).says("2 removed", "not compared with state store s3://state")
}

func TestOutputThatIsLost(t *testing.T) {
	o, _, _ := kopsProject(t)
	runInto := func(out *os.File, args ...string) *result {
		r := &result{t: t, cmd: o.command("kubectl-secgroups", args...)}
		r.cmd.Stdout, r.cmd.Stderr = out, &r.stderr
		must(t, r.cmd.Start())
		must(t, out.Close())
		return r.wait()
	}
	reader, writer, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	runInto(writer, "sync", "--yes", "-f", o.write("cluster.yaml", public(both(branch)))).exits(0).says("To go back")
	o.admits(masters, "tcp/22", branch)

	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no device that is always full")
	}
	runInto(full, "diff", "-f", "cluster.yaml").exits(2).says("the output is incomplete")
}
