package memory

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A claim is one entry that an operation needs. Until the entry exists, the record stands in for it.
type claim struct {
	record
	table *table // nil unless the entry is found and locked
	index int
}

func (c *claim) cell() algo.Cell {
	if c.table == nil {
		return c.record.cell()
	}
	return c.table.cell(c.index)
}

// banSalt tells a ban's entry from its count's.
const banSalt = 0x9e3779b97f4a7c15

// hasBan tells whether the check has a claim for its ban, after the one for its count.
func hasBan(op backend.Op, c *backend.Check) bool { return c.Limit.Ban > 0 || op == backend.Reset }

// Apply is backend.Store's method, without the context and the error that memory has no use for.
func (s *Store) Apply(op backend.Op, checks []backend.Check) {
	if op == backend.Take && len(checks) == 1 && checks[0].Limit.Ban == 0 {
		s.TakeOne(&checks[0])
		return
	}
	claims := make([]claim, 0, 6)
	for i := range checks {
		hash := s.hash(&checks[i])
		claims = append(claims, claim{record: record{id: idOf(hash)}})
		if hasBan(op, &checks[i]) {
			claims = append(claims, claim{record: record{id: idOf(hash ^ banSalt)}})
		}
	}
	order := make([]int, 0, 6)
	for i := range claims {
		order = append(order, i)
		for j := i; j > 0 && claims[order[j-1]].id > claims[i].id; j-- {
			order[j], order[j-1] = order[j-1], i
		}
	}

	// A ban's entry is seldom there, and only its shard's lock can tell that it is not.
	if len(claims) > len(checks) || !s.lockEntries(claims, order) {
		unlockEntries(claims)
		s.applyLocked(op, checks, claims, order)
		return
	}
	_, grown := s.run(op, checks, claims)
	unlockEntries(claims)
	if grown {
		s.trim()
	}
}

// applyLocked holds the claims' shards throughout, which keeps a missing entry missing until it is added.
func (s *Store) applyLocked(op backend.Op, checks []backend.Check, claims []claim, order []int) {
	shards := make([]int, 0, 6)
	for _, i := range order {
		shards = append(shards, s.shardOf(claims[i].id))
	}
	shards = slices.Compact(shards)
	for _, i := range shards {
		s.shards[i].Lock()
	}

	s.lockEntries(claims, order)
	at, _ := s.run(op, checks, claims)
	unlockEntries(claims)
	next := 0
	for i := range checks {
		s.keep(&claims[next], at, at.For(checks[i].Limit), algo.NeedsHistory(checks[i].Limit.Algorithm))
		if next++; hasBan(op, &checks[i]) {
			s.keep(&claims[next], at, at.Elapsed, false)
			next++
		}
	}

	for _, i := range shards {
		s.shards[i].Unlock()
	}
	s.trim()
}

// keep adds a claim's stand-in to the store if something was charged to it.
func (s *Store) keep(c *claim, at algo.Moment, now int64, needsHistory bool) {
	if c.state.Live(now) {
		s.insert(&c.record, at, needsHistory)
	} else if c.history != nil {
		s.bytes.Add(-c.history.Bytes())
	}
}

// lockEntries locks the entries that it finds, and tells whether that was all of them.
func (s *Store) lockEntries(claims []claim, order []int) (all bool) {
	all = true
	for n, i := range order {
		c := &claims[i]
		if n > 0 && claims[order[n-1]].id == c.id { // waiting for it would be waiting for ourselves
			continue
		}
		t := s.tables[s.shardOf(c.id)].Load()
		if c.index = t.lock(c.id); c.index >= 0 {
			c.table = t
		} else {
			all = false
		}
	}
	return all
}

func unlockEntries(claims []claim) {
	for i := range claims {
		if c := &claims[i]; c.table != nil {
			c.table.entries[c.index].unlock(c.id)
			c.table = nil
		}
	}
}

// run performs op on locked claims. It returns the time that it read, and whether their memory grew.
func (s *Store) run(op backend.Op, checks []backend.Check, claims []claim) (at algo.Moment, grown bool) {
	wall := false
	for i := range checks {
		wall = wall || checks[i].Limit.Grid != nil
	}
	at = s.clock.read(wall)
	before := claimedBytes(claims)

	next := 0
	for i := range checks {
		c, cell := &checks[i], claims[next].cell()
		var ban *algo.State
		if next++; hasBan(op, c) {
			ban = claims[next].cell().State
			next++
		}
		algo.Perform(op, c, cell, ban, at)
	}
	next = 0
	for i := range checks {
		c := &checks[i]
		if op == backend.Take && algo.Charged(checks, c) {
			algo.Decide(c, claims[next].cell(), at.For(c.Limit), true)
		}
		if next++; hasBan(op, c) {
			next++
		}
	}

	change := claimedBytes(claims) - before
	if change != 0 {
		s.bytes.Add(change)
	}
	return at, change > 0
}

func claimedBytes(claims []claim) (bytes int64) {
	for i := range claims {
		bytes += claims[i].cell().HistoryBytes()
	}
	return bytes
}
