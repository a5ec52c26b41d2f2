package engine

import (
	"cmp"
	"fmt"

	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Trust says how far the authors of specs are trusted with the operator's credentials.
type Trust int

const (
	// Operator is for specs that the operator has chosen.
	Operator Trust = iota
	// Namespace is for the objects of a namespace that the operator has chosen. They cannot turn off certificate checks.
	Namespace
	// Tenants is for objects that anyone may have made. The policy must also tie each to its cluster.
	Tenants
)

// untied is the reason of a failure that results show as a refusal. Such a cluster is no one's rival, and nothing
// that was read for it is shown.
const untied Reason = "untied"

// checkSpeaker says why a job's object may not speak for its cluster. It is then never read with our credentials.
func (p *pass) checkSpeaker(j *job) error {
	namespace, c := j.task.ref.Namespace, j.task.cluster
	if err := j.terms.CheckNamespace(namespace); err != nil || p.Trust != Tenants || c == nil {
		return err
	}

	// The cloud knows a cluster by its alias, if it has one, so a rule for only the object's own name is not enough.
	inCloud := p.Policy.For(cmp.Or(c.Alias, c.Name))
	if !inCloud.Ties(namespace) {
		return fmt.Errorf("no rule of the policy ties this cluster to namespace %q, as a run on all namespaces needs; "+
			"add a rule that lists it under \"namespaces\"", namespace)
	}
	if c.Settings.Cloud != "" && !inCloud.HasAccount() {
		return fmt.Errorf("the annotation %s chooses the credentials, which a run on all namespaces obeys only if the "+
			"policy gives this cluster an \"account\"", spec.Cloud)
	}
	return nil
}

// checkTies ends a tenant's job that is in the wrong account, or would write something that is not shown to be its own.
func (p *pass) checkTies(j *job) {
	if p.Trust != Tenants || j.task.cluster == nil || j.failure != nil {
		return
	}
	err := j.terms.CheckAccount(j.identity.ID)
	for i := range j.layout.Claims {
		if claim := &j.layout.Claims[i]; err == nil && !claim.ReadOnly && !j.task.cluster.Installer.Ties(claim.Target) {
			err = fmt.Errorf("no tag, mark or name in the cloud ties %s %s to this cluster, as a run on all namespaces needs; "+
				"tag it, or sync the cluster by name", claim.Target.Kind, claim.Target.Name)
		}
	}
	if err != nil {
		j.failure = failure(untied, err)
		j.layout = spec.Layout{}
	}
}

func (j *job) untiedProposal() Proposal {
	refusal := policy.Refusal{Guard: policy.GuardPolicy, Message: j.failure.Error()}
	return Proposal{Ref: j.task.ref, State: Refused, Refusals: []policy.Refusal{refusal}}
}
