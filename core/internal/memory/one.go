package memory

import (
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// TakeOne is Apply(Take) for one check whose limit has no ban.
func (s *Store) TakeOne(c *backend.Check) {
	id := idOf(s.hash(c))
	t := s.tables[s.shardOf(id)].Load()
	if t == nil {
		s.takeNew(c, id)
		return
	}
	// The search overlaps the reading of the clock, which is half the work and so stays outside the lock.
	if len(t.marks) >= largeTable {
		t.prefetch(id)
	}
	i := t.guess(id)
	at := s.clock.read(c.Limit.Grid != nil)
	if i >= len(t.entries) || !t.entries[i].tryLock(id) {
		if i = t.lock(id); i < 0 {
			s.takeNew(c, id)
			return
		}
	}
	cell := t.cell(i)
	if cell.ChangedSince(at.Elapsed) {
		at = s.clock.read(false)
	}
	before := cell.HistoryBytes()
	c.At = at.Wall
	algo.Decide(c, cell, at.For(c.Limit), true)
	grown := cell.HistoryBytes() - before
	t.entries[i].unlock(id)
	if grown != 0 {
		s.bytes.Add(grown)
		s.trim()
	}
}

func (s *Store) takeNew(c *backend.Check, id uint64) {
	checks, claims := [1]backend.Check{*c}, [1]claim{{record: record{id: id}}}
	s.applyLocked(backend.Take, checks[:], claims[:], []int{0})
	c.Result = checks[0].Result
}
