// Package webhook is the admission webhook. It judges objects with the plugin's readers and evaluator, holds no cloud
// credentials and imports no cloud SDK. It fails open: only a finding, in deny mode, ever refuses a request.
package webhook

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
)

// Mode decides the consequence of a finding, never the finding.
type Mode string

// The modes.
const (
	Warn Mode = "warn"
	Deny Mode = "deny"
)

// DefaultExemptUsers are the controllers of CAPZ and CAPO. Refusing their updates would stall a cluster.
var DefaultExemptUsers = []string{"system:serviceaccount:capz-system:capz-manager", "system:serviceaccount:capo-system:capo-manager"}

// maxReview holds two objects of the API server's greatest size.
const maxReview = 7 << 20

// bodyPatience is how long a review's body may take to arrive. The API server has given up by then.
const bodyPatience = 5 * time.Second

// Handler serves /validate.
//
// It does not use controller-runtime's admission package, which answers "not allowed" to whatever it cannot decode
// and to a panic. failurePolicy: Ignore does not cover such an answer.
type Handler struct {
	Mode        Mode
	ExemptUsers []string
	Log         *slog.Logger
	Metrics     *Metrics

	// evaluate is policy.Review, except in the test of a panic.
	evaluate func(c, old *spec.Cluster) []finding.Finding
}

// request is the part of an AdmissionRequest that we read.
type request struct {
	UID       string                `json:"uid"`
	Operation admissionv1.Operation `json:"operation"`
	Namespace string                `json:"namespace"`
	Name      string                `json:"name"`
	DryRun    bool                  `json:"dryRun"`
	UserInfo  struct {
		Username string `json:"username"`
	} `json:"userInfo"`
	Object    *document.Object `json:"object"`
	OldObject *document.Object `json:"oldObject"`
}

type response struct {
	UID              string            `json:"uid"`
	Allowed          bool              `json:"allowed"`
	Status           *status           `json:"status,omitzero"`
	Warnings         []string          `json:"warnings,omitzero"`
	AuditAnnotations map[string]string `json:"auditAnnotations,omitzero"`
}

type status struct {
	Code    int    `json:"code"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type review[Request any] struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Request    *Request  `json:"request,omitzero"`
	Response   *response `json:"response,omitzero"`
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Without a deadline, a client that stalls would hold its buffer for as long as it likes.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyPatience)) // Only a test's recorder has none.
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	var answer *response
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxReview)); err == nil {
		answer = h.answer(body.Bytes())
	}
	if answer == nil {
		// With no UID there can be no answer. To the API server this is a failed call, which it ignores.
		h.Metrics.count("", unreadable, nil)
		h.Log.Warn("not an admission review", "bytes", body.Len())
		http.Error(w, "not an admission review", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	out := review[request]{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview", Response: answer}
	if err := json.MarshalWrite(w, out, jsontext.AllowInvalidUTF8(true)); err != nil {
		h.Log.Warn("answering a review", "error", err.Error())
	}
}

// lenient leaves what is wrong inside a spec for its reader to say.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// answer returns nil if the body is not a review.
func (h *Handler) answer(body []byte) *response {
	var in review[request]
	err := json.Unmarshal(body, &in, lenient)
	if err == nil && in.Request != nil {
		return h.admit(in.Request)
	}
	var bare review[struct {
		UID string `json:"uid"`
	}]
	if json.Unmarshal(body, &bare, lenient) != nil || bare.Request == nil {
		return nil
	}
	return h.unchecked(bare.Request.UID, "", "this object", err)
}

// unchecked allows a request that could not be read.
func (h *Handler) unchecked(uid, kind, name string, err error) *response {
	h.Metrics.count(kind, unreadable, nil)
	h.Log.Warn("unreadable object; the request is allowed", "kind", kind, "name", name, "error", err.Error())
	return &response{UID: uid, Allowed: true, Warnings: []string{shorten(finding.Printable("secgroups did not check " + name + ": " + err.Error()))}}
}

func (h *Handler) admit(req *request) (out *response) {
	out = &response{UID: req.UID, Allowed: true}
	defer func() {
		if cause := recover(); cause != nil {
			h.Metrics.count("", panicked, nil)
			h.Log.Error("panic; the request is allowed", "name", req.Name, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			out = &response{UID: req.UID, Allowed: true, Warnings: []string{"secgroups failed, and did not check this edit; its log has the cause"}}
		}
	}()

	c, err := read(req.Object, req.Namespace)
	if req.Operation == admissionv1.Delete || c == nil || c.Object.Metadata.DeletionTimestamp != "" {
		h.Metrics.count("", skipped, nil)
		return out
	}
	if err != nil {
		return h.unchecked(req.UID, c.Object.Kind, c.Name, err)
	}
	old, errOld := read(req.OldObject, req.Namespace)
	// If the old object cannot be read, we cannot tell what is new, and must not block the edit that mends it.
	mayDeny := h.Mode == Deny && errOld == nil && !slices.Contains(h.ExemptUsers, req.UserInfo.Username)
	if errOld != nil {
		old = nil
	}

	evaluate := h.evaluate
	if evaluate == nil {
		evaluate = policy.Review
	}
	findings, result := evaluate(c, old), allowed
	if len(findings) > 0 {
		result, out.Warnings, out.AuditAnnotations = warned, warnings(c.Name, findings), auditAnnotations(findings)
		if message := denial(c.Name, findings); mayDeny && message != "" {
			result, out.Allowed, out.Status = denied, false, &status{http.StatusForbidden, "Forbidden", message}
		}
		h.Log.Info("findings", "kind", c.Object.Kind, "namespace", req.Namespace, "name", c.Name, "user", req.UserInfo.Username,
			"operation", req.Operation, "dryRun", req.DryRun, "allowed", out.Allowed, "count", len(findings), "findings", out.Warnings)
	}
	h.Metrics.count(c.Object.Kind, result, findings)
	return out
}

// read returns nil for no object, and for a kind that we do not know.
func read(o *document.Object, namespace string) (*spec.Cluster, error) {
	if o == nil {
		return nil, nil
	}
	o.Location, o.Place = "object", document.APIServer
	o.Metadata.Namespace = cmp.Or(o.Metadata.Namespace, document.Text(namespace))
	if readings := kinds.Read([]*document.Object{o}); len(readings) > 0 {
		return readings[0].Cluster, readings[0].Err
	}
	return nil, nil
}
