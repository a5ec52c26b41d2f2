package groupset

import (
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/rule"
)

// A group's description is its mark. Users' clouds store it, so every later release must read both forms:
//
//	managed by secgroups; set=SET
//	managed by secgroups; shared def=DIGEST sets=SET,SET
//
// In version 1, SET is a name. Version 2 adds NAMESPACE/NAME, for a set that has a namespace. The digest tells a rule
// that someone added by hand, which any set may remove, from another definition.
const (
	ownMark    = rule.Mark + "; set="
	sharedMark = rule.Mark + "; shared def="
	// moreSets stands in the list of sets for those that did not fit.
	moreSets = "+"
)

// setID is how a mark names a set.
type setID struct{ namespace, name string }

func parseSetID(text string) setID {
	if namespace, name, found := strings.Cut(text, "/"); found {
		return setID{namespace, name}
	}
	return setID{name: text}
}

func (id setID) String() string {
	if id.namespace == "" {
		return id.name
	}
	return id.namespace + "/" + id.name
}

// matches reports whether both may name one set. One with no namespace matches any.
func (id setID) matches(o setID) bool {
	return id.name == o.name && (id.namespace == o.namespace || id.namespace == "" || o.namespace == "")
}

func (s *set) id() setID { return setID{s.Object.Namespace(), s.Name} }

// mark is the description of a group that the set creates.
func (s *set) mark() string { return ownMark + s.id().String() }

// owns reports whether a group has this set's mark.
func (s *set) owns(t *rule.Target) bool {
	owner, marked := strings.CutPrefix(t.Description, ownMark)
	return marked && parseSetID(owner).matches(s.id())
}

// Ties takes a group whose mark names the set, and one that is yet to be created under the set's name. A shared group
// can have any name, so a person has to sync the set once to create or join it.
func (s *set) Ties(t *rule.Target) bool {
	if t.ID == "" {
		return strings.HasPrefix(t.Name, s.Name+"_")
	}
	recorded, shared := strings.CutPrefix(t.Description, sharedMark)
	_, names, _ := strings.Cut(recorded, " sets=")
	isUs := func(name string) bool { return parseSetID(name).matches(s.id()) }
	return s.owns(t) || shared && slices.ContainsFunc(strings.Split(names, ","), isUs)
}
