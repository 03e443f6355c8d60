package algo

import (
	"math/bits"
	"sort"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A sliding window is a queue of runs, one for each slice that admitted something. A log is the same,
// with slices of one microsecond. The State has the end of the newest run and the units of all runs.
// The older runs are in a history, so a key that was seen in only one slice needs no block.
//
// Reading the history is a second cache miss, and most decisions need only the end of its oldest run. So if
// both numbers are small enough, used holds that too: it is then negative, and its bits are the units and
// the time from the oldest end to the newest.
const (
	packedUnitsBits = 21
	packedSpanBits  = 42
)

// units returns the units that a window holds.
func (s *State) units() int64 {
	if s.used < 0 {
		return s.used & (1<<packedUnitsBits - 1)
	}
	return s.used
}

// setWindow records a sliding window's newest end, oldest end and units.
func (s *State) setWindow(newest, oldest, units int64) {
	s.end, s.used = newest, units
	if span := newest - oldest; s.extra != 0 && units < 1<<packedUnitsBits && span < 1<<packedSpanBits {
		s.used |= (span - 1<<packedSpanBits) << packedUnitsBits
	}
}

// expire drops the runs that have ended, and returns the end of the oldest run that is left.
func (c Cell) expire(now int64) (oldest int64) {
	if !c.live(now) {
		c.Forget()
	}
	if c.extra == 0 {
		return c.end
	}
	if oldest = c.end - c.used>>packedUnitsBits&(1<<packedSpanBits-1); c.used < 0 && oldest > now {
		return oldest
	}
	var h history
	h.open(c)
	units := c.units() - h.expire(now)
	oldest = h.oldestEnd()
	c.setWindow(c.end, oldest, units)
	return oldest
}

func decideSliding(c *backend.Check, cell Cell, now int64, commit bool) {
	l := c.Limit
	oldest := cell.expire(now)
	used := cell.units()
	c.Allowed, c.Delay, c.ResetAfter = used+c.Cost <= l.Size, 0, 0
	switch excess := used + c.Cost - l.Size; {
	case excess == 1:
		c.Delay = oldest - now
	case excess > 1:
		c.Delay = cell.freedBy(excess) - now
	case commit:
		cell.chargeSliding(l, c.Cost, oldest, now)
		used, c.Receipt = used+c.Cost, cell.end
	}
	c.Capacity, c.Remaining, c.Used = l.Size, max(l.Size-used, 0), used
	if used > 0 {
		c.ResetAfter = cell.end - now
	}
}

// freedBy returns the time by which that many units will have stopped counting.
func (c Cell) freedBy(units int64) int64 {
	var h history
	h.open(c)
	for i := range h.length {
		r := h.run(i)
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

// chargeSliding adds units to a window. oldest is what expire returned.
func (c Cell) chargeSliding(l *backend.Limit, cost, oldest, now int64) {
	end, used := now+l.Period, c.units()
	switch {
	case used == 0:
		oldest = end
	case c.end >= end:
		end = c.end
	case c.end-l.Period < sliceStart(l, now):
		oldest = c.closeNewestRun(l)
	case oldest == c.end: // the newest run is the only one
		oldest = end
	}
	c.tag = tagOf(slidingKind, float32(l.Size))
	c.setWindow(end, oldest, used+cost)
}

// closeNewestRun moves the newest run to the history, and returns the end of the oldest run.
func (c Cell) closeNewestRun(l *backend.Limit) (oldest int64) {
	var h history
	h.open(c)
	newest := run{c.end, c.units() - h.units}
	if c.extra == 0 {
		h.endBits, h.mergeBits = uint8(bits.Len64(uint64(l.Period))), mergeBitsOf(l)
	}
	h.mergeBits = min(h.mergeBits, mergeBitsOf(l)) // the policy may now have longer slices
	if h.tryPush(newest) {
		return h.oldestEnd()
	}

	runs, capacity := append(h.appendRuns(make([]run, 0, usualRuns)), newest), h.capacity
	switch {
	case len(runs) <= capacity: // only the count did not fit
	case c.Arena.StoreFull.Load():
		runs = h.merge(runs)
	default:
		capacity = len(runs) + len(runs)/2
		if most := min(l.Period/l.Slice, l.Size-1); int64(len(runs)) <= most {
			capacity = int(min(int64(capacity), most))
		}
	}
	c.rewrite(h.format, runs, max(capacity, len(runs)))
	return runs[0].end
}

func settleSliding(c *backend.Check, cell Cell, now int64) {
	oldest := cell.expire(now)
	if c.Cost < 0 {
		cell.refundSliding(c, now)
	} else if cost := min(c.Cost, MaxUsed-cell.units()); cost > 0 {
		cell.chargeSliding(c.Limit, cost, oldest, now)
	}
}

// refundSliding takes units from the run that was charged. That is the first run that does not end before
// the receipt, if it is in the receipt's slice or the charged run was merged into it.
func (c Cell) refundSliding(check *backend.Check, now int64) {
	var h history
	h.open(c)
	l, receipt, refund, used := check.Limit, check.Receipt, -check.Cost, c.units()
	wasCharged := func(end int64) bool {
		return end >= receipt && (sliceStart(l, end-l.Period) <= receipt-l.Period || (h.merged && receipt > now))
	}
	switch i := sort.Search(h.length, func(i int) bool { return h.run(i).end >= receipt }); {
	case i < h.length:
		if wasCharged(h.run(i).end) {
			used -= h.remove(i, refund)
		}
	case !wasCharged(c.end):
	case refund < used-h.units:
		used -= refund
	case h.length > 0: // the newest run is now empty, and the one before it takes its place
		previous := h.run(h.length - 1)
		h.newestEnd, used = previous.end, h.units
		h.remove(h.length-1, previous.count)
	default:
		c.Forget()
		return
	}
	c.setWindow(h.newestEnd, h.oldestEnd(), used)
}
