package prommetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
)

// storeTotals adds up the stores that have decided anything, counting each once however many limiters share it.
type storeTotals struct{ *Metrics }

func (t storeTotals) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(t, descs) }

func (t storeTotals) Collect(metrics chan<- prometheus.Metric) {
	var total backend.Stats
	var degraded int64
	seen := make(map[core.Store]bool)
	for _, all := range *t.rules.Load() {
		for _, s := range all {
			if seen[s.store] {
				continue
			}
			seen[s.store] = true
			stats := s.store.Stats()
			total.Keys, total.Bytes = total.Keys+stats.Keys, total.Bytes+stats.Bytes
			total.Evicted, total.Errors = total.Evicted+stats.Evicted, total.Errors+stats.Errors
			if stats.Degraded {
				degraded = 1
			}
		}
	}
	send := func(name, help string, kind prometheus.ValueType, value int64) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("ratelimit_store_"+name, help, nil, nil), kind, float64(value))
	}
	send("keys", "Counts and bans held in this process.", prometheus.GaugeValue, int64(total.Keys))
	send("bytes", "Memory that they take.", prometheus.GaugeValue, int64(total.Bytes))
	send("evictions_total", "Counts dropped for lack of room while they still mattered.", prometheus.CounterValue, total.Evicted)
	send("errors_total", "Failed calls to a shared store.", prometheus.CounterValue, total.Errors)
	send("degraded", "1 while a shared store, or a node of it, is out of reach.", prometheus.GaugeValue, degraded)
}
