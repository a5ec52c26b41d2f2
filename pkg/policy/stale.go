package policy

import (
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// staleFindings reports who can get in before, where that is what stays live, and is not in the spec. It judges by
// addresses, so that splitting a range takes nothing away.
func staleFindings(c *spec.Cluster, edits []plan.Edit) []finding.Finding {
	var findings []finding.Finding
	for i := range edits {
		lost := losses(&edits[i])
		if len(lost) == 0 {
			continue
		}
		advice := "run " + spec.SyncCommand(c)
		if c.StaleNote != "" {
			advice += " (" + c.StaleNote + ")"
		}
		for _, l := range lost {
			port := portFor(&edits[i], l.traffic)
			findings = append(findings, finding.Finding{ID: finding.StaleRule, Field: port.Field,
				Message: l.Who() + " still reaches " + port.Service() + "; " + advice})
		}
	}
	return findings
}

// loss is access that an edit takes away.
type loss struct {
	rule.Permit
	traffic rule.Traffic
}

// losses asks about each stretch of ports that the edit touches once, however many rules overlap there.
func losses(e *plan.Edit) []loss {
	touched, isTouched := touchedTraffic(e)
	if len(touched) == 0 {
		return nil
	}
	type key struct {
		rule    *rule.Rule
		source  rule.Source
		traffic rule.Traffic
	}
	var all []loss
	asked, places := map[rule.Traffic]bool{}, map[key]int{}
	for _, traffic := range touched {
		for _, piece := range rule.Split(traffic, e.Before, e.After) {
			if asked[piece] {
				continue
			}
			asked[piece] = true
			for _, g := range e.Before.Admit(piece, "").Beyond(e.After.Admit(piece, "")) {
				if g.Rule.Status == rule.Reserved || g.Source == rule.Closed {
					continue
				}
				k := key{g.Rule, g.Source, piece} // a new Deny takes only some of a rule's ports
				if isTouched[g.Rule.Traffic] {
					k.traffic = g.Rule.Traffic
				}
				if at, ok := places[k]; !ok {
					places[k], all = len(all), append(all, loss{g, k.traffic})
				} else if !all[at].Addresses.Covers(g.Addresses) {
					all[at].Addresses = rule.Union(all[at].Addresses, g.Addresses)
				}
			}
		}
	}
	return all
}

// touchedTraffic returns, as a list and as a set, the traffic of each rule that is on only one side of the edit and
// could take access away: an Allow that went, or a Deny that came.
func touchedTraffic(e *plan.Edit) (list []rule.Traffic, seen map[rule.Traffic]bool) {
	seen = map[rule.Traffic]bool{}
	collect := func(from, other *rule.Target, deny bool) {
		var kept map[rule.Key]*rule.Rule
		for i := range from.Rules {
			r := &from.Rules[i]
			if r.Egress || r.Deny != deny || seen[r.Traffic] || i < len(other.Rules) && r.Same(&other.Rules[i]) {
				continue
			}
			if kept == nil {
				kept = rule.ByKey(other.Rules)
			}
			if twin := kept[r.Key()]; twin == nil || !r.Same(twin) {
				seen[r.Traffic], list = true, append(list, r.Traffic)
			}
		}
	}
	collect(e.Before, e.After, false)
	collect(e.After, e.Before, true)
	return list, seen
}

func portFor(e *plan.Edit, traffic rule.Traffic) plan.Port {
	for _, port := range e.Watched {
		if port.Traffic.Ports == traffic.Ports && port.Traffic.Overlaps(traffic) {
			port.Traffic = traffic
			return port
		}
	}
	return plan.Port{Traffic: traffic, Field: "spec"}
}
