package webhook

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

func repeat(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

func host(i int) string { return fmt.Sprintf(`"198.18.%d.%d/32"`, i/256, i%256) }

func set(sshAccess, rules string) string {
	return `{"apiVersion": "secgroups.dev/v1alpha1", "kind": "SecurityGroupSet", "metadata": {"name": "a"},
		"spec": {"sshAccess": [` + sshAccess + `], "groups": [{"name": "g", "rules": [` + rules + `]}]}}`
}

func nested(n int, from string) string {
	return repeat(n, func(i int) string {
		return fmt.Sprintf(`{"protocol": "tcp", "ports": "%d-%d", "from": [%s]}`, 30000-i, 30001+i, from)
	})
}

func TestCostlyEdits(t *testing.T) {
	const openSSH = `, {"protocol": "tcp", "ports": 22, "from": ["0.0.0.0/0"]}`
	ten, others := repeat(10, host), repeat(10, func(i int) string { return host(10 + i) })
	tooLong := cluster("[" + repeat(document.MaxEntries+1, host) + "]")
	labelled := strings.Replace(tooLong, `"name"`, `"labels": {"a": "b"}, "name"`, 1)
	// Each range of ports has to be looked at with each wide source, which is more than the steps allow.
	wide := repeat(50, func(i int) string { return fmt.Sprintf(`"11.%d.0.0/16"`, 2*i) })

	for _, c := range []struct {
		name, body, warning string
		denied              bool
	}{
		{"nested ports that also open SSH", body("UPDATE", "", set("", nested(1000, ten)), set("", nested(1000, others)+openSSH)), "[world-open", true},
		{"the same with a list", body("UPDATE", "", set(ten, nested(1000, `"sshAccess"`)), set(others, nested(1000, `"sshAccess"`)+openSSH)), "[world-open", true},
		{"nested ports alone", body("UPDATE", "", set("", nested(1000, ten)), set("", nested(1000, others))), "more findings", false},
		{"more work than a review may take", body("CREATE", "", "null", set(wide, nested(1000, `"sshAccess"`))), "too many sources", true},
		{"a new object over a limit", body("CREATE", "", "null", tooLong), "more than 25000 entries", true},
		{"an edit to its rules", body("UPDATE", "", tooLong, strings.Replace(tooLong, host(0), `"0.0.0.0/0"`, 1)), "over a limit", true},
		{"an edit to its labels", body("UPDATE", "", tooLong, labelled), "over a limit", false},
		{"an edit that mends it", body("UPDATE", "", tooLong, narrow), "", false},
		{"an edit that shrinks and opens it", body("UPDATE", "", tooLong, open), "[world-open", true},
		{"a controller's edit over a limit", body("CREATE", DefaultExemptUsers[0], "null", tooLong), "over a limit", false},
		{"too many ranges of ports", body("CREATE", "", "null", set("", nested(1001, ten))), "over a limit", true},
		{"a body over the limit", body("CREATE", "", "null", cluster(`"`+strings.Repeat("x", maxReview)+`"`)), "7 MiB", true},
	} {
		for _, mode := range []Mode{Warn, Deny} {
			out := send(t, newHandler(mode), c.body)
			warnings := strings.Join(out.Warnings, "\n")
			if out.Allowed == (c.denied && mode == Deny) || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
				t.Errorf("%s in %s mode: allowed is %t, with %.600s", c.name, mode, out.Allowed, warnings)
			}
		}
	}
}

// large is an ordinary edit whose body is too long for the light lane.
func large(object string) string {
	return body("CREATE", "", "null", object) + strings.Repeat(" ", lightBytes)
}

func TestAFullLaneAdmitsNothingAndHoldsUpNoOther(t *testing.T) {
	for _, mode := range []Mode{Warn, Deny} {
		synctest.Test(t, func(t *testing.T) {
			h := newHandler(mode)
			release := make(chan struct{})
			defer close(release)
			h.evaluate = func(r policy.Reviewer, c, old *spec.Cluster) ([]finding.Finding, bool) {
				if r.Steps > lightSteps {
					<-release
				}
				return r.Review(c, old)
			}

			// The first ones run out of time under way, and the last in the queue.
			for range heavyPlaces + 1 {
				began := time.Now() // The clock is synctest's, so the wait is exact.
				out := send(t, h, large(open))
				if waited := time.Since(began); waited != 10*time.Second {
					t.Errorf("%s mode: the answer came after %s, want a third of the 30 s time-out", mode, waited)
				}
				if out.UID != "1" || out.Allowed != (mode == Warn) || !strings.Contains(out.Warnings[0], "try again") {
					t.Errorf("%s mode: %+v", mode, out)
				}
			}
			if out := send(t, h, body("CREATE", "", "null", narrow)); !out.Allowed || out.Warnings != nil {
				t.Errorf("an ordinary edit in %s mode: %+v", mode, out)
			}
		})
	}
}

// countingReader counts the bytes that have been taken from it.
type countingReader struct {
	io.Reader
	taken int
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.taken += n
	return n, err
}

func TestAWaitingReviewLeavesItsBodyWithTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(Deny)
		for range heavyPlaces {
			h.heavy <- struct{}{}
		}
		sent := &countingReader{Reader: strings.NewReader(large(open) + strings.Repeat(" ", 1<<20))}
		w := httptest.NewRecorder()
		go h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/validate", sent))

		synctest.Wait()
		if sent.taken > lightBytes+1 {
			t.Errorf("%d bytes were read before there was a place", sent.taken)
		}
		h.heavy.leave()
		synctest.Wait()
		if !strings.Contains(w.Body.String(), "opens SSH to everyone") {
			t.Errorf("once there was a place: %s", w.Body)
		}
	})
}

func TestEditsOverALimit(t *testing.T) {
	rules := `"controlPlaneLoadBalancer": {"ingressRules": [{"cidrBlocks": [` + repeat(26_000, host) + `]}]}`
	formats := map[string]string{"AWSCluster": "{%s}", "AWSClusterTemplate": `{"template": {"spec": {%s}}}`}
	const warning = "secgroups did not check p: spec: more than"
	for kind, format := range formats {
		object := func(fields string) string {
			return fmt.Sprintf(`{"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2", "kind": %q,
				"metadata": {"name": "p"}, "spec": `+format+"}", kind, fields)
		}
		for fields, allowed := range map[string]bool{
			`"sshKeyName": "k"`:                               true,
			`"additionalTags": {"a": "b"}`:                    true,
			`"bastion": {"enabled": true}`:                    false,
			`"sshKeyName": "k", "bastion": {"enabled": true}`: false,
		} {
			out := send(t, newHandler(Deny), body("UPDATE", "", object(rules), object(rules+", "+fields)))
			if out.Allowed != allowed || !strings.HasPrefix(out.Warnings[0], warning) {
				t.Errorf("%s with %s: allowed is %t, with %s", kind, fields, out.Allowed, out.Warnings)
			}
		}
	}
}
