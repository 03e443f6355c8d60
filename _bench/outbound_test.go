package bench

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/outbound"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var okResponse = &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}

var instantAPI = roundTripFunc(func(*http.Request) (*http.Response, error) { return okResponse, nil })

// rateTransport is the RoundTripper that apps write on x/time/rate.
func rateTransport(limiterOf func(host string) *rate.Limiter) http.RoundTripper {
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if err := limiterOf(r.URL.Hostname()).Wait(r.Context()); err != nil {
			return nil, err
		}
		return instantAPI(r)
	})
}

func sending(transport http.RoundTripper) worker {
	r := must(http.NewRequest(http.MethodGet, "https://api.example.com/orders", nil))
	return func(int) bool {
		response, err := transport.RoundTrip(r)
		return err == nil && response.Body.Close() == nil
	}
}

func BenchmarkOutbound(b *testing.B) {
	comparison("Outgoing calls that need not wait, by host (ns)")
	through := func(name string, transport http.RoundTripper) contender {
		return contender{name, func(*testing.B) (func() worker, func()) { return func() worker { return sending(transport) }, nothing }}
	}
	const row = "In memory"
	compare(row, load{size: 1, callers: 1}.race(b, row,
		through("x/time/rate", rateTransport(newRateLimiters(plenty).of)),
		through(ours+"token bucket", outbound.Transport(instantAPI, core.TokenBucket(plenty, window), keyfuncs.Host()))), nanoseconds)

	table("The rate that 256 waiting callers reach, as a share of the limit", "Limit", "x/time/rate", "Ours in memory", "Ours, two workers on Redis")
	server := redistest.Start(b)
	for _, perSecond := range []int{100, 1000, 10_000} {
		policy, limiter := core.LeakyBucket(perSecond, time.Second), rate.NewLimiter(rate.Limit(perSecond), 1)
		onRedis := func() http.RoundTripper {
			return outbound.Transport(instantAPI, policy, keyfuncs.Host(), core.WithStore(redisstore.New(server.Client()), fmt.Sprint(perSecond)))
		}
		printRow(fmt.Sprintf("%d a second", perSecond),
			shareReached(perSecond, rateTransport(func(string) *rate.Limiter { return limiter })),
			shareReached(perSecond, outbound.Transport(instantAPI, policy, keyfuncs.Host())),
			shareReached(perSecond, onRedis(), onRedis()))
	}
}

// shareReached sends as many requests as the limit allows in two seconds, and one more to start the time.
func shareReached(perSecond int, workers ...http.RoundTripper) string {
	var left atomic.Int64
	var callers sync.WaitGroup
	left.Store(int64(2*perSecond + 1))
	start := time.Now()
	for i := range 256 {
		callers.Go(func() {
			for send := sending(workers[i%len(workers)]); left.Add(-1) >= 0; {
				if !send(0) {
					panic("a request failed")
				}
			}
		})
	}
	callers.Wait()
	return fmt.Sprintf("%.1f%%", 200/time.Since(start).Seconds())
}
