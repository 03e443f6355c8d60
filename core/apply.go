package core

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/waiting"
)

// apply is the one place that calls the store.
func (g *Group) apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	if len(checks) == 0 {
		return nil
	}
	if g.memory != nil {
		g.memory.Apply(op, checks)
		return nil
	}
	onHeap := slices.Clone(checks) // passing checks to an interface would move every caller's to the heap
	if err := g.store.Apply(ctx, op, onHeap); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	for i := range checks {
		checks[i].Result = onHeap[i].Result
	}
	return nil
}

// timedApply is apply, and notes the time that a shared store took if someone observes it.
func (g *Group) timedApply(ctx context.Context, op backend.Op, checks []backend.Check, took *timing) error {
	if g.observers == nil || g.memory != nil || len(checks) == 0 {
		return g.apply(ctx, op, checks)
	}
	start := time.Now()
	err := g.apply(ctx, op, checks)
	took.inStore = time.Since(start)
	return err
}

// giveBack applies a Settle or a Reset, and wakes those who wait for the units that it frees.
func (g *Group) giveBack(ctx context.Context, op backend.Op, checks []backend.Check) error {
	err := g.apply(ctx, op, checks)
	for i := range checks {
		if op == backend.Reset || checks[i].Cost < 0 {
			waiting.WakeFirst(g.store, &checks[i])
		}
	}
	return err
}
