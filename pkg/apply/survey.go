package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// maxAccounts bounds the accounts that are worked on at once.
const maxAccounts = 8

// Survey logs in once per account, reads the clusters of each together, and plans them. It writes nothing.
func (r *Runner) Survey(ctx context.Context, jobs []*Job) {
	byAccount := map[cloud.Account]*account{}
	for _, j := range jobs {
		if j.Err = r.check(j.Cluster); j.Err != nil {
			continue
		}
		if byAccount[j.Cluster.Account] == nil {
			byAccount[j.Cluster.Account] = &account{}
			r.accounts = append(r.accounts, byAccount[j.Cluster.Account])
		}
		byAccount[j.Cluster.Account].jobs = append(byAccount[j.Cluster.Account].jobs, j)
	}
	r.eachAccount(func(a *account) {
		var err error
		if a.driver, err = r.Connect(ctx, a.jobs[0].Cluster.Account); err == nil {
			err = r.replan(ctx, a, a.jobs, r.Writing && !r.Unguarded)
		}
		if err != nil {
			fail(a.jobs, err)
		} else if !r.Inspecting && !r.Unguarded {
			r.checkQuotas(ctx, a)
		}
	})
	for _, j := range jobs {
		j.Changes = j.Plan.Changes()
	}
	checkRivals(jobs)
}

func (r *Runner) eachAccount(work func(*account)) {
	var g errgroup.Group
	g.SetLimit(maxAccounts)
	for _, a := range r.accounts {
		g.Go(func() error { work(a); return nil })
	}
	_ = g.Wait() // failures are kept in the jobs
}

func fail(jobs []*Job, err error) {
	for _, j := range jobs {
		if j.Err == nil {
			j.Err = err
		}
	}
}

// check returns why a cluster cannot be planned, before any call is spent on it.
func (r *Runner) check(c *spec.Cluster) error {
	switch {
	case c.Err != nil:
		return c.Err
	case c.Account.Cloud == "": // the installer knows why
		_, err := c.Installer.Layout(nil, spec.Options{})
		return err
	case r.Inspecting:
		return nil
	}
	return invalid(c, c.Findings)
}

func invalid(c *spec.Cluster, findings []finding.Finding) error {
	err := c.Invalid(findings)
	if err != nil {
		err = errors.Join(err, errors.New("the old rules are still live, any that are open to the world included"))
	}
	return err
}

// replan reads the cloud for some of an account's jobs, and plans them. Only a failed read is an error.
func (r *Runner) replan(ctx context.Context, a *account, jobs []*Job, writing bool) error {
	q := cloud.Query{Writing: writing}
	for _, j := range jobs {
		q.Add(j.Cluster.Installer.Query())
	}
	snapshot, err := a.driver.Read(ctx, q)
	if err != nil {
		return err
	}
	readMore := func(query func(*Job) cloud.Query) error {
		var more cloud.Query
		for _, j := range jobs {
			more.Add(query(j))
		}
		if more.Empty() {
			return nil
		}
		answer, err := a.driver.Read(ctx, more)
		if err == nil {
			snapshot.Merge(answer)
		}
		return err
	}
	if err := readMore(func(j *Job) cloud.Query { return j.Cluster.Installer.FollowUp(snapshot) }); err != nil {
		return err
	}

	for _, j := range jobs {
		j.Identity, j.Plan, j.Refusals = snapshot.Identity, nil, nil
		j.Layout, j.Err = j.Cluster.Installer.Layout(snapshot, j.Options)
	}
	spare := sharedWants(a.jobs)
	for _, j := range jobs {
		if j.Err == nil {
			j.Plan = plan.Compute(spare.from(j.Layout.Claims), plan.Exceptions{Keep: j.Cluster.Settings.IgnoreRules, Remove: r.Remove})
		}
	}
	if err := readMore(r.listedSources); err != nil {
		return err
	}
	for _, j := range jobs {
		if j.Err == nil && !r.Inspecting {
			j.Err = invalid(j.Cluster, policy.Clashes(j.Cluster, j.Plan))
		}
		if j.Err == nil && !r.Inspecting && !r.Unguarded {
			j.Refusals = policy.Guards(j.Cluster, j.Plan, r.Overrides)
		}
	}
	return nil
}

// listedSources asks what the prefix lists in a plan hold, when a guard or an audit needs to know.
func (r *Runner) listedSources(j *Job) cloud.Query {
	var q cloud.Query
	if r.Unguarded || j.Plan.Empty() && !r.Inspecting {
		return q
	}
	for i := range j.Plan {
		for _, rules := range [][]rule.Rule{j.Plan[i].Before.Rules, j.Plan[i].After.Rules} {
			for k := range rules {
				if source := rules[k].Source(); source.Listed() && !rules[k].Egress && !slices.Contains(q.Lists, source) {
					q.Lists = append(q.Lists, source)
				}
			}
		}
	}
	return q
}

// wants holds, by group ID, the rules that the run's clusters want in groups that they share with others.
type wants map[string][]rule.Rule

func sharedWants(jobs []*Job) wants {
	w := wants{}
	for _, j := range jobs {
		for _, claim := range j.Layout.Claims {
			if claim.Scope.Shared != nil {
				w[claim.Target.ID] = append(w[claim.Target.ID], claim.Desired...)
			}
		}
	}
	return w
}

// from returns the claims, made to spare what other clusters want.
func (w wants) from(claims []plan.Claim) []plan.Claim {
	claims = slices.Clone(claims)
	for i := range claims {
		if claims[i].Scope.Shared == nil {
			continue
		}
		own := map[rule.Key]bool{}
		for _, r := range claims[i].Desired {
			own[r.Key()] = true
		}
		others := slices.DeleteFunc(slices.Clone(w[claims[i].Target.ID]), func(r rule.Rule) bool { return own[r.Key()] })
		claims[i].Reserved = slices.Concat(claims[i].Reserved, others)
	}
	return claims
}

// checkQuotas refuses the plans that do not fit. Clusters that share a quota use it up in order.
func (r *Runner) checkQuotas(ctx context.Context, a *account) {
	taken := map[string]int{}
	for _, j := range a.jobs {
		if j.Err != nil || !slices.ContainsFunc(j.Plan.Changes(), func(c plan.Change) bool { return c.Action != plan.Remove }) {
			continue
		}
		quotas := a.driver.Quotas(ctx, j.Plan)
		for _, q := range quotas {
			q.Used += taken[q.What]
			if refusal, over := policy.OverQuota(q, r.Overrides.RemoveFirst); over {
				j.Refusals = append(j.Refusals, refusal)
			}
		}
		for _, q := range quotas {
			if j.Runnable() {
				taken[q.What] += q.Adds
			}
		}
	}
}

// place identifies a target across logins, also before it exists.
type place struct {
	account, id string
	ref         rule.Ref
}

func placeOf(j *Job, t *rule.Target) place {
	return place{j.Identity.ID + " " + j.Identity.Region, t.ID, t.Lookup()}
}

// checkRivals stops clusters that would each undo the other's work, such as one cluster in two files that differ.
func checkRivals(jobs []*Job) {
	type stake struct {
		job  *Job
		edit *plan.Edit
	}
	first := map[place]stake{}
	rivals := map[*Job]error{}
	for _, j := range jobs {
		for i := range j.Plan {
			own := stake{j, &j.Plan[i]}
			other, taken := first[placeOf(j, own.edit.Target)]
			if !taken {
				first[placeOf(j, own.edit.Target)] = own
			} else if undoes(own.edit, other.edit) || undoes(other.edit, own.edit) {
				for _, pair := range [][2]*Job{{j, other.job}, {other.job, j}} {
					rivals[pair[0]] = fmt.Errorf("%s (%s) wants other rules in %s %s; make the two agree, or leave one out",
						pair[1].Cluster.Name, pair[1].Cluster.Object.Location, own.edit.Target.Kind, own.edit.Target.Name)
				}
			}
		}
	}
	for j, err := range rivals {
		j.Err = err
	}
}

// undoes reports whether e's claim would remove or change a rule that the other edit leaves as wanted.
func undoes(e, other *plan.Edit) bool {
	wanted := slices.DeleteFunc(slices.Clone(other.After.Rules), func(r rule.Rule) bool { return r.Status != rule.Wanted })
	for i := range wanted {
		if wanted[i].ID == "" {
			wanted[i].ID = strings.ToLower(wanted[i].Name)
		}
	}
	claim := e.Claim
	claim.Target, claim.Description = claim.Target.With(wanted), nil
	return slices.ContainsFunc(plan.Compute([]plan.Claim{claim}, plan.Exceptions{}).Changes(), func(c plan.Change) bool {
		return c.Action != plan.Add && !c.Duplicate
	})
}
