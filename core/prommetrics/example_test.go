package prommetrics_test

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/prommetrics"
)

func ExampleNew() {
	metrics, registry := prommetrics.New(), prometheus.NewRegistry()
	registry.MustRegister(metrics)
	lim, _ := core.New(core.TokenBucket(10, time.Second), core.WithObserver(metrics.Observe))
	_, _ = lim.Allow(context.Background(), "alice")

	families, _ := registry.Gather()
	fmt.Println(families[0].GetName(), families[0].GetMetric()[0].GetCounter().GetValue())
	// Output: ratelimit_decisions_total 1
}
