package plan

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Progress follows one cluster through the plans of a run, to notice another writer with another spec. Two such runs
// each remove what the other keeps, and could leave a list that admits no one.
type Progress struct {
	// seen holds the desired rules that a read has shown, and written those that we have written.
	seen, written map[ruleAt]bool
	// removed holds the rules that we have removed, by target ID.
	removed map[string][]*rule.Rule
	// removedIDs holds the different IDs under which we have removed each rule.
	removedIDs map[ruleAt][]string
	planned    map[Identity]bool
	// made counts how often the cloud has carried out each change that isProof accepts.
	made map[Identity]int
}

type ruleAt struct {
	target string
	key    rule.Key
}

// NewProgress starts to follow a cluster.
func NewProgress() *Progress {
	return &Progress{
		seen:       map[ruleAt]bool{},
		written:    map[ruleAt]bool{},
		removed:    map[string][]*rule.Rule{},
		removedIDs: map[ruleAt][]string{},
		planned:    map[Identity]bool{},
		made:       map[Identity]int{},
	}
}

// Start notes a plan that is about to be written.
func (p *Progress) Start(plan Plan) {
	for i := range plan {
		e := &plan[i]
		for k := range e.Before.Rules {
			if r := &e.Before.Rules[k]; r.Status == rule.Wanted {
				p.seen[ruleAt{e.Target.ID, r.Key()}] = true
			}
		}
		for _, c := range e.Changes {
			p.planned[c.Identity()] = true
			if c.Kind == UpdateRule {
				delete(p.seen, ruleAt{e.Target.ID, c.After.Key()})
			}
		}
	}
}

// Wrote notes changes that the cloud has carried out.
func (p *Progress) Wrote(changes []Change) {
	for _, c := range changes {
		if c.Kind == AddRule || c.Kind == UpdateRule {
			p.written[ruleAt{c.Target.ID, c.After.Key()}] = true
		}
		if isProof(c) {
			p.made[c.Identity()]++
		}
	}
}

// isProof reports whether having to make a change again proves that it was undone, and not that reads lag. A cloud
// refuses to add a rule that it has, and a whole write returns only once it shows. A removal by ID succeeds either way.
func isProof(c Change) bool {
	return c.Kind.OfRule() && !c.Duplicate && (c.Kind == AddRule || c.Target.WrittenWhole)
}

// WasUndone reports whether someone has undone one of our changes, so that we had to make it again.
func (p *Progress) WasUndone() bool {
	for _, times := range p.made {
		if times > 1 {
			return true
		}
	}
	return false
}

// Sent notes changes that the cloud may have carried out.
func (p *Progress) Sent(changes []Change) {
	for _, c := range changes {
		if c.Kind == RemoveRule && !c.Duplicate {
			p.removed[c.Target.ID] = append(p.removed[c.Target.ID], c.Before)
			if at := (ruleAt{c.Target.ID, c.Before.Key()}); !slices.Contains(p.removedIDs[at], c.Before.ID) {
				p.removedIDs[at] = append(p.removedIDs[at], c.Before.ID)
			}
		}
	}
}

// HasRemoved reports whether some rule may have been removed.
func (p *Progress) HasRemoved() bool { return len(p.removed) > 0 }

// Contested reports whether the next plan shows that someone undoes our work. A rule that we wrote and have
// never seen may only be lagging, so it counts only if rules of someone else's have appeared too.
func (p *Progress) Contested(next Plan) bool {
	var missing, appeared bool
	for _, c := range next.Changes() {
		if c.Kind == AddRule || c.Kind == UpdateRule {
			at := ruleAt{c.Target.ID, c.After.Key()}
			if p.seen[at] {
				return true
			}
			missing = missing || p.written[at]
		}
		if (c.Kind == RemoveRule || c.Kind == UpdateRule) && !c.Duplicate && !p.planned[c.Identity()] {
			appeared = true
		}
		if p.keepsComingBack(c) {
			return true
		}
	}
	return missing && appeared
}

// keepsComingBack reports whether we have made a change several times, and it is needed again.
func (p *Progress) keepsComingBack(c Change) bool {
	if isProof(c) {
		return p.made[c.Identity()] >= 3
	}
	if c.Kind != RemoveRule || c.Duplicate {
		return false
	}
	// A read that only lags would show the rule under an ID that we have removed.
	ids := p.removedIDs[ruleAt{c.Target.ID, c.Before.Key()}]
	return len(ids) >= 2 && !slices.Contains(ids, c.Before.ID)
}

// PutBack returns a plan that only adds, of the next plan's rules, those that we have seen or written.
func (p *Progress) PutBack(next Plan) Plan {
	return addOnly(next, func(e *Edit) []rule.Rule {
		return slices.DeleteFunc(slices.Clone(e.Desired), func(r rule.Rule) bool {
			at := ruleAt{e.Target.ID, r.Key()}
			return !p.seen[at] && !p.written[at]
		})
	})
}

// TakeBack returns a plan that only adds the rules that we have removed.
func (p *Progress) TakeBack(next Plan) Plan {
	return addOnly(next, func(e *Edit) []rule.Rule {
		rules := make([]rule.Rule, len(p.removed[e.Target.ID]))
		for i, removed := range p.removed[e.Target.ID] {
			rules[i] = *removed
			rules[i].ID = ""
			rules[i].Status = ""
			rules[i].Origin = rule.Origin{Reason: "put back, or no one would get in"}
		}
		return rules
	})
}

// addOnly plans those of some rules that are missing from each target, and touches no live rule.
func addOnly(next Plan, rules func(*Edit) []rule.Rule) Plan {
	var claims []Claim
	for i := range next {
		e := &next[i]
		if e.Target.ID == "" || e.Delete != "" {
			continue
		}
		live := rule.ByKey(e.Target.Rules)
		missing := slices.DeleteFunc(rules(e), func(r rule.Rule) bool { return live[r.Key()] != nil })
		claims = append(claims, Claim{Target: e.Target, Desired: missing, Watched: e.Watched, Inherited: e.Inherited, Order: e.Order})
	}
	return Compute(claims, Exceptions{})
}
