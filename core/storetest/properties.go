package storetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
)

const (
	rounds = 6
	steps  = 120
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// pause returns a gap between requests: mostly none or a small part of the period.
func pause(random *rand.Rand, per time.Duration) time.Duration {
	longest := [...]time.Duration{tick, tick, 3 * tick, per / 20, per / 20, per / 4, per / 4, per * 5 / 4}[random.IntN(8)]
	return time.Duration(random.Int64N(int64(longest))).Truncate(tick)
}

func period(random *rand.Rand) time.Duration {
	return [...]time.Duration{time.Millisecond, 250 * time.Millisecond, time.Second, time.Minute, 24 * time.Hour}[random.IntN(5)]
}

func decisionsMatchModels(r *rig) {
	for seed := range rounds {
		random := seeded(seed)
		n, burst, per := 1+random.IntN(30), 1+random.IntN(30), period(random)
		huge := 1 + random.IntN(int(min(int64(per), 1e12, math.MaxInt)))
		for _, c := range []struct {
			policy core.Policy
			model  model
			size   int
		}{
			{core.FixedWindow(n, per), &fixedModel{n: n, per: per}, n},
			{core.FixedWindow(n, per).Aligned(time.UTC), &fixedModel{n: n, per: per, aligned: true}, n},
			{core.SlidingWindow(n, per), &slidingModel{n: n, per: per, slice: per / 10}, n},
			{core.SlidingWindow(n, per).Slices(4), &slidingModel{n: n, per: per, slice: per / 4}, n},
			{core.SlidingLog(n, per), &slidingModel{n: n, per: per, slice: tick}, n},
			{core.TokenBucket(n, per).Burst(burst), &bucketModel{n: n, burst: burst, per: per}, burst},
			{core.TokenBucket(huge, per), &bucketModel{n: huge, burst: huge, per: per}, huge},
			{core.LeakyBucket(n, per), &bucketModel{n: n, burst: 1, per: per}, 1},
		} {
			start := r.time().Truncate(24 * time.Hour).Add(24 * time.Hour)
			s, at := r.subject(c.policy), time.Duration(0)
			for step := range steps {
				at += pause(random, per)
				r.set(start.Add(at))
				cost := 1 + random.IntN(c.size)*random.IntN(2)
				s.matches(c.model, at, cost, c.size, fmt.Sprintf("seed %d, step %d, cost %d", seed, step, cost))
			}
		}
	}
}

func (s *subject) matches(m model, at time.Duration, cost, size int, where string) {
	s.Helper()
	d := s.allow(cost)
	s.is(where+": admitted as the model is", d.Allowed == (cost <= m.left(at)))
	if d.Allowed {
		m.take(at, cost)
	} else {
		s.is(where+": RetryAfter is exact", m.left(at+d.RetryAfter-tick) < cost && m.left(at+d.RetryAfter) >= cost)
	}
	s.is(where+": ResetAfter is exact", m.left(at+d.ResetAfter-tick) < size && m.left(at+d.ResetAfter) == size)
	if d.Allowed || cost == 1 {
		s.count(where+": Remaining", d.Remaining, m.left(at))
	} else { // a refusal that a store remembers may not know of the latest refill
		s.is(where+": Remaining is not overstated", d.Remaining <= m.left(at))
	}
}

func bucketMatchesRate(r *rig) {
	for seed := range 2 * rounds {
		random := seeded(seed)
		limit, burst := rate.Limit(1+random.IntN(5000))/rate.Limit(1+59*random.IntN(2)), 1+random.IntN(20)
		s, reference := r.subject(core.FromRate(limit, burst)), rate.NewLimiter(limit, burst)
		for step := range steps {
			r.advance(pause(random, max(time.Duration(float64(burst)/float64(limit)*1e9), time.Millisecond)))
			cost := 1 + random.IntN(burst)
			if math.Abs(reference.TokensAt(r.time())-float64(cost)) < 1e-6 && cost < burst {
				continue // the reference's floating point could fall on either side
			}
			s.is(fmt.Sprintf("seed %d, step %d: admitted as by the reference", seed, step), s.allow(cost).Allowed == reference.AllowN(r.time(), cost))
		}
	}
}

func noSpanIsOver(r *rig) {
	for seed := range rounds {
		random := seeded(seed)
		n, per := 1+random.IntN(12), time.Duration(1000+random.IntN(1e6))*tick
		s := r.subject(core.SlidingWindow(n, per).Slices(1 + random.IntN(12)))
		var admitted []time.Time
		for range 2 * steps {
			if r.advance(pause(random, per/4)); s.allow(1).Allowed {
				admitted = append(admitted, r.time())
			}
		}
		s.is("more than a window's worth was admitted in all", len(admitted) > n)
		for i := n; i < len(admitted); i++ {
			s.is("n+1 admissions span at least the period", admitted[i].Sub(admitted[i-n]) >= per)
		}
	}
}

func refillAfterIsExact(r *rig) {
	random := seeded(0)
	for _, p := range counting(5, time.Minute) {
		s := r.subject(p)
		for range steps / 4 {
			r.advance(pause(random, time.Minute))
			v := s.admit(core.Claim{Policy: p, Key: key, Cost: 1 + random.IntN(3), WantsRefill: true})
			if !v.Allowed || random.IntN(2) == 0 {
				continue
			}
			r.advance(v.RefillAfter - tick)
			s.count("Remaining just before RefillAfter", s.peek().Remaining, v.Remaining)
			r.advance(tick)
			s.is("more is left at RefillAfter", s.peek().Remaining > v.Remaining)
		}
	}
}

func retryAfterIsExact(r *rig) {
	for seed := range rounds / 2 {
		random := seeded(seed)
		n, per := 2+random.IntN(6), period(random)
		for _, p := range append(counting(n, per),
			core.All(core.SlidingLog(n, per), core.FixedWindow(n+1, 3*per), core.TokenBucket(3, per)),
			core.TokenBucket(n, per).Ban(per),
			core.LeakyBucket(n, per).MaxWait(per),
			core.LeakyBucket(n, per).Queue(9).MaxWait(9*per).WarmUp(3*per),
		) {
			s := r.subject(p)
			q, refusals := s.queue(), 0
			for range steps / 3 {
				r.advance(pause(random, per/8))
				cost := 1 + random.IntN(2)
				d, _ := q.join(cost)
				if d.Allowed {
					continue
				}
				refusals++
				r.advance(d.RetryAfter - tick)
				d, _ = q.join(cost)
				s.time("RetryAfter just before it", d.RetryAfter, tick)
				r.advance(tick)
				d, _ = q.join(cost)
				s.is("admitted at RetryAfter", d.Allowed)
			}
			s.is("something was refused", refusals > 0)
		}
	}
}
