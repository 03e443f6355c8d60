package outbound_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/outbound"
)

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct { // fake time starts at midnight on 1 January 2000
		status, retryAfter, date string
		want                     time.Duration
	}{
		{"429", "7", "", 7 * time.Second},
		{"503", " 7 ", "", 7 * time.Second},
		{"429", "1.5", "", 1500 * ms},
		{"429", "86400", "", time.Hour},
		{"429", "99999999999999999999999", "", time.Hour},
		{"429", "Sat, 01 Jan 2000 00:02:00 GMT", "", 2 * time.Minute},
		{"429", "Saturday, 01-Jan-00 00:02:00 GMT", "", 2 * time.Minute},
		{"429", "Sat, 01 Jan 2000 09:00:30 GMT", "Sat, 01 Jan 2000 09:00:00 GMT", 30 * time.Second},
		{"429", "Fri, 31 Dec 9999 00:00:00 GMT", "", time.Hour},
		{"429", "Fri, 31 Dec 1999 00:00:00 GMT", "", 0},
		{"429", "", "", 0},
		{"429", "0", "", 0},
		{"429", "-5", "", 0},
		{"429", "NaN", "", 0},
		{"429", "soon", "", 0},
		{"200", "7", "", 0},
		{"500", "7", "", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			v := newVendor()
			client := v.client(core.Unlimited())
			mustGet(t, client, "http://vendor/", "Want-Status", c.status, "Want-Retry-After", c.retryAfter, "Want-Date", c.date)
			if mustGet(t, client, "http://vendor/"); !slices.Equal(v.times, []time.Duration{0, c.want}) {
				t.Errorf("%+v: the requests arrived at %v", c, v.times)
			}
		})
	}
}

func TestAPauseStopsOneKeyInEveryWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, policy, store := newVendor(), core.TokenBucket(100, time.Second), core.NewMemory()
		pause(t, v.client(policy, core.WithStore(store, "vendor")), "30")
		other := v.client(policy, core.WithStore(store, "vendor"))
		mustGet(t, other, "http://another-host/")
		mustGet(t, v.client(policy, core.WithStore(store, "another name")), "http://vendor/")
		mustGet(t, other, "http://VENDOR:80/")
		v.wantTimes(t, 0, 0, 0, 30*time.Second)
	})
}

func TestWaitingRequestsSeeAPauseAndResumeInOrderAtThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The window has room for each request once, so a request that is held back must not be charged twice.
		policy := core.All(core.LeakyBucket(20, time.Second), core.FixedWindow(41, time.Hour))
		v, shared := newVendor(), core.WithStore(core.NewMemory(), "vendor")
		slow := roundTripFunc(func(r *http.Request) (*http.Response, error) {
			defer time.Sleep(120 * ms)
			return v.RoundTrip(r)
		})
		go pause(t, &http.Client{Transport: outbound.Transport(slow, policy, keyfuncs.Host(), shared)}, "10")
		synctest.Wait()
		startInOrder(t, 40, v.client(policy, shared))()

		want := []time.Duration{0, 50 * ms, 100 * ms}
		for i := range time.Duration(38) {
			want = append(want, 10120*ms+i*50*ms)
		}
		v.wantTimes(t, want...)
		v.wantOrder(t, 40)
	})
}

func TestAPauseLastsUntilTheLatestEnd(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			someTime := func() time.Duration { return time.Duration(1+random.IntN(1<<random.IntN(22))) * ms }
			pacer, err := core.NewPacer(core.Unlimited())
			harness.Must(t, err)
			var end time.Time
			for range 1 + random.IntN(30) {
				time.Sleep(someTime())
				length := someTime()
				if harness.Must(t, pacer.Pause(t.Context(), "key", length)); time.Now().Add(length).After(end) {
					end = time.Now().Add(length)
				}
			}
			if _, err := pacer.Acquire(t.Context(), "key"); err != nil || !time.Now().Equal(end) {
				t.Errorf("seed %d: got %v, %v after the end of the pause", seed, err, time.Since(end))
			}
		})
	}
}

// The lower bounds in this test hold on a busy machine too.
func TestWorkersShareAPaceAndAPauseOnRedis(t *testing.T) {
	server := redistest.Start(t)
	for _, policy := range []core.Policy{
		core.LeakyBucket(100, time.Second),
		core.All(core.TokenBucket(100, time.Second).Burst(1), core.Concurrency(2)),
		core.SlidingLog(1, 10*ms),
	} {
		v := newVendor()
		var workers [2]*http.Client
		shared := func() core.Option {
			return core.WithStore(redisstore.New(server.Client(), redisstore.WithTimeout(10*time.Second)), policy.String())
		}
		for i := range workers {
			workers[i] = v.client(policy, shared())
		}
		pause(t, workers[0], "0.5")
		pacer, err := core.NewPacer(policy, shared())
		harness.Must(t, err)
		harness.Must(t, pacer.Pause(t.Context(), "vendor", ms)) // it must not shorten the pause

		var requests sync.WaitGroup
		for i := range 20 {
			requests.Go(func() {
				if _, err := get(t.Context(), workers[i%2], "http://vendor/"); err != nil {
					t.Error(err)
				}
			})
		}
		requests.Wait()
		for i, at := range v.times[1:] {
			if earliest := v.times[0] + 499*ms + time.Duration(i)*10*ms; at < earliest {
				t.Errorf("%v: request %d arrived at %v, before %v", policy, i, at, earliest)
			}
		}
	}
}

func TestALongPauseIsStoredOnRedis(t *testing.T) {
	server := redistest.Start(t)
	store := redisstore.New(server.Client(), redisstore.WithTimeout(10*time.Second))
	pause(t, newVendor().client(core.Unlimited(), core.WithStore(store, "vendor")), "86400")
	keys := server.Admin.Keys(t.Context(), "ratelimit:v1:vendor:default:{*}:pause").Val()
	if len(keys) != 1 {
		t.Fatalf("the keys are %q", server.Admin.Keys(t.Context(), "*").Val())
	}
	if life := server.Admin.TTL(t.Context(), keys[0]).Val(); life.Round(5*time.Minute) != time.Hour {
		t.Errorf("the pause is kept for %v", life)
	}
}

func TestAWaitingRequestIsCountedOnceOnRedis(t *testing.T) {
	quota := core.SlidingLog(100, time.Hour)
	shared := core.WithStore(redisstore.New(redistest.Start(t).Client(), redisstore.WithTimeout(10*time.Second)), "vendor")
	client := newVendor().client(core.All(core.LeakyBucket(50, time.Second), quota), shared)
	for range 10 {
		mustGet(t, client, "http://vendor/")
	}
	limiter, err := core.New(quota, shared)
	harness.Must(t, err)
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * ms) { // the last charge may still be moving
		d, err := limiter.Peek(t.Context(), "vendor")
		if harness.Must(t, err); d.Used == 10 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("10 requests were counted as %d", d.Used)
		}
	}
}
