package adaptertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

func admittedThenRefused(r *rig) {
	r.limit(core.SlidingLog(5, 10*time.Second), keyfuncs.IP())
	r.has(r.expect("GET /do", 200), limit, "5", remaining, "4", reset, "1800000011", retry, "", "RateLimit", "")
	r.has(r.expect("GET /do", 200, 200, 200, 200), remaining, "0")

	r.advance(7200 * time.Millisecond)
	r.has(r.expect("GET /do", 429), limit, "5", remaining, "0", reset, "1800000011", retry, "3")
	r.is("the handler ran five times", r.handled.Load() == 5)

	r.advance(2799 * time.Millisecond)
	r.has(r.expect("GET /do", 429), retry, "1")
	r.advance(time.Millisecond)
	r.expect("GET /do", 200)
}

func aRefusalIsAProblemDocument(r *rig) {
	r.limit(once, keyfuncs.IP())
	got := r.expect("GET /do", 200, 429)
	r.has(got, "Content-Type", "application/problem+json", "Access-Control-Allow-Origin", "*")
	var problem struct {
		Title  string
		Status int
	}
	r.is("the body is a problem", json.Unmarshal([]byte(got.body), &problem) == nil && problem.Status == 429 && problem.Title == "Too Many Requests")
}

func headerFamilies(r *rig) {
	rules := []nethttp.Rule{{Name: "é \"x\"\r\n", Policy: core.TokenBucket(1, time.Minute).Burst(2), Key: ip}}
	const name = `"%C3%A9%20%22x%22%0D%0A"`
	r.serve(r.guard(rules, nethttp.WithHeaders(nethttp.IETF)))
	r.has(r.expect("GET /do", 200), "RateLimit", name+";r=1;t=60", "RateLimit-Policy", name+";q=2;w=120", limit, "")
	r.has(r.expect("GET /do", 200, 429), "RateLimit", name+";r=0;t=60", retry, "60")

	r.limit(core.Concurrency(3), ip, nethttp.WithHeaders(nethttp.IETF|nethttp.XRateLimit))
	r.has(r.expect("GET /do", 200), "RateLimit-Policy", `"only";q=3;qu="concurrent-requests"`, remaining, "2")

	r.serve(r.guard(rules, nethttp.WithHeaders(nethttp.NoHeaders)))
	r.has(r.expect("GET /do", 200, 200, 429), retry, "60", limit, "", "RateLimit", "")
}

func addingToOneHeaderLeavesTheOthers(r *rig) {
	r.handle(func(w http.ResponseWriter, _ *http.Request) { w.Header().Add(limit, "x") })
	r.limit(core.FixedWindow(1e12, time.Hour), ip)
	r.has(r.expect("GET /do", 200, 200), limit, "1000000000000|x", remaining, "999999999998", reset, "1800003601")
}

func stackedGuardsDescribeTheTightest(r *rig) {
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
}

var errSecret = errors.New("the database password is wrong")

var failing = keyfuncs.Func(func(r *http.Request) (string, error) {
	if r.Header.Get("X-Fail") != "" {
		return "", errSecret
	}
	return "k", nil
})

func aKeyErrorGoesOnlyToTheLog(r *rig) {
	r.limit(core.FixedWindow(1, time.Hour), failing)
	got := r.expect("GET /do X-Fail:1", 500)
	r.is("the client is not told", !strings.Contains(got.body, "password") && r.handled.Load() == 0)
	r.is("the log is", strings.Contains(r.log.String(), errSecret.Error()))
}

func responsesCanBeReplaced(r *rig) {
	r.limit(core.FixedWindow(1, time.Hour), failing, r.Teapot(418)...)
	got := r.expect("GET /do", 200, 418)
	r.has(got, retry, "3600", remaining, "0")
	r.is("the body is the user's", strings.Contains(got.body, "only"))
	r.expect("GET /do X-Fail:1", 418)

	r.limit(core.FixedWindow(1, time.Hour), failing, r.Teapot(0)...)
	r.expect("GET /do", 200, 429)
	r.expect("GET /do X-Fail:1", 500)
	r.is("no refusal reached the handler", r.handled.Load() == 2)
}

func anEndedContextIsNoFreePass(r *rig) {
	r.endsContexts = true
	for _, p := range []core.Policy{core.FixedWindow(1, time.Hour), core.LeakyBucket(5, 5*time.Second), core.SlidingLog(1, time.Second).MaxWait(time.Minute)} {
		r.handled.Store(0)
		r.limit(p, keyfuncs.Global())
		for range 5 {
			r.send("GET /do")
		}
		r.is("one request was handled under "+p.String(), r.handled.Load() == 1)
	}
}

func noCacheMayKeepARefusal(r *rig) {
	r.presetHeaders = http.Header{"Cache-Control": {"public, max-age=60"}, "X-Accel-Expires": {"60"}}
	for _, options := range [][]nethttp.Option{nil, r.Teapot(0)} {
		r.limit(once, failing, options...)
		r.has(r.expect("GET /do", 200), "Cache-Control", "public, max-age=60")
		r.has(r.expect("GET /do", 429), "Cache-Control", "no-store", "X-Accel-Expires", "")
		r.has(r.expect("GET /do X-Fail:1", 500), "Cache-Control", "no-store")
		r.limit(core.NoAccess(), ip, options...)
		r.has(r.expect("GET /do", 403), "Cache-Control", "no-store")
	}
}

func ietfGivesTheTimeUntilMoreQuota(r *rig) {
	ietf := nethttp.WithHeaders(nethttp.IETF)
	r.serve(r.guard([]nethttp.Rule{{Name: "b", Policy: core.TokenBucket(100, time.Hour), Key: ip, Cost: headerNumber("X-Cost")}}, ietf))
	r.has(r.expect("GET /do X-Cost:0", 200), "RateLimit", `"b";r=100`)
	r.has(r.expect("GET /do X-Cost:99", 200), "RateLimit", `"b";r=1;t=36`)
	r.has(r.expect("GET /do X-Cost:1", 200), "RateLimit", `"b";r=0;t=36`)

	r.limit(core.SlidingWindow(5, time.Minute), ip, ietf)
	r.expect("GET /do", 200)
	r.advance(20 * time.Second)
	r.has(r.expect("GET /do", 200), "RateLimit", `"only";r=3;t=40`)

	second, minute := core.SlidingWindow(1, time.Second), core.SlidingWindow(1, time.Minute)
	guard := func(p core.Policy) *nethttp.Guard { return r.guard(one(p, ip), ietf) }
	for _, guards := range [][]*nethttp.Guard{{guard(second), guard(minute)}, {guard(minute), guard(second)}, {guard(core.All(second, minute))}} {
		r.serve(guards...)
		r.has(r.expect("GET /do", 200), "RateLimit", `"only";r=0;t=60`)
	}

	r.serve(guard(core.SlidingWindow(2, time.Minute)), guard(second))
	r.has(r.expect("GET /do", 200, 429), "RateLimit", `"only";r=0;t=60`, retry, "60")
}

func aRuleWithItsOwnHeadersStaysOutOfTheCommonOnes(r *rig) {
	rules := []nethttp.Rule{
		{Name: "requests", Policy: core.FixedWindow(50, time.Minute), Key: ip},
		{Name: "tokens", Policy: core.FixedWindow(100, time.Hour), Key: ip, Cost: headerNumber("X-Cost"), HeaderSuffix: "tokens"},
	}
	describe := func(w http.ResponseWriter, each map[string]core.Decision) {
		_, _ = fmt.Fprint(w, each["requests"].Used, each["tokens"].Used, each["tokens"].Allowed)
	}
	r.handle(func(w http.ResponseWriter, req *http.Request) { describe(w, nethttp.DecisionsFrom(req.Context())) })
	r.serve(r.guard(rules, nethttp.WithDecision(), nethttp.OnRefused(func(w http.ResponseWriter, _ *http.Request, refusal nethttp.Refusal) {
		describe(w, refusal.Decisions)
	})))
	got := r.expect("GET /do X-Cost:90", 200)
	r.has(got, limit, "50", remaining, "49", limit+"-Tokens", "100", remaining+"-Tokens", "10", reset+"-Tokens", "1800003601")
	r.is("the handler has each decision", got.body == "1 90 true")
	got = r.expect("GET /do X-Cost:20", 429, 429)
	r.has(got, remaining, "49", remaining+"-Tokens", "10", retry, "3600")
	r.is("so has OnRefused", got.body == "1 90 false")
	r.has(r.expect("GET /do X-Cost:101", 429), limit, "", remaining+"-Tokens", "10")
}

type otherFramework struct{ adapter.Framework }

func aResponseForAnotherFrameworkIsNotUsed(r *rig) {
	foreign := adapter.OnRefused(func(otherFramework, nethttp.Refusal) error { return errSecret })
	r.limit(once, ip, foreign)
	r.is("the default body is sent", strings.Contains(r.expect("GET /do", 200, 429).body, "Too Many Requests"))
	r.is("the log says why", strings.Contains(r.log.String(), "another framework"))

	r.limit(once, ip, append(r.Teapot(418), foreign)...)
	r.expect("GET /do", 200, 418)
}
