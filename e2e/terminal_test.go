package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// terminal is the plugin on a pseudo-terminal.
type terminal struct {
	t      testing.TB
	cmd    *exec.Cmd
	pty    *os.File
	unread []byte
}

func (u *user) onTerminal(args ...string) *terminal {
	return u.startOnTerminal("kubectl-secgroups", args...)
}

func (u *user) startOnTerminal(program string, args ...string) *terminal {
	cmd := u.command(program, args...)
	cmd.Stdin = nil
	file, err := pty.Start(cmd)
	must(u.t, err)
	u.t.Cleanup(func() { _ = file.Close() })
	return &terminal{t: u.t, cmd: cmd, pty: file}
}

// await reads until a text has appeared.
func (term *terminal) await(text string) *terminal {
	term.t.Helper()
	for buffer := make([]byte, 4096); !bytes.Contains(term.unread, []byte(text)); {
		n, err := term.pty.Read(buffer)
		if term.unread = append(term.unread, buffer[:n]...); err != nil {
			term.t.Fatalf("no %q in:\n%s", text, term.unread)
		}
	}
	_, term.unread, _ = bytes.Cut(term.unread, []byte(text))
	return term
}

func (term *terminal) press(keys string) *terminal {
	_, err := term.pty.WriteString(keys)
	must(term.t, err)
	return term
}

func (term *terminal) exits(code int) {
	term.t.Helper()
	_ = term.cmd.Wait() // the exit code tells
	equal(term.t, "exit code", term.cmd.ProcessState.ExitCode(), code)
}

func TestPrompt(t *testing.T) {
	o, mastersID, _ := kopsProject(t)
	prompt := func() *terminal {
		return o.onTerminal("sync", "-f", o.write("cluster.yaml", public(both(branch)))).await("+ tcp/22").await("check the list for a typo").await("changes? [y/N]")
	}
	unchanged(t, o.proxy, func() {
		prompt().press("\n").await("nothing was written").exits(2)
		prompt().press("\x03").await("interrupted").exits(2)
	})

	t.Log("a rule that appears after the plan was shown is not removed without asking")
	term := prompt()
	o.addRules(mastersID, ingress("tcp/22", laptop))
	term.press("y\n").await("now also needs").await(laptop).await("[y/N]").press("n\n").await("not confirmed").exits(2)
	o.admits(masters, "tcp/22", office, laptop)

	t.Log("progress shows while the writes are held up")
	held, release := context.WithCancel(t.Context())
	o.proxy.Set(func(c *faultproxy.Call) *faultproxy.Reply {
		if c.Write {
			<-held.Done()
		}
		return c.Forward()
	})
	term = o.onTerminal("sync", "-f", "cluster.yaml").await("[y/N]").press("yes\n").await("Applying 0 of 7")
	release()
	term.await("4 removed").exits(0)
}

func TestPromptWithTheSpecOnAPipe(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(branch)))

	o.startOnTerminal("sh", "-c", "cat cluster.yaml | kubectl-secgroups sync -f -").await("[y/N]").press("y\n").await("3 added").exits(0)
	o.admits(masters, "tcp/22", branch)
}

func TestPromptShowsThePlanWhenOutputIsRedirected(t *testing.T) {
	o, _, _ := kopsProject(t)
	o.write("cluster.yaml", public(both(branch)))

	o.startOnTerminal("sh", "-c", "kubectl-secgroups sync -f cluster.yaml > log").
		await("+ tcp/22").await("3 to add").await("[y/N]").press("y\n").await("To go back").exits(0)
	log := readFile(t, o.home, "log")
	equal(t, "plans in the log", strings.Count(log, "3 to add"), 1)
	equal(t, "the outcome comes last", strings.HasSuffix(log, "3 added, 3 removed\n"), true)
}
