package memory

import (
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A clock gives elapsed time, counted so that it starts out equal to Unix time.
type clock struct {
	now    func() time.Time // nil for the system's
	base   time.Time        // per store, since one from outside a synctest bubble is wrong inside it
	origin int64

	// Reading the wall clock doubles the cost of a reading. So unless a limit follows it, the wall
	// clock is taken as elapsed time plus a skew, which is measured again once it is this old.
	skew, skewAt atomic.Int64
}

const skewLife = 100_000

func (c *clock) start(now func() time.Time) {
	c.now = now
	c.base = c.time()
	c.origin = c.base.UnixMicro()
	c.base = c.base.Add(-time.Duration(c.base.Nanosecond()) % time.Microsecond)
}

func (c *clock) time() time.Time {
	if c.now != nil {
		return c.now()
	}
	return time.Now()
}

func (c *clock) read(wall bool) algo.Moment {
	if !wall && c.now == nil {
		elapsed := c.origin + time.Since(c.base).Microseconds()
		if uint64(elapsed-c.skewAt.Load()) < skewLife {
			return algo.Moment{Elapsed: elapsed, Wall: elapsed + c.skew.Load()}
		}
	}
	return c.readBoth()
}

func (c *clock) readBoth() algo.Moment {
	t := c.time()
	at := algo.Moment{Elapsed: c.origin + t.Sub(c.base).Microseconds(), Wall: t.UnixMicro()}
	if uint64(at.Elapsed-c.skewAt.Load()) >= skewLife {
		c.skew.Store(at.Wall - at.Elapsed)
		c.skewAt.Store(at.Elapsed)
	}
	return at
}
