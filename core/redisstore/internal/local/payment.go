package local

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// A Payment is one charge or refund of the ledger that is on its way to Redis. The zero Payment is nothing.
type Payment struct {
	name  string
	limit *backend.Limit

	charge       *charge
	units, lasts int64

	refund refund
}

// An Outcome is what became of a Payment.
type Outcome uint8

const (
	// Applied means that Redis made the charge or the refund.
	Applied Outcome = iota
	// NotApplied means that it surely did not. The payment will be sent again.
	NotApplied
	// Unknown means that no reply came. The payment is never sent again.
	Unknown
)

// Item returns the Settle that makes the payment. It starts no ban.
func (p Payment) Item() script.Item {
	item := script.Item{Check: backend.Check{Limit: p.limit, Cost: p.units}, Name: p.name}
	if p.charge == nil {
		item.Cost, item.Receipt = -p.refund.units, p.refund.receipt
	} else if !isBucket(p.limit) {
		item.Lasts = p.lasts
	}
	return item
}

// Owing returns the keys that have something to send.
func (f *Fallback) Owing() (names []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, a := range f.ledger.accounts {
		if len(a.refunds) > 0 || slices.ContainsFunc(a.charges, func(c *charge) bool { return c.state == owed }) {
			names = append(names, name)
		}
	}
	return names
}

// TakePayments appends the refunds of a key and the charges that still count. Each must be resolved.
func (f *Fallback) TakePayments(payments []Payment, name string) []Payment {
	f.lock()
	defer f.mu.Unlock()
	l, a := &f.ledger, f.ledger.accounts[name]
	if a == nil {
		return payments
	}
	for _, r := range a.refunds {
		payments = append(payments, Payment{name: name, limit: a.limit, refund: r})
	}
	l.records, a.refunds = l.records-len(a.refunds), nil
	l.prune(a, func(c *charge) bool { return c.counting(f.now) == 0 })
	for _, c := range a.charges {
		if c.state == owed {
			c.state, c.units = inFlight, c.counting(f.now)
			payments = append(payments, Payment{name: name, limit: a.limit, charge: c, units: c.units, lasts: c.end - f.now})
		}
	}
	return payments
}

// Resolve records what became of a payment. If a charge was Applied, receipt is Redis's receipt for it.
// Resolve tells whether the key now has something to send.
func (f *Fallback) Resolve(p Payment, outcome Outcome, receipt int64) (owing bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l, c := &f.ledger, p.charge
	switch {
	case p.limit == nil:
		return false
	case c == nil:
		if outcome == NotApplied {
			l.addRefund(p.name, p.limit, p.refund)
		}
	case outcome == Applied: // part of it may have been refused or refunded here in the meantime
		c.state, c.receipt = paid, receipt
		l.addRefund(p.name, p.limit, refund{p.units - c.units, receipt})
		return p.units > c.units
	case outcome == NotApplied:
		c.state = owed
	default:
		c.state, c.units = paid, 0
	}
	return outcome == NotApplied
}

// OweRefund enters the refund of a charge that Redis made for a request that was not admitted by it.
func (f *Fallback) OweRefund(item *script.Item) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ledger.addRefund(item.Name, item.Limit, refund{item.Cost, item.Receipt})
}

// ForgetPaid frees the records of charges that are paid. Their requests can then no longer be refunded.
func (f *Fallback) ForgetPaid() {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := &f.ledger
	for name, a := range l.accounts {
		if l.prune(a, func(c *charge) bool { return c.state == paid }); len(a.charges)+len(a.refunds) == 0 {
			l.remove(name)
		}
	}
	if len(l.accounts) == 0 {
		l.accounts = nil
	}
}
