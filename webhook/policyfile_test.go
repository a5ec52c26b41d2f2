package webhook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"secgroups.dev/kubectl-secgroups/pkg/access"
)

func policyFor(allowed string) string {
	return "{apiVersion: secgroups.dev/v1alpha1, kind: AccessPolicy, " +
		"spec: {rules: [{sshAccess: {within: [" + allowed + "]}}]}}"
}

func save(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func withPolicy(t *testing.T, mode Mode) (*Handler, *access.File) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	save(t, path, policyFor("192.0.2.0/24"))
	h := newHandler(mode)
	file, err := h.loadPolicy(path)
	if err != nil {
		t.Fatal(err)
	}
	return h, file
}

func TestVerdictsWithAPolicy(t *testing.T) {
	const (
		waiver   = `"annotations": {"secgroups.dev/allow-world": "sshAccess"}, `
		deleting = `"deletionTimestamp": "2026-01-01T00:00:00Z", `
	)
	exempt := DefaultExemptUsers[0]
	outside, broken := cluster(`["198.18.0.0/24"]`), cluster(`"text"`)
	deny, _ := withPolicy(t, Deny)
	warn, _ := withPolicy(t, Warn)

	for _, c := range []struct {
		name, user, old, object string
		denied                  bool
	}{
		{"within", "", "null", narrow, false},
		{"outside", "", narrow, outside, true},
		{"an annotation", "", narrow, cluster(`["0.0.0.0/0"]`, waiver), true},
		{"an exempt user", exempt, narrow, outside, true},
		{"an exempt user's lockout", exempt, narrow, cluster("[]"), false},
		{"an old breach", "", outside, cluster(`["198.18.0.0/24", "192.0.2.1"]`), false},
		{"an unreadable object", exempt, narrow, broken, true},
		{"the metadata of an unreadable object", "", broken, cluster(`"text"`, waiver), false},
		{"an unreadable old object", "", broken, outside, true},
		{"the repair of an unreadable object", "", broken, narrow, false},
		{"an object that is being deleted", "", cluster("[]", deleting), cluster(`["198.18.0.1"]`, deleting), true},
		{"a finalizer that goes", "", outside, cluster(`["198.18.0.0/24"]`, deleting), false},
	} {
		request := body("UPDATE", c.user, c.old, c.object)
		if answer := send(t, deny, request); answer.Allowed == c.denied {
			t.Errorf("%s: got %v", c.name, answer)
		}
		if !send(t, warn, request).Allowed {
			t.Errorf("%s: warn mode refused it", c.name)
		}
	}
}

func TestReloadKeepsTheLastGoodPolicy(t *testing.T) {
	h, file := withPolicy(t, Deny)
	expect := func(when string, allowed bool) {
		t.Helper()
		file.Reload()
		if send(t, h, body("CREATE", "", "null", narrow)).Allowed != allowed {
			t.Errorf("%s: want allowed to be %v", when, allowed)
		}
	}

	save(t, file.Path, policyFor("10.0.0.0/8"))
	expect("after one reading", true)
	expect("after two readings", false)
	for _, text := range []string{"", policyFor("undefined")} {
		save(t, file.Path, text)
		file.Reload()
		expect("with a broken file", false)
	}

	if _, err := newHandler(Deny).loadPolicy(file.Path); err == nil || !strings.Contains(err.Error(), "undefined") {
		t.Errorf("starting on a broken file gave %v", err)
	}
}
