package adaptertest

import (
	"errors"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// These helpers test Adaptive in fake time, on a pool that serves 300 requests a second.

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

// RunQuickRefusals tests that Adaptive does not take another rule's refusals for the server's speed. Its limit
// would then be far too low, or never come.
//
// build returns a function that calls an app on one route, without a network and with that X-User header.
// The app's handler calls work.
func RunQuickRefusals(t *testing.T, build func(guards []*nethttp.Guard, work func()) (call func(user string) (served bool))) {
	adaptive := nethttp.Rule{Name: "overload", Key: keyfuncs.Global(), Policy: core.Adaptive()}
	strict := nethttp.Rule{Name: "strict", Key: keyfuncs.Global(), Policy: core.SlidingLog(1, time.Hour), When: func(r *http.Request) bool {
		return r.Header.Get("X-User") == "refused"
	}}
	roomy := nethttp.Rule{Name: "roomy", Key: keyfuncs.Global(), Policy: core.FixedWindow(1_000_000, time.Hour)}
	down := nethttp.WithStore(harness.BrokenStore(core.NewMemory(), errors.New("the store is down")), "api")
	for name, guards := range map[string]func(*testing.T) []*nethttp.Guard{
		"429 from the same guard": func(t *testing.T) []*nethttp.Guard {
			return []*nethttp.Guard{adaptiveGuard(t, []nethttp.Rule{adaptive, strict})}
		},
		"429 from a later guard": func(t *testing.T) []*nethttp.Guard {
			return []*nethttp.Guard{adaptiveGuard(t, []nethttp.Rule{adaptive}), adaptiveGuard(t, []nethttp.Rule{strict})}
		},
		"503 from a later guard": func(t *testing.T) []*nethttp.Guard {
			return []*nethttp.Guard{adaptiveGuard(t, []nethttp.Rule{adaptive}), adaptiveGuard(t, []nethttp.Rule{strict}, down)}
		},
		"503 behind a guard that sets limit headers": func(t *testing.T) []*nethttp.Guard {
			return []*nethttp.Guard{adaptiveGuard(t, []nethttp.Rule{adaptive, roomy}), adaptiveGuard(t, []nethttp.Rule{strict}, down)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := newPool()
				call := build(guards(t), func() { pool(nil, nil) })
				expectProtected(t, func(int) bool {
					for range 4 {
						call("refused")
					}
					return call("ann")
				})
			})
		})
	}
}
