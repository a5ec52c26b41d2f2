//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// The benchmarks print the figures of docs/performance.md, and fail if a ratio misses its target.

const (
	latency = 30 * time.Millisecond
	rounds  = 9
)

func row(cells ...any) {
	for _, cell := range cells {
		switch v := cell.(type) {
		case time.Duration:
			fmt.Printf("| %.*f ms ", map[bool]int{true: 1}[v < 20*time.Millisecond], v.Seconds()*1000)
		case float64:
			fmt.Printf("| %.2f ", v)
		default:
			fmt.Printf("| %v ", v)
		}
	}
	fmt.Println("|")
}

func header(names ...any) {
	fmt.Println()
	row(names...)
	fmt.Println(strings.Repeat("| --- ", len(names)) + "|")
}

func atMost[T int | float64 | time.Duration](b *testing.B, what string, got, limit T) {
	b.Helper()
	if got > limit {
		b.Errorf("%s: %v is over the target of %v", what, got, limit)
	}
}

// sample is one run.
type sample struct {
	took              time.Duration
	calls, trips, mib int
}

type samples []sample

func (all samples) median() sample {
	return slices.SortedFunc(slices.Values(all), func(a, b sample) int { return int(a.took - b.took) })[len(all)/2]
}

// fastest is steadier than the median, since whatever else the machine does can only add time.
func (all samples) fastest() sample {
	return slices.MinFunc(all, func(a, b sample) int { return int(a.took - b.took) })
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// roundTrips returns the length of the longest chain of calls, after login, of which each began when the last had ended.
func roundTrips(calls []faultproxy.Call) (n int) {
	calls = slices.DeleteFunc(calls, func(c faultproxy.Call) bool { return c.End.IsZero() }) // nothing waited for these
	slices.SortFunc(calls, func(a, b faultproxy.Call) int { return a.End.Compare(b.End) })
	var free time.Time
	for _, c := range calls {
		if !c.Login && c.Start.After(free) {
			n, free = n+1, c.End
		}
	}
	return n
}

func timed(proxy *faultproxy.Proxy, run func()) sample {
	proxy.Set(faultproxy.Delay(latency))
	start := time.Now()
	run()
	return sample{took: time.Since(start), calls: len(proxy.Calls()), trips: roundTrips(proxy.Calls())}
}

// measure runs the plugin under GNU time: a child of this process would report this process's memory as its own.
func (u *user) measure(proxy *faultproxy.Proxy, code int, args ...string) sample {
	u.run(0, "version") // into the page cache, where the floor's code is
	s := timed(proxy, func() {
		u.start("time", append([]string{"-q", "-f", "%M", "-o", "kib", "kubectl-secgroups"}, args...)...).wait().exits(code)
	})
	kib, err := strconv.Atoi(strings.TrimSpace(readFile(u.t, u.home, "kib")))
	must(u.t, err)
	s.mib = kib >> 10
	return s
}

// floorLogin returns a bare client that goes through the proxy.
func (o *openStack) floorLogin() *openStack {
	floor := *o
	floor.token = o.call(http.MethodPost, o.authURL+"/auth/tokens", loginBody(o.name, o.password), nil).Get("X-Subject-Token")
	floor.neutron = o.front(o.neutron)
	return &floor
}

// floorSync is the least that any client must do: log in, read the groups and ports once, create in bulk, and delete eight at a time.
func (o *openStack) floorSync(ranges []string) {
	floor := o.floorLogin()
	var reply struct {
		Groups []neutronGroup `json:"security_groups"`
	}
	var ports sync.WaitGroup
	for _, filter := range []string{"tags-any", "not-tags-any"} {
		ports.Go(func() {
			query := url.Values{"project_id": {o.project}, filter: {"KubernetesCluster=" + prod}, "fields": {"id", "security_groups", "port_security_enabled"}}
			floor.call(http.MethodGet, floor.neutron+"/ports?"+query.Encode(), nil, new(object))
		})
	}
	floor.call(http.MethodGet, floor.neutron+"/security-groups?"+url.Values{"project_id": {o.project}, "name": {masters, nodes}}.Encode(), nil, &reply)
	ports.Wait()
	var stale []string
	var writes errgroup.Group
	writes.SetLimit(8)
	for _, g := range reply.Groups {
		missing := map[string]neutronRule{}
		for _, port := range map[string][]int{masters: {22, 443}, nodes: {22}}[g.Name] {
			for _, source := range ranges {
				missing[fmt.Sprint(port, source)] = ingress(fmt.Sprint("tcp/", port), source)
			}
		}
		for _, r := range g.Rules {
			if r.Prefix != "" && r.Min != nil && *r.Min != 9100 {
				if _, wanted := missing[fmt.Sprint(*r.Min, r.Prefix)]; !wanted {
					stale = append(stale, r.ID)
				}
				delete(missing, fmt.Sprint(*r.Min, r.Prefix))
			}
		}
		var rules []neutronRule
		for _, r := range missing {
			rules = append(rules, r)
		}
		writes.Go(func() error { floor.addRules(g.ID, rules...); return nil })
	}
	must(o.t, writes.Wait())
	for _, id := range stale {
		writes.Go(func() error {
			_, err := floor.try(http.MethodDelete, floor.neutron+"/security-group-rules/"+id, nil, nil)
			return err
		})
	}
	must(o.t, writes.Wait())
}

func BenchmarkSync(b *testing.B) {
	all := hosts(106)
	steps := []struct {
		name   string
		ranges []string
		calls  int
		// trips bounds the round trips in sequence, unless it is 0: how many removals overlap varies.
		trips int
	}{
		{"No change, 15 access rules", all[:5], 5, 1},
		{"Swap one range", all[1:6], 13, 4},
		{"Add 300 rules", all[1:], 10, 3},
		{"No change, 315 rules", all[1:], 5, 1},
		{"Remove 300 rules", all[1:6], 308, 0},
	}
	// Each has a project of its own, so that they can take turns: the machine's speed drifts.
	o, bare := newOpenStack(b), newOpenStack(b)
	for _, project := range []*openStack{o, bare} {
		mastersID, nodesID := project.addKopsGroups(prod)
		project.addKopsHosts(prod, 3, mastersID, nodesID)
		project.addGroup(apiName)
	}
	ours, floors := make([]samples, len(steps)), make([]samples, len(steps))
	for round := range 2 * rounds { // one bulk create varies by a quarter, which is more than the target allows
		o.floorSync(steps[0].ranges)
		bare.floorSync(steps[0].ranges)
		for i, step := range steps {
			for turn := range 2 {
				if turn == round%2 {
					floors[i] = append(floors[i], timed(bare.proxy, func() { bare.floorSync(step.ranges) }))
				} else {
					ours[i] = append(ours[i], o.measure(o.proxy, 0, "sync", "--yes", "-f", o.write("cluster.yaml", public(both(step.ranges...)))))
				}
			}
		}
	}
	header("Step", "Floor", "Calls", "`sync`", "Calls", "Round trips", "Ratio", "Target", "MiB")
	for i, step := range steps {
		floor, got := floors[i].median(), ours[i].median()
		target := floor.took*115/100 + 60*time.Millisecond
		row(step.name, floor.took, floor.calls, got.took, got.calls, got.trips, ratio(got.took, floor.took), target, got.mib)
		if step.trips > 0 {
			atMost(b, step.name+", round trips", got.trips, step.trips)
		}
		atMost(b, step.name, got.took, target)
		atMost(b, step.name+", calls", got.calls, step.calls)
		atMost(b, step.name+", MiB", got.mib, 99)
	}
}

func BenchmarkFleet(b *testing.B) {
	header("Clusters", "Floor", "`diff --all`", "Calls", "Ratio", "Target", "MiB")
	var took []time.Duration
	for _, n := range []int{20, 200} {
		o := newOpenStack(b)
		o.addFleet(n)
		balancers := map[string]string{}
		ids := map[string]string{}
		for _, g := range o.groups() {
			ids[g.Name] = g.ID
		}
		for i := range n {
			o.addKopsHosts(fleetName(i), 2, ids["masters."+fleetName(i)], ids["nodes."+fleetName(i)])
			if o.putInFolder(fleetName(i), both(office, branch)); i%5 == 0 {
				o.write("store/"+fleetName(i)+"/config", kopsSpec(fleetName(i), "openstack", both(office, branch), balancedAPI, octaviaBlock))
				o.addRules(o.group("masters."+fleetName(i)).ID, ingress("tcp/443", "10.0.0.0/16"))
				balancers["api."+fleetName(i)] = o.addBalancer("api." + fleetName(i))
			} else {
				o.addGroup("api." + fleetName(i))
			}
		}
		for name, id := range balancers {
			o.addListener(id, name, 443, office)
		}
		var ours, floors samples
		for range rounds {
			ours = append(ours, o.measure(o.proxy, 1, "diff", "--all", "--state", "store"))
			reads := slices.DeleteFunc(o.proxy.Calls(), func(c faultproxy.Call) bool { return c.Login })
			floors = append(floors, timed(o.proxy, func() {
				floor := o.floorLogin()
				var g errgroup.Group
				for _, c := range reads {
					g.Go(func() error {
						_, err := floor.try(http.MethodGet, "http://"+c.Host+c.URL.RequestURI(), nil, new(object))
						return err
					})
				}
				must(b, g.Wait())
			}))
		}
		floor, got := floors.median(), ours.median()
		target := floor.took*125/100 + 100*time.Millisecond
		row(n, floor.took, got.took, got.calls, ratio(got.took, floor.took), target, got.mib)
		atMost(b, "time", got.took, target)
		atMost(b, "calls", got.calls, 6+(n+24)/25+n/100)
		atMost(b, "MiB", got.mib, 149)
		took = append(took, got.took)
	}
	atMost(b, "ten times the clusters", took[1], 10*took[0])
}

func BenchmarkSet(b *testing.B) {
	o := newOpenStack(b)
	o.groups() // Neutron makes the project's default group now
	o.write("set.yaml", tectonic("true"))
	created, unchanged := o.measure(o.proxy, 0, "sync", "--yes", "-f", "set.yaml"), o.measure(o.proxy, 0, "sync", "-f", "set.yaml")
	header("Tectonic profile", "Time", "Calls", "Round trips after login")
	row("Create", created.took, created.calls, created.trips)
	row("No change", unchanged.took, unchanged.calls, unchanged.trips)
	atMost(b, "round trips to create", created.trips, 5)
	atMost(b, "round trips for no change", unchanged.trips, 2) // Its hosts can be found only by their groups.
}

func BenchmarkAzure(b *testing.B) {
	header("Rules in the group", "No change", "Calls", "Round trips", "Every rule differs (`diff`)", "One edit (`sync`)", "Writes")
	var took []time.Duration
	for _, n := range []int{100, 1000} {
		a := newAzure(b)
		a.Set(capzNSG)
		a.Set(nsgID("prod", "prod-node-nsg"))
		// Every fourth rule denies, which is the hard case for the findings.
		spec := func(sources []string) string {
			var rules []string
			for i, source := range sources {
				rules = append(rules, capzRule(fmt.Sprint("r", i), 100+i, []string{"22", "6443", fmt.Sprint(8000 + i), "1-9000"}[i%4],
					"source: "+source+", action: "+[]string{"Allow", "Allow", "Allow", "Deny"}[i%4]))
			}
			return a.write("cluster.yaml", capzCluster(rules...))
		}
		a.run(0, "sync", "--yes", "-f", spec(hosts(n)))
		var same, differs samples
		for range rounds {
			same = append(same, a.measure(a.proxy, 0, "diff", "-f", spec(hosts(n))))
			differs = append(differs, a.measure(a.proxy, 1, "diff", "-f", spec(hosts(n + 1)[1:])))
		}
		edit := a.measure(a.proxy, 0, "sync", "--yes", "-f", spec(append([]string{office}, hosts(n)[1:]...)))
		row(n, same.median().took, same[0].calls, same[0].trips, differs.median().took, edit.took, a.proxy.Writes())
		atMost(b, "reads", same[0].calls, 3) // The third is the vnet, since the spec has no ID for it.
		atMost(b, "round trips", same[0].trips, 1)
		atMost(b, "writes", a.proxy.Writes(), 1)
		took = append(took, differs.median().took-latency)
	}
	atMost(b, "ten times the rules", took[1], 15*took[0])
}

// BenchmarkCommands times every command on every kind of cluster, with lists of the usual size and of ten times that.
func BenchmarkCommands(b *testing.B) {
	header("Cluster", "Ranges", "`check`", "`groups`", "`audit`", "`diff`", "Calls", "`sync`, one swap", "`undo`")
	for _, m := range append(slices.Clone(worlds), kopsAzureWorld, capzWorld) {
		for _, n := range []int{5, 50} {
			w := m.make(b)
			spec := func(first int) string {
				api := n
				if m.name == kopsAWSWorld.name {
					api = min(n, 25) // more would not fit in a group
				}
				return w.spec(lists{hosts(first + n)[first:], hosts(first + api)[first:]})
			}
			w.sync(0, spec(0))
			took := func(args ...string) time.Duration {
				var runs samples
				for range rounds {
					runs = append(runs, timed(w.proxy, func() {
						if r := w.start("kubectl-secgroups", append(args, "-f", "cluster.yaml")...).wait(); r.code > 1 {
							b.Fatal(r)
						}
					}))
				}
				return runs.median().took
			}
			cells := []any{m.name, n, took("check"), took("groups"), took("audit"), took("diff"), len(w.proxy.Calls())}
			if m.name == kopsAWSWorld.name {
				atMost(b, "round trips on AWS", roundTrips(w.proxy.Calls()), 2)
			}
			w.write("cluster.yaml", spec(1))
			row(append(cells, w.measure(w.proxy, 0, "sync", "--yes", "-f", "cluster.yaml").took, w.measure(w.proxy, 0, "undo", "--yes").took)...)
		}
	}
}

func BenchmarkStart(b *testing.B) {
	u, proxy := newUser(b), faultproxy.New(b)
	var ours, kubectl samples
	for range 41 {
		ours = append(ours, timed(proxy, func() { u.run(0, "version") }))
		kubectl = append(kubectl, timed(proxy, func() { u.kubectl(0, "version", "--client") }))
	}
	header("`version`", "`kubectl version --client`", "Ratio")
	row(ours.median().took, kubectl.median().took, ratio(ours.median().took, kubectl.median().took))
	atMost(b, "start-up", ratio(ours.median().took, kubectl.median().took), 0.75)
}
