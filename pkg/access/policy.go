// Package access reads an AccessPolicy, and says which of its terms bind a cluster. Package policy does the judging.
package access

import (
	"slices"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// Policy is a policy file that has been read. Nothing changes it afterwards. A nil Policy is no policy, and all of its
// methods work.
type Policy struct {
	banned rule.Set
	// ranges holds the named ranges, narrowest first.
	ranges []namedRange
	rules  []clause
	index  index
}

type namedRange struct {
	name      string
	addresses rule.Set
}

// clause is one of spec.rules.
type clause struct {
	// place is the file and line of the rule.
	place      string
	namespaces []string
	account    string
	bounds     []Bound
	maxGrant   time.Duration
	grantBits  map[rule.Family]int
}

// Service is something that a rule can bound access to. Its value is the rule's key.
type Service string

// The services.
const (
	SSH       Service = "sshAccess"
	API       Service = "kubernetesApiAccess"
	NodePorts Service = "nodePortAccess"
)

// Services lists every service.
var Services = []Service{SSH, API, NodePorts}

// Bound is one rule's "within".
type Bound struct {
	service   Service
	Addresses rule.Set
	// Names holds the entries as the policy spells them.
	Names []string
	// Place is the file and line of the rule.
	Place string
}

// For gathers the terms of every rule that matches one of a cluster's names. Empty names are skipped.
func (p *Policy) For(names ...string) Terms {
	if p == nil {
		return Terms{}
	}

	terms := Terms{Banned: p.banned}
	for _, i := range p.index.matching(names) {
		c := &p.rules[i]
		terms.rules = append(terms.rules, c)
		if c.maxGrant > 0 && (terms.MaxGrant == 0 || c.maxGrant < terms.MaxGrant) {
			terms.MaxGrant = c.maxGrant
		}
	}
	return terms
}

// NameOf returns the name of the narrowest named range that holds all of a source, or "" if there is none.
func (p *Policy) NameOf(source rule.Source) string {
	if p == nil || source.Kind != rule.Range {
		return ""
	}

	addresses := source.Addresses()
	i := slices.IndexFunc(p.ranges, func(r namedRange) bool { return r.addresses.Covers(addresses) })
	if i < 0 {
		return ""
	}
	return p.ranges[i].name
}
