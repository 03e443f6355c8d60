package outbound_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

func TestRequestsWaitInOrderWhateverTheQueue(t *testing.T) {
	for _, policy := range []core.Policy{
		core.LeakyBucket(1, time.Minute),
		core.LeakyBucket(1, time.Minute).Queue(2).MaxWait(0),
		core.TokenBucket(1, time.Minute).MaxWait(time.Second),
		core.FixedWindow(1, time.Minute).MaxWait(time.Second),
		core.SlidingWindow(1, time.Minute),
		core.SlidingLog(1, time.Minute),
		core.All(core.LeakyBucket(10, time.Second), core.SlidingLog(1, time.Minute), core.Concurrency(1)),
		core.All(core.TokenBucket(1, time.Minute), core.TokenBucket(5, time.Second)),
	} {
		t.Run(policy.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v, want := newVendor(), make([]time.Duration, 200)
				startInOrder(t, len(want), v.client(policy))()
				for i := range want {
					want[i] = time.Duration(i) * time.Minute
				}
				v.wantTimes(t, want...)
				v.wantOrder(t, len(want))
			})
		})
	}
}

func TestAWarmUpReachesTheFullRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVendor()
		startInOrder(t, 100, v.client(core.LeakyBucket(10, time.Second).WarmUp(2*time.Second)))()
		v.wantOrder(t, 100)
		if first, last := v.times[1]-v.times[0], v.times[99]-v.times[98]; first < 250*ms || last.Round(ms) != 100*ms {
			t.Errorf("the first gap is %v and the last is %v, want about 300ms and 100ms", first, last)
		}
	})
}

func TestRoundTripsToTheStoreCostNoRate(t *testing.T) {
	for _, policy := range []core.Policy{core.LeakyBucket(1000, time.Second), core.TokenBucket(1000, time.Second).Burst(1)} {
		synctest.Test(t, func(t *testing.T) {
			v, store := newVendor(), distantStore{core.NewMemory(), 20 * ms}
			startInOrder(t, 2000, v.client(policy, core.WithStore(store, "vendor")))()
			for i := 3; i < len(v.times); i++ { // the first two find the queue empty
				if gap := v.times[i] - v.times[i-1]; gap != ms {
					t.Fatalf("%v: request %d came %v after the one before it", policy, i, gap)
				}
			}
		})
	}
}

func TestAWorkerWithABacklogDoesNotHoldUpAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, policy, shared := newVendor(), core.LeakyBucket(10, time.Second), core.WithStore(core.NewMemory(), "vendor")
		wait := startInOrder(t, 500, v.client(policy, shared))
		mustGet(t, v.client(policy, shared), "http://vendor/other")
		if waited := time.Since(v.start); waited > 500*ms {
			t.Errorf("the other worker waited %v", waited)
		}
		if wait(); v.times[500] != 50*time.Second {
			t.Errorf("501 requests at 10 a second took %v", v.times[500])
		}
	})
}

func TestARequestThatGivesUpTakesNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVendor()
		client := v.client(core.All(core.LeakyBucket(10, time.Second), core.FixedWindow(4, time.Hour)))
		mustGet(t, client, "http://vendor/first")
		ctx, cancel := context.WithTimeout(t.Context(), 50*ms)
		defer cancel()
		var impatient sync.WaitGroup
		for range 20 {
			impatient.Go(func() {
				if _, err := get(ctx, client, "http://vendor/impatient"); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v, want the context's error", err)
				}
			})
		}
		synctest.Wait()
		startInOrder(t, 1, client)()
		impatient.Wait()
		startInOrder(t, 2, client)()
		v.wantTimes(t, 0, 100*ms, 200*ms, 300*ms)
	})
}

func TestTheClientsTimeoutEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVendor()
		client := v.client(core.LeakyBucket(1, time.Hour))
		client.Timeout = time.Second
		mustGet(t, client, "http://vendor/")
		if _, err := get(t.Context(), client, "http://vendor/"); !errors.Is(err, context.DeadlineExceeded) || time.Since(v.start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(v.start))
		}
	})
}

func TestEachRequestHasOneEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type seen struct {
			outcome core.Outcome
			waited  time.Duration
		}
		var events []seen
		client := newVendor().client(core.LeakyBucket(1, time.Second), core.WithObserver(func(e core.Event) {
			events = append(events, seen{e.Outcome, e.Waited})
		}))
		pause(t, client, "5")
		mustGet(t, client, "http://vendor/")
		ctx, cancel := context.WithTimeout(t.Context(), 300*ms)
		defer cancel()
		_, _ = get(ctx, client, "http://vendor/")
		if want := []seen{{core.Admitted, 0}, {core.Admitted, 5 * time.Second}, {core.Cancelled, 300 * ms}}; !slices.Equal(events, want) {
			t.Errorf("the events are %v, want %v", events, want)
		}
	})
}

func TestWorkersShareOnePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, shared := newVendor(), core.WithStore(core.NewMemory(), "vendor")
		workers := make([]*http.Client, 3)
		for i := range workers {
			workers[i] = v.client(core.LeakyBucket(2, time.Second), shared)
		}
		startInOrder(t, 6, workers...)()
		v.wantTimes(t, 0, 500*ms, 1000*ms, 1500*ms, 2000*ms, 2500*ms)
	})
}

func TestAnObserversPanicFreesThePermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var once sync.Once
		client := newVendor().client(core.Concurrency(1), core.WithObserver(func(core.Event) { once.Do(func() { panic(errBroken) }) }))
		func() {
			defer func() { _ = recover() }()
			_, _ = get(t.Context(), client, "http://vendor/")
		}()
		client.Timeout = time.Minute
		mustGet(t, client, "http://vendor/")
	})
}

func TestARequestCountsInTheWindowInWhichItIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(24*time.Hour - 500*ms) // fake time starts at midnight
		v := newVendor()
		startInOrder(t, 5, v.client(core.All(core.LeakyBucket(1, time.Second), core.Calendar(3, core.Day, time.UTC))))()
		v.wantTimes(t, 0, time.Second, 2*time.Second, 3*time.Second, 24*time.Hour+500*ms)
	})
}
