package local

import (
	"math"
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

const (
	// maxLedgerRecords is the most accounts, charges and refunds that the ledger holds.
	maxLedgerRecords = 1 << 17
	// A sliding window or log has about this many charges at most. Admissions in between are merged.
	chargesPerPeriod = 64
)

// A ledger holds, for each key, the charges and refunds that Redis must still be told of. It also keeps a
// charge for a while after it is paid, because its request may still be running and be refunded later.
type ledger struct {
	accounts map[string]*account
	records  int
	// dropped counts the accounts that were dropped unpaid, for lack of room.
	dropped int64
}

type account struct {
	limit   *backend.Limit
	charges []*charge // oldest first
	refunds []refund
}

// A refund gives back units that Redis charged.
type refund struct{ units, receipt int64 }

// A charge is units that were admitted in this process, and stop counting together.
type charge struct {
	name     string
	limit    *backend.Limit
	replicas int64
	state    chargeState
	// units is what was admitted and not refunded.
	units int64
	// firstAt and lastAt are the first and last Result.At of the admissions. A refund finds its charge by them.
	firstAt, lastAt int64
	end             int64
	// receipt is Redis's, once the charge is paid.
	receipt int64
}

type chargeState uint8

const (
	owed chargeState = iota
	inFlight
	paid
)

func isBucket(l *backend.Limit) bool {
	return l.Algorithm == backend.Bucket || l.Algorithm == backend.WarmingBucket
}

// counting returns the units that still count. A bucket drains its oldest units first.
func (c *charge) counting(now int64) int64 {
	if now >= c.end {
		return 0
	} else if !isBucket(c.limit) {
		return c.units
	}
	undrained := float64(c.end-now) * float64(c.limit.Speed) / float64(c.limit.Unit*c.replicas)
	return int64(min(math.Ceil(undrained-1e-6), float64(c.units))) // a whole number must not be rounded up
}

// absorbs tells whether a later charge can be merged into c.
func (c *charge) absorbs(later *charge, now int64) bool {
	l := c.limit
	sameSlice := later.lastAt-c.firstAt < max(l.Slice, l.Period/chargesPerPeriod)
	return c.state == owed && now < c.end && (sameSlice || l.Algorithm == backend.FixedWindow || isBucket(l))
}

// add enters a charge that Redis knows nothing of.
func (l *ledger) add(c charge, now int64) {
	if c.units == 0 || c.limit.Algorithm == backend.Concurrency {
		return
	}
	a := l.open(c.name, c.limit)
	l.prune(a, func(old *charge) bool { return now >= old.end })
	if n := len(a.charges); n > 0 && a.charges[n-1].absorbs(&c, now) {
		last := a.charges[n-1]
		last.units, last.lastAt, last.end = min(last.units+c.units, algo.MaxUsed), c.lastAt, c.end
		return
	}
	a.charges, l.records = append(a.charges, new(c)), l.records+1
}

// addInFlight enters a charge for which that many units have been sent to Redis.
func (l *ledger) addInFlight(c charge, sent int64) Payment {
	if sent == 0 || c.limit.Algorithm == backend.Concurrency {
		return Payment{}
	}
	c.state = inFlight
	a := l.open(c.name, c.limit)
	a.charges, l.records = append(a.charges, &c), l.records+1
	return Payment{name: c.name, limit: c.limit, charge: &c, units: sent}
}

func (l *ledger) addRefund(name string, limit *backend.Limit, r refund) {
	if r.units > 0 && limit.Algorithm != backend.Concurrency {
		a := l.open(name, limit)
		a.refunds, l.records = append(a.refunds, r), l.records+1
	}
}

// refund takes a refund off the charge that it belongs to. after is the key's state in memory once it is refunded.
func (l *ledger) refund(c *backend.Check, name string, after *backend.Check, now, wallNow int64) {
	a := l.accounts[name]
	if a == nil || c.At+c.ResetAfter <= wallNow {
		return
	}
	left := -c.Cost
	for _, ch := range a.charges { // several match only if they were made in the same microsecond
		if c.At < ch.firstAt || c.At > ch.lastAt {
			continue
		}
		units := min(left, ch.units)
		ch.units, left = ch.units-units, left-units
		if isBucket(ch.limit) {
			ch.end = min(ch.end, now+after.ResetAfter)
		}
		if ch.state == paid {
			l.addRefund(name, ch.limit, refund{units, ch.receipt})
		}
	}
}

// unpaid returns the units of a key that still count and that Redis has not confirmed.
func (l *ledger) unpaid(name string, now int64) (units int64) {
	if a := l.accounts[name]; a != nil {
		for _, c := range a.charges {
			if c.state != paid {
				units += c.counting(now)
			}
		}
	}
	return min(units, algo.MaxUsed)
}

// open returns the account of a key, with room for one more record.
func (l *ledger) open(name string, limit *backend.Limit) *account {
	for l.records >= maxLedgerRecords {
		l.evict()
	}
	a := l.accounts[name]
	if a == nil {
		if l.accounts == nil {
			l.accounts = make(map[string]*account)
		}
		a, l.records = new(account), l.records+1 // an account counts too, so that empty ones are bounded
		l.accounts[name] = a
	}
	a.limit = limit
	return a
}

// evict drops the account that owes the smallest part of its quota, among a few.
func (l *ledger) evict() {
	lowest, lowestName, sampled := math.Inf(1), "", 0
	for name, a := range l.accounts {
		if score := a.unsent() / float64(a.limit.Size); score < lowest {
			lowest, lowestName = score, name
		}
		if sampled++; sampled == 2*evictionSample {
			break
		}
	}
	if l.remove(lowestName); lowest > 0 {
		l.dropped++
	}
}

// unsent returns the units that Redis has not confirmed, charges and refunds alike.
func (a *account) unsent() (units float64) {
	for _, c := range a.charges {
		if c.state != paid {
			units += float64(c.units)
		}
	}
	for _, r := range a.refunds {
		units += float64(r.units)
	}
	return units
}

func (l *ledger) remove(name string) {
	if a := l.accounts[name]; a != nil {
		l.records -= 1 + len(a.charges) + len(a.refunds)
		delete(l.accounts, name)
	}
}

// prune drops the charges for which drop is true, except those in flight.
func (l *ledger) prune(a *account, drop func(*charge) bool) {
	before := len(a.charges)
	a.charges = slices.DeleteFunc(a.charges, func(c *charge) bool { return c.state != inFlight && drop(c) })
	l.records -= before - len(a.charges)
}
