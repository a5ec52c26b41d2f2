package engine

import (
	"errors"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// State is the verdict on one cluster. Exit codes and conditions follow from it.
type State string

// The states. The first that applies wins.
const (
	// Failed means an error.
	Failed State = "failed"
	// Refused means that a guard stands in the way.
	Refused State = "refused"
	// Drifted means that there are changes to make.
	Drifted State = "drifted"
	// StillOpen means that nothing is left to change, and a port admits more than its list.
	StillOpen State = "still-open"
	// Unverified means that something that bears on access could not be read, or is not in force yet.
	Unverified State = "unverified"
	// InSync means that everything attached to the cluster was read, is in force, and matches.
	InSync State = "in-sync"
)

// Reason is the kind of a failure.
type Reason string

// The kinds of failure.
const (
	InvalidSpec   Reason = "invalid-spec"
	Unsupported   Reason = "unsupported"
	LoginFailed   Reason = "login-failed"
	ReadFailed    Reason = "read-failed"
	WrongLayout   Reason = "wrong-layout"
	RivalSpec     Reason = "rival-spec"
	RecordFailed  Reason = "record-failed"
	WriteFailed   Reason = "write-failed"
	AnotherWriter Reason = "another-writer"
	NotConfirmed  Reason = "not-confirmed"
	Interrupted   Reason = "interrupted"
)

// Failure is an error that ends one cluster's pass, and no other's.
type Failure struct {
	Reason Reason
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// failure returns nil if there is no error.
func failure(reason Reason, err error) *Failure {
	if err == nil {
		return nil
	}
	return &Failure{reason, err}
}

var interrupted = &Failure{Interrupted, errors.New("interrupted")}

// Proposal is what a sync would do to one cluster. It is a value: writing it takes an Approval, and a new read.
type Proposal struct {
	spec.Ref
	// Account is where the login leads.
	Account    cloud.Identity
	SpecDigest string
	State      State

	// Targets names what the cluster writes, whether or not that has changes.
	Targets []rule.Ref
	// Matches means that the firewall has all of the spec, and nothing to remove.
	Matches bool
	Changes []plan.Change
	// Findings judge the firewall as it will be after the changes.
	Findings []finding.Finding
	// OpenPorts holds the ports that admit everyone before the changes, and Exposures the findings on those.
	OpenPorts []rule.Traffic
	Exposures []finding.Finding
	Refusals  []policy.Refusal
	// Kept holds the rules that stay because the user accepted them.
	Kept  []Kept
	Notes []string
	// Grants holds those that hold after the changes.
	Grants []plan.Grant
	// Replaced holds the lists of which no one who gets in now would afterwards. That may be a typo.
	Replaced []plan.List
	// ReportOnly means that the changes are shown and never made.
	ReportOnly bool
	// Partial means that the policy forbids additions, which Changes lacks.
	Partial bool
	// Policy is the one that the cluster was held to, if any. It also names ranges.
	Policy  *access.Policy
	Failure *Failure
}

// Runnable reports whether there are changes and nothing stands in their way.
func (p *Proposal) Runnable() bool { return p.State == Drifted && len(p.Changes) > 0 && !p.ReportOnly }

// Expected returns the state in which a sync would leave the cluster.
func (p *Proposal) Expected() State {
	if p.Runnable() && p.Partial {
		return Refused
	}
	if p.Runnable() {
		return verdict(p.Findings)
	}
	return p.State
}

// Kept is an accepted rule.
type Kept struct {
	Target *rule.Target
	Rule   *rule.Rule
}

// Outcome is what became of a change.
type Outcome string

// The outcomes.
const (
	NotDone Outcome = "not-done"
	Done    Outcome = "done"
	// Unknown means that the write was sent and no clear answer came.
	Unknown Outcome = "unknown"
)

// Result is a cluster at the end of a pass. Its changes are those of every plan that was taken up, in order.
type Result struct {
	Proposal
	// Outcomes holds what became of each change. It is nil if no plan was taken up.
	Outcomes []Outcome
}

func (j *job) state(findings []finding.Finding) State {
	switch {
	case j.failure != nil:
		return Failed
	case len(j.refusals) > 0:
		return Refused
	case !j.plan.Empty() || j.leftOver:
		return Drifted
	}
	return verdict(findings)
}

// verdict is the state of a cluster that has nothing left to change.
func verdict(findings []finding.Finding) State {
	switch {
	case policy.StillOpen(findings):
		return StillOpen
	case policy.Unverified(findings):
		return Unverified
	}
	return InSync
}

// proposal describes the job's latest plan.
func (j *job) proposal() Proposal {
	if j.failure != nil && j.failure.Reason == untied {
		return j.untiedProposal()
	}
	p := Proposal{
		Ref:        j.task.ref,
		Account:    j.identity,
		SpecDigest: j.task.digest,
		Refusals:   j.refusals,
		Notes:      slices.Concat(j.layout.Notes, j.task.notes),
		ReportOnly: j.task.reportOnly,
		Policy:     j.policy,
		Failure:    j.failure,
	}
	for i := range j.layout.Claims {
		if claim := &j.layout.Claims[i]; !claim.ReadOnly {
			p.Targets = append(p.Targets, claim.Target.Lookup())
		}
	}
	if j.failure != nil && j.outcomes == nil {
		p.State = Failed
		p.Findings = j.task.invalid
		return p
	}
	p.Changes = j.withHistory(j.plan.Changes())
	p.Findings = j.findings()
	p.Partial = len(j.forbidden) > 0
	p.State = j.state(p.Findings)
	if j.task.cluster != nil {
		p.Replaced = policy.Replaced(j.plan)
		p.Kept = keptRules(j.plan)
		p.Grants = j.plan.Grants()
		p.Matches = j.matches() && !j.withheld && !j.leftOver
	}
	if j.task.findOpen {
		p.OpenPorts, p.Exposures = policy.OpenNow(j.task.cluster, j.view(j.plan))
	}
	return p
}

// withHistory says of each change that brings a source back which run removed it. The spec may be an old checkout.
func (j *job) withHistory(changes []plan.Change) []plan.Change {
	if j.lastRun == nil {
		return changes
	}
	for i, c := range changes {
		back := j.removals.Returning(c)
		switch {
		case len(back) == 0 || c.Grant != plan.NoGrant:
		case len(c.After.Sources) == 1:
			changes[i].Reason += "; removed " + j.lastRun.String()
		default:
			changes[i].Reason += fmt.Sprintf("; %s was removed %s", back[0], j.lastRun)
		}
	}
	return changes
}

func keptRules(p plan.Plan) []Kept {
	var kept []Kept
	for i := range p {
		for k := range p[i].After.Rules {
			if r := &p[i].After.Rules[k]; r.Status == rule.Accepted {
				kept = append(kept, Kept{p[i].Target, r})
			}
		}
	}
	return kept
}

func (j *job) result() Result {
	r := Result{Proposal: j.proposal()}
	if j.outcomes == nil {
		return r
	}
	r.Changes = j.withHistory(slices.Clone(j.changes))
	r.Outcomes = make([]Outcome, len(j.changes))
	for i, c := range j.changes {
		r.Outcomes[i] = j.outcomes[c.Identity()]
	}
	return r
}
