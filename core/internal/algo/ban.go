package algo

import "github.com/ratelimit/ratelimit/core/backend"

// A ban has a State of its own, whose used field is when the ban ends. The state can last longer: until the
// wait of the refusal that started the ban is also over, or until a request passes. No new ban starts in that
// time. Otherwise a retry would move the time that the client was told.

func (s *State) bans(now int64) bool { return s.live(now) && now < s.used }

// applyBan applies the key's ban to a check that has been decided. A final refusal starts the ban.
func applyBan(c *backend.Check, ban *State, now int64) {
	final := c.MayQueue || c.Delay > c.WaitBudget // a caller who may queue does not try again
	if c.Limit.Algorithm == backend.Concurrency { // its Delay is a guess
		final = c.WaitBudget == 0
	}
	if !c.Allowed && c.MayBan && final {
		ban.startBan(c, now)
	} else if c.Allowed && c.MayBan && c.Cost > 0 && now >= ban.used {
		ban.reset()
	}
	if c.Banned = ban.bans(now); !c.Banned {
		return
	}
	if c.Allowed {
		c.Delay = 0
	}
	c.Allowed, c.Remaining, c.RefillAfter = false, 0, 0
	c.Delay, c.ResetAfter = max(c.Delay, ban.used-now), max(c.ResetAfter, ban.used-now)
}

// banIfExhausted starts the ban if the quota in cell is used up.
func banIfExhausted(c *backend.Check, cell Cell, ban *State, at Moment) {
	next := *c
	next.Cost, next.WaitBudget, next.WantsRefill = 1, c.Limit.MaxWait, false
	if Decide(&next, cell, at, false); !next.Allowed {
		ban.startBan(&next, at.Elapsed)
	}
}

func (s *State) startBan(refused *backend.Check, now int64) {
	if s.live(now) {
		return
	}
	banEnd := now + refused.Limit.Ban
	s.end, s.used, s.tag = banEnd, banEnd, tagOf(banKind, 0)
	if refused.Limit.Algorithm != backend.Concurrency {
		s.end = max(banEnd, now+refused.Delay)
	}
}
