package journal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Reversal places the rules of one cluster as they were before some runs. It goes through the same planner as a spec.
// Its claims own only what those runs wrote and no one has changed since.
type Reversal struct {
	// Entry holds the net effect of the runs, and in Undoes their IDs.
	Entry
	// Location is where the newest of them was read.
	Location string

	notes []string
}

// At returns the reversal without the grants that have ended by some time, which must not come back.
func (r *Reversal) At(now time.Time, bounds plan.GrantBounds) *Reversal {
	ended := func(old *rule.Rule) bool {
		if old == nil || !plan.IsGrantMark(old.Description) {
			return false
		}
		g, ok := plan.GrantOf(old)
		return !ok || !g.Until.After(now) || bounds.Check(g, now) != nil
	}

	current := *r
	current.Targets = nil
	for _, t := range r.Targets {
		kept := *t
		kept.Rules = nil
		for _, c := range t.Rules {
			switch {
			case !ended(c.Before):
				kept.Rules = append(kept.Rules, c)
			case c.After != nil && plan.IsGrantMark(c.After.Description): // The run renewed the grant, so its rule goes.
				kept.Rules = append(kept.Rules, ruleChange{After: c.After})
			default:
				current.notes = append(current.notes, fmt.Sprintf("the grant for %s on %s has ended, and does not come back",
					c.Before.SourceText(), t.Ref.Name))
			}
		}
		current.Targets = append(current.Targets, &kept)
	}
	return &current
}

// newReversal folds the entries of one cluster, newest first. It returns nil if they changed nothing.
func newReversal(chain []link) *Reversal {
	var steps []*target
	var ids []string
	for _, l := range slices.Backward(chain) {
		steps = append(steps, l.entry.Targets...)
		ids = append(ids, l.run.ID)
	}
	if len(steps) == 0 {
		return nil
	}
	r := &Reversal{Entry: *chain[0].entry, Location: chain[0].run.Location}
	r.Targets = net(steps)
	// The record has them in the order in which their writes ended, which differs from run to run.
	slices.SortStableFunc(r.Targets, func(a, b *target) int { return cmp.Compare(a.Ref.Name, b.Ref.Name) })
	r.Undoes = ids
	return r
}

// NewStates returns the edits that leave a target as it has never been, since others have written to it. Version 1
// did not record enough to tell.
func (r *Reversal) NewStates(p plan.Plan) plan.Plan {
	starts := map[rule.Ref]*start{}
	for _, t := range r.Targets {
		starts[t.Ref.Lookup()] = t.Start
	}
	return slices.DeleteFunc(slices.Clone(p), func(e plan.Edit) bool {
		was := starts[e.Target.Lookup()]
		return was == nil || was.Digest == was.digest(e.After)
	})
}

// watched returns the ports of the access lists on the target. Version 1 did not record them, so there the usual ports
// stand in, and count as having been in use unless the run created the group.
func (t *target) watched() []plan.Port {
	if t.Start != nil {
		return t.Start.Ports
	}
	return []plan.Port{
		{Traffic: rule.TCPPort(22), List: plan.SSH, Unused: t.created()},
		{Traffic: rule.TCPPort(443), List: plan.API, Unused: t.created()},
		{Traffic: rule.TCPPort(6443), List: plan.API, Unused: t.created()},
	}
}

// reserved returns the installer's own rules that the run did not touch. They give no one from outside a way in.
func (t *target) reserved(live *rule.Target, owned []string) []rule.Rule {
	if t.Start == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(live.Rules), func(r rule.Rule) bool {
		return !slices.Contains(t.Start.Reserved, r.ID) || slices.Contains(owned, r.ID)
	})
}

// Query implements spec.Placer.
func (r *Reversal) Query() cloud.Query {
	var q cloud.Query
	for _, t := range r.Targets {
		ref := t.Ref
		if ref.Name == ref.ID { // a group that only its ID was known of
			ref.Name = ""
		}
		q.Targets = append(q.Targets, ref)
	}
	return q
}

// FollowUp asks what uses the groups to delete, and whether the groups that old rules refer to still exist.
func (r *Reversal) FollowUp(s *cloud.Snapshot) cloud.Query {
	var q cloud.Query
	for _, t := range r.Targets {
		if t.created() || t.deleted() {
			for _, live := range t.candidates(s) {
				q.UsersOf = append(q.UsersOf, live.ID)
			}
		}
		for _, c := range t.Rules {
			if c.Before != nil && c.Before.Source().Kind == rule.Group && c.Before.Source().ID != "" && s.ByID(c.Before.Source().ID) == nil {
				q.Targets = append(q.Targets, rule.Ref{Kind: rule.SecurityGroup, ID: c.Before.Source().ID})
			}
		}
	}
	return q
}

// candidates returns the live target, oldest first if a lost reply has left duplicates of a group that was created.
func (t *target) candidates(s *cloud.Snapshot) []*rule.Target {
	if !t.created() && !t.deleted() {
		return slices.DeleteFunc([]*rule.Target{s.ByID(t.Ref.ID)}, func(live *rule.Target) bool { return live == nil })
	}
	description := cmp.Or(t.Group.Before, t.Group.After, new(string))
	found := slices.DeleteFunc(s.Named(t.Ref), func(live *rule.Target) bool { return live.Description != *description })
	slices.SortStableFunc(found, func(a, b *rule.Target) int { return cmp.Compare(a.Created, b.Created) })
	return found
}

// Layout implements spec.Placer.
func (r *Reversal) Layout(s *cloud.Snapshot, _ spec.Options) (spec.Layout, error) {
	l := spec.Layout{Notes: slices.Clone(r.notes)}
	if !s.Identity.Same(r.Identity) {
		then := r.Identity
		then.Noun = s.Identity.Noun
		return l, fmt.Errorf("the sync was in %s (%s), and these credentials are for %s (%s); use the sync's",
			then, then.ID, s.Identity, s.Identity.ID)
	}
	// A group that comes back has a new ID, by which the old rules must then refer to it.
	live := map[*target][]*rule.Target{}
	successors := map[string]*rule.Target{}
	for _, t := range r.Targets {
		if err := s.Unreadable[t.Ref.Lookup()]; err != nil {
			return l, err
		}
		if live[t] = t.candidates(s); t.deleted() && len(s.Named(t.Ref)) == 0 {
			live[t] = []*rule.Target{{Ref: t.Ref.Lookup(), Rules: s.NewGroupRules}}
		}
		if t.deleted() && len(live[t]) > 0 {
			successors[t.Ref.ID] = live[t][0]
		}
	}

	var deletions []plan.Claim
	for _, t := range r.Targets {
		if len(live[t]) == 0 && !t.created() {
			l.Notes = append(l.Notes, fmt.Sprintf("%s %s has been replaced or deleted since, and is left alone", t.Ref.Kind, t.Ref.Name))
		}
		for i, found := range live[t] {
			claim, notes := t.reverse(found, func(id string) *rule.Target { return cmp.Or(s.ByID(id), successors[id]) })
			switch {
			case t.created() && claim.onlyOurs(s.NewGroupRules):
				deletions = append(deletions, plan.Claim{Target: found, Scope: claim.Scope, Watched: claim.Watched, Delete: "the sync created it"})
			case i > 0:
				deletions = append(deletions, plan.Claim{Target: found, Delete: "repeats another group", Duplicate: true})
			default:
				l.Claims, l.Notes = append(l.Claims, claim.Claim), append(l.Notes, notes...)
			}
		}
	}
	free, held := s.Deletable(deletions, plan.Compute(l.Claims, plan.Exceptions{}))
	l.Claims = append(l.Claims, free...)
	for _, h := range held {
		l.Claims = append(l.Claims, plan.Claim{Target: h.Target, Scope: h.Scope})
		l.Notes = append(l.Notes, fmt.Sprintf("group %s stays because it is used by %s", h.Target.Name, h.Users))
	}
	return l, nil
}

type reverseClaim struct{ plan.Claim }

// onlyOurs reports whether a group holds nothing but what the sync and the cloud put there.
func (c reverseClaim) onlyOurs(initial []rule.Rule) bool {
	given := rule.ByKey(initial)
	others := len(c.Target.Rules) - len(c.Scope.IDs)
	for i := range c.Target.Rules {
		if given[c.Target.Rules[i].Key()] != nil && !slices.Contains(c.Scope.IDs, c.Target.Rules[i].ID) {
			others--
		}
	}
	return others == 0
}

// reverse returns the claim that takes a live target back.
func (t *target) reverse(live *rule.Target, group func(id string) *rule.Target) (claim reverseClaim, notes []string) {
	claim.Claim = plan.Claim{Target: live, Order: t.Order, Watched: t.watched(), Scope: plan.Scope{Descriptions: true, Reason: "that run added it"}}
	current := map[rule.Key][]*rule.Rule{}
	for i := range live.Rules {
		current[live.Rules[i].Key()] = append(current[live.Rules[i].Key()], &live.Rules[i])
	}
	restore := func(old rule.Rule) {
		old.ID, old.Origin.Reason = "", "as before that run"
		if source := old.Source(); source.Kind == rule.Group && source.ID != "" {
			if group(source.ID) == nil {
				notes = append(notes, fmt.Sprintf("%s from %s cannot come back: that group is gone", old.Label(), source))
				return
			}
			old.Sources = []rule.Source{group(source.ID).AsSource(source.Family)}
		}
		claim.Desired = append(claim.Desired, old)
	}
	for _, c := range t.Rules {
		found := current[cmp.Or(c.Before, c.After).Key()]
		if len(found) == 0 && c.After == nil {
			restore(*c.Before)
		}
		for _, r := range found {
			switch {
			case c.Before == nil && untouched(r, c.After):
				claim.Scope.IDs = append(claim.Scope.IDs, r.ID)
			case c.After != nil && untouched(r, c.After), c.Before != nil && untouched(r, c.Before):
				restore(*c.Before)
			default:
				notes = append(notes, fmt.Sprintf("%s from %s on %s has been changed since, and is left alone", r.Label(), r.SourceText(), live.Name))
			}
		}
	}
	claim.Reserved = t.reserved(live, claim.Scope.IDs)

	switch {
	case t.deleted():
		claim.Description = t.Group.Before
		// The cloud gives the group open egress again, which it may not have had.
		claim.Scope.Egress = live.ID != t.Ref.ID
	case t.Group != nil && !t.created() && live.Description == *t.Group.After:
		claim.Description = t.Group.Before
	case live.EmptyIsOpen && len(live.Rules) > len(claim.Scope.IDs):
		// It cannot be empty and keep other people's entries, so everyone has to be spelt out.
		for i, r := range claim.Desired {
			if r.Source().Kind == rule.Anyone && current[r.Key()] == nil {
				claim.Desired[i].Sources = []rule.Source{rule.From(rule.IPv4.Everywhere())}
			}
		}
	}
	return claim, notes
}

func untouched(live, written *rule.Rule) bool {
	return live.Same(written) && live.Description == written.Description
}
