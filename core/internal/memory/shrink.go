package memory

import "github.com/ratelimit/ratelimit/core/internal/algo"

// freeWithoutEvicting tries to free a sixteenth of the table's memory, and merges runs if nothing else does
// that. It tells whether it freed enough to be worth the work.
func (t *table) freeWithoutEvicting(at algo.Moment, shrinkEntries bool) bool {
	before := t.bytes()
	t.dropExpired(at)
	if shrinkEntries {
		t.shrinkToFit()
	}
	merged := true
	for merged && t.bytesAfterShrinkingArena() > before-before/16 {
		merged = t.mergeRuns()
	}
	// The allocator rounds sizes up, so an arena with less in it may still take as much memory.
	for t.shrinkArena(); merged && t.bytes() >= before-before/64; t.shrinkArena() {
		merged = t.mergeRuns()
	}
	return t.bytes() < before-before/64
}

// mergeRuns halves every history, and tells whether that left the arena with less in use.
func (t *table) mergeRuns() bool {
	before := t.arena.Used()
	if before > 0 {
		for _, e := range t.all() {
			t.cell(e).Merge()
		}
	}
	return t.arena.Used() < before
}

// dropExpired drops the keys that have recovered, and the runs that have ended.
func (t *table) dropExpired(at algo.Moment) {
	t.removeRecovered(at)
	if t.arena.Used() > 0 {
		for _, e := range t.all() {
			t.cell(e).Shrink(at)
		}
	}
}

// shrinkToFit frees nearly all of the unused room.
func (t *table) shrinkToFit() {
	if capacity := t.keys + t.keys/32; capacity < t.capacity-t.capacity/16 {
		t.resize(capacity)
	}
	t.shrinkArena()
}

func (t *table) bytesAfterShrinkingArena() int {
	return t.bytes() - t.arena.Bytes() + t.arena.Used() + t.arena.Used()/16
}

func (t *table) shrinkArena() {
	if used := t.arena.Used(); t.arena.Bytes() > used+used/8 {
		t.compactArena(used / 16)
	}
}
