package core

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/internal/waiting"
)

func takesTurn(c *backend.Check) bool { return c.MayQueue && c.Enforcing() && c.Cost > 0 }

// take makes one try. If the checks pass but must wait for a turn in a queue, it returns that reservation.
func (g *Group) take(ctx context.Context, checks []backend.Check, took *timing) (*waiting.Reservation, error) {
	queue := findCheck(checks, takesTurn)
	if queue == nil {
		return nil, g.timedApply(ctx, backend.Take, checks, took)
	}
	spare, cost := waiting.ReserveSpare(g.store, queue), queue.Cost
	if spare != nil {
		queue.Cost = 0 // the caller who abandoned the turn has paid for it
	}
	err := g.timedApply(ctx, backend.Take, checks, took)
	queue.Cost = cost

	switch admitted := err == nil && findCheck(checks, refuses) == nil; {
	case admitted && spare != nil:
		return spare, nil
	case admitted && queue.Delay > 0:
		return waiting.Reserve(g.store, queue), nil
	case spare != nil:
		g.abandon(ctx, spare)
	}
	return nil, err
}

// awaitTurn waits for the turn of checks that have been admitted. If ctx ends first, it refunds them.
func (g *Group) awaitTurn(ctx context.Context, turn *waiting.Reservation, checks []backend.Check, took *timing) error {
	start := time.Now()
	result, err := turn.Await(ctx)
	waited := time.Since(start)
	took.waited += waited
	if err != nil {
		g.abandon(ctx, turn)
		var refunds []backend.Check
		for i := range checks {
			if c := &checks[i]; c.Cost > 0 && !takesTurn(c) && algo.Charged(checks, c) {
				refunds = append(refunds, algo.Refund(*c))
			}
		}
		_ = g.giveBack(ctx, backend.Settle, refunds) // the store reports its own failures, and the caller needs the error of ctx
		return err
	}

	queue := findCheck(checks, takesTurn)
	queue.Receipt, queue.Degraded = result.Receipt, result.Degraded // it may have moved up to an earlier turn
	for i := range checks {
		c := &checks[i]
		passed := min(waited.Microseconds(), c.ResetAfter)
		c.At, c.ResetAfter = c.At+passed, c.ResetAfter-passed
		c.RefillAfter = max(c.RefillAfter-passed, min(c.RefillAfter, 1))
	}
	return nil
}

func (g *Group) abandon(ctx context.Context, turn *waiting.Reservation) {
	turn.Abandon(func(c backend.Check) bool {
		refund := []backend.Check{algo.Refund(c)}
		// After an error the store may have taken the turn back, so it must not be used here too.
		return g.apply(ctx, backend.Settle, refund) != nil || refund[0].TurnReturned
	})
}
