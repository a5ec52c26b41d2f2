package watch

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
)

var states = []engine.State{engine.Failed, engine.Refused, engine.Drifted, engine.StillOpen, engine.Unverified, engine.InSync}

// Metrics are the watcher's. Those of a cluster go when it does.
type Metrics struct {
	state, findings, lastCheck, failing *prometheus.GaugeVec
	changes, holes                      *prometheus.CounterVec
	passes                              prometheus.Counter
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	options := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Namespace: "secgroups", Name: name, Help: help}
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts(options(name, help)), labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts(options(name, help)), labels)
	}

	return &Metrics{
		state:     gauge("cluster_state", "1 for the cluster's present state, and 0 for the others.", "cluster", "namespace", "state"),
		findings:  gauge("findings", "Findings that are not accepted, as of the last check.", "cluster", "namespace", "id"),
		lastCheck: gauge("last_check_timestamp_seconds", "When the cluster was last judged, or 0.", "cluster", "namespace"),
		failing:   gauge("watch_failing", "1 while the policy or the source of specs cannot be read.", "what"),
		changes:   counter("changes_total", "Changes written to the cloud.", "cluster", "namespace", "action"),
		holes:     counter("holes_closed_total", "Rules removed that no edit accounts for, or that were wide open.", "cluster", "namespace"),
		passes:    with.NewCounter(prometheus.CounterOpts(options("passes_total", "Passes of the engine."))),
	}
}

// add starts a cluster's series at zero, so that the first increase can be seen.
func (m *Metrics) add(c *cluster) {
	m.lastCheck.WithLabelValues(c.shownAs, c.Namespace)
	m.holes.WithLabelValues(c.shownAs, c.Namespace)
	for _, action := range []plan.Action{plan.Add, plan.Update, plan.Remove} {
		m.changes.WithLabelValues(c.shownAs, c.Namespace, string(action))
	}
}

func (m *Metrics) drop(c *cluster) {
	for _, vec := range []*prometheus.MetricVec{m.state.MetricVec, m.findings.MetricVec, m.lastCheck.MetricVec, m.changes.MetricVec, m.holes.MetricVec} {
		vec.DeletePartialMatch(prometheus.Labels{"cluster": c.shownAs, "namespace": c.Namespace})
	}
}

// set keeps the findings of a cluster that has failed: what could not be read is not closed.
func (m *Metrics) set(c *cluster, p engine.Proposal, findings []finding.Finding) {
	for _, state := range states {
		m.state.WithLabelValues(c.shownAs, c.Namespace, string(state)).Set(oneIf(state == p.State))
	}
	if p.Failure != nil {
		return
	}

	m.lastCheck.WithLabelValues(c.shownAs, c.Namespace).SetToCurrentTime()
	counts := map[finding.ID]int{}
	for _, f := range findings {
		counts[f.ID]++
	}
	for _, id := range finding.IDs {
		if counts[id] > 0 || id == finding.WorldOpen {
			m.findings.WithLabelValues(c.shownAs, c.Namespace, string(id)).Set(float64(counts[id]))
		} else {
			m.findings.DeleteLabelValues(c.shownAs, c.Namespace, string(id))
		}
	}
}

func (m *Metrics) countChange(c *cluster, change plan.Change) {
	m.changes.WithLabelValues(c.shownAs, c.Namespace, string(change.Kind.Action())).Inc()
}

func (m *Metrics) countHole(c *cluster) { m.holes.WithLabelValues(c.shownAs, c.Namespace).Inc() }

func (m *Metrics) setFailing(what string, failing bool) {
	m.failing.WithLabelValues(what).Set(oneIf(failing))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
