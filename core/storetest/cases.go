package storetest

import (
	"strings"
	"time"
	_ "time/tzdata" // the suite must not depend on the host's zone files

	"github.com/ratelimit/ratelimit/core"
)

// The worked cases: behaviour that other limiters have published, or been faulted for.

func (r *rig) zone(name string) *time.Location {
	zone, err := time.LoadLocation(name)
	r.must(err)
	return zone
}

// pattern sends n requests, one every gap, and returns a T for each that passes and an F for the others.
func (s *subject) pattern(n int, gap time.Duration) (got string) {
	for range n {
		got += [...]string{"F", "T"}[s.burst(1)]
		s.advance(gap)
	}
	return got
}

func publishedBehaviour(r *rig) {
	for _, p := range []core.Policy{core.FixedWindow(5, time.Second), core.FixedWindow(5, time.Second).Aligned(time.UTC)} {
		s := r.subject(p)
		for i := range 100 {
			d := s.allow(1)
			s.is("five pass, and the fifth hits the quota", d.Allowed == (i < 5) && d.HitQuota() == (i == 4))
		}
	}
	s := r.subject(core.FixedWindow(1, time.Second))
	s.is("the only unit hits the quota", s.allow(1).HitQuota())

	for want, policies := range map[int][]core.Policy{
		200: {core.FixedWindow(100, 10*time.Second).Aligned(time.UTC)},
		100: {core.SlidingWindow(100, 10*time.Second), core.SlidingLog(100, 10*time.Second)},
	} {
		for _, p := range policies {
			r.set(r.time().Truncate(time.Minute).Add(time.Minute + 9*time.Second))
			s = r.subject(p)
			admitted := s.burst(100)
			r.advance(time.Second)
			s.count("admitted around a window's edge", admitted+s.burst(100), want)
		}
	}

	s = r.subject(core.All(core.SlidingLog(100, time.Second), core.SlidingLog(2, 10*time.Millisecond)))
	s.count("admitted within 5 ms", strings.Count(s.pattern(100, 50*tick), "T"), 2)
	r.advance(10 * time.Millisecond)
	s.count("admitted 10 ms later", s.burst(100), 2)

	equal(r, "a bucket of one", r.subject(core.TokenBucket(2, time.Second).Burst(1)).pattern(10, 250*time.Millisecond), "TFTFTFTFTF")
	equal(r, "a bucket of two", r.subject(core.TokenBucket(2, time.Second)).pattern(10, 250*time.Millisecond), "TTTFTFTFTF")
	equal(r, "a slow rate", r.subject(core.TokenBucket(1, 2*time.Second)).pattern(5, time.Second), "TFTFT")
	equal(r, "a short window", r.subject(core.FixedWindow(2, 500*time.Millisecond)).pattern(8, 125*time.Millisecond), "TTFFTTFF")

	s = r.subject(core.TokenBucket(10, time.Second).Burst(21))
	s.count("nginx's nodelay burst", s.burst(25), 21)
	r.advance(501 * time.Millisecond)
	s.count("and half a second later", s.burst(20), 5)

	s = r.subject(core.SlidingLog(5, 10*time.Second))
	s.burst(5)
	r.advance(7200 * time.Millisecond)
	s.time("RetryAfter", s.allow(1).RetryAfter, 2800*time.Millisecond)

	s = r.subject(core.SlidingWindow(5, 10*time.Second))
	s.count("admitted of a steady 60", strings.Count(s.pattern(60, time.Second), "T"), 30)
}

func windowsFollowTheCalendar(r *rig) {
	shanghai, newYork, havana := r.zone("Asia/Shanghai"), r.zone("America/New_York"), r.zone("America/Havana")
	aligned := func(per time.Duration, zone *time.Location) core.Policy {
		return core.FixedWindow(5, per).Aligned(zone)
	}
	for _, c := range []struct {
		policy core.Policy
		at     string
		lasts  time.Duration
	}{
		{aligned(24*time.Hour, shanghai), "2027-03-02T23:59:00+08:00", time.Minute},
		{aligned(time.Hour, r.zone("Asia/Kolkata")), "2027-03-03T10:10:00+05:30", 50 * time.Minute},
		{core.Calendar(5, core.Week, shanghai), "2027-03-07T12:00:00+08:00", 12 * time.Hour},
		{core.Calendar(5, core.Week, time.UTC), "2027-03-08T00:00:00Z", 7 * 24 * time.Hour},
		// On 14 March New York skips 02:00, and Havana midnight.
		{core.Calendar(5, core.Day, havana), "2027-03-13T12:00:00-05:00", 12 * time.Hour},
		{core.Calendar(5, core.Day, newYork), "2027-03-14T00:00:00-05:00", 23 * time.Hour},
		{aligned(6*time.Hour, newYork), "2027-03-14T00:00:00-05:00", 5 * time.Hour},
		{aligned(2*time.Hour, newYork), "2027-03-14T01:00:00-05:00", time.Hour},
		{core.Calendar(5, core.Month, newYork), "2027-11-01T00:00:00-04:00", (30*24 + 1) * time.Hour},
		// On 7 November New York repeats 01:00, and Havana midnight.
		{aligned(24*time.Hour, newYork), "2027-11-07T00:00:00-04:00", 25 * time.Hour},
		{core.Calendar(5, core.Day, havana), "2027-11-07T00:00:00-04:00", 25 * time.Hour},
		{aligned(time.Hour, newYork), "2027-11-07T01:00:00-04:00", time.Hour},
		{aligned(time.Minute, newYork), "2027-11-07T01:59:30-04:00", 30 * time.Second},
		{core.Calendar(5, core.Month, time.UTC), "2028-02-01T00:00:00Z", 29 * 24 * time.Hour},
		{core.Calendar(5, core.Month, newYork), "2040-12-31T12:00:00-05:00", 12 * time.Hour},
	} {
		at, err := time.Parse(time.RFC3339, c.at)
		r.must(err)
		r.set(at)
		s := r.subject(c.policy)
		s.count("admitted at "+c.at, s.burst(6), 5)
		d := s.allow(1)
		s.time("RetryAfter at "+c.at, d.RetryAfter, c.lasts)
		s.is("ResetAt is the boundary", d.ResetAt().Equal(at.Add(c.lasts)))
		r.advance(c.lasts - tick)
		s.count("admitted just before the boundary", s.burst(1), 0)
		r.advance(tick)
		s.count("admitted at the boundary", s.burst(6), 5)
	}
}

func queuesGiveTurns(r *rig) {
	for _, c := range []struct {
		policy         core.Policy
		sent           int
		atOnce, queued int
		gap            time.Duration
	}{
		{core.LeakyBucket(50, 10*time.Second).MaxWait(2 * time.Second), 21, 1, 10, 200 * time.Millisecond},
		{core.TokenBucket(5, time.Second).Burst(9).Queue(4), 15, 9, 4, 200 * time.Millisecond},
		{core.LeakyBucket(10, time.Second), 12, 1, 9, 100 * time.Millisecond},
		{core.LeakyBucket(60, time.Minute), 20, 1, 10, time.Second},
		{core.LeakyBucket(1, time.Second), 2, 1, 0, time.Second},
	} {
		s := r.subject(c.policy)
		q, limit := s.queue(), c.atOnce+c.queued
		for range 2 { // idling earns no burst
			for i := range c.sent {
				d, wait := q.join(1)
				s.count("Limit", d.Limit, limit)
				s.count("Remaining", d.Remaining, max(limit-i-1, 0))
				s.is("the queue's length is admitted", d.Allowed == (i < limit))
				if d.Allowed {
					s.time("the wait", wait, time.Duration(max(i+1-c.atOnce, 0))*c.gap)
				} else {
					s.time("RetryAfter", d.RetryAfter, c.gap)
				}
			}
			s.is("Allow does not jump the queue", !s.allow(1).Allowed)
			s.is("a cost of 0 takes no turn", s.allow(0).Allowed)
			r.advance(time.Hour)
		}
	}
}

func warmUpFollowsItsCurve(r *rig) {
	s := r.subject(core.LeakyBucket(2, time.Second).Queue(10).WarmUp(4 * time.Second))
	q := s.queue()
	for range 2 {
		for _, want := range []time.Duration{0, 1375, 1125, 875, 625, 500, 500, 500} {
			d, wait := q.join(1)
			s.is("admitted", d.Allowed)
			s.time("the wait", wait, want*time.Millisecond)
			r.advance(wait)
		}
		r.advance(4500 * time.Millisecond)
	}

	// The queue reaches 5 s: turns at 0, 1.375, 2.5, 3.375, 4, 4.5 and 5.
	for i := range 7 {
		d, _ := q.join(1)
		equal(r, "a cold burst", [3]int{d.Limit, d.Remaining, int(d.RetryAfter)}, [3]int{7, 6 - i, 0})
	}
	d, _ := q.join(1)
	s.time("RetryAfter", d.RetryAfter, 500*time.Millisecond)
}
