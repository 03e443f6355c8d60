package core

import (
	"errors"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// Concurrency differs from the other algorithms in two ways: its units come back when the request ends,
// and nobody knows when that will be.

// permitPoll returns how often the head of a line looks for a permit that was freed without waking it.
func (g *Group) permitPoll() time.Duration {
	if g.memory != nil { // that takes another Store that wraps this one
		return 10 * time.Second
	}
	return 100 * time.Millisecond // another process
}

var errNeedsAcquire = errors.New("ratelimit: Allow and Wait cannot free a permit of Concurrency or Adaptive; use Acquire")

func holdsPermits(c *backend.Check) bool { return c.Limit.Algorithm == backend.Concurrency }

// waitsForPermit tells whether c was refused until some other request ends.
func waitsForPermit(c *backend.Check) bool { return holdsPermits(c) && !c.Banned }

// knownDelay returns how long a refused check must wait at least. The Delay for a permit is only advice.
func knownDelay(c *backend.Check) int64 {
	if waitsForPermit(c) {
		return 0
	}
	return c.Delay
}
