package prommetrics_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/prommetrics"
	"github.com/ratelimit/ratelimit/core/redisstore"
)

func TestMetrics(t *testing.T) {
	metrics, registry := prommetrics.New(), prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics)
	wait := func(store core.Store, name string, p core.Policy, keys ...string) {
		lim, err := core.New(p, core.WithStore(store, name), core.WithObserver(metrics.Observe))
		if err != nil {
			t.Fatal(err)
		}
		for _, key := range keys {
			_, _ = lim.Wait(t.Context(), key)
		}
	}
	discard := slog.New(slog.DiscardHandler)
	frozen := core.NewMemory(core.WithClock(func() time.Time { return time.Unix(1e9, 0) }), core.WithMaxBytes(4<<10), core.WithLogger(discard))
	once := core.FixedWindow(1, time.Hour).MaxWait(0)
	wait(frozen, "paced", core.LeakyBucket(2, 2*time.Millisecond), "secret", "secret", "secret")
	for i := range 1000 {
		wait(frozen, "flood\xff", once, strconv.Itoa(i))
	}
	closed := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	_ = closed.Close()
	wait(redisstore.New(closed, redisstore.WithLogger(discard)), "shared", once, "secret", "secret", "secret")

	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	for _, want := range []string{
		`ratelimit_decisions_total{dry_run="false",limiter="paced",outcome="admitted",rule="default"} 2`,
		`ratelimit_decisions_total{dry_run="false",limiter="paced",outcome="refused",rule="default"} 1`,
		`ratelimit_wait_seconds_count{limiter="paced",rule="default"} 1`,
		`ratelimit_degraded_decisions_total{limiter="shared",rule="default"} 3`,
		`ratelimit_store_latency_seconds_count{limiter="shared"} 3`,
		"ratelimit_store_degraded 1",
		"ratelimit_store_errors_total 3",
		"ratelimit_store_keys " + strconv.Itoa(frozen.Stats().Keys+1),
		"ratelimit_store_evictions_total " + strconv.Itoa(1001-frozen.Stats().Keys),
	} {
		if !strings.Contains(w.Body.String(), want+"\n") {
			t.Errorf("the page lacks %s", want)
		}
	}
	if strings.Contains(w.Body.String(), "secret") || t.Failed() {
		t.Errorf("the page is:\n%s", w.Body)
	}
}
