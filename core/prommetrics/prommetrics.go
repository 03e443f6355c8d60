// Package prommetrics exports limiters' decisions and their stores' condition to Prometheus.
//
//	metrics := prommetrics.New()
//	prometheus.MustRegister(metrics)
//	limit := nethttp.Limit(policy, key, nethttp.WithObserver(metrics.Observe))
//
// The labels are the names of limiters and rules. Keys never become labels.
package prommetrics

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/core"
)

// Metrics is a prometheus.Collector. One serves any number of limiters.
type Metrics struct {
	decisions, degraded *prometheus.CounterVec
	waits, latency      *prometheus.HistogramVec

	// rules is replaced, never changed, so that a request reads it without a lock.
	rules  atomic.Pointer[map[ruleID][]*series]
	adding sync.Mutex
}

type ruleID struct{ limiter, rule string }

// series is one rule's metrics on one store, with their labels already looked up.
type series struct {
	store          core.Store
	dryRun         bool
	decisions      [len(outcomes)]prometheus.Counter
	degraded       prometheus.Counter
	waits, latency prometheus.Observer
}

var outcomes = [...]core.Outcome{core.Admitted, core.Refused, core.Banned, core.Denied, core.Cancelled, core.Failed}

// New returns Metrics to register.
func New() *Metrics {
	m := &Metrics{
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_decisions_total", Help: "Decisions by rule and outcome.",
		}, []string{"limiter", "rule", "dry_run", "outcome"}),
		degraded: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_degraded_decisions_total", Help: "Decisions made while the shared store was out of reach.",
		}, []string{"limiter", "rule"}),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ratelimit_wait_seconds", Help: "Time for which requests were held, among those that were.",
		}, []string{"limiter", "rule"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ratelimit_store_latency_seconds", Help: "Time that a shared store took over a decision.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 13),
		}, []string{"limiter"}),
	}
	m.rules.Store(&map[ruleID][]*series{})
	return m
}

// Observe records an event. Pass it to nethttp.WithObserver or core.WithObserver.
func (m *Metrics) Observe(e core.Event) {
	s := m.find(&e)
	if s == nil {
		s = m.add(&e)
	}
	if i := slices.Index(outcomes[:], e.Outcome); i >= 0 {
		s.decisions[i].Inc()
	}
	if e.Degraded {
		s.degraded.Inc()
	}
	if e.Waited > 0 && !e.DryRun {
		s.waits.Observe(e.Waited.Seconds())
	}
	if e.StoreLatency > 0 {
		s.latency.Observe(e.StoreLatency.Seconds())
	}
}

func (m *Metrics) find(e *core.Event) *series {
	for _, s := range (*m.rules.Load())[ruleID{e.Name, e.Rule}] {
		if s.store == e.Store && s.dryRun == e.DryRun {
			return s
		}
	}
	return nil
}

func (m *Metrics) add(e *core.Event) *series {
	m.adding.Lock()
	defer m.adding.Unlock()
	if s := m.find(e); s != nil {
		return s
	}
	limiter, rule := strings.ToValidUTF8(e.Name, "?"), strings.ToValidUTF8(e.Rule, "?")
	s := &series{
		store: e.Store, dryRun: e.DryRun, degraded: m.degraded.WithLabelValues(limiter, rule),
		waits: m.waits.WithLabelValues(limiter, rule), latency: m.latency.WithLabelValues(limiter),
	}
	for i, outcome := range outcomes {
		s.decisions[i] = m.decisions.WithLabelValues(limiter, rule, strconv.FormatBool(e.DryRun), string(outcome))
	}
	rules, id := maps.Clone(*m.rules.Load()), ruleID{e.Name, e.Rule}
	rules[id] = append(slices.Clip(rules[id]), s)
	m.rules.Store(&rules)
	return s
}

func (m *Metrics) collectors() []prometheus.Collector {
	return []prometheus.Collector{m.decisions, m.degraded, m.waits, m.latency, storeTotals{m}}
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, c := range m.collectors() {
		c.Describe(descs)
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	for _, c := range m.collectors() {
		c.Collect(metrics)
	}
}
