package local

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// A Fallback counts in this process while Redis does not answer. Each key starts from the View's count.
type Fallback struct {
	view     *View
	replicas int64
	memory   *core.Memory
	// memoryTime, if it is set, is the time that the memory store sees. To restore a count, the Fallback
	// charges it at a time in the past.
	memoryTime atomic.Pointer[time.Time]

	mu     sync.Mutex
	time   time.Time // of the operation that holds the lock
	now    int64     // the same, on the view's clock
	ledger ledger
}

// NewFallback returns a Fallback that takes 1/replicas of each quota.
func NewFallback(view *View, replicas int64, logger *slog.Logger) *Fallback {
	f := &Fallback{view: view, replicas: replicas}
	f.memory = core.NewMemory(core.WithLogger(logger), core.WithClock(func() time.Time {
		if t := f.memoryTime.Load(); t != nil {
			return *t
		}
		return view.clock.Time()
	}))
	return f
}

func (f *Fallback) lock() {
	f.mu.Lock()
	f.time = f.view.clock.Time()
	f.now = f.view.clock.microsAt(f.time)
}

// Stats reports what is counted in this process.
func (f *Fallback) Stats() backend.Stats {
	stats := f.memory.Stats()
	f.mu.Lock()
	defer f.mu.Unlock()
	stats.Evicted += f.ledger.dropped
	return stats
}

// Decide does a Take or a Peek, and enters what it charges in the ledger.
//
// If inFlight is set, the same Take has been sent to Redis and may still run there. Decide then returns a
// Payment for each check, which must be resolved when the reply comes or is lost.
func (f *Fallback) Decide(op backend.Op, checks []backend.Check, names []string, inFlight bool) (payments []Payment) {
	f.lock()
	defer f.mu.Unlock()
	shares, known := f.restoreAll(op, checks, names)
	for i := range shares {
		shares[i].Allowed = known[i].banLeft <= 0
	}
	asked := slices.Clone(shares)
	for i := range asked {
		switch c := &asked[i]; {
		case algo.Charged(shares, c):
		case c.Enforcing():
			op = backend.Peek
		case op == backend.Take:
			c.Cost = 0
		}
		asked[i].MayBan = asked[i].MayBan && shares[i].Allowed
	}
	f.holdPermits(shares, known, 1)
	f.apply(op, asked, f.now)
	f.holdPermits(shares, known, -1)

	for i := range checks {
		checks[i].Result, checks[i].Degraded = asked[i].Result, true
		script.ApplyBan(&checks[i].Result, known[i].banLeft)
	}
	for i := range checks {
		c, admitted := &checks[i], int64(0)
		if op == backend.Take && asked[i].Cost > 0 && algo.Charged(checks, c) {
			admitted = c.Cost
			f.chargeExcess(c, asked[i])
		}
		if inFlight {
			payments = append(payments, f.ledger.addInFlight(f.chargeOf(c, names[i], admitted), c.Cost))
		} else {
			f.ledger.add(f.chargeOf(c, names[i], admitted), f.now)
		}
	}
	return payments
}

// chargeExcess charges the part of an admitted cost that is above this replica's share, as debt.
func (f *Fallback) chargeExcess(c *backend.Check, share backend.Check) {
	if share.Cost, share.MayBan = c.Cost-share.Cost, false; share.Cost > 0 {
		later := f.settleShare(share).ResetAfter - c.ResetAfter // a bucket now takes longer to drain
		c.ResetAfter, c.Receipt = c.ResetAfter+later, c.Receipt+later
	}
}

// Settle does a settlement that Redis has not confirmed, or one of a charge that Decide made. If inFlight
// is set, it has been sent to Redis, and the result is as for Decide.
func (f *Fallback) Settle(checks []backend.Check, names []string, inFlight bool) (payments []Payment) {
	f.lock()
	defer f.mu.Unlock()
	for i := range checks {
		c, name := &checks[i], names[i]
		noteChange(hashOf(name))
		var payment Payment
		switch {
		case c.Cost < 0 && !c.Degraded:
			payment = f.refundToRedis(c, name, inFlight)
		case c.Cost < 0:
			f.ledger.refund(c, name, f.settleInMemory(c, name), f.now, f.time.UnixMicro())
		case inFlight:
			payment = f.ledger.addInFlight(f.chargeOf(f.settleInMemory(c, name), name, c.Cost), c.Cost)
		default:
			f.ledger.add(f.chargeOf(f.settleInMemory(c, name), name, c.Cost), f.now)
		}
		if inFlight {
			payments = append(payments, payment)
		}
	}
	return payments
}

// settleInMemory settles c, and returns a copy of it with the state of its count afterwards.
func (f *Fallback) settleInMemory(c *backend.Check, name string) *backend.Check {
	share, _ := f.restoreAll(backend.Settle, []backend.Check{*c}, []string{name})
	after := *c
	after.Result = f.settleShare(share[0])
	c.TurnReturned = after.TurnReturned
	return &after
}

// settleShare settles a check under this replica's share of its limit, and returns the state of its count afterwards.
func (f *Fallback) settleShare(c backend.Check) backend.Result {
	share := []backend.Check{c}
	f.apply(backend.Settle, share, f.now)
	returned := share[0].TurnReturned

	withoutBan := *c.Limit
	withoutBan.Ban = 0
	share[0].Limit, share[0].Cost = &withoutBan, 0
	f.apply(backend.Peek, share, f.now)
	share[0].TurnReturned = returned
	return share[0].Result
}

// refundToRedis is for a charge that Redis made. It takes the units off the View's count too, unless an
// outage has already gone on from that count.
func (f *Fallback) refundToRedis(c *backend.Check, name string, inFlight bool) Payment {
	f.view.update(name, func(e *entry) {
		if units := e.refundable(c, f.now); units > 0 {
			e.Used, e.Freed = max(e.Used-units, 0), 0
			if c.Limit.Algorithm == backend.Bucket {
				e.FullAfter -= algo.DrainTime(c.Limit, units)
			}
		}
	})
	if inFlight {
		return Payment{name: name, limit: c.Limit, refund: refund{-c.Cost, c.Receipt}}
	}
	f.ledger.addRefund(name, c.Limit, refund{-c.Cost, c.Receipt})
	return Payment{}
}

// refundable returns how many units of a refund Redis would surely give back now.
func (e *entry) refundable(c *backend.Check, now int64) int64 {
	l, timeLeft := c.Limit, c.Receipt-(e.At+now-e.received)
	// These refund only the present window, or the last turn.
	needsSameEnd := l.Algorithm == backend.FixedWindow || l.Algorithm == backend.WarmingBucket || l.Queue > 0
	switch {
	case l.Algorithm == backend.Concurrency:
	case timeLeft <= 0, needsSameEnd && c.Receipt != e.At+e.FullAfter:
		return 0
	case l.Algorithm == backend.Bucket: // what has drained is not refunded
		return int64(min(float64(-c.Cost), float64(timeLeft)*float64(l.Speed)/float64(l.Unit)))
	}
	return -c.Cost
}

// Reset forgets all that this process knows of the keys, and what it owes for them.
func (f *Fallback) Reset(checks []backend.Check, names []string) {
	f.lock()
	defer f.mu.Unlock()
	f.apply(backend.Reset, slices.Clone(checks), f.now)
	for _, name := range names {
		noteChange(hashOf(name))
		f.view.forget(name)
		f.ledger.remove(name)
	}
}

// apply does op in memory at that time on the view's clock. It needs the lock.
func (f *Fallback) apply(op backend.Op, checks []backend.Check, at int64) {
	f.memoryTime.Store(new(f.time.Add(time.Duration(at-f.now) * time.Microsecond)))
	defer f.memoryTime.Store(nil)
	_ = f.memory.Apply(context.Background(), op, checks) // memory does not fail
}

// chargeOf returns the ledger's record of that many units, for a check that holds its count's state.
func (f *Fallback) chargeOf(c *backend.Check, name string, units int64) charge {
	return charge{name: name, limit: c.Limit, replicas: f.replicas, units: units, firstAt: c.At, lastAt: c.At, end: f.now + c.ResetAfter}
}
