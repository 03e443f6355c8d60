package algo

import (
	"math/bits"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A store at its budget saves memory by merging runs: the units of one run move to the next, and so count for
// longer. That never admits more.
//
// Runs merge only if they end in the same aligned interval, whose length is a power of two. However often
// a unit moves, it stays in that interval. The interval is at most a period less a slice, so no unit counts
// for longer than two periods.

// mergeBitsOf returns the base-2 logarithm of the longest such interval.
func mergeBitsOf(l *backend.Limit) uint8 {
	return uint8(bits.Len64(uint64(max(l.Period-l.Slice, 1))) - 1)
}

// merge halves the number of runs if mergeBits allows it, and otherwise comes as near as it can.
func (f *format) merge(runs []run) []run {
	differingBits := func(a, b run) uint8 { return uint8(bits.Len64(uint64(a.end ^ b.end))) }
	var pairs [65]int
	for i := 1; i < len(runs); i++ {
		pairs[differingBits(runs[i-1], runs[i])]++
	}
	var intervalBits uint8
	for saved := 0; saved < len(runs)/2 && intervalBits < f.mergeBits; saved += pairs[intervalBits] {
		intervalBits++
	}

	kept := runs[:0]
	for _, r := range runs {
		if last := len(kept) - 1; last >= 0 && differingBits(kept[last], r) <= intervalBits {
			kept[last], f.merged = run{r.end, kept[last].count + r.count}, true
		} else {
			kept = append(kept, r)
		}
	}
	return kept
}

// Shrink drops the runs that have ended from a key that has not recovered. If its block is then mostly
// empty, it makes the block smaller. No decision changes.
func (c Cell) Shrink(at Moment) {
	if c.kind() != slidingKind || !c.hasBlock() {
		return
	}
	c.expire(at.Elapsed)
	var h history
	h.open(c)
	switch {
	case h.length == 0 && !h.merged: // refunds need to know of a merge, even when only the newest run is left
		c.resizeBlock(0)
		c.used = c.units()
	case h.length < h.capacity/2:
		c.rewrite(h.format, h.appendRuns(make([]run, 0, usualRuns)), h.length)
	}
}

// Merge halves a sliding window's history, as far as that is allowed, and frees the room that its block has left.
func (c Cell) Merge() {
	if c.kind() != slidingKind || !c.hasBlock() {
		return
	}
	var h history
	h.open(c)
	if runs := h.merge(h.appendRuns(make([]run, 0, usualRuns))); len(runs) < h.capacity {
		c.rewrite(h.format, runs, len(runs))
		if len(runs) > 0 {
			c.setWindow(c.end, runs[0].end, c.units())
		}
	}
}
