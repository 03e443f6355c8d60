package memory

import (
	"time"
	"weak"
)

// Sweeps run from a timer, and only while the store holds keys, so there is no goroutine to stop. They
// grow rarer while they find nothing.
const (
	shortestSweep = 10 * time.Second
	longestSweep  = 5 * time.Minute
)

func (s *Store) startSweeping() {
	if !s.sweeping.Load() && s.sweeping.CompareAndSwap(false, true) {
		sweepAfter(shortestSweep, weak.Make(s))
	}
}

// sweepAfter holds the store weakly, so that one nobody uses is collected with its keys.
func sweepAfter(pause time.Duration, store weak.Pointer[Store]) {
	time.AfterFunc(pause, func() {
		s := store.Value()
		if s == nil {
			return
		}
		next := min(2*pause, longestSweep)
		if s.sweep() {
			next = shortestSweep
		}
		// Cleared before looking, so that a key added meanwhile is seen here or starts a timer of its own.
		s.sweeping.Store(false)
		if s.Stats().Keys > 0 && s.sweeping.CompareAndSwap(false, true) {
			sweepAfter(next, store)
		}
	})
}

// sweep drops the keys that have recovered, and tells whether there were any.
func (s *Store) sweep() (found bool) {
	at := s.clock.read(true)
	for i := range s.shards {
		if s.tables[i].Load() == nil {
			continue
		}
		b := scratches.Get().(*scratch)
		s.shards[i].Lock()
		b.collect(s.tables[i].Load(), at)
		s.shrink(i, b.records, b.worth)
		found = found || s.shards[i].keys < len(b.records)
		s.shards[i].Unlock()
		b.release()
	}
	return found
}
