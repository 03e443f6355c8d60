package otelmetrics_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/otelmetrics"
	"github.com/ratelimit/ratelimit/internal/harness"
)

type rig struct {
	*testing.T
	reader   *sdk.ManualReader
	observed core.Option
}

func newRig(t *testing.T, options ...sdk.ManualReaderOption) rig {
	reader := sdk.NewManualReader(options...)
	metrics, err := otelmetrics.New(sdk.NewMeterProvider(sdk.WithReader(reader)))
	harness.Must(t, err)
	return rig{t, reader, core.WithObserver(metrics.Observe)}
}

func (r rig) limiter(policy core.Policy, store core.Store) *core.Limiter {
	limiter, err := core.New(policy, r.observed, core.WithStore(store, "api"))
	harness.Must(r, err)
	return limiter
}

// collect returns each value, or a histogram's sum, under "name attribute=value,...", without "ratelimit.".
func (r rig) collect() map[string]float64 {
	var collected metricdata.ResourceMetrics
	harness.Must(r, r.reader.Collect(r.Context(), &collected))
	values := make(map[string]float64)
	for _, m := range collected.ScopeMetrics[0].Metrics {
		set := func(attributes attribute.Set, value float64) {
			name := strings.TrimSpace(m.Name + " " + attributes.Encoded(attribute.DefaultEncoder()))
			values[strings.ReplaceAll(name, "ratelimit.", "")] = value
		}
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				set(point.Attributes, point.Sum)
			}
		}
		for _, point := range points {
			set(point.Attributes, float64(point.Value))
		}
	}
	return values
}

func (r rig) expect(want map[string]float64) {
	r.Helper()
	got := r.collect()
	for name, value := range want {
		if actual, ok := got[name]; !ok || actual != value {
			r.Errorf("%s is not %v in %v", name, value, got)
		}
	}
}

const (
	admitted = "decisions dry_run=false,limiter=api,outcome=admitted,rule=default"
	refused  = "decisions dry_run=false,limiter=api,outcome=refused,rule=default"
)

func TestDecisionsAndWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		limiter := r.limiter(core.LeakyBucket(2, time.Second), core.NewMemory())
		for range 3 {
			_, _ = limiter.Allow(t.Context(), "ann")
		}
		_, _ = limiter.Wait(t.Context(), "ann")
		r.expect(map[string]float64{admitted: 2, refused: 2, "wait.duration limiter=api,rule=default": 0.5, "store.key.count": 1, "store.degraded": 0})
		runtime.KeepAlive(limiter)
	})
}

func TestAReaderOfDeltasGetsEachDecisionOnce(t *testing.T) {
	r := newRig(t, sdk.WithTemporalitySelector(func(sdk.InstrumentKind) metricdata.Temporality { return metricdata.DeltaTemporality }))
	limiter := r.limiter(core.FixedWindow(9, time.Hour), core.NewMemory())
	for _, n := range []int{3, 0, 2} {
		for range n {
			_, _ = limiter.Allow(t.Context(), "ann")
		}
		r.expect(map[string]float64{admitted: float64(n)})
	}
}

// A degradedStore is a shared store that takes 250 ms to decide alone.
type degradedStore struct {
	core.Store
	calls int64
}

func (s *degradedStore) Apply(_ context.Context, _ backend.Op, checks []backend.Check) error {
	time.Sleep(250 * time.Millisecond)
	s.calls++
	checks[0].Result = backend.Result{Allowed: true, Degraded: true}
	return nil
}

func (s *degradedStore) Stats() backend.Stats {
	return backend.Stats{Keys: 3, Bytes: 400, Evicted: 5 * s.calls, Errors: s.calls, Degraded: true}
}

func TestTheConditionOfASharedStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := newRig(t), new(degradedStore)
		limiters := []*core.Limiter{r.limiter(core.FixedWindow(9, time.Hour), store), r.limiter(core.TokenBucket(9, time.Hour), store)}
		for _, limiter := range limiters {
			_, _ = limiter.Allow(t.Context(), "ann")
		}
		r.expect(map[string]float64{
			admitted: 2, "degraded_decisions limiter=api,rule=default": 2, "store.duration limiter=api": 0.5,
			"store.key.count": 3, "store.memory.usage": 400, "store.evictions": 10, "store.errors": 2, "store.degraded": 1,
		})
		runtime.KeepAlive(limiters)
	})
}

func TestDryRunsAdaptiveRulesAndRulesThatCannotBeLoaded(t *testing.T) {
	r := newRig(t)
	group, err := core.NewGroup([]string{"trial", "over\xffload"}, r.observed)
	harness.Must(t, err)
	verdict, err := group.Admit(t.Context(), core.Claim{Policy: core.NoAccess(), DryRun: true}, core.Claim{Rule: 1, Policy: core.Adaptive()})
	harness.Must(t, err)
	group.Monitor().SetConfigError(errors.New("line 3"))
	r.expect(map[string]float64{
		"decisions dry_run=true,limiter=,outcome=denied,rule=trial": 1, "rules.invalid limiter=": 1,
		"adaptive.active_requests limiter=,rule=over?load": 1, "adaptive.limit limiter=,rule=over?load": 0,
	})
	harness.Must(t, verdict.Ticket.Close(t.Context()))
}

func TestANilProviderIsAnError(t *testing.T) {
	if _, err := otelmetrics.New(nil); err == nil || !strings.Contains(err.Error(), "otel.GetMeterProvider") {
		t.Errorf("got %v", err)
	}
}
