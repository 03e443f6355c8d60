// Package algo is the arithmetic of each algorithm. It has no locks and reads no clock: a store
// supplies both. The Lua in core/redisstore does the same arithmetic, and a test compares the two.
package algo

import "github.com/ratelimit/ratelimit/core/backend"

const (
	// Horizon is the longest that a bucket may take to drain: 100 years. With MaxUsed it keeps every
	// number exact in Lua's doubles.
	Horizon = 100 * 365 * 24 * 60 * 60 * 1e6
	// MaxUsed is where a debt stops growing.
	MaxUsed = 1 << 50
	// PermitRetry is the wait advised to a caller who is refused a permit. Nobody knows when one will be released.
	PermitRetry = 1e6
)

// NeedsBan tells whether Perform needs the state of the key's ban.
func NeedsBan(op backend.Op, c *backend.Check) bool { return c.Limit.Ban > 0 || op == backend.Reset }

// Perform does op to one check. A Take only decides, unless charge is set: then a check that passes is also
// charged. ban is nil unless NeedsBan.
func Perform(op backend.Op, c *backend.Check, cell Cell, ban *State, at Moment, charge bool) {
	switch op {
	case backend.Take, backend.Peek:
		Decide(c, cell, at, charge && (ban == nil || !ban.bans(at.Elapsed)))
		if ban != nil {
			applyBan(c, ban, at.Elapsed)
		}
	case backend.Settle:
		settle(c, cell, at.For(c.Limit))
		if ban != nil && c.MayBan {
			banIfExhausted(c, cell, ban, at)
		}
	case backend.Reset:
		if ban.reset(); !cell.HoldsPermits() { // the requests that hold them are still running
			cell.Forget()
		}
	}
}

// Decide answers the check, whether or not the key is banned. If it passes and commit is set, it is also charged.
func Decide(c *backend.Check, cell Cell, at Moment, commit bool) {
	now := at.For(c.Limit)
	c.At, commit = at.Wall, commit && c.Cost > 0
	switch c.Limit.Algorithm {
	case backend.Bucket:
		decideBucket(c, cell.State, now, commit)
	case backend.FixedWindow:
		decideFixed(c, cell.State, now, commit)
	case backend.SlidingWindow, backend.SlidingLog:
		decideSliding(c, cell, now, commit)
	case backend.WarmingBucket:
		decideWarming(c, cell, now, commit)
	case backend.Concurrency:
		decidePermits(c, cell.State, commit)
	}
	if c.WantsRefill {
		c.RefillAfter = refillAfter(c, cell, at)
	}
}

// refillAfter returns the time until one more unit than is left would pass.
func refillAfter(c *backend.Check, cell Cell, at Moment) int64 {
	if !c.Allowed || c.Remaining >= c.Capacity {
		return 0
	}
	more := backend.Check{Limit: c.Limit, Cost: c.Remaining + 1, WaitBudget: c.Limit.MaxWait, MayQueue: c.MayQueue}
	Decide(&more, cell, at, false)
	return more.Delay
}

// settle charges c.Cost even if it does not fit. A negative cost is a refund of the charge that c.Receipt names.
func settle(c *backend.Check, cell Cell, now int64) {
	if c.Cost == 0 {
		return
	}
	switch c.Limit.Algorithm {
	case backend.Bucket:
		settleBucket(c, cell.State, now)
	case backend.FixedWindow:
		settleFixed(c, cell.State, now)
	case backend.SlidingWindow, backend.SlidingLog:
		settleSliding(c, cell, now)
	case backend.WarmingBucket:
		settleWarming(c, cell, now)
	case backend.Concurrency:
		cell.addPermits(c.Cost)
	}
}

// Capacity returns what an unused key can take at once, with or without the limit's queue.
func Capacity(l *backend.Limit, mayQueue bool) int64 {
	switch {
	case !mayQueue || l.Queue == 0:
		return l.Size
	case l.Algorithm == backend.WarmingBucket:
		return curveOf(l).fit(0, reachWithin(l, l.MaxWait))
	}
	return roomWithin(l, l.MaxWait).floor(l.Unit)
}

// Refund returns the check that settles a charge by giving all of it back. It starts no ban.
func Refund(c backend.Check) backend.Check {
	c.Cost, c.MayBan = -c.Cost, false
	return c
}

// Charged tells whether a Take charges c, given the answers to all of its checks.
func Charged(checks []backend.Check, c *backend.Check) bool {
	for i := range checks {
		if other := &checks[i]; !other.Allowed && (other.Enforcing() || other.DryRunGroup == c.DryRunGroup) {
			return false
		}
	}
	return true
}
