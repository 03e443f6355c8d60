package otelmetrics

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/ratelimit/ratelimit/core/internal/metrics"
)

// registerCondition registers the values that are read at each collection.
func registerCondition(meter metric.Meter, recorder *metrics.Recorder) error {
	var (
		all  []metric.Observable
		errs []error
	)
	add := func(instrument metric.Int64Observable, err error) metric.Int64Observable {
		all, errs = append(all, instrument), append(errs, err)
		return instrument
	}
	unit, help := metric.WithUnit, metric.WithDescription
	var (
		keys      = add(meter.Int64ObservableUpDownCounter("ratelimit.store.key.count", unit("{key}"), help("Counts and bans held in this process.")))
		bytes     = add(meter.Int64ObservableUpDownCounter("ratelimit.store.memory.usage", unit("By"), help("Memory that the counts and bans take.")))
		evictions = add(meter.Int64ObservableCounter("ratelimit.store.evictions", unit("{eviction}"), help("Counts dropped for lack of room while they still mattered.")))
		failures  = add(meter.Int64ObservableCounter("ratelimit.store.errors", unit("{error}"), help("Failed calls to a shared store.")))
		degraded  = add(meter.Int64ObservableGauge("ratelimit.store.degraded", help("1 while a shared store, or a node of it, cannot be reached.")))
		invalid   = add(meter.Int64ObservableGauge("ratelimit.rules.invalid", help("1 while the rule file cannot be used, so that older rules are in force.")))
		limit     = add(meter.Int64ObservableUpDownCounter("ratelimit.adaptive.limit", unit("{request}"), help("The most requests that an adaptive rule lets in at once, or 0 without overload.")))
		active    = add(meter.Int64ObservableUpDownCounter("ratelimit.adaptive.active_requests", unit("{request}"), help("Requests in flight under an adaptive rule.")))
	)
	if err := errors.Join(errs...); err != nil {
		return err
	}

	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		now := recorder.Condition()
		o.ObserveInt64(keys, int64(now.Stores.Keys))
		o.ObserveInt64(bytes, int64(now.Stores.Bytes))
		o.ObserveInt64(evictions, now.Stores.Evicted)
		o.ObserveInt64(failures, now.Stores.Errors)
		o.ObserveInt64(degraded, oneIf(now.Stores.Degraded))
		for limiter, bad := range now.BadRules {
			o.ObserveInt64(invalid, oneIf(bad), ofLimiter(limiter))
		}
		for labels, state := range now.Adaptive {
			o.ObserveInt64(limit, int64(state.Limit), ofRule(labels))
			o.ObserveInt64(active, int64(state.InFlight), ofRule(labels))
		}
		return nil
	}, all...)
	return err
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
