package storetest

import (
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

func unusedKeyTakesN(r *rig) {
	for _, n := range []int{1, 3, 7, 100} {
		for _, p := range append(counting(n, time.Second), core.Calendar(n, core.Month, time.UTC), core.TokenBucket(n, time.Second/3)) {
			s := r.subject(p)
			for i := range n {
				d := s.allow(1)
				s.is("admitted, with the right Limit, Remaining and Used", d.Allowed && d.Limit == n && d.Remaining == n-1-i && d.Used == i+1)
			}
			d := s.allow(1)
			s.is("the next is refused", !d.Allowed && d.Remaining == 0 && !d.HitQuota())
			r.advance(d.ResetAfter - tick)
			s.is("not full just before ResetAfter", s.peek().Remaining < n)
			r.advance(tick)
			s.count("admitted at ResetAfter", s.burst(n+1), n)
		}
	}
}

func parallelCallersGetN(r *rig) {
	for _, p := range counting(100, time.Hour) {
		s := r.subject(p)
		var admitted, overall atomic.Int64
		var callers sync.WaitGroup
		for i := range 16 {
			// Opposite orders, which a careless store would deadlock on.
			claims := []core.Claim{{Rule: 1, Policy: p, Key: "a", Cost: 1}, {Rule: 2, Policy: p, Key: "a", Cost: 1}}
			claims[0], claims[i%2] = claims[i%2], claims[0]
			callers.Go(func() {
				for range 20 {
					if d, _ := s.lim.Allow(r.Context(), key); d.Allowed {
						admitted.Add(1)
					}
					if v, _ := s.group.Admit(r.Context(), claims...); v.Allowed {
						overall.Add(1)
					}
				}
			})
		}
		callers.Wait()
		s.count("admitted", int(admitted.Load()), 100)
		s.count("admitted under two rules", int(overall.Load()), 100)
	}
}

func ratesDoNotDrift(r *rig) {
	for _, c := range []struct {
		n    int
		per  time.Duration
		step time.Duration
	}{
		{3, time.Second, 333_331 * tick},
		{300_000_000, time.Second, 7 * tick},
		{999_999_937, time.Second, 997 * tick},
		{1000, time.Millisecond + 999, 101 * tick},
	} {
		s := r.subject(core.TokenBucket(c.n, c.per))
		s.allow(c.n)
		admitted, steps := 0, 300
		for range steps {
			r.advance(c.step)
			if left := s.peek().Remaining; s.allow(left).Allowed {
				admitted += left
			}
		}
		s.count("admitted", admitted, int(float64(c.n)*float64(steps)*float64(c.step)/float64(c.per)))
	}
}

func settingTheClockBackGivesNothing(r *rig) {
	for _, p := range append(counting(10, time.Minute), core.TokenBucket(10, time.Minute).Burst(10).Queue(5)) {
		s, start := r.subject(p), r.time()
		admitted := s.burst(5)
		for _, offset := range []time.Duration{-time.Second, 0, -time.Hour, 0, -tick, 0} {
			r.set(start.Add(offset))
			admitted += s.burst(10)
		}
		s.count("admitted", admitted, 10)
	}
}

func refusalsCostNothing(r *rig) {
	for _, p := range counting(10, 24*time.Hour) {
		s := r.subject(p)
		daily := core.Claim{Policy: p, Key: key, Cost: 1}
		tight := core.Claim{Rule: 1, Policy: core.FixedWindow(1, time.Second), Key: "another", Cost: 1}
		s.is("admitted", s.admit(daily, tight).Allowed)
		for range 3 {
			for _, v := range []core.Verdict{s.admit(daily, tight), s.admit(tight, daily)} {
				s.is("refused by the tight rule", !v.Allowed && v.Rule == 1 && v.Limit == 1 && v.RetryAfter == time.Second)
			}
		}
		s.is("too much is refused, and what is left is told", s.allow(10).Remaining == 9)
		s.count("admitted afterwards", s.burst(10), 9)
		s.count("the rule with the longest wait", s.admit(tight, daily).Rule, 0)
	}
}

func peekChargesNothing(r *rig) {
	for _, p := range counting(3, time.Minute) {
		s, held := r.subject(p.Ban(time.Hour)), r.store.Stats().Keys
		d := s.peek()
		s.is("a new key has a full quota", d.Allowed && d.Remaining == 3 && d.ResetAfter == 0)
		s.is("nothing is created", r.store.Stats().Keys <= held)
		s.count("admitted", s.burst(3), 3)
		d = s.peek()
		s.is("a used key would be refused, but not banned", !d.Allowed && !d.Banned && d.Remaining == 0 && d.RetryAfter > 0)
		r.advance(time.Minute)
		s.count("admitted later", s.burst(3), 3)
	}
}

func costsAreChecked(r *rig) {
	for _, p := range counting(10, time.Minute) {
		s := r.subject(p)
		for cost, want := range map[int]error{100: core.ErrCostTooHigh, math.MaxInt: core.ErrCostTooHigh, -1: core.ErrNegativeCost} {
			d, err := s.lim.AllowN(r.Context(), key, cost)
			s.is("a bad cost has its own error", errors.Is(err, want) && !d.Allowed && d.RetryAfter == 0)
		}
		s.count("Remaining after a cost of 0", s.allow(0).Remaining, 10)
		s.is("the whole quota passes at once", s.allow(10).HitQuota())
		d := s.allow(0)
		s.is("a cost of 0 passes a used quota", d.Allowed && !d.HitQuota())
	}
}

func largestPoliciesWork(r *rig) {
	const n, year = min(1e12-1, math.MaxInt), 366 * 24 * time.Hour
	for _, p := range []core.Policy{core.FixedWindow(n, year), core.SlidingWindow(n, year), core.TokenBucket(n, year)} {
		s := r.subject(p)
		s.count("Remaining", s.allow(n-7).Remaining, 7)
		s.count("admitted", s.burst(8), 7)
		s.time("ResetAfter", s.peek().ResetAfter, year)
		r.advance(year / 3)
		s.is("not yet full", !s.allow(n).Allowed)
		s.time("RetryAfter", s.allow(n).RetryAfter, year/3*2)
	}
}

func usageSurvivesAChange(r *rig) {
	small, large := counting(10, time.Minute), counting(100, time.Minute)
	for i := range small {
		s := r.subject(small[i])
		s.count("admitted", s.burst(11), 10)
		s.count("left after a raise", s.under(large[i]).allow(1).Remaining, 89)
		s.is("refused after a cut", !s.allow(1).Allowed)
	}

	s := r.subject(core.TokenBucket(10, 10*time.Second))
	fast := s.under(core.TokenBucket(100, 10*time.Second).Burst(10))
	s.burst(10)
	s.time("a bucket drains at the rate that last admitted", fast.allow(1).RetryAfter, time.Second)
	r.advance(time.Second)
	s.time("until another admits", fast.allow(1).ResetAfter, time.Second)

	s = r.subject(core.FixedWindow(2, time.Minute))
	others := []*subject{s, s.under(core.FixedWindow(2, time.Hour)), s.under(core.SlidingWindow(2, time.Minute))}
	for _, want := range []int{1, 1, 0} {
		for _, other := range others {
			other.count("admitted in turn with other policies", other.burst(1), want)
		}
	}

	s = r.subject(core.All(core.TokenBucket(10, time.Second).Burst(50), core.TokenBucket(100, time.Second).Burst(20)))
	s.count("two of a kind in an All count apart", s.burst(30), 20)
}

func namesKeepCountsApart(r *rig) {
	p := core.FixedWindow(1, time.Hour)
	names := []string{"a", "b", "a:b", "a%3Ab", "{a}", "}", "A", " a", "\x00", "é", "", strings.Repeat("x", 1<<20)}
	for _, want := range []bool{true, false} {
		for _, name := range names[:6] {
			group, err := core.NewGroup(names[:6], core.WithStore(r.store, name))
			r.must(err)
			for rule := range 6 {
				for _, key := range names[:len(names)-min(rule, 1)] {
					v, err := group.Admit(r.Context(), core.Claim{Rule: rule, Policy: p, Key: key, Cost: 1})
					r.must(err)
					equal(r, "admitted", v.Allowed, want)
				}
			}
		}
	}
}

func stateLives(r *rig) {
	s := r.subject(core.FixedWindow(1, 24*time.Hour))
	s.burst(1)
	r.advance(23 * time.Hour)
	s.time("RetryAfter", s.allow(1).RetryAfter, time.Hour)
	r.must(s.lim.Reset(r.Context(), key))
	s.count("admitted after Reset", s.burst(2), 1)
}
