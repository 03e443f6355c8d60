package memory

import (
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A key is the states that one check works on, while its shard is locked.
type key struct {
	id    uint64
	table *table
	// count and ban are nil if the table has no such entry. The operation then works on newCount or
	// newBan, which addNewStates adds to the table if they were used.
	count, ban       *algo.State
	newCount, newBan algo.State

	needsBan, needsRoom bool
}

func (k *key) findBan(op backend.Op, c *backend.Check) {
	if k.needsBan = algo.NeedsBan(op, c); k.needsBan {
		k.ban = k.table.find(banID(k.id))
	}
}

func (k *key) cell() algo.Cell {
	if k.count == nil {
		return algo.Cell{State: &k.newCount, Arena: &k.table.arena}
	}
	return algo.Cell{State: k.count, Arena: &k.table.arena}
}

func (k *key) banState() *algo.State {
	if k.needsBan && k.ban == nil {
		return &k.newBan
	}
	return k.ban
}

func (k *key) addNewStates(c *backend.Check, at algo.Moment) {
	if k.count == nil {
		k.table.add(k.id, &k.newCount, c.Scope, at)
	}
	if k.ban == nil && k.needsBan {
		k.table.add(banID(k.id), &k.newBan, c.Scope, at)
	}
}

// add inserts a new state if the operation used it.
func (t *table) add(id uint64, state *algo.State, scope *backend.Scope, at algo.Moment) {
	if state.Recovered(at) {
		algo.Cell{State: state, Arena: &t.arena}.Forget()
		return
	}
	state.Rule = ruleOf(scope)
	t.removeRecoveredNear(id, at)
	t.insert(id, state)
}
