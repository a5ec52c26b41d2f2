package policy

import (
	"iter"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// staleFindings collects who can get in before an edit, where that is what stays live, and is not in the spec. It
// judges by addresses, so that splitting a range takes nothing away.
type staleFindings struct {
	cluster  *spec.Cluster
	findings []finding.Finding
	// said holds the field, the source and the service of each finding, which is given once.
	said map[[3]string]bool
}

// add reports the losses of some edits. The caveat says what is not known about the state before them.
func (s *staleFindings) add(edits []plan.Edit, caveat string) {
	advice := ""
	for i := range edits {
		e := &edits[i]
		var traffic rule.Traffic
		var field, service string
		for l := range losses(e) {
			if advice == "" {
				advice = caveat + "; " + staleAdvice(s.cluster)
			}
			if service == "" || l.traffic != traffic {
				port := portFor(e, l.traffic)
				traffic, field, service = l.traffic, port.Field, port.Service()
			}
			s.say(field, l.Who(), service, advice)
		}
	}
}

func (s *staleFindings) say(field, who, service, advice string) {
	key := [3]string{field, who, service}
	if s.said[key] {
		return
	}
	if s.said == nil {
		s.said = map[[3]string]bool{}
	}
	s.said[key] = true
	message := who + " still reaches " + service + advice
	s.findings = append(s.findings, finding.Finding{ID: finding.StaleRule, Field: field, Message: message})
}

func staleAdvice(c *spec.Cluster) string {
	advice := "run " + spec.SyncCommand(c)
	if c.StaleNote != "" {
		advice += " (" + c.StaleNote + ")"
	}
	return advice
}

// loss is access that an edit takes away.
type loss struct {
	rule.Permit
	traffic rule.Traffic
}

// losses yields what each source of each rule loses by an edit, for as long as the targets' budget lasts.
func losses(e *plan.Edit) iter.Seq[loss] {
	return func(yield func(loss) bool) {
		var sides *bothSides
		newDeny := gainsDeny(e)
		for i := range e.Before.Rules {
			r := &e.Before.Rules[i]
			stays := i < len(e.After.Rules) && r.SameAsWritten(&e.After.Rules[i])
			if r.Egress || r.Deny || r.Status == rule.Reserved || stays && !newDeny {
				continue
			}
			if sides == nil {
				sides = newBothSides(e)
			}
			for _, source := range r.Sources {
				lost := sides.lossesOf(r, source, stays)
				if e.After.Budget.Spent() {
					return
				}
				for _, l := range lost {
					if !yield(l) {
						return
					}
				}
			}
		}
	}
}

func isDeny(r rule.Rule) bool { return r.Deny }

// gainsDeny reports whether a Deny comes or changes, so that an Allow which stays may admit less.
func gainsDeny(e *plan.Edit) bool {
	if !slices.ContainsFunc(e.After.Rules, isDeny) {
		return false
	}
	had := rule.ByKey(e.Before.Rules)
	return slices.ContainsFunc(e.After.Rules, func(r rule.Rule) bool {
		return r.Deny && (had[r.Key()] == nil || !r.Same(had[r.Key()]))
	})
}

// bothSides holds an edit's rules by source. The rules before it are needed only if they have a Deny.
type bothSides struct {
	edit          *plan.Edit
	before, after *rule.SourceIndex
	afterHasDeny  bool
	// about holds what the rules after the edit say of the sources that they bear on.
	about map[rule.Source]*rule.Target
}

func newBothSides(e *plan.Edit) *bothSides {
	s := &bothSides{edit: e, after: e.After.BySource(), about: map[rule.Source]*rule.Target{}}
	s.afterHasDeny = slices.ContainsFunc(e.After.Rules, isDeny)
	if slices.ContainsFunc(e.Before.Rules, isDeny) {
		s.before = e.Before.BySource()
	}
	return s
}

// lossesOf returns what one source of a rule loses. A rule that stays can lose only to a Deny, which may take just
// some of its ports, so that is given stretch by stretch.
func (s *bothSides) lossesOf(r *rule.Rule, source rule.Source, stays bool) []loss {
	if source == rule.Closed || !s.afterHasDeny && len(r.MorePorts) == 0 && s.after.Allows(source, r.Traffic) {
		return nil
	}
	after := s.afterAbout(source)
	if len(after.Rules) == 0 && s.before == nil && len(r.Destinations) == 0 && source.Kind == rule.Range {
		return []loss{{rule.Permit{Rule: r, Source: source, Addresses: source.Addresses()}, r.Traffic}}
	}

	rules := []rule.Rule{r.Only(source)}
	if s.before != nil {
		rules = append(rules, s.before.DeniesAbout(source)...)
	}
	before := s.edit.Before.With(rules)

	var lost []loss
	for _, traffic := range r.AllTraffic() {
		for _, piece := range rule.Split(traffic, before, after) {
			for _, g := range before.Admit(piece, "").Beyond(after.Admit(piece, "")) {
				switch {
				case stays:
					lost = append(lost, loss{g, piece})
				case lost == nil:
					lost = []loss{{g, r.Traffic}}
				default:
					lost[0].Addresses = rule.Union(lost[0].Addresses, g.Addresses)
				}
			}
		}
	}
	return lost
}

func (s *bothSides) afterAbout(source rule.Source) *rule.Target {
	found := s.about[source]
	if found == nil {
		found = s.after.About(source)
	}
	if len(found.Rules) > 0 {
		s.about[source] = found
	}
	return found
}

func portFor(e *plan.Edit, traffic rule.Traffic) plan.Port {
	for i := range e.Watched {
		if port := &e.Watched[i]; port.Traffic.Ports == traffic.Ports && port.Traffic.Overlaps(traffic) {
			found := *port
			found.Traffic = traffic
			return found
		}
	}
	return plan.Port{Traffic: traffic, Field: "spec"}
}
