package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"secgroups.dev/kubectl-secgroups/e2e/internal/azuresim"
	"secgroups.dev/kubectl-secgroups/pkg/report"
)

type object = map[string]any

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

// upstream returns the path of a third-party sample. They are not in the repository, so without them the test is skipped.
func upstream(t testing.TB, path string) string {
	t.Helper()
	if os.Getenv("SECGROUPS_DATA") == "" {
		t.Skip("SECGROUPS_DATA does not name a folder with the upstream samples")
	}
	return filepath.Join(os.Getenv("SECGROUPS_DATA"), path)
}

// user has a home folder and an environment of their own, which leads nowhere but to loopback.
type user struct {
	t     testing.TB
	home  string
	env   []string
	stdin string
	// container, if set, confines the user's processes to an unpacked image.
	container *syscall.SysProcAttr
}

// secrets must never be printed, by any command of any test.
var secrets = []string{"demo-password", "lab-password", "gAAAAA", azuresim.Token, "aws-secret-key", "wrong-password", "sig="}

func newUser(t testing.TB, env ...string) *user {
	home := t.TempDir()
	return &user{t: t, home: home, env: append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_STATE_HOME=" + filepath.Join(home, "state"),
		"HTTPS_PROXY=http://127.0.0.1:1", // This port is closed, so no SDK can reach a public endpoint.
		"AWS_EC2_METADATA_DISABLED=true", "AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential", "GORACE=atexit_sleep_ms=0"}, env...)}
}

// with returns the same user with more variables.
func (u *user) with(env ...string) *user {
	other := *u
	other.env = append(other.env[:len(other.env):len(other.env)], env...)
	return &other
}

func (u *user) typing(stdin string) *user {
	other := *u
	other.stdin = stdin
	return &other
}

// write saves a file in the home folder, where commands run, and returns its name.
func (u *user) write(name, text string) string {
	u.t.Helper()
	must(u.t, os.MkdirAll(filepath.Dir(filepath.Join(u.home, name)), 0o755))
	must(u.t, os.WriteFile(filepath.Join(u.home, name), []byte(text), 0o644))
	return name
}

func (u *user) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.SysProcAttr = u.home, u.env, strings.NewReader(u.stdin), u.container
	return cmd
}

// result is a process, and once it has ended what it did.
type result struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	code           int
}

func (u *user) start(program string, args ...string) *result {
	u.t.Helper()
	r := &result{t: u.t, cmd: u.command(program, args...)}
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	must(u.t, r.cmd.Start())
	return r
}

func (r *result) wait() *result {
	r.t.Helper()
	if err := r.cmd.Wait(); !errors.As(err, new(*exec.ExitError)) {
		must(r.t, err)
	}
	r.code = r.cmd.ProcessState.ExitCode()
	for _, secret := range append(secrets, "DATA RACE", "\x1b") {
		if strings.Contains(r.String(), secret) {
			r.t.Errorf("the output holds %q: %s", secret, r)
		}
	}
	return r
}

func (r *result) String() string {
	return strings.Join(r.cmd.Args, " ") + "\n" + r.stdout.String() + r.stderr.String()
}

func (r *result) exits(code int) *result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit code %d, want %d: %s", r.code, code, r)
	}
	return r
}

// run runs the plugin, and ends the test unless it exits with the code.
func (u *user) run(code int, args ...string) *result {
	u.t.Helper()
	return u.start("kubectl-secgroups", args...).wait().exits(code)
}

// sync saves a spec as cluster.yaml, and syncs it.
func (u *user) sync(code int, spec string, flags ...string) *result {
	u.t.Helper()
	return u.run(code, append([]string{"sync", "--yes", "-f", u.write("cluster.yaml", spec)}, flags...)...)
}

func (r *result) output() string { return r.stdout.String() + r.stderr.String() }

func (r *result) says(texts ...string) *result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.output(), text) {
			r.t.Errorf("the output lacks %q: %s", text, r)
		}
	}
	return r
}

func (r *result) omits(texts ...string) *result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.output(), text) {
			r.t.Errorf("the output holds %q: %s", text, r)
		}
	}
	return r
}

func (r *result) document() (doc report.Result) {
	r.t.Helper()
	if err := json.Unmarshal(r.stdout.Bytes(), &doc); err != nil {
		r.t.Fatalf("%v: %s", err, r)
	}
	return doc
}

// replace is strings.Replace for a text that must be there.
func replace(t testing.TB, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("no %q in:\n%s", old, text)
	}
	return strings.Replace(text, old, replacement, 1)
}

// annotated adds an annotation to the first object of a spec.
func annotated(t testing.TB, spec, key, value string) string {
	t.Helper()
	line := "    " + key + ": '" + value + "'\n"
	if first, _, _ := strings.Cut(spec, "\nspec:"); strings.Contains(first, "\n  annotations:\n") {
		return replace(t, spec, "\n  annotations:\n", "\n  annotations:\n"+line)
	}
	return replace(t, spec, "metadata:\n", "metadata:\n  annotations:\n"+line)
}

func flowList(entries []string) string {
	text, _ := json.Marshal(append([]string{}, entries...)) // strings always marshal
	return string(text)
}

// terraformBlocks returns the attributes of each block that starts with a text, without quotes and brackets.
func terraformBlocks(text, start string) (blocks []map[string]string) {
	indent := start[:len(start)-len(strings.TrimLeft(start, " "))]
	for _, rest := range strings.Split(text, "\n"+start)[1:] {
		body, _, _ := strings.Cut(rest, "\n"+indent+"}")
		block := map[string]string{}
		for line := range strings.Lines(body) {
			if key, value, ok := strings.Cut(line, " = "); ok {
				block[strings.Trim(key, ` "`)] = strings.Trim(value, "[\"]\n")
			}
		}
		blocks = append(blocks, block)
	}
	return blocks
}
