package policy

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// exposure is a sensitive port that admits everyone, or very many, in one address family.
type exposure struct {
	id     finding.ID
	target *rule.Target
	port   plan.Port
	// widest is the permit that does most to cause it. alone says whether it would by itself.
	widest rule.Permit
	alone  bool
}

// exposures reads every sensitive port of the state after each edit. With onlyNew, it leaves out what the state
// before had too. The risk is a port that anyone can attack, however that is spelt.
func exposures(edits []plan.Edit, onlyNew bool) []exposure {
	var found []exposure
	for i := range edits {
		e := &edits[i]
		if onlyNew && rule.SameRules(e.Before.Rules, e.After.Rules) {
			continue
		}
		if wide := mayBeWide(e.After); wide != nil {
			found = append(found, exposuresAt(e, wide, e.Sensitive(), onlyNew)...)
		}
	}
	return found
}

// exposuresAt is exposures for some ports of one edit. wide is what mayBeWide returns for the state after it.
func exposuresAt(e *plan.Edit, wide *rule.Target, ports []plan.Port, onlyNew bool) []exposure {
	var found []exposure
	for _, port := range ports {
		if !wide.Admits(port.Traffic, "", func(rule.Permit) bool { return true }) {
			continue
		}
		admitted := e.After.Admit(port.Traffic, port.Host)
		admitted = slices.DeleteFunc(admitted, func(g rule.Permit) bool { return forOneService(g, port) })
		if len(admitted) == 0 {
			continue
		}
		addresses := admitted.Addresses()
		for _, family := range rule.Families {
			id, test := finding.WorldOpen, rule.Set.World
			if !addresses.World(family) {
				id, test = finding.BroadRange, rule.Set.Broad
			}
			if !test(addresses, family) || onlyNew && !widens(e, port, family, test) {
				continue
			}
			if e.After.Budget.Spent() {
				return found
			}
			widest := widestPermit(culprits(admitted, family, test), family)
			found = append(found, exposure{id, e.Target, port, widest, test(widest.Addresses, family)})
		}
	}
	return found
}

// forOneService reports whether a permit is a Service's own node port, which is meant to be open. A controller's rule
// may span the ports of several Services, but one that spans most node ports opens them as a whole.
func forOneService(g rule.Permit, port plan.Port) bool {
	if port.List != plan.NodePorts || g.Rule.Status != rule.Reserved || !g.Rule.Origin.ByDescription {
		return false
	}
	first, last := port.Traffic.Ports.Bounds()
	open := 0
	for _, traffic := range g.Rule.AllTraffic() {
		from, to := traffic.Ports.Bounds()
		open += max(0, min(to, last)-max(from, first)+1)
	}
	return open == 1 || 2*open <= last-first
}

// culprits returns the permits to blame for an exposure. Those that the user has to answer for come first, so that a
// rule which is accepted hides no other.
func culprits(admitted rule.Admission, family rule.Family, test func(rule.Set, rule.Family) bool) rule.Admission {
	for _, statuses := range [][]rule.Status{
		{rule.Wanted},
		{rule.Stale, rule.Foreign, rule.Shared},
		{rule.Wanted, rule.Stale, rule.Foreign, rule.Shared},
		{rule.Wanted, rule.Stale, rule.Foreign, rule.Shared, rule.Reserved},
	} {
		if some := admitted.Where(hasStatus(statuses...)); test(some.Addresses(), family) {
			return some
		}
	}
	return admitted
}

// mayBeWide returns the ports of the rules of which a port needs one if it is to admit a broad range, or nil. Most
// firewalls have no such rule, and most ports need no closer look.
func mayBeWide(t *rule.Target) *rule.Target {
	spare := bits.Len(uint(rule.Count(t.Rules)))
	isWide := func(s rule.Source) bool {
		if s.Kind == rule.Range {
			return s.Prefix.Bits() <= s.Family.BroadBits()+spare
		}
		return s.Kind != rule.Group
	}

	var wide []rule.Rule
	for i := range t.Rules {
		r := &t.Rules[i]
		if at := slices.IndexFunc(r.Sources, isWide); at >= 0 && !r.Deny && !r.Egress {
			wide = append(wide, r.Only(r.Sources[at]))
		}
	}
	if wide == nil {
		return nil
	}
	return t.With(wide).Indexed()
}

// widens reports whether some port of the port passes the test after the edit and admits public addresses that it did
// not before. Port by port, because one node port that was open already does not excuse the other 2,767.
func widens(e *plan.Edit, port plan.Port, family rule.Family, test func(rule.Set, rule.Family) bool) bool {
	return slices.ContainsFunc(rule.Split(port.Traffic, e.Before, e.After), func(piece rule.Traffic) bool {
		after := e.After.Admit(piece, port.Host).Addresses()
		return test(after, family) && after.Minus(e.Before.Admit(piece, port.Host).Addresses()).Overlaps(rule.Public(family))
	})
}

func widestPermit(admitted rule.Admission, family rule.Family) rule.Permit {
	candidates := admitted.Where(func(g rule.Permit) bool { return g.Addresses.Overlaps(rule.Public(family)) })
	// A source that is no range has -1 bits, and is widest.
	return slices.MinFunc(candidates, func(a, b rule.Permit) int { return cmp.Compare(a.Source.Prefix.Bits(), b.Source.Prefix.Bits()) })
}

// allowName is how the allow-world annotation names the port. It never names the API's list for another port, since
// that would accept an open API too.
func (x exposure) allowName() string {
	if isOnlyUsualAPI(x.port) {
		return x.port.Traffic.PortText()
	}
	return cmp.Or(string(x.port.Guards()), x.port.Traffic.PortText())
}

func (x exposure) allowed(s *spec.Settings) bool {
	return s.AllowWorld.Covers(x.port.Guards(), x.port.Traffic) || s.AllowWorld.BuiltIn && x.builtIn()
}

// builtIn reports whether the cause is a rule that the installer adds whatever the spec says.
func (x exposure) builtIn() bool {
	return x.widest.Rule.Origin.BuiltIn
}

// advice says what to do about a rule that no edit of the spec removes. It is given all that the rule opens.
func advice(opened []exposure) string {
	names := map[string]bool{}
	for _, x := range opened {
		names[x.allowName()] = true
	}
	x := opened[0]
	name := strings.Join(slices.Sorted(maps.Keys(names)), ",")
	origin := x.widest.Rule.Origin
	if origin.BuiltIn {
		name = spec.BuiltIn
	}
	switch {
	case origin.Advice != "":
		return fmt.Sprintf("; %s, or accept it with %s=%s", origin.Advice, spec.AllowWorld, name)
	case origin.BuiltIn:
		return fmt.Sprintf("; accept it with %s=%s", spec.AllowWorld, name)
	case origin.ByDescription && x.widest.Rule.Status == rule.Reserved:
		return fmt.Sprintf("; the rule says that it is a Service's, so narrow the Service, or accept it with %s=%s", spec.AllowWorld, name)
	}
	return ""
}

func (x exposure) subject() string {
	r := x.widest.Rule
	subject := x.widest.Source.String()
	switch {
	case r.Origin.Implied != "":
		subject = r.Origin.Implied
	case r.Origin.Field == "" && x.target.EmptyIsOpen && x.widest.Source.Kind == rule.Anyone:
		subject = fmt.Sprintf("the empty list of %s %s", x.target.Kind, x.target.Name)
	case r.Origin.Field == "":
		subject = fmt.Sprintf("%s in %s on %s", subject, r.Label(), cmp.Or(r.In, x.target.Name))
	case r.Name != "":
		subject += " in rule " + r.Name
	}
	if !x.alone {
		subject += ", with other ranges,"
	}
	return subject
}

// exposureFindings gives one finding for each cause, however many ports and targets it opens. A port that is open
// to everyone through a rule with one of the lasting statuses is still open after a sync.
func exposureFindings(found []exposure, s *spec.Settings, lasting ...rule.Status) []finding.Finding {
	var causes []finding.Finding
	services, opened := map[finding.Finding][]string{}, map[finding.Finding][]exposure{}
	for _, x := range found {
		cause := finding.Finding{ID: x.id, Field: x.widest.Field(), Message: x.subject(),
			Accepted: x.allowed(s) || x.widest.Rule.Status == rule.Accepted}
		cause.Open = x.id == finding.WorldOpen && !cause.Accepted && slices.Contains(lasting, x.widest.Rule.Status)
		if services[cause] == nil {
			causes = append(causes, cause)
		}
		opened[cause] = append(opened[cause], x)
		if service := x.port.Service(); !slices.Contains(services[cause], service) {
			services[cause] = append(services[cause], service)
		}
	}
	for i, cause := range causes {
		causes[i].Message = fmt.Sprintf("%s opens %s to %s", cause.Message, joinFirstFew(services[cause]), whom(cause.ID))
		if !cause.Accepted {
			causes[i].Message += advice(opened[cause])
		}
	}
	return causes
}

// whom says who gets in through an exposure of that kind.
func whom(id finding.ID) string {
	if id == finding.BroadRange {
		return "a large part of the internet"
	}
	return "everyone"
}

// joinFirstFew joins the first few names, and counts the rest.
func joinFirstFew(names []string) string {
	const shown = 3
	last := len(names) - 1
	switch {
	case len(names) > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	case last > 0:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}
