package rulefile_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// shedAtThreeTimesCapacity sends 3,000 requests in 5 s to a handler that can serve 1,000, and counts the 503s.
func shedAtThreeTimesCapacity(a *app) int64 {
	pool := make(chan struct{}, 4)
	ctx, cancel := context.WithCancel(a.t.Context())
	defer cancel()
	handler := a.guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case pool <- struct{}{}:
			time.Sleep(20 * time.Millisecond)
			<-pool
		case <-ctx.Done():
		}
	}))
	var shed atomic.Int64
	var requests sync.WaitGroup
	for range 3000 {
		requests.Go(func() {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			if w.Code == http.StatusServiceUnavailable {
				shed.Add(1)
			}
		})
		time.Sleep(time.Second / 600)
	}
	cancel()
	requests.Wait()
	return shed.Load()
}

func TestAnAdaptiveRuleShedsOnlyUnderOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := startApp(t, newFile(t, oneRule("key: ip", "limit: adaptive")))
		a.admits(20, "GET /")
		if shed := shedAtThreeTimesCapacity(a); shed < 1000 || shed > 2200 {
			t.Errorf("%d requests were shed, and the excess is 2000", shed)
		}
		time.Sleep(5 * time.Second)
		a.admits(20, "GET /")
	})
}
