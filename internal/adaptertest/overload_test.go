package adaptertest

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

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

func TestQuickRefusalsDoNotTeachAdaptive(t *testing.T) {
	RunQuickRefusals(t, func(guards []*nethttp.Guard, work func()) func(string) bool {
		var app http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { work() })
		for _, guard := range slices.Backward(guards) {
			app = guard.Handler(app)
		}
		return func(user string) bool {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			r.Header.Set("X-User", user)
			app.ServeHTTP(w, r)
			return w.Code == http.StatusOK
		}
	})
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
