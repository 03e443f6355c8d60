package core

import (
	"context"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// The count of a Provisional claim includes requests that are in flight and may still be refunded, so it
// cannot tell when to ban. A second count beside it holds only the requests that ended and counted.

// outcomeLimit returns the limit of that second count. Its ID is part of the stored format on Redis.
func outcomeLimit(l backend.Limit) *backend.Limit {
	l.ID, l.Hash, l.Ban = l.ID+":counted", ^l.Hash, 0
	return &l
}

// countOutcome adds a request that counted, and tells whether such requests have used up the quota.
func (g *Group) countOutcome(ctx context.Context, c backend.Check, cost int64) (usedUp bool) {
	checks := []backend.Check{{
		Scope: c.Scope, Limit: outcomeLimit(*c.Limit), Key: c.Key,
		Cost: min(cost, algo.Capacity(c.Limit, c.MayQueue)), MayQueue: c.MayQueue, WaitBudget: c.Limit.MaxWait,
	}}
	return g.apply(ctx, backend.Take, checks) == nil && (!checks[0].Allowed || checks[0].Remaining == 0)
}
