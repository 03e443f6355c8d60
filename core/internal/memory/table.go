package memory

import (
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// An entry is 32 bytes, so it never spans two cache lines.
type entry struct {
	// word is 0 in an empty entry, else the key's id. Its lowest bit locks the entry, so one
	// compare-and-swap both proves that the key is here and takes it.
	word  atomic.Uint64
	state algo.State
}

const lockBit = 1

// idOf makes a hash into an id: never zero, and with the lock bit clear.
func idOf(hash uint64) uint64 { return max(hash&^lockBit, 2) }

func (e *entry) tryLock(id uint64) bool { return e.word.CompareAndSwap(id, id|lockBit) }

// lock takes the entry, unless it does not hold that id.
func (e *entry) lock(id uint64) bool {
	for !e.tryLock(id) {
		if e.word.Load()&^lockBit != id {
			return false
		}
		runtime.Gosched()
	}
	return true
}

func (e *entry) unlock(id uint64) { e.word.Store(id) }

// A table is an open-addressed hash table in groups of eight. Anyone may search it without a lock;
// only the holder of its shard's lock adds or removes entries. So a hit is always right, and a miss
// is right only under that lock.
type table struct {
	// marks holds a byte for each entry: 0 if it is empty, else 0x80 and seven bits of its id. A search
	// reads these in place of its neighbours' entries, whose cache lines other threads are writing.
	marks   []atomic.Uint64
	entries []entry
	// histories runs parallel to entries. It is nil, and the collector has nothing to scan, until a
	// key needs one.
	histories []*algo.History
}

const (
	groupSize = 8
	lowBits   = 0x0101010101010101
	highBits  = 0x8080808080808080
)

// newTable returns a table with room for at least that many keys.
func newTable(keys int, withHistories bool) *table {
	// The allocator rounds up; use what it gives.
	entries := slices.Grow([]entry(nil), groupsFor(keys)*groupSize)
	groups := cap(entries) / groupSize
	t := &table{marks: make([]atomic.Uint64, groups), entries: entries[:groups*groupSize]}
	if withHistories {
		t.histories = make([]*algo.History, len(t.entries))
	}
	return t
}

// groupsFor leaves one entry in eight empty, which is what ends a search.
func groupsFor(keys int) int { return (keys + groupSize - 2) / (groupSize - 1) }

func (t *table) capacity() int {
	if t == nil {
		return 0
	}
	return len(t.marks) * (groupSize - 1)
}

func (t *table) hasHistories() bool { return t != nil && t.histories != nil }

func (t *table) bytes() int64 {
	if t == nil {
		return 0
	}
	exact := len(t.marks)*8 + len(t.histories)*8
	return int64(unsafe.Sizeof(*t)) + int64(cap(t.entries))*int64(unsafe.Sizeof(entry{})) + int64(exact+exact/8)
}

// home returns where the search for an id starts. The bits above these choose the shard.
func (t *table) home(id uint64) (group int, mark uint64) {
	return int(uint64(uint32(id>>8)) * uint64(len(t.marks)) >> 32), id>>1&0x7f | 0x80
}

// guess returns the entry that most likely holds an id. With no match it is the one past the home group,
// which may be past the table.
func (t *table) guess(id uint64) int {
	group, mark := t.home(id)
	return group*groupSize + bits.TrailingZeros64(matches(t.marks[group].Load(), mark))>>3
}

// largeTable is the groups in a table from which the store as a whole no longer fits in a processor's cache.
const largeTable = 64

// prefetch reads each cache line of an id's home group, so that they arrive together with its marks.
func (t *table) prefetch(id uint64) {
	group, _ := t.home(id)
	entries := (*[groupSize]entry)(t.entries[group*groupSize:])
	entries[0].word.Load()
	entries[2].word.Load()
	entries[4].word.Load()
	entries[6].word.Load()
}

// matches sets the high bit of each byte of marks that equals mark, and now and then of another.
func matches(marks, mark uint64) uint64 {
	x := marks ^ mark*lowBits
	return (x - lowBits) &^ x & highBits
}

// lock finds and locks the entry of an id, and returns its index, or -1.
func (t *table) lock(id uint64) int {
	if t == nil {
		return -1
	}
	group, mark := t.home(id)
	for {
		marks := t.marks[group].Load()
		for match := matches(marks, mark); match != 0; match &= match - 1 {
			if i := group*groupSize + bits.TrailingZeros64(match)/8; t.entries[i].lock(id) {
				return i
			}
		}
		if ^marks&highBits != 0 {
			return -1
		}
		if group++; group == len(t.marks) {
			group = 0
		}
	}
}

func (t *table) cell(i int) algo.Cell {
	cell := algo.Cell{State: &t.entries[i].state}
	if t.histories != nil {
		cell.History = &t.histories[i]
	}
	return cell
}

// A record is an entry outside any table.
type record struct {
	id      uint64
	state   algo.State
	history *algo.History
}

func (r *record) cell() algo.Cell { return algo.Cell{State: &r.state, History: &r.history} }

// put adds a record that the table lacks and has room for.
func (t *table) put(r *record) {
	group, mark := t.home(r.id)
	for ^t.marks[group].Load()&highBits == 0 {
		if group++; group == len(t.marks) {
			group = 0
		}
	}
	marks := t.marks[group].Load()
	slot := bits.TrailingZeros64(^marks&highBits) / 8
	i := group*groupSize + slot
	t.entries[i].state = r.state
	if r.history != nil {
		t.histories[i] = r.history
	}
	t.entries[i].unlock(r.id)
	t.marks[group].Store(marks | mark<<(slot*8))
}

// drain empties the table into records, waiting for each entry's holder in turn.
func (t *table) drain(records []record) []record {
	if t == nil {
		return records
	}
	for i := range t.entries {
		e := &t.entries[i]
		id := e.word.Load() &^ lockBit
		if id == 0 {
			continue
		}
		for !e.word.CompareAndSwap(id, 0) {
			runtime.Gosched()
		}
		records = append(records, record{id: id, state: e.state})
		if t.histories != nil {
			records[len(records)-1].history, t.histories[i] = t.histories[i], nil
		}
	}
	for group := range t.marks {
		t.marks[group].Store(0)
	}
	return records
}
