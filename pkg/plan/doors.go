package plan

import (
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Door is a way into the cluster: a host or a load balancer, with every group that it carries. It stands for all those
// that carry the same groups.
type Door struct {
	Name string
	// Targets holds the IDs of its groups, each of which has a claim.
	Targets []string
	Watched []Port
}

// MergePorts returns the ports of both lists, each once. A port that is in use in either is in use.
func MergePorts(a, b []Port) []Port {
	merged := slices.Clone(a)
	for _, port := range b {
		i := slices.IndexFunc(merged, func(p Port) bool { return p.Traffic == port.Traffic && p.Host == port.Host })
		switch {
		case i < 0:
			merged = append(merged, port)
		case merged[i].Unused && !port.Unused:
			merged[i] = port
		}
	}
	return merged
}

// ByDoor returns the plan as hosts meet it: one edit for each door, with the rules of all its groups, and the edits of
// the targets that are on no door. The result is for judging, and has no changes to write.
func (p Plan) ByDoor(doors []Door) Plan {
	if len(doors) == 0 {
		return p
	}
	byID := make(map[string]*Edit, len(p))
	for i := range p {
		byID[p[i].Target.ID] = &p[i]
	}
	var merged Plan
	carried := map[string]bool{}
	for _, door := range doors {
		whole := &rule.Target{Ref: rule.Ref{Name: door.Name}}
		var before, after []rule.Rule
		for _, id := range door.Targets {
			e := byID[id]
			if e == nil { // A plan that only puts rules back leaves some targets out.
				continue
			}
			carried[id] = true
			whole.Lists = e.Target.Lists
			before = appendRules(before, e.Before)
			after = appendRules(after, e.After)
		}
		merged = append(merged, Edit{
			Claim:  Claim{Target: whole, Watched: door.Watched},
			Before: whole.With(before).Indexed(),
			After:  whole.With(after).Indexed(),
		})
	}
	for i := range p {
		if !carried[p[i].Target.ID] {
			merged = append(merged, p[i])
		}
	}
	return merged
}

func appendRules(rules []rule.Rule, t *rule.Target) []rule.Rule {
	for _, r := range t.Rules {
		r.In = t.Name
		rules = append(rules, r)
	}
	return rules
}

// Without returns the plan with some changes of rules left out. A rule that would have gone stays stale.
func (p Plan) Without(drop func(Change) bool) Plan {
	p = slices.Clone(p)
	for i := range p {
		e := &p[i]
		var kept []Change
		after := slices.Clone(e.After.Rules)
		for _, c := range e.Changes {
			if !c.Kind.OfRule() || !drop(c) {
				kept = append(kept, c)
				continue
			}
			if c.After != nil {
				after = slices.DeleteFunc(after, func(r rule.Rule) bool { return r.Key() == c.After.Key() })
			}
			if c.Before != nil {
				stays := withStatus(*c.Before, rule.Stale)
				stays.Origin = rule.Origin{EndedGrant: c.Before.Origin.EndedGrant}
				after = append(after, stays)
			}
		}
		e.Changes = kept
		e.After = e.Target.With(after).Indexed()
	}
	return p
}
