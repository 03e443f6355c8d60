// Package memory is the store that keeps counts in the process.
//
// Keys are spread over shards by their hash. Each shard is a lock and a hash table. Locks are taken in one
// order: the store's trimming lock, then shards by index. The store never holds one while it calls the
// user's clock or logger, or when it returns.
package memory

import (
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ratelimit/ratelimit/core/backend"
)

// shardBytes is a shard's share of the budget. A request may have to resize or scan a shard, so this limits the pause.
const shardBytes = 128 << 10

// A Store is a backend.Store within a budget of bytes.
type Store struct {
	seed   maphash.Seed
	shards []shard
	budget int64
	clock  clock
	logger *slog.Logger

	_     [64]byte // keeps the fields below, which change often, out of the cache lines above
	bytes atomic.Int64
	// full is set when bytes passes the budget, and stays set until it is well below.
	full     atomic.Bool
	sweeping atomic.Bool

	trimming   sync.Mutex
	trimCursor int // the shard that was trimmed last
	eviction   eviction
}

type shard struct {
	sync.Mutex
	// latest is the elapsed time of the last operation.
	latest int64
	// table is nil until the shard is used, and again when a sweep finds it empty.
	table *table
	_     [8]byte // at 32 bytes, a shard never spans two cache lines
}

// New returns an empty store. A nil now means the system's clock, and a nil logger means slog's default.
func New(budget int64, now func() time.Time, logger *slog.Logger) *Store {
	s := &Store{
		seed:   maphash.MakeSeed(),
		shards: make([]shard, max(budget/shardBytes, 1)),
		budget: budget - budget/32, // the rest is for tables that have grown and are not yet trimmed
		logger: logger,
	}
	s.bytes.Store(s.emptyBytes())
	s.clock.start(now)
	return s
}

func (s *Store) emptyBytes() int64 { return int64(len(s.shards)) * int64(unsafe.Sizeof(shard{})) }

// Stats implements backend.Store.
func (s *Store) Stats() backend.Stats {
	stats := backend.Stats{Bytes: int(s.bytes.Load()), Evicted: s.eviction.count.Load()}
	for i := range s.shards {
		sh := &s.shards[i]
		sh.Lock()
		if sh.table != nil {
			stats.Keys += sh.table.keys
		}
		sh.Unlock()
	}
	return stats
}

// idOf returns the id of a check's count.
func (s *Store) idOf(c *backend.Check) uint64 {
	return maphash.String(s.seed, c.Key) ^ c.Scope.Hash() ^ c.Limit.Hash
}

// banID returns the id of the ban that belongs to a count. Both are in the same shard.
func banID(id uint64) uint64 { return id ^ 0x9e3779b9 }

func (s *Store) shardIndex(id uint64) int { return int(id >> 32 * uint64(len(s.shards)) >> 32) }

func (s *Store) shardOf(id uint64) *shard { return &s.shards[s.shardIndex(id)] }

// countBytes brings the store's total up to date after a table has changed its size.
func (s *Store) countBytes(t *table) {
	change := t.bytes() - t.countedBytes
	t.countedBytes, t.resized, t.arena.Grew = t.countedBytes+change, false, false
	s.addBytes(change)
}

func (s *Store) addBytes(change int) {
	if change == 0 {
		return
	}
	switch bytes := s.bytes.Add(int64(change)); {
	case bytes > s.budget:
		s.full.Store(true)
	case bytes < s.budget-s.budget/16 && s.full.Load():
		s.full.Store(false)
		s.eviction.needed.Store(false)
	}
}
