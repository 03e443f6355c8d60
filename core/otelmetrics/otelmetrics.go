// Package otelmetrics exports limiters' decisions and their stores' condition to OpenTelemetry.
//
//	metrics, err := otelmetrics.New(otel.GetMeterProvider())
//	limit := nethttp.Limit(policy, key, nethttp.WithObserver(metrics.Observe))
//
// The attributes are the names of limiters and rules. Keys never become attributes.
package otelmetrics

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/internal/metrics"
)

const scopeName = "github.com/ratelimit/ratelimit/core/otelmetrics"

const (
	limiterKey = attribute.Key("ratelimit.limiter")
	ruleKey    = attribute.Key("ratelimit.rule")
	outcomeKey = attribute.Key("ratelimit.outcome")
	dryRunKey  = attribute.Key("ratelimit.dry_run")
)

// Metrics serves any number of limiters, and keeps none of them alive.
type Metrics struct {
	recorder       *metrics.Recorder
	degraded       metric.Int64Counter
	waits, latency metric.Float64Histogram
	// rules maps metrics.Labels to *series.
	rules sync.Map
}

// New returns Metrics that report to the provider. Make one, and share it between limiters.
func New(provider metric.MeterProvider) (*Metrics, error) {
	if provider == nil {
		return nil, errors.New("ratelimit: the provider given to otelmetrics.New is nil; use your own, or otel.GetMeterProvider()")
	}
	m, meter := new(Metrics), provider.Meter(scopeName)
	m.recorder = metrics.NewRecorder(m.newSeries)

	var errs [5]error
	// Every request adds to this one. An atomic count that is read at each collection costs far less than a Counter's Add.
	_, errs[0] = meter.Int64ObservableCounter("ratelimit.decisions", metric.WithUnit("{decision}"),
		metric.WithDescription("Decisions by rule and outcome."), metric.WithInt64Callback(m.observeDecisions))
	m.degraded, errs[1] = meter.Int64Counter("ratelimit.degraded_decisions", metric.WithUnit("{decision}"),
		metric.WithDescription("Decisions made while the shared store could not be reached."))
	m.waits, errs[2] = meter.Float64Histogram("ratelimit.wait.duration", metric.WithUnit("s"),
		metric.WithDescription("Time for which requests were held, among those that were."),
		metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10))
	m.latency, errs[3] = meter.Float64Histogram("ratelimit.store.duration", metric.WithUnit("s"),
		metric.WithDescription("Time that a shared store took over a decision."),
		metric.WithExplicitBucketBoundaries(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5))
	errs[4] = registerCondition(meter, m.recorder)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("ratelimit: otelmetrics.New: %w", err)
	}
	return m, nil
}

// Observe records an event. Pass it to nethttp.WithObserver or core.WithObserver.
func (m *Metrics) Observe(e core.Event) { m.recorder.Observe(e) }

// series is the metrics of one rule.
type series struct {
	metrics           *Metrics
	decisions         [len(metrics.Outcomes)]atomic.Int64
	ofLimiter, ofRule metric.MeasurementOption
}

func (m *Metrics) newSeries(l metrics.Labels) metrics.Instruments {
	s, _ := m.rules.LoadOrStore(l, &series{metrics: m, ofLimiter: ofLimiter(l.Limiter), ofRule: ofRule(l)})
	return s.(*series)
}

func ofLimiter(name string) metric.MeasurementOption {
	return metric.WithAttributes(limiterKey.String(name))
}

func ofRule(l metrics.Labels) metric.MeasurementOption {
	return metric.WithAttributes(limiterKey.String(l.Limiter), ruleKey.String(l.Rule))
}

func (s *series) Decided(_ core.Event, outcome int) { s.decisions[outcome].Add(1) }

func (s *series) Degraded(e core.Event) { s.metrics.degraded.Add(e.Context(), 1, s.ofRule) }

func (s *series) Waited(e core.Event) {
	s.metrics.waits.Record(e.Context(), e.Waited.Seconds(), s.ofRule)
}

func (s *series) StoreAnswered(e core.Event) {
	s.metrics.latency.Record(e.Context(), e.StoreLatency.Seconds(), s.ofLimiter)
}

func (m *Metrics) observeDecisions(_ context.Context, o metric.Int64Observer) error {
	for labels, rule := range m.rules.Range {
		s, dryRun := rule.(*series), dryRunKey.Bool(labels.(metrics.Labels).DryRun)
		for i, outcome := range metrics.Outcomes {
			o.Observe(s.decisions[i].Load(), s.ofRule, metric.WithAttributes(dryRun, outcomeKey.String(string(outcome))))
		}
	}
	return nil
}
