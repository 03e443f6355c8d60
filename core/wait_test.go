package core_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
)

const ms = time.Millisecond

// waitTogether starts n waiters in order, and returns when each admitted one was released.
func waitTogether(ctx context.Context, t *testing.T, lim *core.Limiter, n int) (released []time.Duration) {
	t.Helper()
	start := time.Now()
	var mu sync.Mutex
	var waiters sync.WaitGroup
	for range n {
		waiters.Go(func() {
			d, err := lim.Wait(ctx, "k")
			mu.Lock()
			defer mu.Unlock()
			if err == nil && d.Allowed {
				released = append(released, time.Since(start))
			} else if !errors.Is(err, core.ErrLimited) || d.Allowed || d.RetryAfter <= 0 {
				t.Errorf("got %+v, %v", d, err)
			}
		})
		synctest.Wait()
	}
	waiters.Wait()
	return released
}

func TestWaitersAreReleasedOnTime(t *testing.T) {
	for _, c := range []struct {
		policy   core.Policy
		deadline time.Duration
		waiters  int
		want     []time.Duration
	}{
		{core.LeakyBucket(10, time.Second), 0, 5, []time.Duration{0, 100, 200, 300, 400}},
		{core.LeakyBucket(10, time.Second).MaxWait(200 * ms), 0, 5, []time.Duration{0, 100, 200}},
		{core.LeakyBucket(10, time.Second), 250 * ms, 5, []time.Duration{0, 100, 200}},
		{core.TokenBucket(5, time.Second).Burst(2).Queue(2), 0, 6, []time.Duration{0, 0, 200, 400}},
		{core.FixedWindow(2, time.Second), 0, 5, []time.Duration{0, 0, 1000, 1000, 2000}},
		{core.FixedWindow(2, time.Second), 1500 * ms, 5, []time.Duration{0, 0, 1000, 1000}},
		{core.SlidingLog(2, time.Second).MaxWait(time.Second), 0, 5, []time.Duration{0, 0, 1000, 1000}},
		{core.SlidingLog(2, time.Second).MaxWait(0), 0, 5, []time.Duration{0, 0}},
		{core.TokenBucket(1, time.Second).Ban(time.Hour), 0, 3, []time.Duration{0, 1000, 2000}},
		{core.All(core.LeakyBucket(10, time.Second), core.FixedWindow(3, time.Second)), 0, 5, []time.Duration{0, 100, 200}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			if c.deadline > 0 {
				var cancel func()
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
				defer cancel()
			}
			start := time.Now()
			got := waitTogether(ctx, t, limiter(t, c.policy), c.waiters)
			for i := range c.want {
				c.want[i] *= ms
			}
			if !slices.Equal(got, c.want) || time.Since(start) != slices.Max(c.want) {
				t.Errorf("%v: released at %v and done at %v, want %v", c.policy, got, time.Since(start), c.want)
			}
		})
	}
}

func TestACancelledWaiterIsNotCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := limiter(t, core.All(core.LeakyBucket(10, 10*time.Second), core.FixedWindow(2, time.Hour)))
		send(t, lim, "k", 1, 1)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(300*ms, cancel)
		for range 2 { // cancelled while waiting, then before
			if d, err := lim.Wait(ctx, "k0"); d.Allowed || !errors.Is(err, context.Canceled) {
				t.Fatalf("got %+v, %v", d, err)
			}
		}
		start := time.Now()
		if d, err := lim.Wait(t.Context(), "k0"); err != nil || time.Since(start) != 700*ms || !d.HitQuota() {
			t.Errorf("got %+v, %v after %v", d, err, time.Since(start))
		}
	})
}

func TestAllowCountsACallerWhoseContextHasEnded(t *testing.T) {
	lim := limiter(t, core.FixedWindow(1, time.Hour))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, want := range []bool{true, false} {
		if d, err := lim.Allow(ctx, "k"); err != nil || d.Allowed != want {
			t.Errorf("got %+v, %v", d, err)
		}
	}
}

func TestAFreedPermitWakesAWaiterAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := core.WithStore(core.NewMemory(), "x")
		start := time.Now()
		var workers sync.WaitGroup
		for range 10 {
			lim := limiter(t, core.Concurrency(2), shared)
			workers.Go(func() {
				release, _, err := lim.Acquire(t.Context(), "k")
				defer release()
				if err != nil {
					t.Error(err)
				}
				time.Sleep(7 * ms)
				release()
			})
		}
		workers.Wait()
		if took := time.Since(start); took != 35*ms {
			t.Errorf("ten jobs of 7 ms, two at a time, took %v", took)
		}
	})
}

func TestAWaiterHeldByAnotherRuleYieldsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group, _ := core.NewGroup([]string{"permits", "rate"})
		permit := core.Claim{Policy: core.Concurrency(1).MaxWait(time.Minute), Cost: 1}
		rate := core.Claim{Rule: 1, Policy: core.FixedWindow(1, time.Second).MaxWait(time.Minute), Cost: 1}
		admit := func(claims ...core.Claim) *core.Ticket {
			v, _ := group.Admit(t.Context(), claims...)
			return v.Ticket
		}
		start, holder := time.Now(), admit(permit)
		var first sync.WaitGroup
		first.Go(func() { _ = admit(permit, rate).Close(t.Context()) })
		synctest.Wait()
		admit(rate)
		time.AfterFunc(7*ms, func() { _ = holder.Close(t.Context()) })
		if _ = admit(permit).Close(t.Context()); time.Since(start) != 7*ms {
			t.Errorf("the second waiter got the permit after %v", time.Since(start))
		}
		first.Wait()
	})
}

func TestADryRunsFailureStopsNobody(t *testing.T) {
	group, _ := core.NewGroup([]string{"plan", "dry"}, core.WithStore(harness.BrokenStore(nil, errors.New("broken")), "x"))
	once := core.FixedWindow(1, time.Hour)
	for _, plan := range []core.Policy{core.Unlimited(), once} {
		v, err := group.Admit(t.Context(), core.Claim{Policy: plan, Cost: 1}, core.Claim{Rule: 1, Policy: once, Cost: 1, DryRun: true})
		if limited := plan.String() != "unlimited"; v.Allowed == limited || errors.Is(err, core.ErrUnavailable) != limited {
			t.Errorf("%v: got %+v, %v", plan, v, err)
		}
	}
}

func TestAWaitForAPermitEndsAtMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := limiter(t, core.Concurrency(1).MaxWait(250*ms))
		release, _, _ := lim.Acquire(t.Context(), "k")
		defer release()
		start := time.Now()
		if _, d, err := lim.Acquire(t.Context(), "k"); !errors.Is(err, core.ErrLimited) || time.Since(start) != 250*ms {
			t.Errorf("got %+v, %v after %v", d, err, time.Since(start))
		}
	})
}

func TestOnlyAcquireTakesAPermit(t *testing.T) {
	lim := limiter(t, core.All(core.Concurrency(1), core.TokenBucket(1, time.Second)))
	for _, take := range []func(context.Context, string) (core.Decision, error){lim.Allow, lim.Wait} {
		if d, err := take(t.Context(), "k"); d.Allowed || err == nil {
			t.Errorf("got %+v, %v", d, err)
		}
	}
}

func TestACostIsTooHighOnlyIfItCouldNeverPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, start := limiter(t, core.LeakyBucket(10, time.Second)), time.Now()
		_, allowErr := lim.AllowN(t.Context(), "k", 5)
		_, waitErr := lim.WaitN(t.Context(), "k", 11)
		if !errors.Is(allowErr, core.ErrCostTooHigh) || !errors.Is(waitErr, core.ErrCostTooHigh) {
			t.Errorf("got %v and %v", allowErr, waitErr)
		}
		if d, err := lim.WaitN(t.Context(), "k", 5); err != nil || time.Since(start) != 400*ms || d.ResetAfter != 100*ms {
			t.Errorf("got %+v, %v after %v", d, err, time.Since(start))
		}
	})
}

func TestTheObserverSeesEachOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []core.Event
		group, err := core.NewGroup([]string{"a", "b"}, core.WithObserver(func(e core.Event) {
			got = append(got, core.Event{Rule: e.Rule, Outcome: e.Outcome, DryRun: e.DryRun, Waited: e.Waited})
		}))
		if err != nil {
			t.Fatal(err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		expect := func(ctx context.Context, claims []core.Claim, want ...core.Event) {
			t.Helper()
			got = nil
			if _, _ = group.Admit(ctx, claims...); !slices.Equal(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		on := func(p core.Policy, cost int) core.Claim { return core.Claim{Policy: p, Cost: cost} }
		ctx, leaky, banning := t.Context(), on(core.LeakyBucket(10, time.Second), 1), on(core.FixedWindow(1, time.Hour).Ban(time.Hour), 1)
		dry := core.Claim{Rule: 1, Policy: core.LeakyBucket(1, time.Hour), Cost: 1, DryRun: true}

		expect(ctx, []core.Claim{leaky, dry}, core.Event{Rule: "a", Outcome: core.Admitted}, core.Event{Rule: "b", Outcome: core.Admitted, DryRun: true})
		expect(ctx, []core.Claim{leaky, dry}, core.Event{Rule: "a", Outcome: core.Admitted, Waited: 100 * ms}, core.Event{Rule: "b", Outcome: core.Refused, DryRun: true})
		expect(ended, []core.Claim{leaky}, core.Event{Rule: "a", Outcome: core.Cancelled})
		expect(ctx, []core.Claim{banning}, core.Event{Rule: "a", Outcome: core.Admitted})
		expect(ctx, []core.Claim{banning, {Rule: 1, Policy: core.Unlimited()}}, core.Event{Rule: "a", Outcome: core.Banned})
		dry.Policy = core.FixedWindow(1, time.Second).MaxWait(time.Minute)
		expect(ctx, []core.Claim{dry}, core.Event{Rule: "b", Outcome: core.Admitted, DryRun: true})
		expect(ctx, []core.Claim{dry}, core.Event{Rule: "b", Outcome: core.Admitted, DryRun: true, Waited: time.Second})
		expect(ctx, []core.Claim{on(core.NoAccess(), 0)}, core.Event{Rule: "a", Outcome: core.Denied})
		expect(ctx, []core.Claim{on(banning.Policy, 2)}, core.Event{Rule: "a", Outcome: core.Refused})
		expect(ctx, []core.Claim{on(core.Policy{}, 1)}, core.Event{Rule: "a", Outcome: core.Failed})
	})
}
