package core

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/internal/waiting"
)

const (
	// forever is the wait budget of a caller with no limit on waiting: longer than any wait, and still a Duration.
	forever = 2 * algo.Horizon
	// maxWoken is the most waiters that try again together when a shared store has room for many.
	maxWoken = 128
)

// A timing is the time that a decision took.
type timing struct {
	waited, inStore time.Duration
}

// await takes the checks, and waits as long as their budgets allow. When it returns nil they hold the
// final answer. When it returns an error, nothing stays charged.
func (g *Group) await(ctx context.Context, checks []backend.Check, took *timing) error {
	if findCheck(checks, mayWait) == nil {
		return g.timedApply(ctx, backend.Take, checks, took)
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := max(time.Until(deadline).Microseconds(), 0)
		for i := range checks {
			checks[i].WaitBudget = min(checks[i].WaitBudget, left)
		}
	}
	turn, err := g.takeInOrder(ctx, checks, took)
	if turn == nil {
		return err
	}
	return g.awaitTurn(ctx, turn, checks, took)
}

func mayWait(c *backend.Check) bool { return c.WaitBudget > 0 && c.Enforcing() }

func refuses(c *backend.Check) bool { return !c.Allowed && c.Enforcing() }

func findCheck(checks []backend.Check, matches func(*backend.Check) bool) *backend.Check {
	for i := range checks {
		if matches(&checks[i]) {
			return &checks[i]
		}
	}
	return nil
}

// takeInOrder tries until the checks pass or their refusal is final. Between tries the caller stands in
// the line for the count that refused it, and only the head of a line tries again.
func (g *Group) takeInOrder(ctx context.Context, checks []backend.Check, took *timing) (turn *waiting.Reservation, err error) {
	var (
		place   *waiting.Waiter
		blocker *backend.Check
		pause   time.Duration
	)
	defer func() { place.Leave(g.roomAfter(blocker)) }()

	if blocker = g.checkWithLine(checks); blocker != nil {
		// Others came first, so take nothing yet. But do not wait behind them only to be refused.
		if err := g.timedApply(ctx, backend.Peek, checks, took); err != nil {
			return nil, err
		}
	} else if turn, err = g.take(ctx, checks, took); err != nil || findCheck(checks, refuses) == nil {
		return turn, err
	}

	for start := time.Now(); ; {
		if findCheck(checks, refuses) != nil {
			if blocker, pause = g.nextTry(checks); blocker == nil {
				return nil, nil
			}
		}
		if !place.WaitsFor(g.store, blocker) {
			place.Leave(1)
			if place = waiting.Join(g.store, blocker); waitsForPermit(blocker) {
				pause = 0 // a permit that was freed just before this woke nobody
			}
		}
		if !place.IsFirst() {
			pause = duration(blocker.WaitBudget)
		}
		err = place.Sleep(ctx, pause)
		spent := time.Since(start) - took.waited
		if took.waited += spent; err != nil {
			return nil, err
		}
		for i := range checks {
			checks[i].WaitBudget = max(checks[i].WaitBudget-micros(spent), 0)
		}
		if turn, err = g.take(ctx, checks, took); err != nil || findCheck(checks, refuses) == nil {
			return turn, err
		}
	}
}

// checkWithLine returns a check that may wait, and for whose count others are waiting already.
func (g *Group) checkWithLine(checks []backend.Check) *backend.Check {
	for i := range checks {
		if c := &checks[i]; mayWait(c) && !c.MayQueue && c.Cost > 0 && waiting.HasLine(g.store, c) {
			return c
		}
	}
	return nil
}

// roomAfter returns how many waiters should try when the head of the line for c leaves. One at a time
// keeps their order, but on a shared store it would admit only one for each round trip.
func (g *Group) roomAfter(c *backend.Check) int64 {
	if c == nil || g.memory != nil || c.Cost == 0 {
		return 1
	}
	return min(max(c.Remaining/c.Cost, 1), maxWoken)
}

// nextTry returns the refused check that has the longest wait, and when to try it again. It returns nil
// if the refusal is final.
func (g *Group) nextTry(checks []backend.Check) (blocker *backend.Check, pause time.Duration) {
	budget, wait := int64(forever), int64(-1)
	for i := range checks {
		c := &checks[i]
		if !refuses(c) {
			continue
		}
		if c.MayQueue || c.WaitBudget == 0 {
			return nil, 0
		}
		if budget = min(budget, c.WaitBudget); knownDelay(c) > wait {
			blocker, wait = c, knownDelay(c)
		}
	}
	switch {
	case wait > budget:
		return nil, 0
	case waitsForPermit(blocker):
		return blocker, min(g.permitPoll(), duration(budget))
	}
	return blocker, duration(wait)
}
