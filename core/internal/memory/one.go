package memory

import (
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A Lock is an entry that TakeOne left locked, or nothing.
type Lock struct {
	entry *entry
	id    uint64
}

// Unlock must follow TakeOne at once, with nothing between them but copying the result. Unlocking
// flushes the processor's stores, and a copy made before that is read back a tenth of a decision sooner.
func (l Lock) Unlock() {
	if l.entry != nil {
		l.entry.unlock(l.id)
	}
}

// TakeOne is Apply(Take) for one check whose limit has no ban.
func (s *Store) TakeOne(c *backend.Check) Lock {
	id := idOf(s.hash(c))
	t := s.tables[s.shardOf(id)].Load()
	if t == nil {
		return s.takeNew(c, id)
	}
	// The search overlaps the reading of the clock, which is half the work and so stays outside the lock.
	if len(t.marks) >= largeTable {
		t.prefetch(id)
	}
	i := t.guess(id)
	at := s.clock.read(c.Limit.Grid != nil)
	if i >= len(t.entries) || !t.entries[i].tryLock(id) {
		if i = t.lock(id); i < 0 {
			return s.takeNew(c, id)
		}
	}
	lock, cell := Lock{&t.entries[i], id}, t.cell(i)
	if cell.ChangedSince(at.Elapsed) {
		at = s.clock.read(false)
	}
	before := cell.HistoryBytes()
	c.At = at.Wall
	algo.Decide(c, cell, at.For(c.Limit), true)
	if grown := cell.HistoryBytes() - before; grown != 0 {
		lock.Unlock()
		s.bytes.Add(grown)
		s.trim()
		return Lock{}
	}
	return lock
}

func (s *Store) takeNew(c *backend.Check, id uint64) Lock {
	checks, claims := [1]backend.Check{*c}, [1]claim{{record: record{id: id}}}
	s.applyLocked(backend.Take, checks[:], claims[:], []int{0})
	c.Result = checks[0].Result
	return Lock{}
}
