package webhook

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
)

// result is what became of a review.
type result string

const (
	allowed    result = "allowed"
	warned     result = "warned"
	denied     result = "denied"
	skipped    result = "skipped"
	unreadable result = "unreadable"
	overLimit  result = "over-limit"
	late       result = "late"
	panicked   result = "panic"
)

// Metrics counts reviews and findings. No label holds text from an object, so their number is fixed.
type Metrics struct {
	reviews, findings *prometheus.CounterVec
	policyBroken      prometheus.Gauge
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Namespace: "secgroups_webhook", Name: name, Help: help}, labels)
	}
	return &Metrics{
		reviews:  counter("reviews_total", "Admission reviews, by kind of object and result.", "kind", "result"),
		findings: counter("findings_total", "Findings, by kind of object and finding ID.", "kind", "id"),
		policyBroken: promauto.With(registry).NewGauge(prometheus.GaugeOpts{
			Name: "secgroups_webhook_policy_broken",
			Help: "1 while the policy file cannot be used, and the last good one stays in force.",
		}),
	}
}

func (m *Metrics) count(kind string, r result, findings []finding.Finding) {
	m.reviews.WithLabelValues(kind, string(r)).Inc()
	byID(findings, func(id finding.ID, same []finding.Finding) {
		m.findings.WithLabelValues(kind, string(id)).Add(float64(len(same)))
	})
}
