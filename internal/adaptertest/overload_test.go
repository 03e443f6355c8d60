package adaptertest

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// These tests run in fake time, on a pool that serves 300 requests a second.

func newPool() http.HandlerFunc {
	pool := make(chan struct{}, 12)
	return func(http.ResponseWriter, *http.Request) {
		pool <- struct{}{}
		time.Sleep(40 * time.Millisecond)
		<-pool
	}
}

// offer makes 1,000 calls a second for 4 s. Of those from 2 s on, it returns the share that succeeded
// and the longest time, for every sixth call and for the others.
func offer(call func(i int) bool) (sixth, others float64, longest time.Duration) {
	var mu sync.Mutex
	var calls sync.WaitGroup
	for i := range 4000 {
		time.Sleep(time.Millisecond)
		calls.Go(func() {
			start := time.Now()
			if !call(i) || i < 2000 {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			if longest = max(longest, time.Since(start)); i%6 == 0 {
				sixth += 6.0 / 2000
			} else {
				others += 6.0 / 5 / 2000
			}
		})
	}
	calls.Wait()
	return sixth, others, longest
}

// getting sends every sixth request as one of 50 quiet clients who pay, and the others as one loud client.
func getting(app http.Handler) func(int) bool {
	return func(i int) bool {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		if r.Header.Set("X-User", "loud"); i%6 == 0 {
			r.Header.Set("X-User", strconv.Itoa(i/6%50))
			r.Header.Set("X-Paid", "yes")
		}
		app.ServeHTTP(w, r)
		return w.Code == http.StatusOK
	}
}

func expectProtected(t *testing.T, call func(int) bool) (sixth float64) {
	t.Helper()
	sixth, others, longest := offer(call)
	if served := 1000 * (sixth + 5*others) / 6; served < 270 || served > 330 || longest > 200*time.Millisecond {
		t.Errorf("%.0f a second were served, in up to %v; want about 300, quickly", served, longest)
	}
	return sixth
}

func adaptiveGuard(t *testing.T, rules []nethttp.Rule, options ...nethttp.Option) *nethttp.Guard {
	t.Helper()
	guard, err := nethttp.New(rules, options...)
	if err != nil {
		t.Fatal(err)
	}
	return guard
}

func TestAdaptiveShedsTheLoudClientFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if quiet := expectProtected(t, getting(nethttp.Limit(core.Adaptive(), keyfuncs.Header("X-User"))(newPool()))); quiet < 0.99 {
			t.Errorf("%.3f of the quiet clients' requests were served", quiet)
		}
	})
}

func TestAdaptivePrioritiesShareOneLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := adaptiveGuard(t, []nethttp.Rule{{Name: "overload", Key: keyfuncs.Global(), PolicyFor: func(r *http.Request) (core.Policy, error) {
			if r.Header.Get("X-Paid") != "" {
				return core.Adaptive().Priority(core.High), nil
			}
			return core.Adaptive(), nil
		}}})
		if paid := expectProtected(t, getting(guard.Handler(newPool()))); paid < 0.99 {
			t.Errorf("%.3f of the high-priority requests were served", paid)
		}
	})
}

func TestAdaptiveKeepsItsLimitAcrossReloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules := one(core.Adaptive(), keyfuncs.Global())
		guard := adaptiveGuard(t, rules)
		get := getting(guard.Handler(newPool()))
		expectProtected(t, func(i int) bool { return (i%100 != 0 || guard.SetRules(rules) == nil) && get(i) })
	})
}

func TestAdaptiveDryRunOnlyReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reported atomic.Int64
		guard := adaptiveGuard(t, []nethttp.Rule{{Name: "overload", Key: keyfuncs.Global(), Policy: core.Adaptive(), DryRun: true}},
			nethttp.WithObserver(func(e core.Event) {
				if e.Outcome == core.Shed && e.DryRun {
					reported.Add(1)
				}
			}))
		if _, served, _ := offer(getting(guard.Handler(newPool()))); served < 0.999 || reported.Load() < 2000 || reported.Load() > 3200 {
			t.Errorf("%.3f were served and %d of 4000 reported as shed; want all, and about 70%%", served, reported.Load())
		}
	})
}

type countingStore struct {
	core.Store
	calls atomic.Int64
}

func (s *countingStore) Apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	s.calls.Add(1)
	return s.Store.Apply(ctx, op, checks)
}

func TestAShedRequestMakesNoCallToTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, pool := &countingStore{Store: core.NewMemory()}, newPool()
		var handled atomic.Int64
		guard := adaptiveGuard(t, []nethttp.Rule{
			{Name: "quota", Key: keyfuncs.Global(), Policy: core.FixedWindow(1e6, time.Hour)},
			{Name: "overload", Key: keyfuncs.Global(), Policy: core.Adaptive()},
		}, nethttp.WithStore(store, "api"))
		expectProtected(t, getting(guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handled.Add(1)
			pool(w, r)
		}))))
		if store.calls.Load() != handled.Load() {
			t.Errorf("%d calls to the store for %d admitted requests", store.calls.Load(), handled.Load())
		}
	})
}

// If quick refusals were taken for the server's speed, the limit would be far too low, or never come.
func TestQuickRefusalsDoNotTeachAdaptive(t *testing.T) {
	adaptive := nethttp.Rule{Name: "overload", Key: keyfuncs.Global(), Policy: core.Adaptive()}
	strict := nethttp.Rule{Name: "strict", Key: keyfuncs.Global(), Policy: core.SlidingLog(1, time.Hour), When: nethttp.Paths("/strict")}
	for name, build := range map[string]func(*testing.T) http.Handler{
		"in the same guard": func(t *testing.T) http.Handler {
			return adaptiveGuard(t, []nethttp.Rule{adaptive, strict}).Handler(newPool())
		},
		"in a later guard": func(t *testing.T) http.Handler {
			return adaptiveGuard(t, []nethttp.Rule{adaptive}).Handler(adaptiveGuard(t, []nethttp.Rule{strict}).Handler(newPool()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				app := build(t)
				get := getting(app)
				expectProtected(t, func(i int) bool {
					for range 4 {
						app.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/strict", nil))
					}
					return get(i)
				})
			})
		})
	}
}

func TestAdaptiveWithoutHTTP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, err := core.New(core.Adaptive())
		if err != nil {
			t.Fatal(err)
		}
		pool := newPool()
		expectProtected(t, func(int) bool {
			release, d, err := limiter.Acquire(t.Context(), "jobs")
			defer release()
			if err == nil {
				pool(nil, nil)
			} else if !errors.Is(err, core.ErrOverloaded) || d.Allowed || d.RetryAfter != time.Second {
				t.Errorf("a shed call gave %+v, %v", d, err)
			}
			return err == nil
		})
		if d, err := limiter.Peek(t.Context(), "jobs"); err != nil || d.Used != 0 || d.Limit > 40 {
			t.Errorf("Peek gave %+v, %v; want a low limit and nothing in flight", d, err)
		}
		_, allowErr := limiter.Allow(t.Context(), "jobs")
		if _, waitErr := limiter.Wait(t.Context(), "jobs"); allowErr == nil || waitErr == nil {
			t.Errorf("Allow gave %v and Wait gave %v; want errors", allowErr, waitErr)
		}
	})
}
