package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

func cluster(sshAccess string, metadata ...string) string {
	return fmt.Sprintf(`{"apiVersion": "kops.k8s.io/v1alpha2", "kind": "Cluster", "metadata": {%s"name": "prod"}, "spec": {"cloudProvider": "aws", "sshAccess": %s}}`,
		strings.Join(metadata, ""), sshAccess)
}

var narrow, open = cluster(`["192.0.2.0/24"]`), cluster(`["0.0.0.0/0"]`)

func newHandler(mode Mode) *Handler {
	return NewHandler(Options{Mode: mode, ExemptUsers: DefaultExemptUsers}, slog.New(slog.DiscardHandler), NewMetrics(prometheus.NewRegistry()))
}

func body(operation, user, old, object string) string {
	return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": %q, "userInfo": {"username": %q}, "oldObject": %s, "object": %s}}`,
		operation, user, old, object)
}

// send returns nil if the call failed, which an API server ignores. It checks that every warning would get through one.
func send(t *testing.T, h *Handler, body string) *admissionv1.AdmissionResponse {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/validate?timeout=30s", strings.NewReader(body)))
	if w.Code != http.StatusOK {
		return nil
	}
	var out admissionv1.AdmissionReview
	if err := json.Unmarshal(w.Body.Bytes(), &out); err != nil || len(out.Response.Warnings) > maxWarnings {
		t.Fatal(err, w.Body)
	}
	for _, warning := range out.Response.Warnings {
		if _, err := utilnet.NewWarningHeader(299, "", warning); err != nil || utf8.RuneCountInString(warning) > 256 {
			t.Errorf("an API server would drop or cut %q: %v", warning, err)
		}
	}
	return out.Response
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		name, body, warning string
		denied              bool
	}{
		{"a narrow list", body("CREATE", "", "null", narrow), "", false},
		{"a new opening", body("UPDATE", "", narrow, open), "[world-open", true},
		{"an old opening", body("UPDATE", "", open, open), "", false},
		{"a stale rule", body("UPDATE", "", open, narrow), "[stale-rule]", false},
		{"a lockout", body("UPDATE", "", narrow, cluster("[]")), "[lockout", true},
		{"an invalid entry", body("CREATE", "", "null", cluster(`["\n`+strings.Repeat("é", 500)+`"]`)), "[invalid-entry", true},
		{"an exempt user", body("UPDATE", DefaultExemptUsers[0], narrow, open), "[world-open", false},
		{"a deletion", body("DELETE", "", open, "null"), "", false},
		{"an object that is being deleted", body("UPDATE", "", narrow, cluster(`["0.0.0.0/0"]`, `"deletionTimestamp": "2027-01-01T00:00:00Z", `)), "", false},
		{"an object that cannot be read", body("CREATE", "", "null", cluster(`"0.0.0.0/0"`)), "secgroups did not check prod", false},
		{"an old object that cannot be read", body("UPDATE", "", cluster("7"), open), "[world-open", false},
		{"something that is no object", body("CREATE", "", "null", `{"metadata": 7}`), "secgroups did not check this object", false},
		{"another kind", body("CREATE", "", "null", `{"apiVersion": "v1", "kind": "Pod"}`), "", false},
	} {
		for _, mode := range []Mode{Warn, Deny} {
			out := send(t, newHandler(mode), c.body)
			warnings := strings.Join(out.Warnings, "\n")
			if out.UID != "1" || out.Allowed == (c.denied && mode == Deny) || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
				t.Errorf("%s in %s mode: %+v", c.name, mode, out)
			}
		}
	}
}

func TestFailsOpen(t *testing.T) {
	h := newHandler(Deny)
	for _, text := range []string{"", "{", "{}"} {
		if out := send(t, h, text); out != nil {
			t.Errorf("%.40q got the answer %+v", text, out)
		}
	}
	h.evaluate = func(policy.Reviewer, *spec.Cluster, *spec.Cluster) ([]finding.Finding, bool) { panic("a bug") }
	if out := send(t, h, body("CREATE", "", "null", open)); !out.Allowed || out.UID != "1" || len(out.Warnings) != 1 {
		t.Errorf("after a panic: %+v", out)
	}
}

func TestNoCloudSDKIsLinked(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../cmd/secgroups-webhook").Output()
	if found := regexp.MustCompile(`gophercloud|aws-sdk|azure-sdk|gocloud\.dev`).Find(packages); err != nil || found != nil {
		t.Errorf("%s %v", found, err)
	}
}

func FuzzHandler(f *testing.F) {
	f.Add(body("UPDATE", "", narrow, open))
	f.Add(body("UPDATE", "", open, cluster("[]", `"annotations": {"secgroups.dev/last-applied": "{\"version\":1,\"targets\":{\"sshAccess\":{\"ranges\":[{\"to\":{\"protocol\":\"tcp\",\"ports\":{\"from\":22,\"to\":22}},\"from\":[\"::/0\"]}]}}}"}, `)))
	for _, object := range []string{
		`"secgroups.dev/v1alpha1", "kind": "SecurityGroupSet", "spec": {"profile": "tectonic", "sshAccess": ["::/0"], "groups": [{"name": "a", "rules": [{"protocol": 6, "from": ["sshAccess"]}]}]}`,
		`"infrastructure.cluster.x-k8s.io/v1beta1", "kind": "AzureCluster", "spec": {"networkSpec": {"subnets": [{"role": "node", "securityGroup": {"securityRules": [{"name": "a", "priority": 100, "direction": "Inbound", "protocol": "*", "source": "*", "sourcePorts": "*", "destination": "*", "destinationPorts": "*"}]}}]}}`,
		`"infrastructure.cluster.x-k8s.io/v1beta1", "kind": "OpenStackCluster", "spec": {"apiServerLoadBalancer": {"allowedCIDRs": []}, "managedSecurityGroups": {"allNodesSecurityGroupRules": [{"direction": "ingress"}]}}`,
	} {
		object = `{"metadata": {"name": "a"}, "apiVersion": ` + object + "}"
		f.Add(body("UPDATE", "", object, object))
	}
	h := newHandler(Warn)
	f.Fuzz(func(t *testing.T, text string) {
		if out := send(t, h, text); out != nil && (!out.Allowed || len(out.Warnings) > 0 && strings.HasSuffix(out.Warnings[0], "its log has the cause")) {
			t.Errorf("refused, or panicked: %+v", out)
		}
	})
}

func TestStalledBodyIsDropped(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(newHandler(Deny))
	defer server.Close()
	stalled, writer := io.Pipe()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = writer.Close() })

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"?timeout=1s", io.MultiReader(strings.NewReader(`{"request": `), stalled))
	if err != nil {
		t.Fatal(err)
	}
	reply, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusBadRequest {
		t.Errorf("status %d, want %d", reply.StatusCode, http.StatusBadRequest)
	}
}
