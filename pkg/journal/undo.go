package journal

import (
	"cmp"
	"fmt"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// Reverse returns a cluster whose spec is "as it was before the sync". It goes through the same planner as any other.
// Its claims own only what the sync wrote and no one has changed since.
func (j *Journal) Reverse(e *Entry) *spec.Cluster {
	o := &document.Object{Kind: kind, Location: j.path}
	o.Metadata.Namespace = document.Text(e.Namespace)
	return &spec.Cluster{Object: o, Name: e.Name, Product: e.Product, Account: e.Account, Installer: reversal{Entry: e}}
}

type reversal struct {
	spec.Defaults
	*Entry
}

func (t *target) created() bool { return t.Group != nil && t.Group.Before == nil }
func (t *target) deleted() bool { return t.Group != nil && t.Group.After == nil }

func (r reversal) Query() cloud.Query {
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
func (r reversal) FollowUp(s *cloud.Snapshot) cloud.Query {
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

// candidates returns the live target, oldest first if a lost reply has left twins of a group that was created.
func (t *target) candidates(s *cloud.Snapshot) []*rule.Target {
	if !t.created() && !t.deleted() {
		return slices.DeleteFunc([]*rule.Target{s.ByID(t.Ref.ID)}, func(live *rule.Target) bool { return live == nil })
	}
	description := cmp.Or(t.Group.Before, t.Group.After, new(string))
	found := slices.DeleteFunc(s.Named(t.Ref), func(live *rule.Target) bool { return live.Description != *description })
	slices.SortStableFunc(found, func(a, b *rule.Target) int { return cmp.Compare(a.Created, b.Created) })
	return found
}

func (r reversal) Layout(s *cloud.Snapshot, _ spec.Options) (spec.Layout, error) {
	var l spec.Layout
	if !s.Identity.Same(r.Identity) {
		return l, fmt.Errorf("the sync was in %s (%s), and these credentials are for %s (%s); use the sync's", r.Identity, r.Identity.ID, s.Identity, s.Identity.ID)
	}
	// A group that comes back has a new ID, by which the old rules must then refer to it.
	live := map[*target][]*rule.Target{}
	successors := map[string]*rule.Target{}
	for _, t := range r.Targets {
		if err := s.Unreadable[t.Ref.Lookup()]; err != nil {
			return l, err
		}
		if live[t] = t.candidates(s); t.deleted() && len(s.Named(t.Ref)) == 0 {
			live[t] = []*rule.Target{{Ref: spec.Group(t.Ref.Name), Rules: rule.OpenEgress()}}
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
			case t.created() && claim.onlyOurs():
				deletions = append(deletions, plan.Claim{Target: found, Scope: claim.Scope, Delete: "the sync created it"})
			case i > 0:
				deletions = append(deletions, plan.Claim{Target: found, Delete: "repeats another group", Duplicate: true})
			default:
				l.Claims, l.Notes = append(l.Claims, claim.Claim), append(l.Notes, notes...)
			}
		}
	}
	free, held := spec.Deletable(s, deletions, plan.Compute(l.Claims, plan.Exceptions{}))
	l.Claims = append(l.Claims, free...)
	for _, h := range held {
		l.Claims = append(l.Claims, plan.Claim{Target: h.Target, Scope: h.Scope})
		l.Notes = append(l.Notes, fmt.Sprintf("group %s stays because it is used by %s", h.Target.Name, h.Users))
	}
	return l, nil
}

type reverseClaim struct{ plan.Claim }

// onlyOurs reports whether a group holds nothing but what the sync and the cloud put there.
func (c reverseClaim) onlyOurs() bool {
	others := len(c.Target.Rules) - len(c.Scope.IDs)
	for i := range c.Target.Rules {
		if isOpenEgress(&c.Target.Rules[i]) && !slices.Contains(c.Scope.IDs, c.Target.Rules[i].ID) {
			others--
		}
	}
	return others == 0
}

func isOpenEgress(r *rule.Rule) bool {
	return slices.ContainsFunc(rule.OpenEgress(), func(open rule.Rule) bool { return open.Key() == r.Key() })
}

// reverse returns the claim that takes a live target back.
func (t *target) reverse(live *rule.Target, group func(id string) *rule.Target) (claim reverseClaim, notes []string) {
	claim.Claim = plan.Claim{Target: live, Order: t.Order, Scope: plan.Scope{Descriptions: true, Reason: "the sync added it"}}
	current := map[rule.Key][]*rule.Rule{}
	for i := range live.Rules {
		current[live.Rules[i].Key()] = append(current[live.Rules[i].Key()], &live.Rules[i])
	}
	restore := func(old rule.Rule) {
		old.ID, old.Origin.Reason = "", "as before the sync"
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

	switch {
	case t.deleted():
		claim.Description = t.Group.Before
		// Neutron gives the group open egress again, which it may not have had.
		claim.Scope.Egress = live.ID != t.Ref.ID
	case t.Group != nil && !t.created() && live.Description == *t.Group.After:
		claim.Description = t.Group.Before
	case live.Kind.EmptyIsOpen() && len(live.Rules) > len(claim.Scope.IDs):
		// A listener cannot be empty and keep other people's entries, so everyone has to be spelt out.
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
