package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// clockSkew is how far the clock of the machine that made a grant may be ahead of ours.
const clockSkew = 5 * time.Minute

const notValid = "not a valid grant"

// Grants tells the planner how to treat grants. With no time, a mark is only a description.
type Grants struct {
	Now    time.Time
	Bounds GrantBounds
	// Give holds the grants to make or extend.
	Give []Grant
	// Revoke holds the grants to end now. Only their source and list count.
	Revoke []Grant
}

// ended says why a rule's grant does not hold, or is empty if it does. The rule must have a grant's mark.
func (gs *Grants) ended(c *Claim, r *rule.Rule) string {
	g, ok := GrantOf(r)
	onItsPort := slices.ContainsFunc(c.Watched, func(p Port) bool { return p.List == g.List && p.Traffic == r.Traffic })
	switch {
	case !ok || !onItsPort || len(r.MorePorts) > 0:
		return notValid
	case !g.Until.After(gs.Now):
		return "its grant ended at " + g.Until.UTC().Format(time.RFC3339)
	case slices.ContainsFunc(gs.Revoke, g.For):
		return "its grant is revoked"
	}
	if err := gs.Bounds.Check(g, gs.Now.Add(clockSkew)); err != nil {
		return notValid + ": " + err.Error()
	}
	return ""
}

// judges reports whether a rule is one whose grant we keep or end.
func (gs *Grants) judges(c *Claim, r *rule.Rule) bool {
	return !gs.Now.IsZero() && !c.ReadOnly && IsGrantMark(r.Description)
}

// classify gives a rule with a grant's mark its status.
func (gs *Grants) classify(c *Claim, r *rule.Rule) {
	r.Status = rule.Granted
	if why := gs.ended(c, r); why != "" {
		r.Status, r.Origin = rule.Stale, rule.Origin{Reason: why, EndedGrant: true, InvalidGrant: strings.HasPrefix(why, notValid)}
	}
}

// unmark takes the mark of an ended grant off the rules that the spec wants, so that guards defend them again.
func (gs *Grants) unmark(e *Edit, after []rule.Rule, desired map[rule.Key]*rule.Rule) {
	for i := range after {
		r := &after[i]
		if r.Status != rule.Wanted || r.ID == "" || !gs.judges(&e.Claim, r) {
			continue
		}
		want := desired[r.Key()]
		if why := gs.ended(&e.Claim, r); why != "" && !IsGrantMark(want.Description) {
			e.redescribe(r, want.Description, why+"; stays for "+want.Origin.Reason, EndsGrant)
		}
	}
}

// redescribe changes the description of a rule that stays.
func (e *Edit) redescribe(r *rule.Rule, description, reason string, part GrantPart) {
	before := *r
	r.Description, r.Raw = description, nil
	if part == GivesGrant { // It is the grant that asks for the rule now, whether or not the spec does too.
		r.Origin.Field = ""
	}
	// One change of a rule in a plan is enough.
	for i := range e.Changes {
		if c := &e.Changes[i]; c.After != nil && c.After.Key() == r.Key() {
			c.After, c.Reason, c.Grant = new(*r), reason, part
			return
		}
	}
	e.change(Change{Kind: UpdateRule, Before: &before, After: new(*r), Reason: reason, Grant: part})
}

// give adds the new grants to an edit, and returns the rules after it.
func (gs *Grants) give(e *Edit, after []rule.Rule) []rule.Rule {
	for _, g := range gs.Give {
		for _, traffic := range e.GrantTraffic(g) {
			r := rule.Allow(traffic, rule.From(g.Source))
			r.Description, r.Status = g.Mark(), rule.Granted
			if e.Target.FirstMatch {
				e.nameAndRank(&r, g, after)
			}
			after = gs.giveRule(e, r, g, after)
		}
	}
	return after
}

func (gs *Grants) giveRule(e *Edit, r rule.Rule, g Grant, after []rule.Rule) []rule.Rule {
	// A rule that was to go stays, under the new mark.
	leaving := slices.IndexFunc(e.Changes, func(c Change) bool {
		return c.Kind == RemoveRule && !c.Duplicate && c.Before.Key() == r.Key()
	})
	if leaving >= 0 {
		old := e.Changes[leaving].Before
		kept := r
		kept.ID, kept.Tags = old.ID, old.Tags
		// A short grant may have ended by the time that its result is read.
		if old.Description == r.Description {
			e.Changes = slices.Delete(e.Changes, leaving, leaving+1)
		} else {
			e.Changes[leaving] = Change{Kind: UpdateRule, Target: e.Target, Before: old, After: &kept, Reason: g.String(), Grant: GivesGrant}
		}
		return append(after, kept)
	}

	at := slices.IndexFunc(after, func(other rule.Rule) bool { return other.Key() == r.Key() })
	if at < 0 {
		reason := g.String()
		if e.Target.EmptyIsOpen && slices.ContainsFunc(e.Target.Rules, isFromAnyone) {
			reason += "; its empty list admits everyone, and is written as 0.0.0.0/0"
		}
		e.change(Change{Kind: AddRule, After: &r, Reason: reason, Grant: GivesGrant})
		return append(after, r)
	}

	// Someone else's rule for the source is left as it is, and a grant is never made shorter.
	live := &after[at]
	old, marked := GrantOf(live)
	lasts := marked && gs.ended(&e.Claim, live) == "" && !old.Until.Before(g.Until)
	ours := live.Status == rule.Wanted || live.Status == rule.Granted || live.Status == rule.Shared && marked
	if ours && !lasts && live.Description != r.Description {
		e.redescribe(live, r.Description, g.String(), GivesGrant)
	}
	return after
}

func isFromAnyone(r rule.Rule) bool { return r.Source().Kind == rule.Anyone }

// GrantTraffic returns what a grant opens on the claim's target: the ports of its list that are in use.
func (c *Claim) GrantTraffic(g Grant) []rule.Traffic {
	// A target that is a plain list of ranges takes only IPv4.
	if c.ReadOnly || c.Target.ID == "" || c.Delete != "" || c.Target.EmptyIsOpen && rule.FamilyOf(g.Source) == rule.IPv6 {
		return nil
	}
	var all []rule.Traffic
	for _, port := range c.Watched {
		if port.List == g.List && !port.Unused && port.Watch != Behind && !slices.Contains(all, port.Traffic) {
			all = append(all, port.Traffic)
		}
	}
	return all
}

var notInAName = strings.NewReplacer(":", ".", "/", "_")

// nameAndRank completes a grant's rule for a target whose rules have names and priorities. It goes as late as it can,
// just ahead of the Deny that ends the port's rules, so that it passes no Deny that was aimed at someone.
func (e *Edit) nameAndRank(r *rule.Rule, g Grant, after []rule.Rule) {
	r.Name = fmt.Sprintf("secgroups-grant-%s-%s-%s", r.Protocol, r.PortText(), notInAName.Replace(g.Source.String()))
	for _, port := range e.Watched {
		if port.List == g.List && port.Traffic == r.Traffic && port.Host != "" {
			r.Destinations = append(r.Destinations, rule.Source{Kind: rule.Group, Name: port.Host})
		}
	}

	const lastPriority = 4096
	others := slices.Concat(e.Target.Rules, after)
	taken := map[int]bool{}
	lastAllow, limit := 0, lastPriority+1
	for i := range others {
		o := &others[i]
		if o.Key() == r.Key() {
			r.Priority = o.Priority
			return
		}
		taken[o.Priority] = true
		if o.Status == rule.Wanted && !o.Deny && !o.Egress && o.Matches(r.Traffic) {
			lastAllow = max(lastAllow, o.Priority)
		}
	}
	for i := range others {
		o := &others[i]
		if o.Deny && !o.Egress && o.Priority > lastAllow && o.Matches(r.Traffic) && deniesEveryone(o, g.Source) {
			limit = min(limit, o.Priority)
		}
	}

	const firstPriority = 100
	for _, from := range []int{limit - 1, lastPriority} { // With no room ahead of the Deny, a guard will name it.
		for r.Priority = from; r.Priority >= firstPriority; r.Priority-- {
			if !taken[r.Priority] {
				return
			}
		}
	}
}

func deniesEveryone(r *rule.Rule, like netip.Prefix) bool {
	return slices.ContainsFunc(r.Sources, func(s rule.Source) bool { return s.Addresses().World(rule.FamilyOf(like)) })
}

// OnlyGrants returns the plan with only the changes that are some part of a grant, whatever else has drifted.
func (p Plan) OnlyGrants(keep func(Change) bool) Plan {
	p = p.Without(func(c Change) bool { return c.Grant == NoGrant || !keep(c) })
	for i := range p {
		e := &p[i]
		e.Changes = slices.DeleteFunc(e.Changes, func(c Change) bool { return !c.Kind.OfRule() })
		if e.Delete != "" {
			e.After = e.Before
		}
		e.CloseIfEmpty(EndsGrant)
	}
	return p
}

// CloseIfEmpty adds the rule that closes a target which would admit everyone, now that changes have been left out.
func (e *Edit) CloseIfEmpty(part GrantPart) {
	if e.Target.EmptyIsOpen && len(e.After.Rules) == 0 {
		closing := closingRule(e.Target)
		e.change(Change{Kind: AddRule, After: &closing, Reason: closing.Origin.Reason, Grant: part})
		e.After = e.Target.With([]rule.Rule{closing})
	}
}

// Grants returns the grants that admit someone once the plan is carried out, each once. One can outlast its time: in a
// group that another cluster may need the rule in, or under a plan that is only about other grants.
func (p Plan) Grants() []Grant {
	var all []Grant
	for i := range p {
		for k := range p[i].After.Rules {
			r := &p[i].After.Rules[k]
			stays := r.Status == rule.Granted || r.Status == rule.Wanted || r.Status == rule.Shared
			if g, ok := GrantOf(r); ok && (stays || r.Origin.EndedGrant) {
				all = append(all, g)
			}
		}
	}
	return DistinctGrants(all)
}

// DistinctGrants sorts grants, and keeps the longest for each source and list.
func DistinctGrants(all []Grant) []Grant {
	slices.SortFunc(all, func(a, b Grant) int {
		return cmp.Or(a.Source.Compare(b.Source), cmp.Compare(b.List, a.List), b.Until.Compare(a.Until))
	})
	return slices.CompactFunc(all, Grant.For)
}
