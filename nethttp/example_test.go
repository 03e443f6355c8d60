package nethttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func get(handler http.Handler, path string) {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	fmt.Println(w.Code, "remaining:", w.Header().Get("X-RateLimit-Remaining"))
}

func ExampleLimit() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(http.ResponseWriter, *http.Request) {})
	handler := nethttp.Limit(core.SlidingWindow(2, time.Minute), keyfuncs.IP())(mux)

	for range 3 {
		get(handler, "/")
	}
	// Output:
	// 200 remaining: 1
	// 200 remaining: 0
	// 429 remaining: 0
}

func ExampleNew() {
	guard, err := nethttp.New([]nethttp.Rule{
		{Name: "ip", Policy: core.SlidingWindow(100, time.Minute), Key: keyfuncs.IP()},
		{Name: "exports", Policy: core.FixedWindow(1, time.Hour), Key: keyfuncs.Global(), When: nethttp.Paths("/export")},
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	get(handler, "/export")
	get(handler, "/export")
	get(handler, "/") // the refusal cost nothing
	// Output:
	// 200 remaining: 0
	// 429 remaining: 0
	// 200 remaining: 98
}

func ExampleSetCost() {
	guard, _ := nethttp.New([]nethttp.Rule{
		{Name: "rows", Policy: core.FixedWindow(1000, time.Hour), Key: keyfuncs.IP(), Cost: func(*http.Request) int { return 100 }},
	})
	handler := guard.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_ = nethttp.SetCost(r.Context(), "rows", 7)
	}))

	get(handler, "/")
	get(handler, "/")
	// Output:
	// 200 remaining: 900
	// 200 remaining: 893
}

func ExampleGuard_Quota() {
	guard := nethttp.Single(core.FixedWindow(1, time.Hour), keyfuncs.IP())
	handler := guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	get(handler, "/")
	_ = guard.Quota(core.DefaultRule, "192.0.2.1").Reset(context.Background())
	get(handler, "/")
	// Output:
	// 200 remaining: 0
	// 200 remaining: 0
}
