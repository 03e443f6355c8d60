package core

import (
	"context"
	"errors"
	"sync"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

var errTicketClosed = errors.New("ratelimit: the request is over and its cost is settled")

// A Ticket is an admitted request's hold on its slots and its adjustable charges. A nil Ticket holds nothing.
type Ticket struct {
	group *Group

	mu      sync.Mutex
	closed  bool
	charges []charge
	first   [1]charge // spares the usual ticket an allocation
}

type charge struct {
	backend.Check
	rule  int
	final int64
}

func (g *Group) newTicket(claims []Claim, checks []backend.Check) *Ticket {
	t := &Ticket{group: g}
	t.charges = t.first[:0]
	for i := range checks {
		c := &checks[i]
		for j := range claims {
			claim := &claims[j]
			open := claim.Adjustable || claim.Provisional || c.Limit.Algorithm == backend.Concurrency
			if open && g.made(claim, c) && algo.Charged(checks, c) {
				t.charges = append(t.charges, charge{*c, claim.Rule, c.Cost})
			}
		}
	}
	return t
}

// SetCost states the true cost of the request under an Adjustable or Provisional claim. Close then
// refunds the difference or charges it, which may put the key in debt.
func (t *Ticket) SetCost(rule, cost int) error {
	if cost < 0 {
		return ErrNegativeCost
	}
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return errTicketClosed
	}
	for i := range t.charges {
		if t.charges[i].rule == rule {
			t.charges[i].final = min(int64(cost), algo.MaxUsed)
		}
	}
	return nil
}

// Close frees the request's slots and settles its costs, even if ctx has ended. Only the first call acts.
func (t *Ticket) Close(ctx context.Context) error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	closed := t.closed
	t.closed = true
	t.mu.Unlock()
	if closed {
		return nil
	}

	checks := make([]backend.Check, 0, usualChecks)
	for i := range t.charges {
		c, final := t.charges[i].Check, t.charges[i].final
		provisional := !c.MayBan
		c.MayBan = provisional && final > 0 && c.Limit.Ban > 0
		if c.Limit.Algorithm == backend.Concurrency {
			final = 0
		}
		if c.Cost = final - c.Cost; c.Cost != 0 || c.MayBan {
			checks = append(checks, c)
		}
	}
	return t.group.settle(ctx, checks)
}

func (g *Group) settle(ctx context.Context, checks []backend.Check) error {
	err := g.apply(ctx, backend.Settle, checks)
	for i := range checks {
		if c := &checks[i]; c.Limit.Algorithm == backend.Concurrency {
			wake(g.slotID(c), -c.Cost)
		}
	}
	return err
}
