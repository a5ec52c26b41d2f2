package e2e

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/pkg/report"
)

// hasRows checks for rows of a table, however its columns are aligned.
func (r *result) hasRows(rows ...string) *result {
	r.t.Helper()
	text := strings.Join(strings.Fields(r.stdout.String()), " ")
	for _, row := range rows {
		if !strings.Contains(text, row) {
			r.t.Errorf("no row %q: %s", row, r)
		}
	}
	return r
}

// sheet returns the rows of a CSV, each by the names of the columns.
func (r *result) sheet() (rows []map[string]string) {
	r.t.Helper()
	records, err := csv.NewReader(strings.NewReader(r.stdout.String())).ReadAll()
	must(r.t, err)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, cell := range record {
			row[records[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows
}

func TestAuditOfOneCluster(t *testing.T) {
	o, mastersID, nodesID := kopsProject(t)
	o.run(0, "audit", "-f", o.write("cluster.yaml", public(both(office)))).says("Findings in 0 of 1 cluster", ": in-sync")

	o.addRules(nodesID, ingress("tcp/10250", anyone, "metrics"), ingress("tcp/22", laptop), ingress("tcp/5432", anyone, "postgres"),
		ingress("tcp/6379", "0.0.0.0/1"), ingress("tcp/6379", "128.0.0.0/1"), ingress("tcp/9100", o.addGroup("monitoring")))
	o.addRules(mastersID, ingress("tcp/2000-3000", nodesID))
	r := o.run(1, "audit", "-f", "cluster.yaml").says("opens the kubelet to everyone", laptop+" still reaches SSH").omits("group:"+nodes).hasRows(
		`tcp/5432 foreign 0.0.0.0/0 (everyone) ("postgres") on `+nodes,
		"tcp/6379 foreign 0.0.0.0/1 (everyone), 128.0.0.0/1 (everyone)",
		"SSH sync removes "+laptop,
		"tcp/9100 foreign group:",
		"wanted "+office,
		"node ports closed <none>",
	)
	equal(t, "it fits in 20 lines", strings.Count(r.output(), "\n") <= 20, true)

	o.run(1, "audit", "-f", "cluster.yaml", "-o", "wide").hasRows(
		"SSH tcp/22 "+nodes+" "+laptop+" stale removes",
		"the API tcp/443 "+masters+" "+office+" wanted keeps",
		"etcd tcp/2000-3000 "+masters+" group:"+nodes+" foreign keeps",
	)
	access := o.run(1, "audit", "-f", "cluster.yaml", "-o", "json").document().Clusters[0].Access
	for _, want := range []string{"etcd 2379-2380 group:" + nodes, "node ports 30000-32767 ", " 5432 " + anyone} {
		found := slices.ContainsFunc(access, func(a report.Access) bool { return a.Service+" "+a.Ports+" "+a.Source == want })
		equal(t, "JSON has "+want, found, true)
	}
}

// troubledFleet makes a fleet in the folder "store" in which the last three clusters each have one problem. It returns
// those, worst first.
func troubledFleet(o *openStack, n int) []string {
	o.addFleet(n)
	for i := range n {
		o.putInFolder(fleetName(i), both(office))
	}
	open, unread, edited := fleetName(n-1), fleetName(n-2), fleetName(n-3)
	o.addRules(o.group("nodes."+open).ID, ingress("any", anyone, hostileText))
	o.addGroup("masters." + unread) // Two groups have one name.
	o.putInFolder(edited, lists{[]string{office, branch}, []string{office}})
	return []string{open, unread, edited}
}

const hostileText = `=1+1;=2 <img src=x onerror=alert(1)> @team` + "\u202e"

var fleetNames = regexp.MustCompile(`c\d{3}\.example\.com`)

func TestAuditOfAFleet(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	worst := troubledFleet(o, 30)
	u := o.with("KOPS_STATE_STORE=store", "SECGROUPS_ACTOR=pipeline")

	r := u.run(2, "audit", "--all").says("Findings in 1 of 29 clusters; 1 not synced; 1 more could not be read").hasRows(
		worst[0]+" still-open everyone", worst[1]+" failed unknown unknown unknown", worst[2]+" drifted "+office,
		fleetName(0)+" in-sync "+office+" "+office+" <none>",
	)
	equal(t, "the first rows", fleetNames.FindAllString(r.stdout.String(), 4), append(worst, fleetName(0)))
	equal(t, "a row each, and a few lines more", strings.Count(r.output(), "\n") <= 42, true)

	page := u.run(2, "audit", "--all", "-o", "html").says("by pipeline", "kubectl secgroups audit --all --state store", "as "+o.name)
	page.omits("<img", "\u202e")

	counts := map[string]int{}
	for _, row := range u.run(2, "audit", "--all", "-o", "csv").sheet() {
		counts[fmt.Sprint(row["record"], " ", row["direction"], " ", row["scope"], " ", row["sync"])]++
		equal(t, "who made it", row["report_by"], "pipeline")
		if row["scope"] == "everyone" {
			equal(t, "the description", row["description"], `'=1+1;'=2 <img src=x onerror=alert(1)> @team\u202e`)
		}
	}
	for kind, want := range map[string]int{
		"rule ingress outside keeps": 3 * 29, "rule ingress everyone keeps": 1, "rule ingress outside adds": 2, "not-inspected   ": 2,
	} {
		equal(t, kind, counts[kind], want)
	}
}

func TestAuditHidesNothingWideOpen(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	o.onSpec("audit", public(lists{[]string{office, anyone}, []string{office}})).exits(1).finds("world-open", "not synced yet")

	o.addRules(nodesID, ingress("tcp/5432", "0.0.0.0/1"))
	o.addFleet(1)
	o.write("fleet.yaml", kopsSpec(fleetName(0), "openstack", both(office))+"---\n"+public(both(office)))
	r := o.run(0, "audit", "-f", "fleet.yaml").says("opens tcp/5432 to 0.0.0.0/1", "1 with another port wide open")
	r.hasRows("ALSO OPEN " + prod + " in-sync " + office + " " + office + " <none> tcp/5432")
}

func TestAuditFromSeveralAddresses(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.sync(0, public(lists{[]string{laptop}, []string{office}}))
	edited := public(lists{[]string{laptop, branch}, []string{office}})
	line := 1 + strings.Count(edited[:strings.Index(edited, branch)], "\n")
	ask := func(code int, spec string, from ...string) *result {
		return o.run(code, append([]string{"audit", "-f", o.write("cluster.yaml", spec)}, from...)...)
	}

	ask(1, edited, "--from", laptop, "--from", "192.0.2.9,198.18.0.1").hasRows(
		"REACHES MATCH STATUS WHERE",
		"SSH exact entry wanted cluster.yaml:", "the API wider "+office+" wanted",
		laptop+" gets into 1 of 1 cluster", "198.18.0.1/32 gets into 0 of 1 cluster",
	)
	ask(1, edited, "--from", "192.0.0.0/16").hasRows("part: " + office)
	ask(1, edited, "--from", "203.0.113.9").hasRows(fmt.Sprint("SSH wider ", branch, " not synced yet cluster.yaml:", line))
	ask(2, edited, "--from", "")

	t.Log("a cluster that cannot be read still has its spec")
	ask(2, strings.ReplaceAll(edited, prod, "new.example.com"), "--from", branch).hasRows("SSH exact entry in the spec cluster.yaml:")
}

func TestReportsNameTheirExceptions(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	o.addRules(mastersID, ingress("tcp/22", vpn, "secgroups:ignore, the jump host"))
	o.sync(0, annotated(t, public(lists{[]string{office}, []string{anyone}}), "secgroups.dev/allow-world", "api"), "--reason", "=cmd()")
	for _, format := range []string{"html", "csv"} {
		o.run(0, "audit", "-f", "cluster.yaml", "-o", format, "--token", "kube-token").omits("kube-token").
			says("annotation secgroups.dev/allow-world: api", "the jump host", "opens the API to everyone")
	}

	var changes []string
	for _, row := range o.run(0, "history", "-o", "csv").sheet() {
		changes = append(changes, strings.Join([]string{row["change"], row["ports"], row["source"], row["reason"]}, " "))
	}
	equal(t, "history", changes, []string{"add 443 0.0.0.0/0 '=cmd()", "remove 443 " + office + " '=cmd()"})
}

func TestPort6443IsNotTheAPIOfAKopsCluster(t *testing.T) {
	t.Parallel()
	for _, traffic := range []string{"tcp/6443", "tcp/5000-7000", "tcp"} {
		o := newOpenStack(t)
		o.addGroup(masters, ingress("tcp/22", office), ingress("tcp/443", office))
		o.addGroup(nodes, ingress("tcp/22", office), ingress(traffic, anyone))
		o.write("specs/prod.yaml", public(both(office)))
		one := o.run(1, "audit", "-f", "specs").says("world-open").omits("opens the API", "(the API)")
		if traffic != "tcp" {
			one.says("opens port 6443 to everyone")
		}

		o.addKopsGroups(fleetName(0))
		o.write("specs/other.yaml", kopsSpec(fleetName(0), "openstack", both(office)))
		_, row, _ := strings.Cut(o.run(1, "audit", "-f", "specs").says("ALSO OPEN").output(), "\n"+prod)
		equal(t, "the API column with "+traffic, strings.Fields(row)[2], office)
	}
}
