package access

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Terms is all that a policy asks of one cluster. Where rules differ, each of them holds. The zero value asks nothing.
type Terms struct {
	// MaxGrant is the longest that a grant may last, or 0 if no rule says.
	MaxGrant time.Duration
	// Banned holds the addresses that no entry or grant may overlap.
	Banned rule.Set

	rules []*clause
}

// GrantBits returns the prefix length of the widest range that may be granted, or 0 if no rule says.
func (t Terms) GrantBits(family rule.Family) int {
	bits := 0
	for _, c := range t.rules {
		bits = max(bits, c.grantBits[family])
	}
	return bits
}

// Bounds returns each rule's bound on a service. A source has to be within all of them.
func (t Terms) Bounds(service Service) []Bound {
	var bounds []Bound
	for _, c := range t.rules {
		for _, bound := range c.bounds {
			if bound.service == service {
				bounds = append(bounds, bound)
			}
		}
	}
	return bounds
}

// Same reports whether both come from the same rules of one policy.
func (t Terms) Same(o Terms) bool { return slices.Equal(t.rules, o.rules) }

// LimitsSources reports whether any address is banned, or any service has a bound.
func (t Terms) LimitsSources() bool {
	return !t.Banned.Empty() || slices.ContainsFunc(t.rules, func(c *clause) bool { return len(c.bounds) > 0 })
}

// Ties reports whether some rule lists the namespace, and no rule excludes it.
func (t Terms) Ties(namespace string) bool {
	listed := slices.ContainsFunc(t.rules, func(c *clause) bool { return slices.Contains(c.namespaces, namespace) })
	return listed && t.CheckNamespace(namespace) == nil
}

// CheckNamespace says why an object of a namespace may not speak for the cluster. A spec with no namespace, as a file
// or a state store holds it, is not an object from a namespace, and passes.
func (t Terms) CheckNamespace(namespace string) error {
	for _, c := range t.rules {
		if namespace != "" && c.namespaces != nil && !slices.Contains(c.namespaces, namespace) {
			return fmt.Errorf("the policy takes this cluster only from namespace %s, not from %q (%s)",
				strings.Join(c.namespaces, " or "), namespace, c.place)
		}
	}
	return nil
}

// HasAccount reports whether some rule names the cluster's account.
func (t Terms) HasAccount() bool {
	return slices.ContainsFunc(t.rules, func(c *clause) bool { return c.account != "" })
}

// CheckAccount says why the cluster may not be written in an account. An unknown account, whose ID is empty, matches
// no rule's.
func (t Terms) CheckAccount(id string) error {
	for _, c := range t.rules {
		switch {
		case c.account == "" || strings.EqualFold(c.account, id):
		case id == "":
			return fmt.Errorf("the policy puts this cluster in account %s, and the cloud did not say which account "+
				"the credentials are for (%s)", c.account, c.place)
		default:
			return fmt.Errorf("the policy puts this cluster in account %s, not in %s (%s)", c.account, id, c.place)
		}
	}
	return nil
}
