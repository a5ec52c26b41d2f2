package e2e

import (
	"io"
	"strings"
	"testing"
)

// movingFleet has 28 clusters: one stays as it is, one adds a laptop, and the others move to the branch.
func movingFleet(t *testing.T) (*openStack, *user) {
	o := newOpenStack(t)
	o.addFleet(28)
	for i := range 28 {
		o.putInFolder(fleetName(i), both(branch))
	}
	o.putInFolder(fleetName(5), both(office))
	o.putInFolder(fleetName(9), lists{[]string{office, laptop}, []string{office}})
	return o, o.with("KOPS_STATE_STORE=store")
}

func TestFleetPlanIsBrief(t *testing.T) {
	t.Parallel()
	o, u := movingFleet(t)
	headline := "Replace " + office + " with " + branch + " in 26 clusters"
	r := u.run(1, "diff", "--all").says(headline, "masters."+fleetName(9), "1 cluster unchanged").omits("c005")
	equal(t, "warnings about SSH", strings.Count(r.output(), "no one who reaches SSH"), 1)
	equal(t, "the plan is short", strings.Count(r.output(), "\n") < 35, true)
	for line := range strings.Lines(r.output()) {
		equal(t, "fits 100 columns: "+line, len(line) <= 101, true)
	}
	wide := u.run(1, "diff", "--all", "-o", "wide").says(fleetName(5)).omits(headline, "<cluster>")
	equal(t, "removals in the wide plan", strings.Count(wide.output(), "    - tcp/"), 26*3)

	u.onTerminal("sync", "--all").await(headline).await("in 27 of 28 clusters").await("for a typo").await("[y/N]").
		press("y\n").await("80 added, 78 removed").exits(0)
	o.admits("nodes."+fleetName(27), "tcp/22", branch)
	u.run(0, "diff", "--all").says("No changes in 28 clusters").omits("example.com")
	u.run(0, "undo", "--dry-run").says("Replace " + branch + " with " + office + " in 26 clusters")
	u.run(0, "undo", "--dry-run", "-o", "wide").says("nodes." + fleetName(27))
}

func TestSharedEditOnAWSAndAzure(t *testing.T) {
	t.Parallel()
	aws, az := newAWS(t), newAzure(t)
	for i := range 2 {
		name := fleetName(i)
		c := aws.addCluster(name)
		c.addCurrentAPI()
		c.addDirectSSH()
		az.Set(nsgID(name, name))
	}
	for u, specOf := range map[*user]func(string, lists) string{
		aws.user: func(name string, l lists) string {
			return kopsSpec(name, "aws", l, balancedAPI, "  cloudLabels: {team: "+name[:4]+"}\n")
		},
		az.user: func(name string, l lists) string { return kopsSpec(name, "azure", l) },
	} {
		fleet := func(l lists) string { return specOf(fleetName(0), l) + "---\n" + specOf(fleetName(1), l) }
		u.sync(0, fleet(both(office)))
		u.sync(0, fleet(both(branch))).says("Replace " + office + " with " + branch + " in 2 clusters")
	}
}

func TestWarningsStandAboveThePrompt(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("specs/cluster.yaml", public(both(branch)))
	o.write("specs/other.yaml.tmpl", kopsSpec("other.example.com", "openstack", both(office)))
	o.onTerminal("sync", "-f", "specs", "--remove-rule", "typo").await("to remove").await("Warning: not checked").
		await("--remove-rule typo").await("[y/N]").press("n\n").exits(2)
}

func TestPlanColor(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(branch)))
	hasColor := map[string]bool{"TERM=xterm": true, "NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false}
	for variable, want := range hasColor {
		term := o.with(variable).onTerminal("diff", "-f", "cluster.yaml")
		screen, _ := io.ReadAll(term.pty) // A terminal ends with an error.
		term.exits(1)
		equal(t, "green with "+variable, strings.Contains(string(screen), "\x1b[32m    + tcp/22"), want)
		equal(t, "red with "+variable, strings.Contains(string(screen), "\x1b[31m    - tcp/22"), want)
	}
}

func TestCommentThenApproval(t *testing.T) {
	t.Parallel()
	o, u := movingFleet(t)
	comment := func(code int, texts ...string) {
		t.Helper()
		got := u.run(code, "diff", "--all", "-o", "markdown", "--out", "plan.json").stdout.String()
		for _, text := range texts {
			if !strings.Contains(got, text) {
				t.Errorf("the comment lacks %q:\n%s", text, got)
			}
		}
	}
	comment(1, "in 26 clusters", "#### Warnings", "<details>", "nodes."+fleetName(27))
	u.run(0, "sync", "--all", "--plan", "plan.json")
	comment(0, "No changes in 28 clusters")
	o.putInFolder(fleetName(1), both(anyone))
	comment(1, "#### Refusals", fleetName(1)+": sync would refuse")
	o.putInFolder("missing.example.com", both(office))
	comment(2, "#### Errors", "missing.example.com", "#### Refusals")
	u = u.with("KOPS_STATE_STORE=nowhere")
	comment(2, "No plan could be made", "opening state store nowhere")
}

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for args, want := range map[string]string{
		"audti -f hunter2":                `unknown command "audti"; did you mean audit?`,
		"apply -f hunter2":                `unknown command "apply"; did you mean sync?`,
		"undo -f hunter2":                 "undo reads the record and needs no spec; to choose a cluster, give its name",
		"history --filename=hunter2":      "kubectl secgroups history NAME",
		"sync --dryrun":                   "unknown flag --dryrun; did you mean --dry-run?",
		"sync -dry-run":                   "unknown flag -d; did you mean --dry-run?",
		"diff --file x":                   "did you mean --filename?",
		"diff --tokn=hunter2":             "unknown flag --tokn; did you mean --token?",
		"diff --zzz:hunter2":              "unknown flag --zzz; see kubectl secgroups diff --help",
		"diff -phunter2":                  "unknown flag -p; see",
		"diff ---token=hunter2":           "a flag is malformed",
		"diff -f":                         "--filename needs a value",
		"diff --all=hunter2":              "--all takes no value, or true or false",
		"diff --cloud-timeout hunter2":    "--cloud-timeout takes a time with its unit",
		"diff --aws-rule-limit hunter2":   "--aws-rule-limit takes a whole number",
		`diff --remove-rule a"hunter2`:    "--remove-rule takes values with commas",
		"sync -o markdown":                "--output has no such format: use text, json, yaml, wide;",
		"diff -f x --state s3://hunter2":  "--filename and --state cannot be used together",
		"undo a hunter2":                  "too many arguments: undo takes at most 1",
		"version hunter2":                 "too many arguments: version takes none",
		"completion bash hunter2":         "too many arguments: bash takes none",
		"profile":                         "an argument is missing: profile NAME",
		"https://id:hunter2@example.com/": "unknown command; see",
	} {
		u.run(2, strings.Fields(args)...).says(want).omits("hunter2")
	}
}

func TestTwoFilesForOneCluster(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("specs/cluster.yaml", public(both(branch)))
	o.write("specs/old.yaml", public(both(branch)))
	for _, command := range []string{"diff", "audit"} {
		o.run(1, command, "-f", "specs").says(prod + " is one cluster with 2 specs (specs/cluster.yaml, specs/old.yaml)")
		o.run(1, command, "-f", "specs/old.yaml").omits("is one cluster")
	}
}

func TestARuleForEveryPortSaysSo(t *testing.T) {
	o, _, nodesID := kopsProject(t)
	id := o.addRules(nodesID, ingress("tcp", branch))[0]
	o.sync(3, public(both(office))).says("through all tcp on " + nodes)
	o.sync(0, public(both(office)), "--remove-rule", id).says("- all tcp")
}

func TestRootHelpFitsTheTerminal(t *testing.T) {
	t.Parallel()
	for line := range strings.Lines(newUser(t).run(0, "--help").output()) {
		equal(t, "fits 100 columns: "+line, len(line) <= 101, true)
	}
}
