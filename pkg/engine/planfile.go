package engine

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// A saved plan lives only from a review until its sync, so a release reads only the version that it writes.
const (
	planKind    = "SecgroupsPlan"
	planVersion = 1
	// maxPlanBytes holds about half a million changes.
	maxPlanBytes = 128 << 20
)

type planFile struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	Approval
	// Checksum tells a damaged file from a firewall that has changed. It is no signature.
	Checksum string `json:"checksum"`
}

var planEncoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

func (a *Approval) checksum() string {
	data, _ := json.Marshal(a, planEncoding) // It holds only text.
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Encode returns the approval as a saved plan. It holds no secret.
func (a *Approval) Encode() ([]byte, error) {
	data, err := json.Marshal(planFile{planKind, planVersion, *a, a.checksum()}, planEncoding, jsontext.WithIndent("  "))
	return append(data, '\n'), err
}

// LooksLikePlan reports whether a file is a saved plan, of any version and damaged or not.
func LooksLikePlan(data []byte) bool { return bytes.Contains(data, []byte(`"`+planKind+`"`)) }

// ReadApproval reads a saved plan.
func ReadApproval(r io.Reader, location string) (*Approval, error) {
	data, err := io.ReadAll(io.LimitReader(document.UTF8(r), maxPlanBytes))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", location, err)
	}
	if len(data) == maxPlanBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; plan fewer clusters at once", location, maxPlanBytes>>20)
	}
	var file planFile
	err = json.Unmarshal(data, &file)
	switch {
	case err != nil && (LooksLikePlan(data) || len(data) == 0):
		return nil, fmt.Errorf("%s is damaged: %w; make a new plan", location, err)
	case file.Kind != planKind:
		return nil, fmt.Errorf("%s is not a saved plan", location)
	case file.Version != planVersion:
		return nil, fmt.Errorf("%s has plan version %d, and this release reads version %d; make a new plan with it",
			location, file.Version, planVersion)
	case file.Checksum != file.checksum():
		return nil, fmt.Errorf("%s is damaged or has been edited: its checksum does not match; make a new plan", location)
	}
	return &file.Approval, nil
}
