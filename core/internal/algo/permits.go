package algo

import (
	"math"

	"github.com/ratelimit/ratelimit/core/backend"
)

func decidePermits(c *backend.Check, s *State, commit bool) {
	l := c.Limit
	c.Allowed, c.Delay, c.ResetAfter = s.used+c.Cost <= l.Size, 0, 0
	if !c.Allowed {
		c.Delay = PermitRetry
	} else if commit {
		s.addPermits(c.Cost)
	}
	c.Capacity, c.Remaining, c.Used = l.Size, max(l.Size-s.used, 0), s.used
	if s.used > 0 {
		c.ResetAfter = PermitRetry
	}
}

// addPermits changes the number of permits that are held. A negative change releases them.
func (s *State) addPermits(change int64) {
	if s.used += change; s.used > 0 {
		s.end, s.tag = math.MaxInt64, tagOf(permitsKind, 0)
	} else {
		s.reset()
	}
}
