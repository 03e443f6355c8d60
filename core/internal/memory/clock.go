package memory

import (
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A clock gives wall time and elapsed time. Elapsed time starts out equal to Unix time.
type clock struct {
	now    func() time.Time // nil for the system's clock
	base   time.Time        // one for each store, since a time from outside a synctest bubble is wrong inside it
	origin int64

	// Reading the wall clock doubles the cost of a reading. So unless a limit follows it, wall time is
	// elapsed time plus an offset, which is measured again when it is older than offsetLife.
	offset, offsetAt atomic.Int64

	// latest is the latest reading of the user's clock, unless that clock has since been set back.
	latest atomic.Int64
}

const (
	offsetLife = 100_000
	// maxCatchUp is the most that catchUp adds. A larger gap means that the store is used in a new synctest bubble.
	maxCatchUp = 1_000_000
)

func (c *clock) start(now func() time.Time) {
	c.now = now
	c.base = c.time()
	c.origin = c.base.UnixMicro()
	c.base = c.base.Add(-time.Duration(c.base.Nanosecond()) % time.Microsecond)
	c.latest.Store(c.origin)
}

func (c *clock) time() time.Time {
	if c.now != nil {
		return c.now()
	}
	return time.Now()
}

// read returns the time. Its Wall may be approximate unless wall is set.
func (c *clock) read(wall bool) algo.Moment {
	if !wall && c.now == nil {
		elapsed := c.origin + time.Since(c.base).Microseconds()
		if uint64(elapsed-c.offsetAt.Load()) < offsetLife {
			return algo.Moment{Elapsed: elapsed, Wall: elapsed + c.offset.Load()}
		}
	}
	return c.readBoth()
}

func (c *clock) readBoth() algo.Moment {
	before := c.latest.Load()
	t := c.time()
	at := algo.Moment{Elapsed: c.origin + t.Sub(c.base).Microseconds(), Wall: t.UnixMicro()}
	if c.now != nil {
		c.record(before, at.Elapsed)
	} else if uint64(at.Elapsed-c.offsetAt.Load()) >= offsetLife {
		c.offset.Store(at.Wall - at.Elapsed)
		c.offsetAt.Store(at.Elapsed)
	}
	return at
}

// record updates latest with a reading of the user's clock. before is what latest was before the reading.
func (c *clock) record(before, reading int64) {
	if reading < before { // the clock was set back
		c.latest.Store(reading)
		return
	}
	for latest := before; latest < reading && !c.latest.CompareAndSwap(latest, reading); {
		latest = c.latest.Load()
	}
}

// catchUp moves a reading forward to the time of a shard's last operation, if that is later.
//
// The clock is read before the shard is locked, so another request may have come in between. With the older
// reading, a bucket could refuse the last unit of a burst, and a key could be found missing before it has recovered.
func (c *clock) catchUp(at algo.Moment, latest int64) algo.Moment {
	if c.now != nil { // the user's clock may be set back, and then the shard's time is not in the past
		latest = c.latest.Load()
	}
	if behind := latest - at.Elapsed; behind > 0 && behind <= maxCatchUp {
		return algo.Moment{Elapsed: latest, Wall: at.Wall + behind}
	}
	return at
}
