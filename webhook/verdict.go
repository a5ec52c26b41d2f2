package webhook

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// verdict is what became of one review. Nothing is logged or counted until it is announced.
type verdict struct {
	heading
	kind   string
	dryRun bool

	result   result
	findings []finding.Finding
	// cause says why the object was not judged, if it was not.
	cause error
	// refusal says why the edit is refused, if it is.
	refusal string
	// needsMoreSteps means that a review with more steps would say more.
	needsMoreSteps bool
}

// mayRefuse reports whether the mode and the user let us refuse a request.
func (h *Handler) mayRefuse(req *heading) bool {
	return h.mode == Deny && req.Operation != admissionv1.Delete && !slices.Contains(h.exemptUsers, req.UserInfo.Username)
}

// enforcesPolicy reports whether a policy can refuse a request, whoever sent it.
func (h *Handler) enforcesPolicy(req *heading) bool {
	return h.mode == Deny && req.Operation != admissionv1.Delete && h.policy.Load() != nil
}

// failed returns the verdict on a request that we could not make sense of, which only a policy refuses.
func (h *Handler) failed(req *heading, why result, cause error) *verdict {
	v := &verdict{heading: *req, result: why, cause: cause}
	if h.enforcesPolicy(req) {
		v.refusal = v.notChecked()
	}
	return v
}

// unjudged returns the verdict on a request that we did not get to judge, which deny mode refuses.
func (h *Handler) unjudged(req *heading, why result, cause error) *verdict {
	if req == nil {
		return nil
	}
	v := &verdict{heading: *req, result: why, cause: cause}
	if h.mayRefuse(req) || h.enforcesPolicy(req) {
		v.refusal = v.notChecked()
	}
	return v
}

// location stands where a file's name would in a reader's errors. A warning names the object itself, and drops it.
const location = "object"

func (v *verdict) notChecked() string {
	causes := strings.Split(v.cause.Error(), "\n"+location+": ")
	cause := strings.TrimPrefix(strings.Join(causes, "; "), location+": ")
	name := cmp.Or(v.Name, "this object")
	return shorten(finding.Printable(fmt.Sprintf("secgroups did not check %s: %s", name, cause)))
}

// judge returns nil if the body is not a review.
func (h *Handler) judge(body []byte, steps int) (v *verdict) {
	var in review[request]
	if err := json.Unmarshal(body, &in, lenient); err != nil || in.Request == nil {
		if req := readHeading(body); req != nil {
			return h.failed(req, unreadable, err)
		}
		return nil
	}

	req := in.Request
	v = &verdict{heading: req.heading, dryRun: req.DryRun, result: skipped}
	defer func() {
		if cause := recover(); cause != nil {
			h.log.Error("panic; the request is not judged", "name", req.Name,
				"panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			v = h.failed(&req.heading, panicked, errors.New("it failed; its log has the cause"))
		}
	}()
	if req.Operation != admissionv1.Delete {
		h.judgeEdit(v, req, steps)
	}
	return v
}

func (h *Handler) judgeEdit(v *verdict, req *request, steps int) {
	c, err := read(req.Object, req.Namespace)
	if c == nil {
		return
	}
	old, errOld := read(req.OldObject, req.Namespace)

	// A finalizer can keep an object for ever, so being deleted is no way past a policy.
	enforces := h.enforcesPolicy(&req.heading)
	deleting := c.Object.Metadata.DeletionTimestamp != ""
	if deleting && (!enforces || sameSpec(c, old)) {
		return
	}
	v.kind, v.Name = c.Object.Kind, c.Name

	switch {
	case errors.Is(err, document.ErrLimit):
		v.result, v.cause = overLimit, err
		if (enforces || h.mayRefuse(&req.heading)) && !sameRules(c, old) {
			v.refusal = v.notChecked()
		}
		return
	case err != nil:
		v.result, v.cause = unreadable, err
		if enforces && !sameSpec(c, old) {
			v.refusal = v.notChecked()
		}
		return
	}

	// If the old object cannot be read, we cannot tell what is new, and must not block the edit that mends it. One
	// that was over a limit is mended by making it smaller, and is no way past deny mode. Neither is a way past a
	// policy.
	var refusing func(finding.Finding) bool
	switch {
	case h.mayRefuse(&req.heading) && !deleting && (errOld == nil || errors.Is(errOld, document.ErrLimit)):
		refusing = refuses
	case enforces:
		refusing = breaksPolicy
	}
	if errOld != nil {
		old = nil
	}
	reviewer := policy.Reviewer{Steps: steps, Policy: h.policy.Load()}
	if refusing != nil {
		reviewer.Enough = func(findings []finding.Finding) bool { return slices.ContainsFunc(findings, refusing) }
	}

	findings, complete := h.evaluate(reviewer, c, old)
	v.findings, v.needsMoreSteps = findings, !complete
	if refusing != nil {
		v.refusal = denial(c.Name, findings, refusing)
	}
	switch {
	case v.refusal != "":
		v.result = denied
	case len(findings) > 0:
		v.result = warned
	default:
		v.result = allowed
	}
}

// read returns nil for no object, and for a kind that we do not know.
func read(o *document.Object, namespace string) (*spec.Cluster, error) {
	if o == nil {
		return nil, nil
	}
	o.Location, o.Place = location, document.APIServer
	o.Metadata.Namespace = cmp.Or(o.Metadata.Namespace, document.Text(namespace))
	if readings := kinds.Read([]*document.Object{o}); len(readings) > 0 {
		return readings[0].Cluster, readings[0].Err
	}
	return nil, nil
}

// announce logs and counts a verdict, and returns the answer.
func (h *Handler) announce(v *verdict) *response {
	if v == nil {
		return nil
	}
	out := &response{UID: v.UID, Allowed: v.refusal == ""}
	if !out.Allowed {
		out.Status = &status{http.StatusForbidden, "Forbidden", v.refusal}
	}
	h.metrics.count(v.kind, v.result, v.findings)

	switch {
	case v.cause != nil:
		out.Warnings = []string{v.notChecked()}
		out.AuditAnnotations = map[string]string{"not-checked": out.Warnings[0]}
		h.logVerdict(slog.LevelWarn, "not checked", v, out)
	case len(v.findings) > 0:
		out.Warnings = warnings(v.Name, v.findings)
		out.AuditAnnotations = auditAnnotations(v.findings)
		h.logVerdict(slog.LevelInfo, "findings", v, out)
	}
	return out
}

func (h *Handler) logVerdict(level slog.Level, message string, v *verdict, out *response) {
	h.log.LogAttrs(context.Background(), level, message,
		slog.String("kind", v.kind),
		slog.String("namespace", v.Namespace),
		slog.String("name", v.Name),
		slog.String("user", v.UserInfo.Username),
		slog.String("operation", string(v.Operation)),
		slog.Bool("dryRun", v.dryRun),
		slog.Bool("allowed", out.Allowed),
		slog.Int("count", len(v.findings)),
		slog.Any("findings", out.Warnings),
	)
}
