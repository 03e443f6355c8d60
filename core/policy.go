package core

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// A Policy says how much one key may do. It is immutable: its methods return a new Policy.
//
// A count may be from 1 to 10^12 and a period from 1 ms to 366 days, at up to 10^9 units a second.
// Anything else makes a Policy whose Err is not nil, as does the zero Policy.
type Policy struct {
	_   [0]func() // == would compare addresses; compare String instead
	def *definition
}

// FixedWindow admits n in each window. A key's window opens at its first admitted request and lasts per.
// Up to 2n can pass around the edge between two windows.
func FixedWindow(n int, per time.Duration) Policy { return policyOf(rated(fixedWindow, n, per)) }

// A CalendarUnit is the length of a [Calendar] window.
type CalendarUnit int

// The calendar's windows begin at midnight. A Week begins on Monday.
const (
	Day CalendarUnit = iota + 1
	Week
	Month
)

// Calendar admits n in each day, week or month of a zone's calendar.
func Calendar(n int, unit CalendarUnit, zone *time.Location) Policy {
	s := rated(calendar, n, 0)
	s.unit, s.aligned, s.zone = unit, true, zone
	return policyOf(s)
}

// SlidingWindow admits no more than n in any span of length per, in a state that does not grow with n.
// It divides the period into ten slices. A slice's requests stop counting one period after the last of
// them. So a single burst is exact, and steady traffic at the limit loses at most one slice's share.
func SlidingWindow(n int, per time.Duration) Policy { return policyOf(rated(slidingWindow, n, per)) }

// SlidingLog admits no more than n in any span of length per, and counts each unit for exactly per.
// Its state grows with use, so n is at most 100,000.
func SlidingLog(n int, per time.Duration) Policy { return policyOf(rated(slidingLog, n, per)) }

// TokenBucket starts with n tokens and refills continuously at n every per.
func TokenBucket(n int, per time.Duration) Policy { return policyOf(rated(tokenBucket, n, per)) }

// LeakyBucket releases one unit every per/n, in order of arrival. It allows no burst, even after
// idle time. Up to n-1 units wait in its queue, for at most 10 s.
func LeakyBucket(n int, per time.Duration) Policy { return policyOf(rated(leakyBucket, n, per)) }

// Concurrency admits n units in flight at once. Without HTTP, use it through [Limiter.Acquire].
func Concurrency(n int) Policy { return policyOf(rated(concurrency, n, 0)) }

// Unlimited admits everything and counts nothing.
func Unlimited() Policy { return Policy{def: &definition{}} }

// NoAccess refuses everything, with [ErrNoAccess].
func NoAccess() Policy { return Policy{def: &definition{noAccess: true}} }

// All puts one key under several policies. It is charged to all of them or to none.
func All(policies ...Policy) Policy {
	all := new(definition)
	if len(policies) == 0 {
		all.misuse = errors.New("core.All has no policies; for no limit use core.Unlimited()")
	}
	for _, p := range policies {
		if p.def == nil {
			all.misuse = errors.Join(all.misuse, errZeroPolicy)
			continue
		}
		if p.def.adaptive {
			all.misuse = errors.Join(all.misuse, errAdaptiveInAll)
		}
		all.specs = append(all.specs, p.def.specs...)
		all.noAccess = all.noAccess || p.def.noAccess
		all.misuse = errors.Join(all.misuse, p.def.misuse)
	}
	return all.compile()
}

// FromRate returns the token bucket that behaves as rate.NewLimiter(r, burst) does.
func FromRate(r rate.Limit, burst int) Policy {
	if r >= rate.Inf {
		return Unlimited()
	}
	if !(r > 0 && r <= maxPerSecond) {
		return Unlimited().misused(fmt.Errorf("a rate of %v a second is out of range; use one above 0 and up to 1e9, or rate.Inf", r))
	}
	for _, per := range []time.Duration{time.Second, time.Minute, time.Hour, day} {
		exact := float64(r) * per.Seconds()
		if n := math.Round(exact); math.Abs(n-exact) < exact*1e-7 && n <= maxCount {
			return TokenBucket(int(n), per).Burst(burst)
		}
	}
	n := math.Ceil(float64(r))
	return TokenBucket(int(n), time.Duration(min(n/float64(r)*1e9, 2*float64(maxPeriod)))).Burst(burst)
}

// Aligned puts a FixedWindow's windows on a zone's clock, counted from midnight. The period must
// divide 24 hours.
func (p Policy) Aligned(zone *time.Location) Policy {
	return p.tune("aligned", func(s settings) settings { s.aligned, s.zone = true, zone; return s }, fixedWindow)
}

// StartDay renews a monthly Calendar quota on day d of each month, from 1 to 31. A shorter month renews
// it on its last day. Each start day has its own count, so changing a key's day gives it a full quota.
func (p Policy) StartDay(d int) Policy {
	if p.def != nil && (len(p.def.specs) != 1 || p.def.specs[0].unit != Month) {
		return p.misused(fmt.Errorf("policy %q has no start-day setting; that belongs to a single calendar that counts by month", p))
	}
	return p.edit(func(s settings) settings { s.startDay = int64(d); return s })
}

// Slices sets how many slices a SlidingWindow counts in, from 1 to 1,000.
func (p Policy) Slices(k int) Policy {
	return p.tune("slices", func(s settings) settings { s.slices = int64(k); return s }, slidingWindow)
}

// Burst sets the size of a TokenBucket.
func (p Policy) Burst(size int) Policy {
	return p.tune("burst", func(s settings) settings { s.burst = int64(size); return s }, tokenBucket)
}

// Queue sets how many units may wait their turn in a TokenBucket or a LeakyBucket, for at most 10 s
// unless MaxWait says otherwise. Only one policy in a decision may have a queue.
func (p Policy) Queue(k int) Policy {
	return p.tune("queue", func(s settings) settings { s.queue = int64(k); return s }, tokenBucket, leakyBucket)
}

// WarmUp starts an unused key of a LeakyBucket at a third of the rate, and raises it to the full rate
// over d of steady use. After at most d of idle time, the key starts slowly again. A queue of k holds as
// much waiting time as k units take at the full rate.
func (p Policy) WarmUp(d time.Duration) Policy {
	return p.tune("warm-up", func(s settings) settings { s.warmUp = optional{d, true}; return s }, leakyBucket)
}

// MaxWait lets a request wait up to d instead of being refused. Without a queue, a waiter reserves
// nothing and tries again. The waiters of one process pass in the order that they came. On an All,
// MaxWait applies to the policy with a queue if there is one, and otherwise to each policy.
func (p Policy) MaxWait(d time.Duration) Policy {
	if p.IsAdaptive() {
		return p.misused(errors.New("an adaptive policy has no max-wait setting, because waiting requests would add to the overload"))
	}
	queued := p.Queues()
	return p.edit(func(s settings) settings {
		if !queued || s.queued() {
			s.maxWait = optional{d, true}
		}
		return s
	})
}

// Ban refuses a key for d from the moment that the policy first refuses it. Further requests do not
// extend the ban, and Reset lifts it.
func (p Policy) Ban(d time.Duration) Policy {
	if p.IsAdaptive() {
		return p.misused(errors.New("an adaptive policy has no ban setting, because overload is not the fault of one key"))
	}
	return p.edit(func(s settings) settings { s.ban = optional{d, true}; return s })
}

// Queues tells whether the policy has a queue, which a LeakyBucket always does.
func (p Policy) Queues() bool { return p.def != nil && p.def.queues > 0 }

// SameCounts tells whether two policies keep their use in the same counts, so that a key's use is kept
// when one replaces the other. That is so if they have the same algorithms, periods, zones and start
// days, in any order, and agree on whether there is a WarmUp. Unlimited and NoAccess have no counts,
// so they match only each other. Adaptive policies match each other. A policy with an error matches none.
func (p Policy) SameCounts(other Policy) bool {
	return p.Err() == nil && other.Err() == nil && p.def.adaptive == other.def.adaptive &&
		slices.Equal(p.def.limitIDs(), other.def.limitIDs())
}

// Len returns the number of policies that have a count: those in an All, or 1. It is 0 for Unlimited and NoAccess.
func (p Policy) Len() int {
	if p.def == nil {
		return 0
	}
	return len(p.def.specs)
}

// IsZero tells whether p is the zero Policy, which no constructor returns.
func (p Policy) IsZero() bool { return p.def == nil }

// Err returns every error in the policy, or nil if it can be used.
func (p Policy) Err() error {
	if p.def == nil {
		return errZeroPolicy
	}
	return p.def.err
}

// edit returns a copy of the policy with a change to each of its specs.
func (p Policy) edit(change func(settings) settings) Policy {
	switch {
	case p.def == nil:
		return p
	case len(p.def.specs) == 1 && !p.def.noAccess && p.def.misuse == nil:
		return policyOf(change(p.def.specs[0].settings))
	}
	edited := p.def.clone()
	for i := range edited.specs {
		edited.specs[i].settings = change(edited.specs[i].settings)
	}
	return edited.compile()
}

// tune changes a setting that only some algorithms have.
func (p Policy) tune(setting string, change func(settings) settings, owners ...algorithm) Policy {
	if p.def == nil || (len(p.def.specs) == 1 && slices.Contains(owners, p.def.specs[0].algorithm)) {
		return p.edit(change)
	}
	return p.misused(fmt.Errorf("policy %q has no %s setting; that belongs to a single %s", p, setting, owners[0]))
}

// misused returns a copy of the policy with one more error.
func (p Policy) misused(err error) Policy {
	d := p.def.clone()
	d.misuse = errors.Join(d.misuse, err)
	return d.compile()
}
