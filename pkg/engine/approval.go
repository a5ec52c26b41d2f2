package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Approval holds the plans that someone has reviewed. Encode and ReadApproval store it.
type Approval struct {
	Clusters []approved `json:"clusters"`
}

// approved is one cluster's plan: where it applies, the spec that it came from, and all that it does.
type approved struct {
	Name      string         `json:"name"`
	Namespace string         `json:"namespace,omitzero"`
	Product   string         `json:"installer"`
	Account   cloud.Identity `json:"account"`
	// SpecDigest is empty if the cluster could not be planned.
	SpecDigest string          `json:"specDigest"`
	Changes    []plan.Identity `json:"changes"`
}

// Approve returns the approval of proposals. The guards still judge them when they are applied.
func Approve(proposals []Proposal) *Approval {
	a := &Approval{}
	for _, p := range proposals {
		cluster := approved{Name: p.Name, Namespace: p.Namespace, Product: p.Product, Account: p.Account}
		if p.State != Failed {
			cluster.SpecDigest = p.SpecDigest
			cluster.Changes = identities(p.Changes)
		}
		a.Clusters = append(a.Clusters, cluster)
	}
	return a
}

func identities(changes []plan.Change) []plan.Identity {
	ids := make([]plan.Identity, len(changes))
	for i, c := range changes {
		ids[i] = c.Identity()
	}
	return ids
}

// assign holds each job to its part of the approval. It is an error if the approval changes a cluster that has no job:
// the run would end well without having done what was approved.
func (a *Approval) assign(jobs []*job) error {
	byName := map[spec.Ref][]approved{}
	for _, cluster := range a.Clusters {
		byName[cluster.ref()] = append(byName[cluster.ref()], cluster)
	}
	present := map[spec.Ref]bool{}
	for _, j := range jobs {
		ref := j.task.ref
		ref.Location = ""
		present[ref] = true
		j.approved = append([]approved{}, byName[ref]...)
	}
	for _, cluster := range a.Clusters {
		if len(cluster.Changes) > 0 && !present[cluster.ref()] {
			return fmt.Errorf("the plan changes %s, which is not among these specs; give the specs that it was made from",
				cluster.ref().FullName())
		}
	}
	return nil
}

func (a approved) ref() spec.Ref {
	return spec.Ref{Name: a.Name, Namespace: a.Namespace, Product: a.Product}
}

// approve holds the job to its latest plan, or to no change if that plan was not offered.
func (j *job) approve() {
	cluster := approved{Account: j.identity, SpecDigest: j.task.digest}
	if j.runnable() || j.surprised() {
		cluster.Changes = identities(j.plan.Changes())
	}
	j.approved = []approved{cluster}
	j.asked = true
}

// approval returns the job's approval, or why none fits its account and spec.
func (j *job) approval() (*approved, string) {
	problem := "the plan does not cover this cluster"
	for i, a := range j.approved {
		switch {
		case a.SpecDigest == "" && j.task.digest != "":
			problem = "this cluster had failed when the plan was made"
		case !a.Account.Same(j.identity):
			a.Account.Noun = j.identity.Noun
			problem = fmt.Sprintf("the plan was made for another account, %s (%s), and these credentials are for %s (%s)",
				a.Account, a.Account.ID, j.identity, j.identity.ID)
		case a.SpecDigest != j.task.digest:
			problem = "the spec has changed since the plan was made"
		default:
			return &j.approved[i], ""
		}
	}
	return nil, problem
}

// unapproved returns the changes that an approval lacks. Removing a mere copy, or ending a grant, needs none.
func (j *job) unapproved(a *approved) []plan.Change {
	known := make(map[plan.Identity]bool, len(a.Changes))
	for _, id := range a.Changes {
		known[id] = true
	}
	return slices.DeleteFunc(j.next.Changes(), func(c plan.Change) bool {
		return c.Duplicate || c.Grant == plan.EndsGrant || known[c.Identity()]
	})
}

// checkApproval refuses what was not approved. Putting back what the approved plan kept needs no approval, and there is
// nothing to ask a person about if nothing would be written.
func (j *job) checkApproval() {
	if j.approved == nil || j.ending != nil || j.asked && !j.runnable() {
		return
	}
	a, problem := j.approval()
	if a != nil {
		changes := j.unapproved(a)
		if len(changes) == 0 || j.task.reportOnly {
			return
		}
		problem = "the firewall has changed since the plan was made, and now also needs " + describe(changes)
	}
	j.refusals = append(j.refusals, policy.Refusal{Guard: policy.GuardPlan, Message: problem + "; make a new plan"})
}

func describe(changes []plan.Change) string {
	id := changes[0].Identity()
	text := fmt.Sprintf("%s in %s (%.200s)", id.Kind, id.Target, cmp.Or(id.After, id.Before))
	if len(changes) > 1 {
		text += fmt.Sprintf(" and %d more", len(changes)-1)
	}
	return text
}

// surprised reports whether all that stops the job is that it needs what was not approved.
func (j *job) surprised() bool {
	return j.failure == nil && len(j.refusals) == 1 && j.refusals[0].Guard == policy.GuardPlan
}

func (p *pass) surprises() []Surprise {
	var all []Surprise
	for _, j := range p.jobs {
		if !j.surprised() {
			continue
		}
		s := Surprise{Proposal: j.proposal()}
		if a, _ := j.approval(); a != nil {
			s.New = j.unapproved(a)
		} else {
			s.SpecChanged = true
			s.New = s.Changes
		}
		all = append(all, s)
	}
	return all
}

// answer approves the surprises, or ends their jobs.
func (p *pass) answer(yes bool) {
	for _, j := range p.jobs {
		switch {
		case !j.surprised():
		case yes:
			j.approve()
		default:
			j.takeUp()
			j.refusals = nil
			j.failure = failure(NotConfirmed, errors.New("the plan has changed, and the new one was not confirmed"))
		}
	}
}
