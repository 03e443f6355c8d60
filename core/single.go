package core

import "github.com/ratelimit/ratelimit/core/backend"

// takeSingle decides the most common request: one simple limit, in memory, with no observer. It skips
// the bookkeeping that other requests need, and returns false for them.
func (g *Group) takeSingle(rule int, p *definition, key string, cost int, d *Decision) bool {
	if g.memory == nil || g.observers != nil || p.single == nil ||
		uint64(cost) > uint64(p.single.Size) || uint(rule) >= uint(len(g.scopes)) {
		return false
	}
	var c backend.Check
	c.Scope, c.Limit, c.Key, c.Cost = g.scopes[rule], p.single, key, int64(cost)
	g.memory.ApplyOne(backend.Take, &c)
	d.describe(&c)
	return true
}
