package plan

import (
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Neighbours holds what the clusters of one run want in the groups that they may share.
type Neighbours struct {
	// wants holds the desired rules, and present the names of the clusters, by group ID.
	wants   map[string][]rule.Rule
	present map[string][]string
}

// Add notes one cluster's claims.
func (n *Neighbours) Add(cluster string, claims []Claim) {
	if n.wants == nil {
		n.wants = map[string][]rule.Rule{}
		n.present = map[string][]string{}
	}
	for i := range claims {
		if claims[i].Scope.Shared != nil {
			id := claims[i].Target.ID
			n.wants[id] = append(n.wants[id], claims[i].Desired...)
			n.present[id] = append(n.present[id], cluster)
		}
	}
}

// Spare returns one cluster's claims, made to keep what its neighbours want. A neighbour that is part of the run no
// longer counts among a shared group's others, since we know what it needs.
func (n *Neighbours) Spare(claims []Claim) []Claim {
	claims = slices.Clone(claims)
	for i := range claims {
		c := &claims[i]
		if c.Scope.Shared == nil {
			continue
		}
		own := rule.ByKey(c.Desired)
		c.Reserved = slices.Clip(c.Reserved)
		for _, r := range n.wants[c.Target.ID] {
			if own[r.Key()] == nil {
				c.Reserved = append(c.Reserved, r)
			}
		}
		shared := *c.Scope.Shared
		shared.Others = slices.DeleteFunc(slices.Clone(shared.Others), func(name string) bool {
			return slices.Contains(n.present[c.Target.ID], name)
		})
		c.Scope.Shared = &shared
	}
	return claims
}

// Rivalry is a plan that would undo another's work in a target, or have its own undone.
type Rivalry struct {
	// Rival is the index of the other plan.
	Rival  int
	Target *rule.Target
}

// Rivals returns the rivalries among plans for one account, by the index of the plan. One cluster in two files that
// differ is the usual cause.
func Rivals(plans []Plan) map[int]Rivalry {
	type claimant struct {
		plan int
		edit *Edit
	}
	first := map[rule.Ref]claimant{}
	rivals := map[int]Rivalry{}
	for i, p := range plans {
		for k := range p {
			e := &p[k]
			other, taken := first[e.Target.Place()]
			switch {
			case e.ReadOnly:
			case !taken:
				first[e.Target.Place()] = claimant{i, e}
			case e.undoes(other.edit) || other.edit.undoes(e):
				rivals[i] = Rivalry{Rival: other.plan, Target: e.Target}
				rivals[other.plan] = Rivalry{Rival: i, Target: e.Target}
			}
		}
	}
	return rivals
}

// undoes reports whether the edit's claim would remove or change a rule that the other edit leaves as wanted.
func (e *Edit) undoes(other *Edit) bool {
	var wanted []rule.Rule
	for _, r := range other.After.Rules {
		if r.Status != rule.Wanted {
			continue
		}
		if r.ID == "" { // A claim may own a named rule by its ID, which will be its name.
			r.ID = strings.ToLower(r.Name)
		}
		wanted = append(wanted, r)
	}
	claim := e.Claim
	claim.Target = claim.Target.With(wanted)
	claim.Description = nil
	return slices.ContainsFunc(edit(&claim, Exceptions{}).Changes, func(c Change) bool {
		return c.Kind != AddRule && !c.Duplicate
	})
}
