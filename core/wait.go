package core

import (
	"context"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// forever is the wait budget of a caller with no limit on waiting: longer than any wait, and still a Duration.
const forever = 2 * algo.Horizon

// slotPoll is how often a waiter looks for a slot that another process has freed.
const slotPoll = 100 * time.Millisecond

// await takes the checks, waiting as long as their patience allows. When it returns nil they hold the
// final answer. When it returns an error nothing stays charged.
func (g *Group) await(ctx context.Context, checks []backend.Check, took *tally) error {
	patient := false
	for i := range checks {
		patient = patient || (checks[i].WaitBudget > 0 && checks[i].DryRunGroup == 0)
	}
	if !patient {
		return g.take(ctx, checks, took)
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := max(time.Until(deadline).Microseconds(), 0)
		for i := range checks {
			checks[i].WaitBudget = min(checks[i].WaitBudget, left)
		}
	}

	var place *waiter
	defer func() { place.leave() }()
	var since time.Time
	for {
		if err := g.take(ctx, checks, took); err != nil {
			return err
		}
		pause, wanted, again := nextTry(checks)
		if !again {
			return g.awaitTurn(ctx, checks, took)
		}
		if since.IsZero() {
			since = time.Now()
		}
		if wanted == nil || !place.awaits(g, wanted) {
			place.leave()
			if place = nil; wanted != nil { // try again once in line: a slot freed before that woke nobody
				place, pause = g.join(wanted), 0
			}
		}
		err := sleep(ctx, pause, place.woken())
		spent := time.Since(since) - took.waited
		if took.waited += spent; err != nil {
			return err
		}
		for i := range checks {
			checks[i].WaitBudget = max(checks[i].WaitBudget-micros(spent), 0)
		}
	}
}

func (g *Group) take(ctx context.Context, checks []backend.Check, took *tally) error {
	if g.observers == nil || g.memory != nil {
		return g.apply(ctx, backend.Take, checks)
	}
	start := time.Now()
	err := g.apply(ctx, backend.Take, checks)
	took.inStore = time.Since(start)
	return err
}

// nextTry tells whether refused checks are worth another try, after how long, and whose slot it needs.
func nextTry(checks []backend.Check) (pause time.Duration, wanted *backend.Check, again bool) {
	patience := int64(forever)
	var due int64
	for i := range checks {
		c := &checks[i]
		if c.Allowed || c.DryRunGroup != 0 {
			continue
		}
		if c.MayQueue || c.WaitBudget == 0 {
			return 0, nil, false
		}
		again, patience = true, min(patience, c.WaitBudget)
		if c.Limit.Algorithm == backend.Concurrency && !c.Banned {
			wanted = c
		} else {
			due = max(due, c.Delay)
		}
	}
	if wanted != nil && due == 0 {
		return min(slotPoll, duration(patience)), wanted, true
	}
	return duration(due), nil, again && due <= patience
}

// awaitTurn waits out the turn of admitted checks that were queued.
func (g *Group) awaitTurn(ctx context.Context, checks []backend.Check, took *tally) error {
	var turn int64
	for i := range checks {
		if c := &checks[i]; c.DryRunGroup == 0 && !c.Allowed {
			return nil
		} else if c.DryRunGroup == 0 {
			turn = max(turn, c.Delay)
		}
	}
	if turn == 0 {
		return nil
	}
	start := time.Now()
	err := sleep(ctx, duration(turn), nil)
	took.waited += time.Since(start)
	if err != nil {
		refunds := charged(checks)
		for i := range refunds {
			refunds[i] = algo.Refund(refunds[i])
		}
		_ = g.settle(ctx, refunds) // the store reports its own failures, and the caller needs the context's
		return err
	}
	for i := range checks {
		c := &checks[i]
		passed := min(turn, c.ResetAfter)
		c.At, c.ResetAfter = c.At+passed, c.ResetAfter-passed
	}
	return nil
}

// charged returns a copy of the checks that a Take charged.
func charged(checks []backend.Check) []backend.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c backend.Check) bool { return !algo.Charged(checks, &c) })
}

func sleep(ctx context.Context, d time.Duration, woken <-chan struct{}) error {
	if d == 0 {
		return nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-woken:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}
