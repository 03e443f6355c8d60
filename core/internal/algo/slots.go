package algo

import (
	"math"

	"github.com/ratelimit/ratelimit/core/backend"
)

func decideSlots(c *backend.Check, s *State, commit bool) {
	l := c.Limit
	c.Allowed, c.Delay, c.ResetAfter = s.used+c.Cost <= l.Size, 0, 0
	if !c.Allowed {
		c.Delay = SlotRetry
	} else if commit {
		s.hold(l, c.Cost)
	}
	c.Capacity, c.Remaining, c.Used = l.Size, max(l.Size-s.used, 0), s.used
	if s.used > 0 {
		c.ResetAfter = SlotRetry
	}
}

// hold changes the number of slots held.
func (s *State) hold(l *backend.Limit, change int64) {
	if used := s.used + change; used > 0 {
		*s = State{end: math.MaxInt64, used: used, tag: tagOf(slotsKind, l.Size)}
	} else {
		*s = State{}
	}
}
