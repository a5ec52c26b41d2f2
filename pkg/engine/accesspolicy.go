package engine

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// This file is the guard "policy". The pass applies it to every kind of work, so no judge has to.

// bound is what an AccessPolicy means for one job.
type bound struct {
	policy *access.Policy
	terms  access.Terms
	// forbidden holds a finding for each addition that was taken out of the latest plan.
	forbidden []finding.Finding
}

// bind looks the job's terms up, and ends it if its object may not speak for its cluster.
func (p *pass) bind(j *job, why purpose) {
	j.bound = bound{policy: p.Policy, terms: p.Policy.For(j.task.ref.Name, j.task.alias)}
	if why != onlyInspecting && j.failure == nil {
		j.failure = failure(untied, p.checkSpeaker(j))
	}
	if p.Trust != Operator {
		j.task.account.Insecure = false
	}
}

// policyNeeds returns the listed sources whose addresses it takes to compare a firewall with the policy.
func (j *job) policyNeeds() []rule.Source {
	if !j.terms.LimitsSources() {
		return nil
	}
	return policy.Needs(j.view(j.plan), true)
}

// forbid takes the additions that the policy forbids out of the job's plan.
func (j *job) forbid(why purpose) {
	if why != onlyInspecting && !j.task.reportOnly {
		j.plan, j.forbidden = policy.Forbid(j.terms, j.task.cluster, j.plan)
	}
}

// policyRefusals stops every write in the wrong account. Forbidden additions refuse a job only when nothing else is
// left to write, so that they keep no hole open.
func (j *job) policyRefusals() []policy.Refusal {
	if err := j.terms.CheckAccount(j.identity.ID); err != nil {
		return []policy.Refusal{{Guard: policy.GuardPolicy, Message: err.Error()}}
	}
	if !j.plan.Empty() || len(j.forbidden) == 0 {
		return nil
	}

	// Each addition has a finding, which is shown beside the refusal.
	message := "the policy forbids some additions, which are left out; each has a policy finding"
	return []policy.Refusal{{Guard: policy.GuardPolicy, Message: message}}
}

// findings judges the firewall as it will be after the job's plan.
func (j *job) findings() []finding.Finding {
	v := j.view(j.plan)
	findings := j.task.judge.findings(v)
	if j.policy == nil {
		return findings
	}
	if j.task.cluster != nil {
		findings = append(findings, policy.Breaches(j.terms, j.task.cluster, v)...)
	}
	return finding.Sorted(slices.Concat(j.forbidden, findings))
}
