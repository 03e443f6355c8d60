// Package prommetrics exports limiters' decisions and their stores' condition to Prometheus.
//
//	metrics := prommetrics.New()
//	prometheus.MustRegister(metrics)
//	limit := nethttp.Limit(policy, key, nethttp.WithObserver(metrics.Observe))
//
// The labels are the names of limiters and rules. Keys never become labels.
package prommetrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/internal/metrics"
)

// Metrics is a prometheus.Collector. One serves any number of limiters, and keeps none of them alive.
type Metrics struct {
	recorder            *metrics.Recorder
	decisions, degraded *prometheus.CounterVec
	waits, latency      *prometheus.HistogramVec
}

// New returns Metrics to register.
func New() *Metrics {
	m := &Metrics{
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_decisions_total", Help: "Decisions by rule and outcome.",
		}, []string{"limiter", "rule", "dry_run", "outcome"}),
		degraded: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_degraded_decisions_total", Help: "Decisions made while the shared store could not be reached.",
		}, []string{"limiter", "rule"}),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ratelimit_wait_seconds", Help: "Time for which requests were held, among those that were.",
		}, []string{"limiter", "rule"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ratelimit_store_latency_seconds", Help: "Time that a shared store took over a decision.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 13),
		}, []string{"limiter"}),
	}
	m.recorder = metrics.NewRecorder(m.newSeries)
	return m
}

// Observe records an event. Pass it to nethttp.WithObserver or core.WithObserver.
func (m *Metrics) Observe(e core.Event) { m.recorder.Observe(e) }

// series is the metrics of one rule.
type series struct {
	decisions      [len(metrics.Outcomes)]prometheus.Counter
	degraded       prometheus.Counter
	waits, latency prometheus.Observer
}

func (m *Metrics) newSeries(l metrics.Labels) metrics.Instruments {
	s := &series{
		degraded: m.degraded.WithLabelValues(l.Limiter, l.Rule),
		waits:    m.waits.WithLabelValues(l.Limiter, l.Rule),
		latency:  m.latency.WithLabelValues(l.Limiter),
	}
	for i, outcome := range metrics.Outcomes {
		s.decisions[i] = m.decisions.WithLabelValues(l.Limiter, l.Rule, strconv.FormatBool(l.DryRun), string(outcome))
	}
	return s
}

func (s *series) Decided(_ core.Event, outcome int) { s.decisions[outcome].Inc() }
func (s *series) Degraded(core.Event)               { s.degraded.Inc() }
func (s *series) Waited(e core.Event)               { s.waits.Observe(e.Waited.Seconds()) }
func (s *series) StoreAnswered(e core.Event)        { s.latency.Observe(e.StoreLatency.Seconds()) }

func (m *Metrics) collectors() []prometheus.Collector {
	return []prometheus.Collector{m.decisions, m.degraded, m.waits, m.latency, condition{m.recorder}}
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, c := range m.collectors() {
		c.Describe(descs)
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.collectors() {
		c.Collect(out)
	}
}
