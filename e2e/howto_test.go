//go:build !e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var (
	// howToStep matches a heading, or a block with its language and its body.
	howToStep = regexp.MustCompile("(?ms)^## [^\n]+|^```(\\w*)\n(.*?)^```")
	// timeOrID matches a time, a run's ID, and what is left of a grant, with the spaces that align its column.
	timeOrID = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|\d{8}T[\d.]+Z-\w+|\b(2h|1h\d+m|LEFT)\b *`)
)

// TestHowTo follows the how-to page from top to bottom on the simulator, and compares what each command prints with
// what the page shows. With -update-scripts it puts the real output on the page.
func TestHowTo(t *testing.T) {
	t.Parallel()
	const howToPage = "../docs/how-to.md"
	const leaver, staging = "198.51.100.9/32", "staging.example.com"
	o := newOpenStack(t)
	o.addGroup(masters, ingress("tcp/22", laptop), ingress("tcp/22", leaver), ingress("tcp/443", office))
	nodesID := o.addGroup(nodes, ingress("tcp/22", laptop), ingress("tcp/22", leaver))
	o.addGroup("masters."+staging, ingress("tcp/22", laptop), ingress("tcp/443", laptop),
		ingress("tcp/443", leaver, "working from home"))
	o.addGroup("nodes."+staging, ingress("tcp/22", laptop), ingress("tcp/10250", anyone, "debugging"))
	o.write("clusters/prod.yaml", public(lists{[]string{laptop, leaver}, []string{office}}))
	o.write("clusters/staging.yaml", kopsSpec(staging, "openstack", both(laptop)))
	reader := o.with("SECGROUPS_ACTOR=sam@laptop", "XDG_STATE_HOME="+o.home+"/.local/state")

	page := howToStep.ReplaceAllStringFunc(readFile(t, howToPage), func(step string) string {
		match := howToStep.FindStringSubmatch(step)
		switch language, body := match[1], match[2]; {
		case step == "## Keep watch":
			o.addRules(nodesID, ingress("tcp/22", anyone, "just for a minute"))
		case language == "diff":
			reader.applyEdit(body)
		case language == "console":
			return "```console\n" + reader.replay(body) + "```"
		case !strings.HasPrefix(step, "## "):
			t.Errorf("the page has a block that is neither an edit nor commands:\n%s", step)
		}
		return step
	})

	if *updateScripts {
		must(t, os.WriteFile(howToPage, []byte(page), 0o644))
	}
	masked := func(text string) []string { return strings.Split(timeOrID.ReplaceAllString(text, "*"), "\n") }
	equal(t, howToPage, masked(page), masked(readFile(t, howToPage)))
	o.admits(masters, "tcp/22", laptop)
	o.admits(masters, "tcp/443", branch)
	o.admits(nodes, "tcp/22", laptop)
}

// applyEdit makes an edit of three lines: the file's name, the old line after "-", and the new line after "+".
func (u *user) applyEdit(edit string) {
	lines := strings.Split(strings.TrimSpace(edit), "\n")
	if len(lines) != 3 {
		u.t.Fatalf("an edit needs a file, an old line and a new line:\n%s", edit)
	}
	file := strings.TrimPrefix(lines[0], "# ")
	before, after := strings.TrimPrefix(lines[1], "-"), strings.TrimPrefix(lines[2], "+")
	u.write(file, replace(u.t, readFile(u.t, u.home, file), before, after))
}

// replay runs the commands of a transcript, and returns the transcript with their real output.
func (u *user) replay(transcript string) string {
	var replayed strings.Builder
	code := 0
	for _, entry := range strings.Split("\n"+strings.TrimSuffix(transcript, "\n"), "\n$ ")[1:] {
		command, _, _ := strings.Cut(entry, "\n")
		fmt.Fprintln(&replayed, "$", command)

		// These tests have no kubectl, so the plugin is called directly.
		command = strings.Replace(command, "kubectl secgroups", "kubectl-secgroups", 1)
		if strings.HasPrefix(command, "kubectl-secgroups watch ") {
			replayed.WriteString(u.logUntilInSync(command))
			continue
		}
		// The subshell hands on the last exit code, for "echo $?".
		r := u.start("sh", "-c", fmt.Sprintf("exec 2>&1; (exit %d); %s", code, command)).wait()
		replayed.WriteString(r.output())
		code = r.code
	}
	return strings.ReplaceAll(replayed.String(), u.home, "/home/sam")
}

// logUntilInSync runs a watcher until its cluster is in sync, stops it, and returns its log.
func (u *user) logUntilInSync(command string) string {
	log := u.write("watch.log", "")
	watch := u.start("sh", "-c", "exec "+command+" >"+log+" 2>&1")
	eventually(u.t, "the watcher to sync", func() bool {
		return strings.Contains(readFile(u.t, u.home, log), `"state":"in-sync"`)
	})
	must(u.t, watch.cmd.Process.Signal(syscall.SIGTERM))
	watch.wait().exits(0)
	return readFile(u.t, u.home, log)
}
