package core

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

var (
	// ErrLimited is the error of a wait that gave up. The Decision says when to try again.
	ErrLimited = errors.New("ratelimit: over the limit")
	// ErrCostTooHigh means that even an unused key could not take so much at once.
	ErrCostTooHigh = errors.New("ratelimit: the cost is more than the policy can ever admit")
	// ErrNegativeCost means that a cost was below zero.
	ErrNegativeCost = errors.New("ratelimit: the cost is negative")
	// ErrNoAccess means that the policy is NoAccess.
	ErrNoAccess = errors.New("ratelimit: no access")
	// ErrOverloaded means that an Adaptive policy shed the request. It is also an ErrLimited.
	ErrOverloaded = fmt.Errorf("%w: the server is overloaded", ErrLimited)
	// ErrUnavailable wraps the error of a store that could not decide.
	ErrUnavailable = errors.New("ratelimit: the store is unavailable")
)

// A Decision is the answer to one request. Under several policies it describes the one with least
// remaining or, on a refusal, the refusing one with the longest wait.
type Decision struct {
	// Allowed tells whether the request may go ahead. It is false with any error.
	Allowed bool
	// Banned tells that the key is refused by a ban.
	Banned bool
	// Degraded tells that a shared store could not be reached, and that this process decided alone.
	Degraded bool

	hitQuota bool

	// Limit is what an unused key can take at once. For a caller who waits, that includes as much of the
	// queue as MaxWait can reach. It is math.MaxInt if nothing limits the request.
	Limit int
	// Remaining is what is left of Limit after this request.
	Remaining int
	// Used is the number of units that count against the key, this request's included. It is above Limit
	// when the key is in debt.
	Used int
	// RetryAfter is the time until the same request would be admitted, or 0 if this one was. Concurrency
	// cannot know it, and says 1 s.
	RetryAfter time.Duration
	// ResetAfter is the time until the quota is full again.
	ResetAfter time.Duration

	resetAt int64
}

// HitQuota tells whether this request was admitted and took the last unit.
func (d Decision) HitQuota() bool { return d.hitQuota }

// ResetAt returns the moment when the quota is full again, on the store's wall clock.
func (d Decision) ResetAt() time.Time { return time.UnixMicro(d.resetAt) }

func duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }

// describe makes d, which is zero, the decision of one check that, if it passed, was charged.
func (d *Decision) describe(c *backend.Check) {
	d.Allowed, d.Banned, d.Degraded = c.Allowed, c.Banned, c.Degraded
	d.hitQuota = c.Allowed && c.Remaining == 0 && c.Cost > 0
	d.Limit, d.Remaining, d.Used = int(c.Capacity), int(c.Remaining), int(min(c.Used, math.MaxInt))
	d.ResetAfter, d.resetAt = time.Duration(c.ResetAfter)*time.Microsecond, c.At+c.ResetAfter // not duration(), or describe is too large to inline
	if !c.Allowed {
		d.RetryAfter = duration(c.Delay)
	}
}

// stricterThan tells whether d refuses for longer than the other, or else leaves less.
func (d *Decision) stricterThan(other *Decision) bool {
	switch {
	case d.Allowed != other.Allowed:
		return other.Allowed
	case !d.Allowed:
		return d.RetryAfter > other.RetryAfter
	case d.Remaining != other.Remaining:
		return d.Remaining < other.Remaining
	}
	return d.ResetAfter > other.ResetAfter
}
