package algo

import "github.com/ratelimit/ratelimit/core/backend"

func decideFixed(c *backend.Check, s *State, now int64, commit bool) {
	l := c.Limit
	var used, left int64
	if s.live(now) {
		used, left = s.used, s.end-now
	}
	c.Allowed, c.Delay = used+c.Cost <= l.Size, 0
	if !c.Allowed {
		c.Delay = left
	} else if commit {
		chargeFixed(l, s, c.Cost, now)
		used, left, c.Receipt = s.used, s.end-now, s.end
	}
	c.Capacity, c.Remaining, c.Used, c.ResetAfter = l.Size, max(l.Size-used, 0), used, left
}

func chargeFixed(l *backend.Limit, s *State, cost, now int64) {
	if !s.live(now) {
		s.end, s.used = now+l.Period, 0
		if l.Grid != nil {
			s.end = l.Grid.End(now)
		}
	}
	s.used, s.tag = min(s.used+cost, MaxUsed), tagOf(fixedKind, float32(l.Size))
	if l.Grid != nil {
		s.tag = tagOf(alignedKind, float32(l.Size))
	}
}

func settleFixed(c *backend.Check, s *State, now int64) {
	switch {
	case c.Cost > 0:
		chargeFixed(c.Limit, s, c.Cost, now)
	case s.end != c.Receipt: // the window that was charged is over
	case s.used+c.Cost > 0:
		s.used += c.Cost
	default:
		s.reset()
	}
}
