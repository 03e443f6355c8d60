package memory

import (
	"time"
	"weak"
)

// Sweeps run from a timer, and only while the store has tables, so there is no goroutine to stop. The pause
// between them grows while they find nothing.
const (
	shortestPause = 10 * time.Second
	longestPause  = 5 * time.Minute
)

func (s *Store) startSweeping() {
	if !s.sweeping.Load() && s.sweeping.CompareAndSwap(false, true) {
		sweepAfter(shortestPause, weak.Make(s))
	}
}

// sweepAfter holds the store weakly, so that a store that nobody uses is collected with its keys.
func sweepAfter(pause time.Duration, store weak.Pointer[Store]) {
	time.AfterFunc(pause, func() {
		s := store.Value()
		if s == nil {
			return
		}
		next := min(2*pause, longestPause)
		if s.sweep() {
			next = shortestPause
		}
		// The flag is cleared first. A table that is added meanwhile is then seen here, or starts its own timer.
		s.sweeping.Store(false)
		if s.bytes.Load() > s.emptyBytes() && s.sweeping.CompareAndSwap(false, true) {
			sweepAfter(next, store)
		}
	})
}

// sweep drops the keys that have recovered and frees their memory. It tells whether there were any.
func (s *Store) sweep() (found bool) {
	at := s.clock.read(true)
	for i := range s.shards {
		sh := &s.shards[i]
		sh.Lock()
		if t := sh.table; t != nil {
			sh.latest = max(sh.latest, at.Elapsed)
			before := t.keys
			t.dropExpired(at)
			if t.keys < before {
				found = true
				t.lowerRuleSizes()
			}
			s.freeUnusedRoom(sh)
		}
		sh.Unlock()
	}
	return found
}

// freeUnusedRoom shrinks a locked shard's table and arena if they are mostly empty.
func (s *Store) freeUnusedRoom(sh *shard) {
	t := sh.table
	if t.keys == 0 {
		sh.table = nil
		s.addBytes(-t.countedBytes)
		return
	}
	if t.keys < t.capacity/3 {
		t.resize(roomFor(t.keys))
	}
	if used := t.arena.Used(); used <= t.arena.Bytes()/2 {
		t.compactArena(used / 6)
	}
	s.countBytes(t)
}
