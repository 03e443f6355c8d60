package bench

import (
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/otelmetrics"
)

// observing passes the observer a real event, again and again.
func observing(name string, build func(metric.MeterProvider) func(core.Event)) contender {
	return contender{name, func(*testing.B) (func() worker, func()) {
		var event core.Event
		must(must(core.New(tokenBucket(plenty), core.WithObserver(func(e core.Event) { event = e }))).Allow(background, "key"))
		observe := build(sdk.NewMeterProvider(sdk.WithReader(sdk.NewManualReader())))
		return func() worker { return func(int) bool { observe(event); return true } }, nothing
	}}
}

func BenchmarkOpenTelemetry(b *testing.B) {
	attributesOf := func(e core.Event) metric.AddOption {
		return metric.WithAttributes(attribute.String("limiter", e.Name), attribute.String("rule", e.Rule),
			attribute.String("outcome", string(e.Outcome)), attribute.Bool("dry_run", e.DryRun))
	}
	counterOf := func(p metric.MeterProvider) metric.Int64Counter {
		return must(p.Meter("bench").Int64Counter("decisions"))
	}

	comparison("Counting one decision in OpenTelemetry (ns)")
	const row = "One rule"
	compare(row, load{size: 1, callers: 1}.race(b, row,
		observing("Counter.Add", func(p metric.MeterProvider) func(core.Event) {
			counter := counterOf(p)
			return func(e core.Event) { counter.Add(e.Context(), 1, attributesOf(e)) }
		}),
		observing("Counter.Add with attributes made once", func(p metric.MeterProvider) func(core.Event) {
			counter, options := counterOf(p), []metric.AddOption{attributesOf(core.Event{Rule: core.DefaultRule, Outcome: core.Admitted})}
			return func(e core.Event) { counter.Add(e.Context(), 1, options...) }
		}),
		observing(ours+"otelmetrics", func(p metric.MeterProvider) func(core.Event) { return must(otelmetrics.New(p)).Observe })), nanoseconds)
}
