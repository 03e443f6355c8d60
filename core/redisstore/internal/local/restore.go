package local

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// remoteState is the part of Redis's last answer that is not copied into the memory store.
type remoteState struct {
	banLeft int64
	// permits is this replica's share of the permits that are held on Redis.
	permits int64
}

// restoreAll returns the checks under this replica's share of their limits. The first time that it sees an
// entry of the View, it sets the count in memory from it. It needs the lock.
func (f *Fallback) restoreAll(op backend.Op, checks []backend.Check, names []string) ([]backend.Check, []remoteState) {
	shares, known := slices.Clone(checks), make([]remoteState, len(checks))
	for i := range shares {
		c := &shares[i]
		c.Limit = divide(c.Limit, f.replicas)
		// A cost that fits the whole quota asks for all of a smaller share. Otherwise it could never pass.
		if op != backend.Settle {
			c.Cost = min(c.Cost, algo.Capacity(c.Limit, c.MayQueue))
		}

		last := entry{inFallback: true}
		f.view.update(names[i], func(e *entry) { last, e.inFallback = *e, true })
		age := f.now - last.received
		if c.Limit.Ban > 0 && last.BanLeft > 0 {
			known[i].banLeft = last.BanLeft - age
		}
		if c.Limit.Algorithm != backend.Concurrency {
			if !last.inFallback {
				f.restore(&checks[i], c.Limit, &last, f.ledger.unpaid(names[i], f.now))
			}
		} else if age < last.FullAfter {
			known[i].permits = f.shareOfUse(&checks[i], c.Limit, last.Used)
		}
	}
	return shares, known
}

// restore sets the count in memory to Redis's last count plus the units that Redis does not know of yet.
func (f *Fallback) restore(c *backend.Check, share *backend.Limit, last *entry, unpaid int64) {
	do := func(op backend.Op, units, at int64) {
		f.apply(op, []backend.Check{{Scope: c.Scope, Limit: share, Key: c.Key, Cost: units}}, min(at, f.now))
	}
	do(backend.Reset, 0, f.now)
	if l, end := c.Limit, last.received+last.FullAfter; end > f.now {
		used := f.shareOfUse(c, share, last.Used)
		switch {
		case l.Grid != nil:
			do(backend.Settle, used, f.now)
		case l.Algorithm == backend.Bucket:
			do(backend.Settle, used, min(end-algo.DrainTime(l, last.Used), last.received))
		case l.Algorithm == backend.WarmingBucket:
			do(backend.Settle, used, last.received)
		case l.Algorithm == backend.FixedWindow:
			do(backend.Settle, used, end-l.Period)
		default: // Redis does not list the slices, so the rest of the units count until the newest one ends
			later := f.shareOfUse(c, share, last.Used-last.Freed)
			do(backend.Settle, used-later, last.received+last.FreedAfter-l.Period)
			do(backend.Settle, later, end-l.Period)
		}
	}
	do(backend.Settle, unpaid, f.now)
}

// shareOfUse returns the use of a share that leaves it 1/replicas of what is left of the whole quota.
func (f *Fallback) shareOfUse(c *backend.Check, share *backend.Limit, used int64) int64 {
	if used <= 0 {
		return 0
	}
	left := algo.Capacity(c.Limit, c.MayQueue) - used
	if left < 0 {
		left -= f.replicas - 1 // so that debt is rounded up
	}
	return max(algo.Capacity(share, c.MayQueue)-left/f.replicas, 0)
}

// holdPermits adds the permits that are held on Redis to the counts in memory or, if sign is -1, removes
// them. They cannot stay there, since no release would ever come for them. It needs the lock.
func (f *Fallback) holdPermits(shares []backend.Check, known []remoteState, sign int64) {
	for i, c := range shares {
		if known[i].permits > 0 {
			f.apply(backend.Settle, []backend.Check{{Scope: c.Scope, Limit: c.Limit, Key: c.Key, Cost: sign * known[i].permits}}, f.now)
		}
	}
}

func divide(l *backend.Limit, replicas int64) *backend.Limit {
	if replicas == 1 {
		return l
	}
	share := *l
	share.Size, share.Queue, share.Unit = max(l.Size/replicas, 1), l.Queue/replicas, l.Unit*replicas
	return &share
}
