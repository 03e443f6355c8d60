package core

import "github.com/ratelimit/ratelimit/core/backend"

// The most common request has one limit that does not wait, in memory, with no observer. These functions
// decide it without the bookkeeping that other requests need, and return false for those.

// takeSingle completes c, which has only its flags set, and takes it.
func (g *Group) takeSingle(rule int, def *definition, key string, cost int, c *backend.Check) bool {
	if g.memory == nil || g.observers != nil || def == nil || def.single == nil ||
		uint64(cost) > uint64(def.single.Size) || uint(rule) >= uint(len(g.scopes)) {
		return false
	}
	c.Scope, c.Limit, c.Key, c.Cost = g.scopes[rule], def.single, key, int64(cost)
	g.memory.ApplyOne(backend.Take, c)
	return true
}

// admitSingle is takeSingle for a Verdict.
func (g *Group) admitSingle(claims []Claim, v *Verdict) bool {
	if len(claims) != 1 || claims[0].DryRun {
		return false
	}
	var checks [1]backend.Check
	claim, c := &claims[0], &checks[0]
	c.MayBan, c.WantsRefill = !claim.Provisional, claim.WantsRefill
	if !g.takeSingle(claim.Rule, claim.Policy.def, claim.Key, claim.cost(), c) {
		return false
	}
	if v.describeCheck(claim, checks[:], 0); c.Allowed && claim.staysOpen(c) {
		v.Ticket = g.newTicket(claims, checks[:], nil)
	}
	return true
}
