// Package memory is the store that keeps counts in the process.
//
// Locks are taken in one order: shards by index, then entries by id. Whoever holds an entry never
// waits for a shard, and a shard's holder adds or removes entries only while holding none.
package memory

import (
	"hash/maphash"
	"log/slog"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core/backend"
)

// shardBytes is a shard's share of the budget. Rebuilding one is the most work that a request does
// for the store, so this bounds the pause.
const shardBytes = 128 << 10

// A Store is a backend.Store within a budget of bytes.
type Store struct {
	seed   maphash.Seed
	tables []atomic.Pointer[table] // apart from shards, so that lookups share no line with a lock
	shards []shard
	budget int64
	clock  clock
	logger *slog.Logger

	_        [64]byte // what follows is written often
	bytes    atomic.Int64
	evicted  atomic.Int64
	reported atomic.Int64 // evicted, when the log was last offered it
	sweeping atomic.Bool
	trimming sync.Mutex
	trimFrom int
	warning  rate.Sometimes
}

type shard struct {
	sync.Mutex
	keys int
}

// New returns an empty store. A nil now means the system's clock, and a nil logger slog's default.
func New(budget int64, now func() time.Time, logger *slog.Logger) *Store {
	shards := max(budget/shardBytes, 1)
	s := &Store{
		seed:    maphash.MakeSeed(),
		tables:  make([]atomic.Pointer[table], shards),
		shards:  make([]shard, shards),
		budget:  budget - budget/32, // the rest is for the table being rebuilt, and the one that tips it over
		logger:  logger,
		warning: rate.Sometimes{Interval: time.Minute},
	}
	s.bytes.Store(shards * int64(unsafe.Sizeof(shard{})+unsafe.Sizeof(s.tables[0])))
	s.clock.start(now)
	return s
}

// Stats implements backend.Store.
func (s *Store) Stats() backend.Stats {
	stats := backend.Stats{Bytes: int(s.bytes.Load()), Evicted: s.evicted.Load()}
	for i := range s.shards {
		s.shards[i].Lock()
		stats.Keys += s.shards[i].keys
		s.shards[i].Unlock()
	}
	return stats
}

func (s *Store) hash(c *backend.Check) uint64 {
	return maphash.String(s.seed, c.Key) ^ c.Scope.Hash() ^ c.Limit.Hash
}

func (s *Store) shardOf(id uint64) int {
	i, _ := bits.Mul64(id, uint64(len(s.tables)))
	return int(i)
}
