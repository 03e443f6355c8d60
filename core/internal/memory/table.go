package memory

import (
	"iter"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// An entry is 32 bytes, so it never spans two cache lines.
type entry struct {
	id    uint64
	state algo.State
}

const entryBytes = int(unsafe.Sizeof(entry{}))

// A group describes seven neighbouring entries. Each of its low seven bytes is the mark of one entry: 0 if
// that is empty, else 0x80 and seven bits of its id. A search reads only the entries whose mark matches.
//
// The top byte counts the keys that found this group full and went on to a later one. A search ends at a
// group where that is 0. A count that reaches 255 stays there until the table is resized.
type group uint64

const (
	groupSize = 7

	lowBits  group = 0x0001010101010101
	highBits group = 0x0080808080808080

	overflowShift       = 56
	oneOverflow   group = 1 << overflowShift
	maxOverflows        = 255
)

// The methods that return a set of entries return the high bit of each one's mark.

// matching returns the entries with that mark. It sometimes adds another entry, but never an empty one.
func (g group) matching(mark group) group {
	x := g ^ mark*lowBits
	return (x - lowBits) &^ x & highBits
}

func (g group) occupied() group { return g & highBits }
func (g group) empty() group    { return ^g & highBits }
func (g group) overflows() int  { return int(g >> overflowShift) }

// first returns the place in its group of the first entry of a set.
func first(set group) int { return bits.TrailingZeros64(uint64(set)) / 8 }

// A table is an open-addressed hash table from ids to states. It is not safe for concurrent use.
type table struct {
	groups  []group
	entries []entry
	keys    int
	// capacity is the number of keys above which searches get slow: seven eighths of the entries.
	capacity int
	arena    algo.Arena

	// countedBytes is how much of the store's total is for this table.
	countedBytes int
	// resized tells that countedBytes is out of date.
	resized bool
	// hasEvicted tells that the table has lost keys since the store was last half empty.
	hasEvicted bool
	// lastSizes is the size of each large rule when room was last made. It shows which rule is growing.
	lastSizes []ruleSize
}

// resize moves the keys to new entries, whose capacity is at least the given one.
func (t *table) resize(capacity int) {
	old := *t
	groups := max(capacity*8/7/groupSize+1, 1)
	// The allocator rounds the size up. Use all that it gives.
	entries := slices.Grow([]entry(nil), groups*groupSize)
	groups = cap(entries) / groupSize
	t.groups, t.entries = slices.Grow([]group(nil), groups)[:groups], entries[:groups*groupSize]
	t.keys, t.capacity, t.resized = 0, len(t.entries)*7/8, true
	for _, e := range old.all() {
		t.insert(e.id, &e.state)
	}
}

func (t *table) bytes() int {
	return int(unsafe.Sizeof(*t)) + cap(t.groups)*int(unsafe.Sizeof(group(0))) + cap(t.entries)*entryBytes +
		t.arena.Bytes() + cap(t.lastSizes)*int(unsafe.Sizeof(ruleSize{}))
}

// home returns the group where the search for an id starts. It uses the low half of the id, because
// the high half chooses the shard.
func (t *table) home(id uint64) int { return int(uint64(uint32(id)) * uint64(len(t.groups)) >> 32) }

func markOf(id uint64) group { return group(id&0x7f | 0x80) }

func (t *table) next(g int) int {
	if g++; g == len(t.groups) {
		return 0
	}
	return g
}

// largeTable is the number of groups from which a store no longer fits in a core's own cache.
const largeTable = 8

// prefetch reads each cache line of an id's home group, so that they arrive while find waits for the marks.
// The reads are atomic only because the compiler would remove plain ones.
func (t *table) prefetch(id uint64) {
	if len(t.groups) >= largeTable {
		entries := (*[groupSize]entry)(t.entries[t.home(id)*groupSize:])
		atomic.LoadUint64(&entries[0].id)
		atomic.LoadUint64(&entries[2].id)
		atomic.LoadUint64(&entries[4].id)
		atomic.LoadUint64(&entries[6].id)
	}
}

// find returns the state of an id, or nil. The pointer is valid until the table is resized.
func (t *table) find(id uint64) *algo.State {
	g := t.home(id)
	for range t.groups {
		for set := t.groups[g].matching(markOf(id)); set != 0; set &= set - 1 {
			if e := &t.entries[g*groupSize+first(set)]; e.id == id {
				return &e.state
			}
		}
		if t.groups[g].overflows() == 0 {
			break
		}
		g = t.next(g)
	}
	return nil
}

// insert adds an id that the table does not have. It resizes the table only if no entry is empty.
func (t *table) insert(id uint64, state *algo.State) {
	if t.keys == len(t.entries) {
		t.resize(t.keys + t.keys/8)
	}
	g := t.home(id)
	for ; t.groups[g].empty() == 0; g = t.next(g) {
		if t.groups[g].overflows() < maxOverflows {
			t.groups[g] += oneOverflow
		}
	}
	place := first(t.groups[g].empty())
	t.groups[g] |= markOf(id) << (place * 8)
	t.entries[g*groupSize+place] = entry{id, *state}
	t.keys++
}

// remove drops the entry at an index, and frees its block. No other entry moves.
func (t *table) remove(index int) {
	e, at, place := &t.entries[index], uint(index)/groupSize, uint(index)%groupSize
	for g := t.home(e.id); g != int(at); g = t.next(g) {
		if t.groups[g].overflows() < maxOverflows {
			t.groups[g] -= oneOverflow
		}
	}
	t.groups[at] &^= 0xff << (place * 8)
	t.cell(e).Forget()
	t.keys--
}

// all yields each entry with its index. The caller may remove the entry that it is given.
func (t *table) all() iter.Seq2[int, *entry] {
	return func(yield func(int, *entry) bool) {
		for g := range t.groups {
			for set := t.groups[g].occupied(); set != 0; set &= set - 1 {
				if i := g*groupSize + first(set); !yield(i, &t.entries[i]) {
					return
				}
			}
		}
	}
}

func (t *table) cell(e *entry) algo.Cell { return algo.Cell{State: &e.state, Arena: &t.arena} }

// removeRecovered drops the keys that have recovered, and returns how many there were.
func (t *table) removeRecovered(at algo.Moment) int {
	before := t.keys
	for i, e := range t.all() {
		if e.state.Recovered(at) {
			t.remove(i)
		}
	}
	return before - t.keys
}

// removeRecoveredNear drops one recovered key from an id's home group, if there is one. Where most keys
// recover before they come again, each new key then takes the place of an old one, and the table seldom fills.
func (t *table) removeRecoveredNear(id uint64, at algo.Moment) {
	if t.keys == 0 {
		return
	}
	g := t.home(id)
	for set := t.groups[g].occupied(); set != 0; set &= set - 1 {
		if i := g*groupSize + first(set); t.entries[i].state.Recovered(at) {
			t.remove(i)
			return
		}
	}
}

// compactArena frees the arena's garbage, and leaves it that many spare bytes.
func (t *table) compactArena(spare int) {
	t.arena.Compact(func(yield func(*algo.State) bool) {
		for _, e := range t.all() {
			if !yield(&e.state) {
				return
			}
		}
	}, spare)
}
