package adaptertest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// overload sends about 1,000 requests a second through the guard, to a handler that can serve 200, until ctx ends.
func overload(ctx context.Context, guard *nethttp.Guard) {
	pool := make(chan struct{}, 2)
	app := guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case pool <- struct{}{}:
			time.Sleep(10 * time.Millisecond)
			<-pool
		case <-ctx.Done():
		}
	}))
	var requests sync.WaitGroup
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		for range 5 {
			requests.Go(func() { app.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)) })
		}
	}
	requests.Wait()
}

func aShedRequestGets503AndIsNotCharged(r *rig) {
	const quota = 1_000_000
	guard := r.guard([]nethttp.Rule{
		{Name: "quota", Key: keyfuncs.Global(), Policy: core.FixedWindow(quota, time.Hour), When: func(req *http.Request) bool {
			return req.Header.Get("X-User") != ""
		}},
		{Name: "overload", Key: keyfuncs.Global(), Policy: core.Adaptive()},
	})
	r.serve(guard)
	ctx, stop := context.WithTimeout(r.Context(), 30*time.Second)
	var load sync.WaitGroup
	load.Go(func() { overload(ctx, guard) })
	defer load.Wait()
	defer stop()

	var got reply
	served := -1
	for ; got.status != http.StatusServiceUnavailable && ctx.Err() == nil; served++ {
		time.Sleep(50 * time.Millisecond)
		got = r.send("GET /do X-User:ann")
	}
	r.is("a request is shed", got.status == http.StatusServiceUnavailable)
	r.has(got, retry, "1", limit, "", remaining, "", reset, "")
	r.is("it does not reach the handler", r.handled.Load() == int64(served))
	d, err := guard.Quota("quota").Peek(r.Context())
	r.is("it is not charged", err == nil && d.Used == served)
}
