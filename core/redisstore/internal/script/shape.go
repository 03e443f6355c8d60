package script

import (
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A shape is all of a check that the script reads. Most batches have one or two.
type shape struct {
	limit                   *backend.Limit
	cost, patience, receipt int64
	trial                   int16
	op                      backend.Op
	mayQueue, mayBan        bool
	width                   int
}

func shapeFor(op backend.Op, c *backend.Check) shape {
	s := shape{limit: c.Limit, cost: c.Cost, trial: c.DryRunGroup, op: op, mayQueue: c.MayQueue, mayBan: c.MayBan, width: answerLength(op, c)}
	if c.MayQueue || c.Limit.Ban > 0 {
		s.patience = min(c.WaitBudget, algo.Horizon)
	}
	if op == backend.Settle || c.Limit.Algorithm == backend.Concurrency {
		s.receipt = c.Receipt
	}
	return s
}

// equal compares limits by value, since PolicyFor may make a new one for each request.
func (s shape) equal(other shape) bool {
	sameLimit := s.limit.Equal(other.limit)
	other.limit = s.limit
	return sameLimit && s == other
}

var opNames = [...]string{backend.Take: "decide", backend.Peek: "decide", backend.Settle: "settle", backend.Reset: "reset"}

// role writes the fields that batch.lua and a ban read.
func (s shape) role(o object) object {
	o = o.word("op", opNames[s.op]).word("algorithm", algorithms[s.limit.Algorithm].name).
		number("trial", int64(s.trial)).flag("charges", s.op == backend.Take && s.cost > 0)
	if s.limit.Ban > 0 {
		o = o.number("ban", s.limit.Ban).number("patience", s.patience).flag("mayBan", s.mayBan).flag("mayQueue", s.mayQueue)
	}
	return o
}

// terms writes the fields that the shape's algorithm reads.
func (s shape) terms(o object, settings Settings) object {
	l := s.limit
	o = o.number("cost", s.cost).number("size", l.Size).flag("queued", queued(l)).number("width", int64(s.width))
	if s.width > shortAnswer || l.Algorithm == backend.WarmingBucket {
		o = o.number("capacity", algo.Capacity(l, s.mayQueue))
	}
	if s.op == backend.Settle || l.Algorithm == backend.Concurrency {
		o = o.number("receipt", s.receipt)
	}

	asked := backend.Check{Limit: l, Cost: s.cost, WaitBudget: s.patience, MayQueue: s.mayQueue}
	if s.op == backend.Settle { // all that it may ask is whether the quota is used up
		asked.Cost, asked.WaitBudget = 1, l.MaxWait
	}
	switch l.Algorithm {
	case backend.FixedWindow:
		if o = o.number("period", l.Period); l.Grid != nil {
			o = encodeGrid(o.object("grid"), l.Grid, settings.Now).close()
		}
	case backend.SlidingWindow, backend.SlidingLog:
		o = o.number("period", l.Period).number("slice", l.Slice)
	case backend.Bucket:
		room, reachable := algo.Room(&asked)
		units, ticks := room.Split(l.Unit)
		o = o.number("unit", l.Unit).number("speed", l.Speed).number("room", units).number("roomTicks", ticks)
		units, ticks = reachable.Split(l.Unit)
		o = o.number("reachable", units).number("reachableTicks", ticks)
	case backend.WarmingBucket:
		reach, reachable := algo.Reach(&asked)
		o = o.number("unit", l.Unit).number("speed", l.Speed).number("warmUp", l.WarmUp).
			number("queue", l.Queue).real("reach", reach).real("reachable", reachable)
	case backend.Concurrency:
		o = o.number("lease", settings.Lease)
	}
	return o
}

// encodeGrid gives the windows around a guess at the time: from a moment before it, one that ends at
// first, and then even steps.
func encodeGrid(o object, grid *backend.Grid, guess int64) object {
	const margin = 500_000
	from := guess - margin
	first := grid.End(from)
	step := grid.End(first) - first
	till := first + (2*margin/step+1)*step
	if grid.End(till-1) != till { // the zone moves its clock just here
		from, first = guess, grid.End(guess)
		till = grid.End(first)
		step = till - first
	}
	return o.number("from", from).number("first", first).number("step", step).number("till", till)
}
