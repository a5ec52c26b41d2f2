package watch

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/policy"
	"secgroups.dev/kubectl-secgroups/pkg/watch/v1alpha1"
)

// These keep a status and an Event within what an API server takes.
const (
	maxFindings = 20
	maxMessage  = 1000
)

func shorten(text string) string {
	if len(text) > maxMessage {
		return strings.ToValidUTF8(text[:maxMessage], "") + "..."
	}
	return text
}

func generationOf(c *cluster) int64 {
	generation, _ := strconv.ParseInt(string(c.reading.Cluster.Object.Metadata.Generation), 10, 64) // A file has none.
	return generation
}

// showEdit keeps Ready from answering for an edit that has not been judged.
func (f *Firewalls) showEdit(c *cluster) {
	generation, first := generationOf(c), c.lastState == ""
	f.edit(c, func(s *v1alpha1.Status) {
		// To a watcher that has just started every spec is new, but the last one may have judged this very generation.
		if first && s.ObservedGeneration == generation && s.State != "" {
			return
		}
		meta.SetStatusCondition(&s.Conditions, metav1.Condition{
			Type:               v1alpha1.Ready,
			Status:             metav1.ConditionUnknown,
			ObservedGeneration: generation,
			Reason:             "Checking",
			Message:            "the spec has changed, and has not been judged yet",
		})
	})
}

// showNotWatched keeps a verdict from passing for a current one.
func showNotWatched(s *v1alpha1.Status) {
	s.State, s.OpenPorts = "not-watched", "unknown"
	for _, kind := range []string{v1alpha1.Ready, v1alpha1.Checked} {
		meta.SetStatusCondition(&s.Conditions, metav1.Condition{
			Type:               kind,
			Status:             metav1.ConditionUnknown,
			ObservedGeneration: s.ObservedGeneration,
			Reason:             "NotWatched",
			Message:            "its watcher has stopped, or no longer selects it",
		})
	}
}

func (f *Firewalls) show(c *cluster, p engine.Proposal, findings []finding.Finding) {
	generation, now := generationOf(c), metav1.Now()
	reason, message := explain(p)
	ready := metav1.Condition{Type: v1alpha1.Ready, Status: metav1.ConditionFalse, ObservedGeneration: generation}
	ready.Reason, ready.Message = reason, shorten(message)
	if p.State == engine.InSync {
		ready.Status = metav1.ConditionTrue
	}
	checked := ready
	checked.Type = v1alpha1.Checked
	if wasRead := p.Failure == nil && p.Account.Cloud != ""; wasRead {
		checked.Status, checked.Reason, checked.Message = metav1.ConditionTrue, "Read", "the cloud was read"
	}
	seen := observation(p, findings)

	f.edit(c, func(s *v1alpha1.Status) {
		s.State, s.ObservedGeneration = seen.State, generation
		meta.SetStatusCondition(&s.Conditions, ready)
		meta.SetStatusCondition(&s.Conditions, checked)
		if checked.Status == metav1.ConditionFalse && seen.State == string(engine.Failed) {
			if s.OpenPorts == "none" {
				s.OpenPorts = "unknown"
			}
			return // What else was seen before stays, with its time.
		}
		s.OpenPorts, s.Findings, s.Grants, s.GrantCount = seen.OpenPorts, seen.Findings, seen.Grants, seen.GrantCount
		s.LastCheckTime = &now
		if checked.Status == metav1.ConditionFalse { // The object is not tied to the cluster, and is shown nothing of it.
			s.LastChange = nil
		}
	})
}

// observation returns the part of a status that says what the cloud holds.
func observation(p engine.Proposal, findings []finding.Finding) v1alpha1.Status {
	s := v1alpha1.Status{State: string(p.State)}
	if p.Account.Cloud == "" {
		return s
	}

	const shownPorts = 8
	var ports []string
	for _, traffic := range p.OpenPorts[:min(shownPorts, len(p.OpenPorts))] {
		ports = append(ports, traffic.String())
	}
	if more := len(p.OpenPorts) - len(ports); more > 0 {
		ports = append(ports, fmt.Sprintf("+%d", more))
	}
	switch {
	case ports != nil:
		s.OpenPorts = strings.Join(ports, ",")
	case policy.Unverified(findings):
		s.OpenPorts = "unknown"
	default:
		s.OpenPorts = "none"
	}

	for _, f := range findings[:min(maxFindings, len(findings))] {
		s.Findings = append(s.Findings, v1alpha1.Finding{ID: string(f.ID), Message: shorten(f.Message)})
	}
	for _, g := range p.Grants {
		s.Grants = append(s.Grants, v1alpha1.Grant{
			Source: g.Source.String(),
			List:   string(g.List),
			Until:  metav1.NewTime(g.Until),
			By:     finding.Printable(g.By),
			Reason: finding.Printable(g.Reason),
		})
	}
	s.GrantCount = new(len(s.Grants))
	return s
}

func (f *Firewalls) showChange(c *cluster, runID, summary string) {
	change := &v1alpha1.Change{Time: metav1.Now(), Run: runID, Summary: shorten(summary)}
	f.edit(c, func(s *v1alpha1.Status) { s.LastChange = change })
	f.event(c, corev1.EventTypeNormal, "Changed", summary)
}

func (f *Firewalls) warn(c *cluster, reason, message string) {
	f.event(c, corev1.EventTypeWarning, reason, message)
}
