package prommetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/core/internal/metrics"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("ratelimit_"+name, help, labels, nil)
}

var (
	storeKeys        = describe("store_keys", "Counts and bans held in this process.")
	storeBytes       = describe("store_bytes", "Memory that the counts and bans take.")
	storeEvictions   = describe("store_evictions_total", "Counts dropped for lack of room while they still mattered.")
	storeErrors      = describe("store_errors_total", "Failed calls to a shared store.")
	storeDegraded    = describe("store_degraded", "1 while a shared store, or a node of it, cannot be reached.")
	rulesInvalid     = describe("rules_invalid", "1 while the rule file cannot be used, so that older rules are in force.", "limiter")
	adaptiveLimit    = describe("adaptive_limit", "The most requests that an adaptive rule lets in at once, or 0 without overload.", "limiter", "rule")
	adaptiveInFlight = describe("adaptive_in_flight", "Requests in flight under an adaptive rule.", "limiter", "rule")
)

// condition is the collector of the values that are read at each scrape.
type condition struct{ recorder *metrics.Recorder }

func (condition) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{storeKeys, storeBytes, storeEvictions, storeErrors, storeDegraded, rulesInvalid, adaptiveLimit, adaptiveInFlight} {
		descs <- desc
	}
}

func (c condition) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	now := c.recorder.Condition()
	out <- prometheus.MustNewConstMetric(storeEvictions, prometheus.CounterValue, float64(now.Stores.Evicted))
	out <- prometheus.MustNewConstMetric(storeErrors, prometheus.CounterValue, float64(now.Stores.Errors))
	gauge(storeKeys, now.Stores.Keys)
	gauge(storeBytes, now.Stores.Bytes)
	gauge(storeDegraded, oneIf(now.Stores.Degraded))
	for limiter, bad := range now.BadRules {
		gauge(rulesInvalid, oneIf(bad), limiter)
	}
	for labels, state := range now.Adaptive {
		gauge(adaptiveLimit, state.Limit, labels.Limiter, labels.Rule)
		gauge(adaptiveInFlight, state.InFlight, labels.Limiter, labels.Rule)
	}
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
