package storetest

import (
	"math"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

func refundsGoToTheirWindow(r *rig) {
	for _, p := range counting(10, time.Minute) {
		r.set(r.time().Truncate(time.Minute).Add(time.Minute))
		s := r.subject(p)
		v := s.admit(core.Claim{Policy: p, Key: key, Cost: 6, Adjustable: true})
		s.count("admitted", s.burst(5), 4)
		s.close(v, 2)
		r.must(v.Ticket.Close(r.Context()))
		s.count("admitted after one refund of 4", s.burst(5), 4)

		r.advance(time.Minute)
		settle := s.open(10)
		r.advance(time.Minute)
		s.count("admitted in the next window", s.burst(5), 5)
		settle(0)
		s.count("admitted after a late refund", s.burst(10), 5)

		r.advance(time.Minute)
		settle = s.open(3)
		r.must(s.lim.Reset(r.Context(), key))
		settle(0)
		s.count("admitted after a refund to a full quota", s.burst(11), 10)
	}

	r.set(r.time().Truncate(time.Minute).Add(2*time.Minute - 100*time.Millisecond))
	s := r.subject(core.FixedWindow(10, time.Minute).Aligned(time.UTC))
	settle := s.open(1)
	r.advance(200 * time.Millisecond)
	s.burst(1)
	settle(0)
	s.count("admitted across the edge", s.burst(10), 9)

	for _, p := range []core.Policy{core.SlidingWindow(3, time.Minute), core.SlidingLog(3, time.Minute)} {
		s = r.subject(p)
		var settles []func(int)
		for range 3 {
			settles = append(settles, s.open(1))
			r.advance(10 * time.Second)
		}
		settles[1](0)
		settles[2](0)
		d := s.peek()
		s.is("only the oldest unit is still held", d.Remaining == 2 && d.ResetAfter == 30*time.Second)
	}
}

func extraChargesMakeDebt(r *rig) {
	for _, p := range counting(10, time.Minute) {
		s := r.subject(p)
		s.open(1)(4)
		s.count("Remaining", s.peek().Remaining, 6)
		s.open(0)(16)
		d := s.allow(0)
		s.is("debt refuses even a cost of 0", !d.Allowed && d.Remaining == 0)
		s.count("Used, with the debt", d.Used, 20)
		r.advance(d.RetryAfter)
		s.is("until it is paid", s.allow(0).Allowed)
	}

	s := r.subject(core.TokenBucket(1, time.Hour))
	s.open(1)(math.MaxInt)
	s.is("the greatest debt is still a debt", s.allow(1).RetryAfter > 50*365*24*time.Hour)
}

func cancelledWaitersShareNoTurn(r *rig) {
	leaky := core.LeakyBucket(10, 10*time.Second)
	for _, p := range []core.Policy{leaky, leaky.WarmUp(20 * time.Second)} {
		s := r.subject(p)
		q := s.queue()
		q.join(1)
		q.join(1)
		middle := q.last
		_, third := q.join(1)
		s.is("the store keeps a turn in the middle", !q.cancel(middle))
		_, fourth := q.join(1)
		s.is("a turn in the middle is not given out again", fourth >= third+time.Second)
		s.is("the store takes back the last turn", q.cancel(q.last))
		_, again := q.join(1)
		s.time("the last turn is", again, fourth)
	}
}

func permitsAreHeld(r *rig) {
	s := r.subject(core.All(core.Concurrency(2), core.FixedWindow(4, time.Hour)))
	claim := core.Claim{Policy: s.policy, Key: key, Cost: 1}
	first, second := s.admit(claim), s.admit(claim)
	s.is("two are admitted", first.Allowed && second.HitQuota())
	third := s.admit(claim)
	s.is("the third is told to try in a second", !third.Allowed && third.RetryAfter == time.Second && third.Ticket == nil)

	r.must(first.Ticket.Close(r.Context()))
	r.must(first.Ticket.Close(r.Context()))
	third = s.admit(claim)
	s.is("a release frees one permit, once", third.Allowed && !s.admit(claim).Allowed)
	r.must(s.lim.Reset(r.Context(), key))
	s.is("Reset frees no permit", !s.admit(claim).Allowed)

	r.must(second.Ticket.Close(r.Context()))
	r.must(third.Ticket.Close(r.Context()))
	claim.Cost = 2
	both := s.admit(claim)
	s.is("a cost takes that many permits", both.HitQuota())
	r.must(both.Ticket.Close(r.Context()))
	s.count("Remaining", s.peek().Remaining, 2)
}

func bans(r *rig) {
	for _, p := range counting(2, time.Minute) {
		s := r.subject(p.Ban(time.Hour))
		s.count("admitted", s.burst(2), 2)
		d := s.allow(1)
		s.is("the first refusal starts the ban", d.Banned && d.RetryAfter == time.Hour && d.ResetAfter == time.Hour)
		r.advance(40 * time.Minute)
		for _, d := range []core.Decision{s.allow(1), s.allow(0), s.peek()} {
			s.is("it outlives the window, and tries do not extend it", !d.Allowed && d.Remaining == 0 && d.RetryAfter == 20*time.Minute)
		}
		r.advance(20 * time.Minute)
		s.count("admitted when it lifts", s.burst(3), 2)
		r.must(s.under(p).lim.Reset(r.Context(), key))
		s.count("admitted after Reset", s.burst(3), 2)
	}

	s := r.subject(core.FixedWindow(1, time.Hour).Ban(time.Minute))
	s.burst(1)
	s.time("a ban shorter than the window", s.allow(1).RetryAfter, time.Hour)
	r.advance(time.Hour - tick)
	s.time("puts off nothing", s.allow(1).RetryAfter, tick)

	s = r.subject(core.TokenBucket(60, time.Hour).Ban(5 * time.Minute))
	s.allow(60)
	s.allow(60)
	r.advance(6 * time.Minute)
	s.is("a key that has passed since can be banned again", s.burst(6) == 6 && s.allow(1).Banned)

	s = r.subject(core.LeakyBucket(2, time.Second).Ban(time.Hour))
	for _, want := range []bool{false, false, true} {
		d, _ := s.queue().join(1)
		s.is("a full queue starts a ban", d.Banned == want)
	}

	s = r.subject(core.All(core.FixedWindow(1, time.Second), core.FixedWindow(5, time.Hour).Ban(time.Hour)))
	s.burst(1)
	s.is("another policy's refusal starts no ban", !s.allow(1).Banned)
}

func bansByOutcome(r *rig) {
	for _, p := range counting(3, 15*time.Minute) {
		s := r.subject(p.Ban(time.Hour))
		try := func() core.Verdict {
			return s.admit(core.Claim{Policy: s.policy, Key: key, Cost: 1, Provisional: true})
		}
		inFlight := []core.Verdict{try(), try(), try()}
		d := try()
		s.is("a fourth in parallel is refused, but not banned", !d.Allowed && !d.Banned)
		for _, success := range inFlight {
			s.close(success, 0)
		}
		for range 3 {
			failure := try()
			s.is("successes used up nothing", failure.Allowed)
			s.close(failure, 1)
		}
		d = try()
		s.is("the last failure started the ban", d.Banned && d.RetryAfter == time.Hour)

		r.must(s.lim.Reset(r.Context(), key))
		for failures := 1; failures <= 3; failures++ {
			failure := try()
			inFlight = nil
			for range 3 - failures {
				inFlight = append(inFlight, try())
			}
			s.close(failure, 1)
			s.is("requests in flight do not help a failure to start a ban", try().Banned == (failures == 3))
			for _, success := range inFlight {
				s.close(success, 0)
			}
		}

		r.must(s.lim.Reset(r.Context(), key))
		for _, failure := range []core.Verdict{try(), try(), try()} {
			s.close(failure, 1)
		}
		s.is("parallel failures start a ban", try().Banned)
	}
}

func dryRunsNeverRefuse(r *rig) {
	s := r.subject(core.FixedWindow(5, time.Hour))
	enforcing := core.Claim{Policy: s.policy, Key: key, Cost: 1}
	tight := core.Claim{Rule: 1, Policy: core.All(core.SlidingLog(2, time.Hour), core.TokenBucket(9, time.Hour)), Key: "b", Cost: 1, DryRun: true}
	loose := core.Claim{Rule: 2, Policy: core.SlidingWindow(10, time.Hour), Key: "c", Cost: 1, DryRun: true}
	for i := range 7 {
		v := s.admit(tight, enforcing, loose)
		s.is("only the enforcing rule decides", v.Allowed == (i < 5) && v.Rule == 0 && v.Remaining == max(4-i, 0))
	}
	s.count("left under a dry run that was never over", s.healthy(s.group.Peek(r.Context(), loose)).Remaining, 5)
	tight.Policy = core.TokenBucket(9, time.Hour)
	s.count("left under one that refused from the third on", s.healthy(s.group.Peek(r.Context(), tight)).Remaining, 7)
}
