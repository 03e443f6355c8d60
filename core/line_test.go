package core_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
)

// countingStore counts its calls, and takes some time over each, as a store across a network does.
type countingStore struct {
	core.Store
	latency time.Duration
	calls   atomic.Int64
}

func (s *countingStore) Apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	s.calls.Add(1)
	time.Sleep(s.latency)
	return s.Store.Apply(ctx, op, checks)
}

// acquireAll has n callers hold a permit for the given time, and returns how long all of them took.
func acquireAll(t *testing.T, lim *core.Limiter, n int, work time.Duration) time.Duration {
	start := time.Now()
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() {
			release, _, err := lim.Acquire(t.Context(), "k")
			defer release()
			if err != nil {
				t.Error(err)
			}
			time.Sleep(work)
		})
	}
	callers.Wait()
	return time.Since(start)
}

func TestManyWaitersCostAFewCallsEachAndKeepTheRate(t *testing.T) {
	const callers = 5000
	for _, c := range []struct {
		policy     core.Policy
		work, want time.Duration
	}{
		{core.TokenBucket(100, time.Second), 0, 49 * time.Second},
		{core.FixedWindow(100, time.Second), 0, 49 * time.Second},
		{core.Concurrency(4), 40 * ms, 50 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := &countingStore{Store: core.NewMemory()}
			took := acquireAll(t, limiter(t, c.policy, core.WithStore(store, "x")), callers, c.work)
			if took != c.want || store.calls.Load() > 8*callers {
				t.Errorf("%v: took %v and %d calls, want %v", c.policy, took, store.calls.Load(), c.want)
			}
		})
	}
}

func TestALineAdmitsMoreThanOneForEachRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: core.NewMemory(), latency: ms}
		lim := limiter(t, core.TokenBucket(10_000, time.Second).Burst(1000), core.WithStore(store, "x"))
		if took := acquireAll(t, lim, 6000, 0); took > 550*ms {
			t.Errorf("5,000 waiters at 10,000 a second took %v", took)
		}
	})
}

func TestWaitersPassInOrderOfArrival(t *testing.T) {
	for _, p := range []core.Policy{core.TokenBucket(1, time.Second), core.SlidingLog(1, time.Second), core.Concurrency(1)} {
		synctest.Test(t, func(t *testing.T) {
			lim, passed := limiter(t, p), make(chan int, 60)
			var callers sync.WaitGroup
			for i := range 20 {
				callers.Go(func() {
					for round := range 3 { // a caller who comes back at once goes to the end
						release, _, _ := lim.Acquire(t.Context(), "k")
						passed <- round*20 + i
						time.Sleep(ms)
						release()
					}
				})
				synctest.Wait()
			}
			callers.Wait()
			for want := range cap(passed) {
				if got := <-passed; got != want {
					t.Fatalf("%v: arrival %d passed in place %d", p, got, want)
				}
			}
		})
	}
}

func TestAFinalRefusalDoesNotWaitInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group, _ := core.NewGroup([]string{"permits", "rate"})
		permit := core.Claim{Policy: core.Concurrency(1).MaxWait(time.Minute)}
		rate := core.Claim{Rule: 1, Policy: core.FixedWindow(1, time.Hour)}
		_, _ = group.Admit(t.Context(), permit, rate)
		go func() { _, _ = group.Admit(t.Context(), permit) }()
		synctest.Wait()

		start := time.Now()
		if v, err := group.Admit(t.Context(), permit, rate); v.Allowed || v.Rule != 1 || err != nil || time.Since(start) != 0 {
			t.Errorf("got %+v, %v after %v", v, err, time.Since(start))
		}
	})
}

func TestResetWakesAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, start := limiter(t, core.FixedWindow(1, time.Hour)), time.Now()
		time.AfterFunc(7*ms, func() { _ = lim.Reset(t.Context(), "k") })
		if acquireAll(t, lim, 2, 0); time.Since(start) != 7*ms {
			t.Errorf("the waiter passed after %v", time.Since(start))
		}
	})
}

// queueUp starts waiters in order, and returns a function for each that makes it hang up.
func queueUp(t *testing.T, lim *core.Limiter, costs ...int) (hangUps []func()) {
	for _, cost := range costs {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = lim.WaitN(ctx, "k", cost) }()
		synctest.Wait()
		hangUps = append(hangUps, func() { cancel(); synctest.Wait() })
	}
	return hangUps
}

var longQueue = core.LeakyBucket(1, time.Second).Queue(1000).MaxWait(time.Hour)

func TestAbandonedTurnsGoBackToTheStore(t *testing.T) {
	for _, costs := range [][]int{{1}, {1, 3, 2}} {
		synctest.Test(t, func(t *testing.T) {
			lim := limiter(t, longQueue)
			_, _ = lim.Wait(t.Context(), "k")
			for _, hangUp := range queueUp(t, lim, slices.Repeat(costs, 300/len(costs))...) {
				hangUp()
			}
			if d, _ := lim.Peek(t.Context(), "k"); d.RetryAfter != time.Second {
				t.Errorf("costs %v: the next turn is %v away", costs, d.RetryAfter)
			}
		})
	}
}

func TestTurnsThatTheStoreCannotTakeBackAreUsedInTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, full := core.NewMemory(), longQueue.Queue(4)
		replica := func() *core.Limiter { return limiter(t, full, core.WithStore(&countingStore{Store: shared}, "x")) }
		here, elsewhere := replica(), replica()
		hangUps := queueUp(t, here, 1, 1, 1, 1)
		queueUp(t, elsewhere, 1)
		for _, hangUp := range hangUps {
			hangUp()
		}
		if got := waitTogether(t.Context(), t, here, 4); !slices.Equal(got, []time.Duration{time.Second, 2 * time.Second, 3 * time.Second}) {
			t.Errorf("released at %v", got)
		}
	})
}

func TestNoTwoRequestsShareATurn(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			random, shared := rand.New(rand.NewPCG(seed, 0)), core.NewMemory()
			var replicas []*core.Limiter
			for range 1 + seed%2 {
				replicas = append(replicas, limiter(t, longQueue.Queue(20), core.WithStore(&countingStore{Store: shared}, "x")))
			}
			var mu sync.Mutex
			var released []time.Time
			var callers sync.WaitGroup
			for range 200 {
				lim := replicas[random.IntN(len(replicas))]
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Duration(random.IntN(15_000))*ms, cancel)
				callers.Go(func() {
					_, err := lim.Wait(ctx, "k")
					mu.Lock()
					defer mu.Unlock()
					if err == nil {
						released = append(released, time.Now())
					} else if !errors.Is(err, context.Canceled) && !errors.Is(err, core.ErrLimited) {
						t.Error(err)
					}
				})
				time.Sleep(time.Duration(random.IntN(900)) * ms)
			}
			callers.Wait()
			for i := 1; i < len(released); i++ {
				if gap := released[i].Sub(released[i-1]); gap < time.Second {
					t.Fatalf("seed %d: two requests passed %v apart", seed, gap)
				}
			}
			if len(released) < 70 {
				t.Errorf("seed %d: only %d passed in about 90 s", seed, len(released))
			}
		})
	}
}

func TestACostlyHeadThatHangsUpReleasesNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := limiter(t, longQueue)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(8900*ms, cancel)
		go func() { _, _ = lim.WaitN(ctx, "k", 10) }()
		synctest.Wait()
		got := waitTogether(t.Context(), t, lim, 3)
		if !slices.Equal(got, []time.Duration{9 * time.Second, 10 * time.Second, 11 * time.Second}) {
			t.Errorf("released at %v", got)
		}
	})
}

func TestHangUpsDoNotSpeedUpAWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := limiter(t, longQueue.WarmUp(5*time.Second))
		for _, hangUp := range queueUp(t, lim, 1, 1, 1, 1, 1, 1, 1)[3:] {
			hangUp()
		}
		got := waitTogether(t.Context(), t, lim, 6)
		for i := 1; i < 6; i++ {
			if got[i]-got[i-1] < time.Second {
				t.Fatalf("released at %v", got)
			}
		}
	})
}

func TestAHigherLimitDoesNotWaitBehindALowerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := core.WithStore(core.NewMemory(), "x")
		queueUp(t, limiter(t, core.FixedWindow(1, time.Hour), shared), 1, 1)
		if took := acquireAll(t, limiter(t, core.FixedWindow(100, time.Hour), shared), 1, 0); took != 0 {
			t.Errorf("it waited %v", took)
		}
	})
}
