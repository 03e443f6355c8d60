package memory

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// Memory is freed in this order: recovered keys, unused room, the precision of sliding windows, and last
// keys that still count.

const (
	// trimRounds limits the work that one request does to get the store back under its budget.
	trimRounds = 4
	// shardsBeforeEvicting is how many shards in a row must have nothing else to free before eviction starts.
	shardsBeforeEvicting = 16
)

// needsRoom tells whether the last operation filled the table, or took more memory.
func (t *table) needsRoom() bool { return t.keys > t.capacity || t.resized || t.arena.Grew }

// makeRoom is called with no lock held, after an operation that left the shard's table in need of room.
func (s *Store) makeRoom(sh *shard, at algo.Moment) {
	sh.Lock()
	if t := sh.table; t != nil {
		if t.keys > t.capacity {
			s.makeRoomForKeys(t, at)
		}
		if used := t.arena.Used(); t.arena.Garbage() > used/8 {
			t.compactArena(used / 6)
		}
		s.countBytes(t)
	}
	sh.Unlock()

	if s.bytes.Load() > s.budget {
		s.trim(at)
	}
	s.eviction.report(s.logger, s.bytes.Load())
}

// makeRoomForKeys brings a table back within its capacity.
func (s *Store) makeRoomForKeys(t *table, at algo.Moment) {
	recovered := t.removeRecovered(at)
	bytes := s.bytes.Load()
	switch {
	case bytes < s.budget/2:
		// Where keys recover quickly, a table that is half empty is scanned less often.
		if capacity := max(roomFor(t.keys), t.keys+min(t.keys, 4*recovered)); capacity > t.capacity {
			t.resize(max(capacity, roomFor(t.capacity)))
		}
	case t.keys <= t.capacity-t.capacity/evictShare:
	case bytes+int64(t.bytes()/4) > s.budget && s.eviction.needed.Load() && t.keys >= sampleKeys:
		// If this table grew, another would have to shrink. Evicting here needs no new table.
		if !t.freeWithoutEvicting(at, false) && s.eviction.evict([]*table{t}, at) > 0 && t.keys <= t.capacity {
			return
		}
		fallthrough
	default:
		t.resize(roomFor(t.keys))
	}
	if t.resized {
		halfEmpty := bytes < s.budget/2
		s.eviction.rules.observe(t, halfEmpty)
		t.recordRuleSizes()
		t.hasEvicted = t.hasEvicted && !halfEmpty
	}
}

// roomFor returns the capacity for a table of that many keys that is growing. A large table grows by a sixth,
// which keeps it dense. A small one doubles, since it costs little memory.
func roomFor(keys int) int { return keys + max(keys/6, min(keys, 128), 1) }

// trim brings the store back under its budget. It takes the shards in turn, so that all lose equally.
func (s *Store) trim(at algo.Moment) {
	s.trimming.Lock()
	defer s.trimming.Unlock()
	for round := 0; round < trimRounds && s.bytes.Load() > s.budget; round++ {
		sample := s.shrinkNextShards(at)
		if s.eviction.needed.Store(sample != nil); sample != nil {
			s.evictFrom(sample, at)
		}
	}
}

// shrinkNextShards takes the next shards until one frees memory without evicting, and then returns nil. If
// several in a row cannot, it returns as many of them as have enough keys to evict from.
func (s *Store) shrinkNextShards(at algo.Moment) (sample []int) {
	// Shards differ by chance, so one that has nothing to free is not enough to start evicting.
	tries := shardsBeforeEvicting
	if s.eviction.needed.Load() {
		tries = 1
	}
	for seen, keys := 0, 0; seen < len(s.shards) && (seen < tries || keys < sampleKeys); seen++ {
		s.trimCursor = (s.trimCursor + 1) % len(s.shards)
		freed, kept := s.shrinkShard(&s.shards[s.trimCursor], at)
		if freed {
			return nil
		}
		if keys < sampleKeys {
			sample, keys = append(sample, s.trimCursor), keys+kept
		}
	}
	return sample
}

func (s *Store) shrinkShard(sh *shard, at algo.Moment) (freed bool, keys int) {
	sh.Lock()
	defer sh.Unlock()
	t := sh.table
	if t == nil {
		return false, 0
	}
	sh.latest = max(sh.latest, at.Elapsed)
	freed = t.freeWithoutEvicting(at, true)
	s.countBytes(t)
	return freed, t.keys
}

func (s *Store) evictFrom(sample []int, at algo.Moment) {
	slices.Sort(sample)
	at = s.lockShards(sample, at)
	defer s.unlockShards(sample)
	var tables []*table
	for _, i := range sample {
		if t := s.shards[i].table; t != nil {
			tables = append(tables, t)
		}
	}
	s.eviction.evict(tables, at)
	for _, t := range tables {
		t.shrinkToFit()
		s.countBytes(t)
	}
}
