package memory

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// Keys fall into shards at random, so the least worthy of a large shard are a fair sample of the least
// worthy of the store.
const (
	// fairSample is the fewest keys that eviction chooses among, unless the store has fewer.
	fairSample = 1024
	// evictShare is the share that goes at once, which spreads a rebuild over many new keys.
	evictShare = 8
	// trimRounds bounds one request's part in getting back under the budget.
	trimRounds = 2
)

// condemn marks the least worthy share of b's records as worth nothing, all of them of the lowest rank.
func (s *Store) condemn(b *scratch) {
	b.sorted = slices.DeleteFunc(append(b.sorted[:0], b.worth...), func(w uint64) bool { return w == algo.Held })
	if len(b.sorted) == 0 {
		return
	}
	lowest := algo.Rank(slices.Min(b.sorted))
	last := (len(b.sorted) - 1) / evictShare
	b.sorted = slices.DeleteFunc(b.sorted, func(w uint64) bool { return algo.Rank(w) > lowest })
	last = min(last, len(b.sorted)-1)
	selectNth(b.sorted, last)
	cut := b.sorted[last]
	ties, evicted := count(b.sorted[:last+1], cut), int64(0)
	for i, w := range b.worth {
		if w == algo.Recovered || w > cut || (w == cut && ties == 0) {
			continue
		}
		if w == cut {
			ties--
		}
		b.worth[i] = algo.Recovered
		evicted++
	}
	s.evicted.Add(evicted)
}

// selectNth orders xs just enough that nothing before xs[n] is greater, and nothing after it is less.
func selectNth(xs []uint64, n int) {
	for lo, hi := 0, len(xs)-1; lo < hi; {
		pivot, i, j := xs[lo+(hi-lo)/2], lo, hi
		for i <= j {
			for xs[i] < pivot {
				i++
			}
			for xs[j] > pivot {
				j--
			}
			if i <= j {
				xs[i], xs[j] = xs[j], xs[i]
				i, j = i+1, j-1
			}
		}
		switch {
		case n <= j:
			hi = j
		case n >= i:
			lo = i
		default:
			return
		}
	}
}

// trim follows anything that may have taken memory, and is called with no lock held. It evicts when
// histories, or shards too small to evict from fairly, have taken the store over its budget.
func (s *Store) trim() {
	if s.bytes.Load() > s.budget && s.trimming.TryLock() {
		for round := 0; round < trimRounds && s.bytes.Load() > s.budget; round++ {
			s.evictFrom(s.nextSample())
		}
		s.trimming.Unlock()
	}
	if evicted := s.evicted.Load(); evicted != s.reported.Load() {
		s.reported.Store(evicted)
		s.warning.Do(func() {
			cmp.Or(s.logger, slog.Default()).Warn(
				"ratelimit: the memory store is full and is forgetting the keys that have used least; raise core.WithMaxBytes",
				"evicted", evicted, "bytes", s.bytes.Load())
		})
	}
}

// nextSample returns, in locking order, the next shards in turn that together make a fair sample.
func (s *Store) nextSample() (sample []int) {
	for seen, keys := 0, 0; seen < len(s.shards) && keys < fairSample; seen++ {
		s.trimFrom = (s.trimFrom + 1) % len(s.shards)
		shard := &s.shards[s.trimFrom]
		shard.Lock()
		if shard.keys > 0 {
			sample, keys = append(sample, s.trimFrom), keys+shard.keys
		}
		shard.Unlock()
	}
	slices.Sort(sample)
	return sample
}

func (s *Store) evictFrom(sample []int) {
	b := scratches.Get().(*scratch)
	defer b.release()
	at := s.clock.read(true)
	bounds := make([]int, 1, len(sample)+1)
	for _, i := range sample {
		s.shards[i].Lock()
		b.collect(s.tables[i].Load(), at)
		bounds = append(bounds, len(b.records))
	}
	s.condemn(b)
	for n, i := range sample {
		s.shrink(i, b.records[bounds[n]:bounds[n+1]], b.worth[bounds[n]:bounds[n+1]])
		s.shards[i].Unlock()
	}
}
