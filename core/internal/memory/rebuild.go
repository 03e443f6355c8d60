package memory

import (
	"sync"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A scratch holds the records of drained tables, and what each is worth.
type scratch struct {
	records []record
	worth   []uint64
	sorted  []uint64
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (b *scratch) release() {
	clear(b.records)
	b.records, b.worth = b.records[:0], b.worth[:0]
	scratches.Put(b)
}

func (b *scratch) collect(t *table, at algo.Moment) {
	b.records = t.drain(b.records)
	for i := len(b.worth); i < len(b.records); i++ {
		b.worth = append(b.worth, algo.Worth(&b.records[i].state, b.records[i].history, at))
	}
}

func count(worths []uint64, worth uint64) (n int) {
	for _, w := range worths {
		if w == worth {
			n++
		}
	}
	return n
}

// headroom returns the room to make for that many keys. A large table grows by a sixth, which keeps
// it dense; a small one costs little, so it is spared the rebuilds.
func headroom(keys int) int { return keys + max(keys/6, min(keys, 128), 1) }

// insert adds a record to its shard, whose lock the caller holds.
func (s *Store) insert(r *record, at algo.Moment, needsHistory bool) {
	i := s.shardOf(r.id)
	t := s.tables[i].Load()
	if s.shards[i].keys == t.capacity() || (needsHistory && !t.hasHistories()) {
		t = s.makeRoom(i, at, needsHistory)
	}
	t.put(r)
	s.shards[i].keys++
	s.startSweeping()
}

// makeRoom rebuilds a shard with room for more keys: by dropping what has recovered, else by
// growing, else by evicting.
func (s *Store) makeRoom(i int, at algo.Moment, needsHistory bool) *table {
	b := scratches.Get().(*scratch)
	defer b.release()
	t := s.tables[i].Load()
	b.collect(t, at)

	room := t.capacity()
	live := len(b.worth) - count(b.worth, algo.Recovered)
	switch {
	case live < room-room/evictShare:
	case s.bytes.Load()+t.bytes()/4 > s.budget && live-count(b.worth, algo.Held) >= fairSample:
		s.condemn(b)
	default:
		room = headroom(live)
	}
	if room != t.capacity() || (needsHistory && !t.hasHistories()) {
		t = newTable(room, needsHistory || t.hasHistories())
	}
	s.refill(i, t, b.records, b.worth)
	return t
}

// shrink refills a drained shard, in a smaller table if its keys would fill under three quarters of it.
func (s *Store) shrink(i int, records []record, worth []uint64) {
	t := s.tables[i].Load()
	switch live := len(worth) - count(worth, algo.Recovered); {
	case live == 0:
		t = nil
	case groupsFor(live) < len(t.marks)*3/4 || s.bytes.Load() > s.budget:
		t = newTable(live+live/32, t.hasHistories())
	}
	s.refill(i, t, records, worth)
}

// refill makes t, which is empty, the table of a shard, and puts in it the records that are worth something.
func (s *Store) refill(i int, t *table, records []record, worth []uint64) {
	change, kept := t.bytes()-s.tables[i].Load().bytes(), 0
	for j := range records {
		if worth[j] == algo.Recovered {
			change -= records[j].history.Bytes()
		} else {
			t.put(&records[j])
			kept++
		}
	}
	s.tables[i].Store(t)
	s.shards[i].keys = kept
	s.bytes.Add(change)
}
