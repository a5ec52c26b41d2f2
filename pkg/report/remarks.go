package report

import (
	"fmt"
	"io"
	"slices"

	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

// Remark is a warning, note or refusal that goes with a plan.
type Remark struct {
	// Text starts with the cluster's name if the remark is about one of several.
	Text string
	// Clusters names the clusters of a remark that several share.
	Clusters []string
}

// TypoWarning is the warning for a list that keeps none of its sources.
func TypoWarning(list plan.List) string {
	return fmt.Sprintf("no one who reaches %s now would afterwards; check the list for a typo", list.Service())
}

// Warnings returns the findings that no one has accepted, and the lists that may hold a typo. A remark that several
// clusters share comes once, unless they are wanted apart.
func (plans Plans) Warnings(apart bool) []Remark {
	return plans.remarks(apart, func(p Plan) (texts []string) {
		for _, f := range p.Findings {
			if !f.Accepted {
				texts = append(texts, f.TextWithID())
			}
		}
		for _, list := range p.proposal.Replaced {
			texts = append(texts, TypoWarning(list))
		}
		return texts
	})
}

// Notes is like Warnings, for notes.
func (plans Plans) Notes(apart bool) []Remark {
	return plans.remarks(apart, func(p Plan) []string { return slices.Concat(p.grantNotes(), p.Notes) })
}

// Refusals is like Warnings, for what the guards refuse. Each message follows the lead.
func (plans Plans) Refusals(lead string, apart bool) []Remark {
	return plans.remarks(apart, func(p Plan) (texts []string) {
		for _, r := range p.Refusals {
			texts = append(texts, lead+r.Message)
		}
		return texts
	})
}

// mention is one remark about one cluster.
type mention struct {
	*Cluster
	text string
}

func (plans Plans) remarks(apart bool, textsOf func(Plan) []string) []Remark {
	var mentions []mention
	for _, p := range plans.readable() {
		for _, text := range textsOf(p) {
			mentions = append(mentions, mention{p.Cluster, text})
		}
	}
	key := func(m mention) mention {
		if apart {
			return m
		}
		return mention{text: m.generalize(m.text)}
	}
	var remarks []Remark
	for _, group := range groupInOrder(mentions, key) {
		group = slices.Compact(group)
		first := group[0]
		switch {
		case len(plans) == 1:
			remarks = append(remarks, Remark{Text: first.text})
		case len(group) == 1:
			remarks = append(remarks, Remark{Text: first.FullName() + ": " + first.text})
		default:
			shared := Remark{Text: key(first).text}
			for _, m := range group {
				shared.Clusters = append(shared.Clusters, m.FullName())
			}
			remarks = append(remarks, shared)
		}
	}
	return remarks
}

// WriteRemarks writes each remark after a prefix. Remarks in a row that are about the same clusters name them once.
func WriteRemarks(w io.Writer, prefix string, remarks []Remark) {
	for i, r := range remarks {
		if r.Clusters == nil {
			Line(w, "%s%s", prefix, r.Text)
			continue
		}
		if i == 0 || !slices.Equal(r.Clusters, remarks[i-1].Clusters) {
			Line(w, "%sin %s:", prefix, Plural(len(r.Clusters), "cluster"))
			writeNames(w, "    ", r.Clusters)
		}
		Line(w, "  * %s", r.Text)
	}
}
