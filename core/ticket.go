package core

import (
	"context"
	"errors"
	"sync"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

var errTicketClosed = errors.New("ratelimit: the request is over and its cost is settled")

// A Ticket is what an admitted request holds: its permits, and its charges that can still change. A nil
// Ticket holds nothing.
type Ticket struct {
	mu sync.Mutex
	// held is nil once the ticket is closed.
	held *holdings
}

// holdings is the content of an open Ticket. It is kept apart so that it can be reused, since a caller
// may keep a Ticket after closing it.
type holdings struct {
	group *Group
	// Each check has a charge at the same index.
	checks  []backend.Check
	charges []charge

	adaptive *adaptivePermit
	// onlyAdaptive saves an allocation when the request holds nothing else.
	onlyAdaptive adaptivePermit
	// refusedLater tells that the request did not reach its handler after all.
	refusedLater bool
}

type charge struct {
	rule  int
	final int64
}

var holdingsPool = sync.Pool{New: func() any { return new(holdings) }}

// newTicket returns nil if the request holds nothing.
func (g *Group) newTicket(claims []Claim, checks []backend.Check, adaptive *adaptivePermit) *Ticket {
	var h *holdings
	if adaptive != nil {
		if h = holdingsPool.Get().(*holdings); len(checks) > 0 {
			adaptive.start()
		}
	}
	for i := range checks {
		c := &checks[i]
		claim := &claims[c.Claim]
		if claim.staysOpen(c) && (c.Enforcing() || algo.Charged(checks, c)) {
			if h == nil {
				h = holdingsPool.Get().(*holdings)
			}
			h.checks, h.charges = append(h.checks, *c), append(h.charges, charge{claim.Rule, c.Cost})
		}
	}
	if h == nil {
		return nil
	}
	h.group, h.adaptive = g, adaptive
	return &Ticket{held: h}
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
	if t.held == nil {
		return errTicketClosed
	}
	for i := range t.held.charges {
		if c := &t.held.charges[i]; c.rule == rule {
			c.final = min(int64(cost), algo.MaxUsed)
		}
	}
	return nil
}

// MarkRefused tells an Adaptive policy that something later refused the request. The policy then does not
// mistake that quick answer for the speed of the server. Call it before Close.
func (t *Ticket) MarkRefused() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil {
		t.held.refusedLater = true
	}
}

// Close frees the request's permits and settles its costs, even if ctx has ended. Only the first call acts.
func (t *Ticket) Close(ctx context.Context) error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	h := t.held
	t.held = nil
	t.mu.Unlock()
	if h == nil {
		return nil
	}

	if h.refusedLater {
		h.adaptive.cancel()
	} else {
		h.adaptive.done()
	}
	var err error
	if len(h.checks) > 0 {
		err = h.group.giveBack(ctx, backend.Settle, h.settlements(ctx))
	}
	clear(h.checks)
	*h = holdings{checks: h.checks[:0], charges: h.charges[:0]}
	holdingsPool.Put(h)
	return err
}

// settlements turns the checks, in place, into those that Settle needs.
func (h *holdings) settlements(ctx context.Context) []backend.Check {
	n := 0
	for i := range h.checks {
		c, final := &h.checks[i], h.charges[i].final
		if holdsPermits(c) {
			final = 0
		}
		provisional := !c.MayBan
		c.MayBan = provisional && final > 0 && c.Limit.Ban > 0 && h.group.countOutcome(ctx, *c, final)
		if c.Cost = final - c.Cost; c.Cost == 0 && !c.MayBan {
			continue
		}
		if n != i {
			h.checks[n] = *c
		}
		n++
	}
	return h.checks[:n]
}
