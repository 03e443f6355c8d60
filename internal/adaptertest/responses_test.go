package adaptertest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func TestAdmittedThenRefused(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.limit(core.SlidingLog(5, 10*time.Second), keyfuncs.IP())
		r.has(r.expect("GET /do", 200), limit, "5", remaining, "4", reset, "1800000011", retry, "", "RateLimit", "")
		r.has(r.expect("GET /do", 200, 200, 200, 200), remaining, "0")

		r.advance(7200 * time.Millisecond)
		got := r.expect("GET /do", 429)
		r.has(got, limit, "5", remaining, "0", reset, "1800000011", retry, "3",
			"Content-Type", "application/problem+json", "Access-Control-Allow-Origin", "*")
		var problem struct {
			Title  string
			Status int
		}
		r.is("the body is a problem", json.Unmarshal([]byte(got.body), &problem) == nil && problem.Status == 429 && problem.Title == "Too Many Requests")
		r.is("the handler ran five times", r.handled.Load() == 5)

		r.advance(2799 * time.Millisecond)
		r.has(r.expect("GET /do", 429), retry, "1")
		r.advance(time.Millisecond)
		r.expect("GET /do", 200)
	})
}

func TestHeaderFamilies(t *testing.T) {
	everywhere(t, func(r *rig) {
		rules := []nethttp.Rule{{Name: "é \"x\"\r\n", Policy: core.TokenBucket(1, time.Minute).Burst(2), Key: ip}}
		const name = `"%C3%A9%20%22x%22%0D%0A"`
		r.serve(r.guard(rules, nethttp.WithHeaders(nethttp.IETF)))
		r.has(r.expect("GET /do", 200), "RateLimit", name+";r=1;t=60", "RateLimit-Policy", name+";q=2;w=120", limit, "")
		r.has(r.expect("GET /do", 200, 429), "RateLimit", name+";r=0;t=60", retry, "60")

		r.limit(core.Concurrency(3), ip, nethttp.WithHeaders(nethttp.IETF|nethttp.XRateLimit))
		r.has(r.expect("GET /do", 200), "RateLimit-Policy", `"only";q=3;qu="concurrent-requests"`, remaining, "2")

		r.serve(r.guard(rules, nethttp.WithHeaders(nethttp.NoHeaders)))
		r.has(r.expect("GET /do", 200, 200, 429), retry, "60", limit, "", "RateLimit", "")
	})
}

func TestAddingToOneHeaderLeavesTheOthers(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.handle(func(w http.ResponseWriter, _ *http.Request) { w.Header().Add(limit, "x") })
		r.limit(core.FixedWindow(1e12, time.Hour), ip)
		r.has(r.expect("GET /do", 200, 200), limit, "1000000000000|x", remaining, "999999999998", reset, "1800003601")
	})
}

func TestStackedGuardsDescribeTheTightest(t *testing.T) {
	everywhere(t, func(r *rig) {
		both := nethttp.WithHeaders(nethttp.IETF | nethttp.XRateLimit)
		guard := func(n int) *nethttp.Guard {
			return r.guard(one(core.FixedWindow(n, time.Hour), ip), both, nethttp.WithDecision())
		}
		r.handle(func(w http.ResponseWriter, req *http.Request) {
			d, ok := nethttp.DecisionFrom(req.Context())
			_, _ = fmt.Fprint(w, d.Remaining, ok)
		})
		for _, guards := range [][]*nethttp.Guard{{guard(2), guard(9)}, {guard(9), guard(2)}} {
			r.serve(guards...)
			got := r.expect("GET /do", 200)
			r.has(got, limit, "2", remaining, "1", "RateLimit", `"only";r=1;t=3600`)
			r.is("the handler reads the same decision", got.body == "1 true")
			r.has(r.expect("GET /do", 200, 429), limit, "2", remaining, "0")
		}
	})
}

var failing = keyfuncs.Func(func(r *http.Request) (string, error) {
	if r.Header.Get("X-Fail") != "" {
		return "", errSecret
	}
	return "k", nil
})

func TestAKeyErrorGoesOnlyToTheLog(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.limit(core.FixedWindow(1, time.Hour), failing)
		got := r.expect("GET /do X-Fail:1", 500)
		r.is("the client is not told", !strings.Contains(got.body, "password") && r.handled.Load() == 0)
		r.is("the log is", strings.Contains(r.log.String(), errSecret.Error()))
	})
}

func TestResponsesCanBeReplaced(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.limit(core.FixedWindow(1, time.Hour), failing, r.teapot(418)...)
		got := r.expect("GET /do", 200, 418)
		r.has(got, retry, "3600", remaining, "0")
		r.is("the body is the user's", strings.Contains(got.body, "only"))
		r.expect("GET /do X-Fail:1", 418)

		r.limit(core.FixedWindow(1, time.Hour), failing, r.teapot(0)...)
		r.expect("GET /do", 200, 429)
		r.expect("GET /do X-Fail:1", 500)
		r.is("no refusal reached the handler", r.handled.Load() == 2)
	})
}

func TestAnEndedContextIsNoFreePass(t *testing.T) {
	everywhere(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		for _, p := range []core.Policy{core.FixedWindow(1, time.Hour), core.LeakyBucket(5, 5*time.Second), core.SlidingLog(1, time.Second).MaxWait(time.Minute)} {
			r.handled.Store(0)
			r.limit(p, keyfuncs.Global())
			for range 5 {
				r.app.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/do", nil))
			}
			r.is("one request was handled under "+p.String(), r.handled.Load() == 1)
		}
	})
}
