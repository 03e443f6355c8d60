package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/_examples/internal/web"
	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

const gap = 50 * time.Millisecond

// shop returns the app, with room for 21 checkouts, and the times at which its checkout ran.
func shop(t *testing.T) (http.Handler, func() []time.Duration) {
	var mu sync.Mutex
	var orders []time.Duration
	opened := time.Now()
	app, err := newApp(keyfuncs.IP(keyfuncs.TrustProxies("127.0.0.1")), core.LeakyBucket(20, time.Second).Queue(20),
		func(http.ResponseWriter, *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			orders = append(orders, time.Since(opened))
		})
	if err != nil {
		t.Fatal(err)
	}
	return app, func() []time.Duration { return slices.Sorted(slices.Values(orders)) }
}

// rush sends a bot's 200 checkouts and one from each of 20 buyers, all at once.
func rush(t *testing.T, checkout func(address string) int) {
	var crowd sync.WaitGroup
	for i := range 220 {
		crowd.Go(func() {
			if i%11 != 0 {
				checkout("198.51.100.7")
			} else if status := checkout(fmt.Sprintf("203.0.113.%d", i)); status != http.StatusOK {
				t.Errorf("a buyer got %d", status)
			}
		})
	}
	crowd.Wait()
}

func TestABotTakesNoCapacityFromBuyers(t *testing.T) {
	app, orders := shop(t)
	site := web.Start(t, app)
	rush(t, func(address string) int { return site.Send("POST", "/checkout", "", "X-Forwarded-For", address).Status })
	for i, at := range orders() {
		if at < time.Duration(i)*gap {
			t.Errorf("order %d ran at %v, ahead of the pace", i+1, at)
		}
	}
}

// On fake time, where no timer is late, the spacing is exact.
func TestCheckoutSeesExactlyThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, orders := shop(t)
		rush(t, func(address string) int {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/checkout", nil)
			r.RemoteAddr = address + ":1"
			app.ServeHTTP(w, r)
			return w.Code
		})
		var want []time.Duration
		for i := range 21 {
			want = append(want, time.Duration(i)*gap)
		}
		if got := orders(); !slices.Equal(got, want) {
			t.Errorf("orders ran at %v", got)
		}
	})
}
