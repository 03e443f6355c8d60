package otelmetrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/otelmetrics"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func ExampleNew() {
	ctx, reader := context.Background(), sdk.NewManualReader() // an app has a reader with an exporter
	metrics, err := otelmetrics.New(sdk.NewMeterProvider(sdk.WithReader(reader)))
	if err != nil {
		log.Fatal(err)
	}
	limit := nethttp.Limit(core.TokenBucket(10, time.Second), keyfuncs.IP(), nethttp.WithObserver(metrics.Observe))
	limit(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	decisions := collected.ScopeMetrics[0].Metrics[0]
	for _, point := range decisions.Data.(metricdata.Sum[int64]).DataPoints {
		if outcome, _ := point.Attributes.Value("ratelimit.outcome"); point.Value > 0 {
			fmt.Println(decisions.Name, outcome.AsString(), point.Value)
		}
	}
	// Output: ratelimit.decisions admitted 1
}
