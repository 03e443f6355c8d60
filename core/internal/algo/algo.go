// Package algo is the arithmetic of each algorithm. It has no locks and reads no clock: a store
// supplies both. The Lua in core/redisstore mirrors it, and a test holds the two together.
package algo

import "github.com/ratelimit/ratelimit/core/backend"

const (
	// Horizon is the longest that a bucket may take to drain: 100 years. With MaxUsed it keeps every
	// number exact in Lua's doubles.
	Horizon = 100 * 365 * 24 * 60 * 60 * 1e6
	// MaxUsed is where a debt stops growing.
	MaxUsed = 1 << 50
	// SlotRetry is the advice to a caller refused a slot, since nobody knows when one will be freed.
	SlotRetry = 1e6
)

// A Cell points to the state of one key under one limit.
type Cell struct {
	*State
	// History is set for the algorithms that NeedsHistory names. What it points to starts as nil.
	History **History
}

// NeedsHistory tells whether an algorithm can outgrow a State.
func NeedsHistory(a backend.Algorithm) bool {
	return a == backend.SlidingWindow || a == backend.SlidingLog || a == backend.WarmingBucket
}

// Decide answers the check as of now. If it passes and commit is set, it is also charged.
func Decide(c *backend.Check, cell Cell, now int64, commit bool) {
	commit = commit && c.Cost > 0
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
		decideSlots(c, cell.State, commit)
	}
	if c.WantsRefill {
		c.RefillAfter = refillAfter(*c, cell, now)
	}
}

// refillAfter returns the time until one more unit than is left would pass.
func refillAfter(c backend.Check, cell Cell, now int64) int64 {
	if !c.Allowed || c.Remaining >= c.Capacity {
		return 0
	}
	c.Cost, c.WaitBudget, c.WantsRefill = c.Remaining+1, c.Limit.MaxWait, false
	Decide(&c, cell, now, false)
	return c.Delay
}

// settle charges c.Cost whether or not it fits or, if it is negative, returns it against c.Receipt.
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
		cell.hold(c.Limit, c.Cost)
	}
}

// Capacity returns what a rested key can take at once, with or without the limit's queue.
func Capacity(l *backend.Limit, mayQueue bool) int64 {
	switch {
	case !mayQueue || l.Queue == 0:
		return l.Size
	case l.Algorithm == backend.WarmingBucket:
		return curveOf(l).fit(0, reachWithin(l, l.MaxWait))
	}
	return roomWithin(l, l.MaxWait).floor(l.Unit)
}

// Perform does op to one check, short of charging a Take: that waits until every check has answered.
// ban is nil if the limit has none.
func Perform(op backend.Op, c *backend.Check, cell Cell, ban *State, at Moment) {
	switch op {
	case backend.Take, backend.Peek:
		Decide(c, cell, at.For(c.Limit), false)
		if c.At = at.Wall; ban != nil {
			enforce(c, ban, at.Elapsed)
		}
	case backend.Settle:
		settle(c, cell, at.For(c.Limit))
		if ban != nil && c.MayBan {
			strike(c, cell, ban, at)
		}
	case backend.Reset:
		if *ban = (State{}); cell.kind() != slotsKind { // the holders of slots are still running
			cell.forget()
		}
	}
}

// Refund returns the check that settles a charge by giving all of it back, which starts no ban.
func Refund(c backend.Check) backend.Check {
	c.Cost, c.MayBan = -c.Cost, false
	return c
}

// Charged tells whether a Take charges c, given the answers to all of its checks.
func Charged(checks []backend.Check, c *backend.Check) bool {
	for i := range checks {
		if other := &checks[i]; !other.Allowed && (other.DryRunGroup == 0 || other.DryRunGroup == c.DryRunGroup) {
			return false
		}
	}
	return true
}
