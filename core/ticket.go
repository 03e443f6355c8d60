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
	group *Group

	mu     sync.Mutex
	closed bool
	// unserved tells that the request did not reach its handler after all.
	unserved bool
	adaptive *adaptivePermit
	charges  []charge
	first    [1]charge // saves an allocation for the usual ticket
}

type charge struct {
	backend.Check
	rule  int
	final int64
}

// newTicket returns nil if the request holds nothing.
func (g *Group) newTicket(claims []Claim, checks []backend.Check, held *adaptivePermit) (t *Ticket) {
	if held != nil {
		if t = (&Ticket{group: g, adaptive: held}); len(checks) > 0 {
			held.start()
		}
	}
	for i := range checks {
		c := &checks[i]
		claim := &claims[c.Claim]
		if (claim.Adjustable || claim.Provisional || holdsPermits(c)) && algo.Charged(checks, c) {
			if t == nil {
				t = &Ticket{group: g}
			}
			if t.charges == nil {
				t.charges = t.first[:0]
			}
			t.charges = append(t.charges, charge{*c, claim.Rule, c.Cost})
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

// Adaptive tells whether the request was admitted by an Adaptive policy.
func (t *Ticket) Adaptive() bool { return t != nil && t.adaptive != nil }

// MarkRefused tells an Adaptive policy that something later refused the request. It then does not take
// that quick answer for the speed of the server. Call it before Close.
func (t *Ticket) MarkRefused() {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unserved = true
	}
}

// Close frees the request's permits and settles its costs, even if ctx has ended. Only the first call acts.
func (t *Ticket) Close(ctx context.Context) error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	closed, unserved := t.closed, t.unserved
	t.closed = true
	t.mu.Unlock()
	if closed {
		return nil
	}
	if unserved {
		t.adaptive.cancel()
	} else {
		t.adaptive.done()
	}

	var settlements []backend.Check
	var one [1]backend.Check
	if len(t.charges) == 1 {
		settlements = one[:0]
	}
	for i := range t.charges {
		c, final := &t.charges[i].Check, t.charges[i].final
		if holdsPermits(c) {
			final = 0
		}
		provisional := !c.MayBan
		c.MayBan = provisional && final > 0 && c.Limit.Ban > 0 && t.group.countOutcome(ctx, *c, final)
		if c.Cost = final - c.Cost; c.Cost != 0 || c.MayBan {
			settlements = append(settlements, *c)
		}
	}
	return t.group.giveBack(ctx, backend.Settle, settlements)
}
