package prommetrics_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/prommetrics"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
)

func TestMetrics(t *testing.T) {
	metrics, registry := prommetrics.New(), prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics)
	var limiters []*core.Limiter
	defer func() { runtime.KeepAlive(limiters) }()
	wait := func(store core.Store, name string, p core.Policy, keys ...string) {
		lim, err := core.New(p, core.WithStore(store, name), core.WithObserver(metrics.Observe))
		if err != nil {
			t.Fatal(err)
		}
		limiters = append(limiters, lim)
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

func valueOf(t *testing.T, registry *prometheus.Registry, name string) float64 {
	families, err := registry.Gather()
	harness.Must(t, err)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue() + family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	t.Fatalf("there is no metric %s", name)
	return 0
}

func TestADiscardedStoreIsCollectedAndItsCountersStay(t *testing.T) {
	metrics, registry := prommetrics.New(), prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics)
	store := core.NewMemory(core.WithMaxBytes(4<<10), core.WithLogger(slog.New(slog.DiscardHandler)))
	lim, err := core.New(core.FixedWindow(2, time.Hour), core.WithStore(store, "x"), core.WithObserver(metrics.Observe))
	harness.Must(t, err)
	for i := range 1000 {
		_, _ = lim.Allow(t.Context(), strconv.Itoa(i))
	}
	evicted, discarded := valueOf(t, registry, "ratelimit_store_evictions_total"), weak.Make(store)
	runtime.KeepAlive(lim)

	harness.Eventually(t, "the store is collected", func() bool { runtime.GC(); return discarded.Value() == nil })
	if evicted == 0 || valueOf(t, registry, "ratelimit_store_evictions_total") != evicted || valueOf(t, registry, "ratelimit_store_keys") != 0 {
		t.Errorf("the totals are wrong after %v evictions", evicted)
	}
}

func TestBadRulesAndAdaptiveRulesShow(t *testing.T) {
	metrics, registry := prommetrics.New(), prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics)
	group, err := core.NewGroup([]string{"server"}, core.WithObserver(metrics.Observe))
	harness.Must(t, err)
	v, err := group.Admit(t.Context(), core.Claim{Policy: core.Adaptive()})
	harness.Must(t, err)
	group.Monitor().SetConfigError(core.ErrNoAccess)
	for _, want := range []float64{1, 0} {
		for _, name := range []string{"ratelimit_rules_invalid", "ratelimit_adaptive_in_flight"} {
			if got := valueOf(t, registry, name); got != want {
				t.Errorf("%s is %v, want %v", name, got, want)
			}
		}
		group.Monitor().SetConfigError(v.Ticket.Close(t.Context()))
	}
	runtime.KeepAlive(group)
}
