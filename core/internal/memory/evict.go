package memory

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// Keys fall into shards at random, so a few shards are a fair sample of the store.
const (
	// sampleKeys is the fewest keys that eviction chooses among, unless the store has fewer.
	sampleKeys = 1024
	// One key in evictShare goes at once, which spreads the cost of a scan over many new keys.
	evictShare = 8
	// Keys of a higher class are kept, unless less than one key in minClassShare is of a lower class.
	// Without that exception, new keys would be evicted before they could use up their quota.
	minClassShare = 64

	warnEvery = time.Minute
)

// eviction is what a store knows about its evictions. It is safe for concurrent use.
type eviction struct {
	count atomic.Int64
	// needed tells that the last trim found nothing else to free.
	needed atomic.Bool
	rules  ruleChooser

	reportedCount atomic.Int64
	warnedAt      atomic.Pointer[time.Time]
}

// A candidate is a key that may be evicted.
type candidate struct {
	score        algo.Score
	table, index int32
}

var candidatePool = sync.Pool{New: func() any { return new([]candidate) }}

// evict drops the lowest-scoring keys of one rule from locked tables. It returns how many it dropped.
func (e *eviction) evict(tables []*table, at algo.Moment) int {
	rule := e.rules.choose(tables)

	buffer := candidatePool.Get().(*[]candidate)
	defer candidatePool.Put(buffer)
	candidates, keys := (*buffer)[:0], 0
	for n, t := range tables {
		keys += t.keys
		for i, entry := range t.all() {
			if s := &entry.state; rule.covers(s) && !s.HoldsPermits() && !s.Recovered(at) {
				candidates = append(candidates, candidate{s.EvictionScore(at), int32(n), int32(i)})
			}
		}
	}
	*buffer = candidates

	evicted := lowest(candidates, min(keys/evictShare, len(candidates)/2)+1)
	for _, c := range evicted {
		tables[c.table].remove(int(c.index))
	}
	for _, t := range tables {
		t.recordRuleSizes()
		t.hasEvicted = true
	}
	e.count.Add(int64(len(evicted)))
	return len(evicted)
}

// lowest returns up to n candidates with the lowest scores. It returns fewer to spare those of a higher class.
func lowest(candidates []candidate, n int) []candidate {
	if len(candidates) == 0 {
		return nil
	}
	var inClass [4]int
	for _, c := range candidates {
		inClass[c.score.Class()]++
	}
	eligible := 0
	for class := 0; eligible <= len(candidates)/minClassShare; class++ {
		eligible += inClass[class]
	}
	n = min(n, eligible)
	selectNth(candidates, n-1)
	return candidates[:n]
}

// selectNth reorders candidates so that none before the n-th has a higher score, and none after it a lower one.
func selectNth(candidates []candidate, n int) {
	for lo, hi := 0, len(candidates)-1; lo < hi; {
		pivot, i, j := candidates[lo+(hi-lo)/2].score, lo, hi
		for i <= j {
			for candidates[i].score < pivot {
				i++
			}
			for candidates[j].score > pivot {
				j--
			}
			if i <= j {
				candidates[i], candidates[j] = candidates[j], candidates[i]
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

// report logs that keys have been evicted, at most once in warnEvery. It is called with no lock held.
func (e *eviction) report(logger *slog.Logger, bytes int64) {
	count := e.count.Load()
	if e.reportedCount.Load() == count {
		return
	}
	e.reportedCount.Store(count)
	now, last := time.Now(), e.warnedAt.Load()
	if (last == nil || now.Sub(*last) >= warnEvery) && e.warnedAt.CompareAndSwap(last, new(now)) {
		cmp.Or(logger, slog.Default()).Warn(
			"ratelimit: the memory store is full and is forgetting the keys that have used least; raise core.WithMaxBytes",
			"evicted", count, "bytes", bytes)
	}
}
