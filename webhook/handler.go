// Package webhook is the admission webhook. It judges objects with the plugin's readers and evaluator, holds no cloud
// credentials and imports no cloud SDK. Only deny mode ever refuses a request: for a finding, or for an edit that is
// too large or too late to be judged.
package webhook

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Mode decides the consequence of a finding, never the finding.
type Mode string

// The modes.
const (
	Warn Mode = "warn"
	Deny Mode = "deny"
)

// DefaultExemptUsers are the controllers of Cluster API and its providers. Refusing their writes would stall a
// cluster, and what they copy from a template was judged there. They are not exempt from a policy.
var DefaultExemptUsers = []string{
	"system:serviceaccount:capz-system:capz-manager",
	"system:serviceaccount:capo-system:capo-manager",
	"system:serviceaccount:capa-system:capa-controller-manager",
	"system:serviceaccount:capi-system:capi-manager",
}

// maxReview holds two objects of the API server's greatest size.
const maxReview = 7 << 20

// Handler serves /validate.
//
// It does not use controller-runtime's admission package, which answers "not allowed" to whatever it cannot decode
// and to a panic. failurePolicy: Ignore does not cover such an answer.
type Handler struct {
	mode        Mode
	exemptUsers []string
	log         *slog.Logger
	metrics     *Metrics
	// policy holds nil if there is none.
	policy atomic.Pointer[access.Policy]

	light, heavy lane
	// evaluate is Reviewer.Review, except in the tests of a panic and of a slow review.
	evaluate func(r policy.Reviewer, c, old *spec.Cluster) ([]finding.Finding, bool)
}

// NewHandler returns a handler for the options' mode and exempt users.
func NewHandler(o Options, log *slog.Logger, metrics *Metrics) *Handler {
	return &Handler{
		mode:        o.Mode,
		exemptUsers: o.ExemptUsers,
		log:         log,
		metrics:     metrics,
		light:       make(lane, lightPlaces),
		heavy:       make(lane, heavyPlaces),
		evaluate:    policy.Reviewer.Review,
	}
}

// buffers hold the starts of bodies, and so never grow far past lightBytes.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A client that stalls is dropped when the API server would have given up. Our answer is due well before that:
	// a busy API server starts its clock long before we see the request, and is slow to read the answer.
	began, patience := time.Now(), patience(r)
	_ = http.NewResponseController(w).SetReadDeadline(began.Add(patience)) // Only a test's recorder has none.
	due := began.Add(patience / 3)

	start := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(start)
	start.Reset()

	var answer *response
	if _, err := start.ReadFrom(io.LimitReader(r.Body, lightBytes+1)); err == nil {
		answer = h.answer(start.Bytes(), r.Body, due)
	}
	if answer == nil {
		// With no UID there can be no answer. To the API server this is a failed call, which it ignores.
		h.metrics.count("", unreadable, nil)
		h.log.Warn("not an admission review", "bytes", start.Len())
		http.Error(w, "not an admission review", http.StatusBadRequest)
		return
	}

	// A client that is still sending would see a broken connection, and not the answer.
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	out := review[request]{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview", Response: answer}
	if err := json.MarshalWrite(w, out, jsontext.AllowInvalidUTF8(true)); err != nil {
		h.log.Warn("answering a review", "error", err.Error())
	}
}

// answer tries the light lane, and then the heavy one. It returns nil if the body is not a review.
func (h *Handler) answer(start []byte, rest io.Reader, due time.Time) *response {
	if len(start) <= lightBytes {
		if !h.light.enter(due) {
			return h.tooLate(start)
		}
		v := h.judge(start, lightSteps)
		h.light.leave()
		if v == nil || !v.needsMoreSteps {
			return h.announce(v)
		}
	}

	// The rest of a large body stays with the client until there is a place for it.
	if !h.heavy.enter(due) {
		return h.tooLate(start)
	}
	body, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(start), rest), maxReview+1))
	if err != nil || len(body) > maxReview {
		h.heavy.leave()
		return h.unread(start, err)
	}

	verdicts := make(chan *verdict, 1)
	go func() {
		defer h.heavy.leave()
		verdicts <- h.judge(body, policy.MaxSteps)
	}()
	select {
	case v := <-verdicts:
		return h.announce(v)
	case <-time.After(time.Until(due)):
		return h.tooLate(start)
	}
}

// tooLate answers a review that could not be finished in time. In deny mode, waiting must not get an edit through.
func (h *Handler) tooLate(start []byte) *response {
	return h.announce(h.unjudged(readHeading(start), late, errors.New("it is busy with other edits; try again")))
}

// unread answers a review whose body is too large. One that did not arrive gets no answer.
func (h *Handler) unread(start []byte, err error) *response {
	if err != nil {
		return nil
	}
	err = errors.New("the object and its old version are over the limit of 7 MiB; make it smaller")
	return h.announce(h.unjudged(readHeading(start), overLimit, err))
}
