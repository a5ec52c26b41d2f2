package cloud

import (
	"fmt"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Held is a group that cannot be deleted.
type Held struct {
	plan.Claim
	// Users names what uses it.
	Users string
}

// Deletable splits claims to delete groups into those that nothing will use once the plan is carried out, and the
// rest. A cloud refuses to delete a group that has ports, but it may silently drop other groups' rules that refer to it.
func (s *Snapshot) Deletable(deletions []plan.Claim, p plan.Plan) (free []plan.Claim, held []Held) {
	going := map[string]bool{}
	for _, claim := range deletions {
		going[claim.Target.ID] = true
	}
	for i := range p {
		for _, r := range p[i].Before.Rules {
			going[r.ID] = r.Status == rule.Stale
		}
	}
	// A run that races ours may have referred to a duplicate since we read its group. It will mend that itself.
	ours := map[string]bool{}
	for i := range p {
		ours[p[i].Target.ID] = true
	}
	users := func(claim plan.Claim) []User {
		return slices.DeleteFunc(slices.Clone(s.Users[claim.Target.ID]), func(u User) bool {
			return u.Rule != "" && (going[u.Rule] || going[u.Group] || claim.Duplicate && (ours[u.Group] || s.ByID(u.Group) == nil))
		})
	}

	// A group that stays may hold another through its own rules.
	free = slices.Clone(deletions)
	for {
		i := slices.IndexFunc(free, func(claim plan.Claim) bool { return len(users(claim)) > 0 })
		if i < 0 {
			return free, held
		}
		held = append(held, Held{free[i], nameUsers(s, users(free[i]))})
		going[free[i].Target.ID] = false
		free = slices.Delete(free, i, i+1)
	}
}

func nameUsers(s *Snapshot, users []User) string {
	const shown = 3
	var names []string
	for _, u := range users[:min(shown, len(users))] {
		if group := s.ByID(u.Group); group != nil {
			u.Group = group.Name
		}
		names = append(names, u.String())
	}
	if len(users) > shown {
		names = append(names, fmt.Sprintf("%d more", len(users)-shown))
	}
	return strings.Join(names, ", ")
}
