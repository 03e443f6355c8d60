package memory

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// usualChecks is how many checks Apply can take without allocating.
const usualChecks = 4

// Apply is backend.Store's method, without the context and the error, which this store does not need.
func (s *Store) Apply(op backend.Op, checks []backend.Check) {
	if len(checks) == 1 {
		s.ApplyOne(op, &checks[0])
	} else {
		s.applyTogether(op, checks)
	}
}

// ApplyOne is Apply for one check.
func (s *Store) ApplyOne(op backend.Op, c *backend.Check) {
	id := s.idOf(c)
	sh := s.shardOf(id)
	at := s.clock.read(c.Limit.Grid != nil)

	sh.Lock()
	at = s.clock.catchUp(at, sh.latest)
	sh.latest = at.Elapsed
	t := s.tableOf(sh)
	t.prefetch(id)
	count := t.find(id)
	if count != nil && op == backend.Take && c.Limit.Ban == 0 { // the most common case of the code below
		algo.Decide(c, algo.Cell{State: count, Arena: &t.arena}, at, true)
	} else {
		k := key{id: id, table: t, count: count}
		k.findBan(op, c)
		algo.Perform(op, c, k.cell(), k.banState(), at, op == backend.Take)
		k.addNewStates(c, at)
	}
	needsRoom := t.needsRoom()
	sh.Unlock()

	if needsRoom {
		s.makeRoom(sh, at)
	}
}

// applyTogether holds the shards of all the checks at once, so that they are decided in one step.
func (s *Store) applyTogether(op backend.Op, checks []backend.Check) {
	keys, shards, wall := make([]key, usualChecks), make([]int, 0, usualChecks), false
	if len(checks) > usualChecks {
		keys = make([]key, len(checks))
	}
	keys = keys[:len(checks)]
	for i := range checks {
		keys[i].id = s.idOf(&checks[i])
		shards = insertSorted(shards, s.shardIndex(keys[i].id))
		wall = wall || checks[i].Limit.Grid != nil
	}
	at := s.lockShards(shards, s.clock.read(wall))
	for i := range keys {
		k := &keys[i]
		k.table = s.tableOf(s.shardOf(k.id))
		k.table.prefetch(k.id)
		k.count = k.table.find(k.id)
		k.findBan(op, &checks[i])
	}

	// A Take charges after it has every answer. But if the others pass, the last check is charged as it is decided.
	allPass, last := op == backend.Take, len(checks)-1
	for i := range checks {
		algo.Perform(op, &checks[i], keys[i].cell(), keys[i].banState(), at, allPass && i == last)
		allPass = allPass && checks[i].Allowed
	}
	for i := range checks {
		if c := &checks[i]; (allPass && i < last) || (!allPass && op == backend.Take && algo.Charged(checks, c)) {
			algo.Decide(c, keys[i].cell(), at, true)
		}
	}

	for i := range keys {
		k := &keys[i]
		k.addNewStates(&checks[i], at)
		k.needsRoom = k.table.needsRoom()
	}
	s.unlockShards(shards)
	for i := range keys {
		if keys[i].needsRoom {
			s.makeRoom(s.shardOf(keys[i].id), at)
		}
	}
}

// insertSorted adds n to a short sorted set.
func insertSorted(set []int, n int) []int {
	if slices.Contains(set, n) {
		return set
	}
	set = append(set, n)
	for i := len(set) - 1; i > 0; i-- {
		set[i-1], set[i] = min(set[i-1], set[i]), max(set[i-1], set[i])
	}
	return set
}

// lockShards locks the shards with these indexes, which are in order. It returns the time to use while they are held.
func (s *Store) lockShards(indexes []int, at algo.Moment) algo.Moment {
	for _, i := range indexes {
		s.shards[i].Lock()
		at = s.clock.catchUp(at, s.shards[i].latest)
	}
	for _, i := range indexes {
		s.shards[i].latest = at.Elapsed
	}
	return at
}

func (s *Store) unlockShards(indexes []int) {
	for _, i := range indexes {
		s.shards[i].Unlock()
	}
}

// tableOf returns the table of a locked shard, and makes one if there is none.
func (s *Store) tableOf(sh *shard) *table {
	if sh.table == nil {
		s.addTable(sh)
	}
	return sh.table
}

func (s *Store) addTable(sh *shard) {
	sh.table = &table{arena: algo.Arena{StoreFull: &s.full}}
	s.countBytes(sh.table)
	s.startSweeping()
}
