package algo

import "github.com/ratelimit/ratelimit/core/backend"

// A ban has a State of its own, whose used field is when the ban lifts. The state lasts until the
// refusal that began it has run out too, or a request passes, and no new ban starts meanwhile: a try
// in between would otherwise put off the time that the client was told.

// enforce applies the key's ban to a check that has been decided, and starts one if it is due.
func enforce(c *backend.Check, ban *State, now int64) {
	final := c.MayQueue || c.Delay > c.WaitBudget // a queue does not try again
	if c.Limit.Algorithm == backend.Concurrency { // its Delay is a guess
		final = c.WaitBudget == 0
	}
	if !c.Allowed && c.MayBan && final {
		ban.begin(c, now)
	} else if c.Allowed && c.MayBan && c.Cost > 0 && now >= ban.used {
		*ban = State{}
	}
	if c.Banned = ban.Live(now) && now < ban.used; !c.Banned {
		return
	}
	if c.Allowed {
		c.Delay = 0
	}
	c.Allowed, c.Remaining, c.RefillAfter = false, 0, 0
	c.Delay, c.ResetAfter = max(c.Delay, ban.used-now), max(c.ResetAfter, ban.used-now)
}

// strike starts the ban if the quota in cell is used up.
func strike(c *backend.Check, cell Cell, ban *State, at Moment) {
	next := *c
	next.Cost, next.WaitBudget = 1, c.Limit.MaxWait
	if Decide(&next, cell, at.For(c.Limit), false); !next.Allowed {
		ban.begin(&next, at.Elapsed)
	}
}

func (s *State) begin(refused *backend.Check, now int64) {
	if s.Live(now) {
		return
	}
	lifts := now + refused.Limit.Ban
	*s = State{end: lifts, used: lifts, tag: tagOf(banKind, 0)}
	if refused.Limit.Algorithm != backend.Concurrency {
		s.end = max(lifts, now+refused.Delay)
	}
}
