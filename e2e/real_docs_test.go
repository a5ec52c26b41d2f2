//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	link      = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	testName  = regexp.MustCompile("`((?:Test|Fuzz|Benchmark)\\w+)")
)

// TestDocs runs the manual's commands, checks its specs, and follows its links. TestHowTo runs the how-tos.
func TestDocs(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	o.addKopsGroups(prod)
	u := o.with("KOPS_STATE_STORE=store")
	now := lists{[]string{laptop}, []string{office, laptop}}
	u.write("old.yaml", public(both(office)))
	u.write("set.yaml", tectonic("false"))
	u.write(".local/bin/.keep", "")
	u.putInFolder(prod, now)
	// There is no terminal, so the cloud is as the specs want it, and the journals are used up.
	u.sync(0, public(now))
	u.run(0, "sync", "--yes", "-f", "set.yaml")
	u.sync(0, public(both(office)), "--journal", "journal.json")
	u.run(0, "undo", "--yes", "--journal", "journal.json")
	u.sync(0, public(both(office)))
	u.run(0, "undo", "--yes")
	u.write("cluster.yaml", public(now))

	pages, _ := filepath.Glob("../docs/*.md") // the pattern is valid
	tests := developer(t, "..").start("git", "grep", "-hoE", `^func (Test|Fuzz|Benchmark)\w+`).wait().exits(0).stdout.String()
	commands := 0
	for _, page := range append(pages, "../README.md", "../CONTRIBUTING.md") {
		text := readFile(t, page)
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			switch language, body := block[1], block[2]; {
			case language == "sh":
				for line := range strings.Lines(body) {
					if flags, ok := strings.CutPrefix(strings.TrimSpace(line), "kubectl secgroups watch "); ok {
						watch := u.watch(strings.Fields(strings.ReplaceAll(flags, `"$KOPS_STATE_STORE"`, "store"))...)
						watch.passes(1)
						watch.stop()
					} else if strings.HasPrefix(strings.TrimSpace(line), "kubectl secgroups") {
						if r := u.runExample(line); r.code > 1 || r.code == 1 && r.stderr.Len() > 0 {
							t.Errorf("%s: exit code %d: %s", page, r.code, r)
						}
						commands++
					}
				}
			case language == "yaml" && strings.Contains(body, "\nkind: AccessPolicy\n"):
				u.run(0, "check", "-f", "cluster.yaml", "--policy", u.write("policy.yaml", body))
			case language == "yaml" && strings.HasPrefix(body, "apiVersion"):
				u.typing(body).run(0, "check", "-f", "-")
			case language == "json":
				equal(t, page+" has valid JSON", json.Valid([]byte(body)), true)
			case language == "text" && strings.HasPrefix(body, "$ kubectl secgroups sync"):
				u.run(0, "demo").says(body)
			}
		}
		for _, to := range link.FindAllStringSubmatch(text, -1) {
			target := text
			if to[1] != "" {
				data, err := os.ReadFile(filepath.Join(filepath.Dir(page), to[1]))
				target = string(data)
				must(t, err)
			}
			if to[2] != "" && !strings.Contains(strings.ReplaceAll(strings.ToLower(target), " ", "-"), "#-"+to[2]+"\n") {
				t.Errorf("%s: %s leads to no heading", page, to[0])
			}
		}
		for _, name := range testName.FindAllStringSubmatch(text, -1) {
			equal(t, page+" names "+name[1]+", which exists", strings.Contains(tests, "func "+name[1]), true)
		}
	}
	equal(t, "many commands were found", commands > 20, true)
}

// runExample runs a command of the manual. There is no terminal, so a grant that would ask is only planned. Grants go
// on a record of their own, or the manual's undo would ask to reverse them.
func (u *user) runExample(line string) *result {
	if strings.Contains(line, "secgroups grant ") || strings.Contains(line, "secgroups revoke ") {
		u = u.with("XDG_STATE_HOME=" + u.t.TempDir())
	}
	if !strings.Contains(line, "--yes") {
		line = strings.Replace(line, "secgroups grant ", "secgroups grant --dry-run ", 1)
	}
	return u.start("sh", "-c", line).wait()
}

// cert-manager does not run here, so its two objects are left out, and the test supplies the certificate.
func TestCertManagerOverlay(t *testing.T) {
	t.Parallel()
	k := newKube(t)
	var builtIn []string
	for _, doc := range strings.Split(k.kubectl(0, "kustomize", manifests(t, "overlays/cert-manager")).omits("kind: Role", "kind: ClusterRole").stdout.String(), "\n---\n") {
		if !strings.HasPrefix(doc, "apiVersion: cert-manager.io") {
			builtIn = append(builtIn, doc)
		}
	}
	k.apply(0, strings.Join(builtIn, "\n---\n")).omits("Warning")
	dir, certificate := certDir(t)
	r := newUser(t).startReviewer("secgroups-webhook", dir, certificate, append(k.containerArgs("overlays/cert-manager"), "--status-address=127.0.0.1:"+freePort(t))...)
	_, err := r.review(update(t, public(both(office)), public(both(branch))))
	must(t, err)
}
