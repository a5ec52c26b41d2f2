package webhook

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"

	admissionv1 "k8s.io/api/admission/v1"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// review is the part of an AdmissionReview that we read and write.
type review[Request any] struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Request    *Request  `json:"request,omitzero"`
	Response   *response `json:"response,omitzero"`
}

// heading is what an API server sends ahead of the objects.
type heading struct {
	UID       string                `json:"uid"`
	Operation admissionv1.Operation `json:"operation"`
	Namespace string                `json:"namespace"`
	Name      string                `json:"name"`
	UserInfo  struct {
		Username string `json:"username"`
	} `json:"userInfo"`
}

type request struct {
	heading
	DryRun    bool             `json:"dryRun"`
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

// lenient leaves what is wrong inside a spec for its reader to say.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// readHeading reads as much of the heading as the start of a review holds. It returns nil if that has no UID.
func readHeading(start []byte) *heading {
	var partial review[heading]
	_ = json.UnmarshalRead(bytes.NewReader(start), &partial, lenient) // The fields before the cut are set.
	if partial.Request == nil || partial.Request.UID == "" {
		return nil
	}
	return partial.Request
}
