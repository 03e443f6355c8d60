package algo

import (
	"cmp"
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A sliding window is a queue of runs, one for each slice that admitted something. A log is the same
// with slices of a microsecond. The newest run is in the State, so a key seen once has no History.

// held drops what has ended and returns the units still held.
func (c Cell) held(now int64) int64 {
	if !c.Live(now) {
		c.forget()
	}
	return c.used + c.history().heldAt(now)
}

func decideSliding(c *backend.Check, cell Cell, now int64, commit bool) {
	l := c.Limit
	used := cell.held(now)
	c.Allowed, c.Delay, c.ResetAfter = used+c.Cost <= l.Size, 0, 0
	if !c.Allowed {
		c.Delay = cell.frees(used+c.Cost-l.Size) - now
	} else if commit {
		chargeSliding(l, cell, c.Cost, now)
		used, c.Receipt = used+c.Cost, cell.end
	}
	c.Capacity, c.Remaining, c.Used = l.Size, max(l.Size-used, 0), used
	if used > 0 {
		c.ResetAfter = cell.end - now
	}
}

// frees returns the moment by which that many units will have been freed.
func (c Cell) frees(units int64) int64 {
	for _, r := range c.history().older() {
		if units -= r.count; units <= 0 {
			return r.end
		}
	}
	return c.end
}

// sliceStart returns the start of the slice that holds t.
func sliceStart(l *backend.Limit, t int64) int64 {
	into := t % l.Slice
	if into < 0 {
		into += l.Slice
	}
	return t - into
}

func chargeSliding(l *backend.Limit, cell Cell, cost, now int64) {
	switch {
	case cell.used == 0:
		cell.end = now + l.Period
	case cell.end-l.Period < sliceStart(l, now):
		cell.makeHistory().push(run{cell.end, cell.used})
		cell.end, cell.used = now+l.Period, 0
	default:
		cell.end = max(cell.end, now+l.Period)
	}
	cell.used += cost
	cell.tag = cell.tag&historyBit | tagOf(countKind, l.Size)
}

func settleSliding(c *backend.Check, cell Cell, now int64) {
	l := c.Limit
	used := cell.held(now)
	if c.Cost > 0 {
		if cost := min(c.Cost, MaxUsed-used); cost > 0 {
			chargeSliding(l, cell, cost, now)
		}
		return
	}
	h := cell.history()
	older := h.older()
	charged := func(end int64) bool {
		return end >= c.Receipt && sliceStart(l, end-l.Period) <= c.Receipt-l.Period
	}
	i, _ := slices.BinarySearchFunc(older, c.Receipt, func(r run, t int64) int { return cmp.Compare(r.end, t) })
	switch {
	case i < len(older):
		if charged(older[i].end) {
			h.take(i, -c.Cost)
		}
	case !charged(cell.end):
	case cell.used+c.Cost > 0:
		cell.used += c.Cost
	case len(older) > 0:
		newest := older[len(older)-1]
		h.take(len(older)-1, newest.count)
		cell.end, cell.used = newest.end, newest.count
	default:
		cell.forget()
	}
}
