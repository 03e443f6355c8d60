package script

import (
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// params is everything that the script reads of a check, apart from its key. Most batches have one or two.
type params struct {
	limit                            *backend.Limit
	cost, waitBudget, receipt, lasts int64
	dryRunGroup                      int16
	op                               backend.Op
	mayQueue, mayBan, wantsRefill    bool
}

func paramsOf(op backend.Op, item *Item) params {
	p := params{
		limit: item.Limit, cost: item.Cost, lasts: item.Lasts, dryRunGroup: item.DryRunGroup, op: op,
		mayQueue: item.MayQueue, mayBan: item.MayBan, wantsRefill: item.WantsRefill && op != backend.Settle,
	}
	if item.MayQueue || item.Limit.Ban > 0 {
		p.waitBudget = min(item.WaitBudget, algo.Horizon)
	}
	if (op == backend.Settle && item.Cost < 0) || item.Limit.Algorithm == backend.Concurrency {
		p.receipt = item.Receipt
	}
	return p
}

// equal compares limits by value, since PolicyFor may make a new one for each request.
func (p params) equal(other params) bool {
	sameLimit := p.limit.Equal(other.limit)
	other.limit = p.limit
	return sameLimit && p == other
}

var opNames = [...]string{backend.Take: "decide", backend.Peek: "decide", backend.Settle: "settle", backend.Reset: "reset"}

// writeOperation writes the fields that batch.lua and ban.lua read.
func (p params) writeOperation(o object) object {
	o = o.word("op", opNames[p.op]).word("algorithm", algorithms[p.limit.Algorithm].name).
		number("dryRunGroup", int64(p.dryRunGroup)).flag("charges", p.op == backend.Take && p.cost > 0)
	if p.limit.Ban > 0 {
		o = o.number("ban", p.limit.Ban).number("waitBudget", p.waitBudget).flag("mayBan", p.mayBan).flag("mayQueue", p.mayQueue)
	}
	return o
}

// writeLimit writes the fields that the algorithm reads.
func (p params) writeLimit(o object, settings Settings) object {
	l := p.limit
	o = o.number("cost", p.cost).number("size", l.Size).flag("queued", queued(l)).flag("wantsRefill", p.wantsRefill)
	if p.wantsRefill || l.Algorithm == backend.WarmingBucket {
		o = o.number("capacity", algo.Capacity(l, p.mayQueue))
	}
	if p.op == backend.Settle || l.Algorithm == backend.Concurrency {
		o = o.number("receipt", p.receipt)
	}
	if p.lasts > 0 {
		o = o.number("lasts", p.lasts)
	}

	asked := backend.Check{Limit: l, Cost: p.cost, WaitBudget: p.waitBudget, MayQueue: p.mayQueue}
	if p.op == backend.Settle { // it asks only whether the quota is used up
		asked.Cost, asked.WaitBudget = 1, l.MaxWait
	}
	switch l.Algorithm {
	case backend.FixedWindow:
		if l.Grid != nil {
			return writeGrid(o.object("grid"), l.Grid, settings.Now).close()
		}
		o = o.number("period", l.Period)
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

// writeGrid writes the windows around an estimate of the time. They cover the times from "from" to "till":
// one window ends at "first", and each later one lasts "step".
func writeGrid(o object, grid *backend.Grid, estimate int64) object {
	const margin = 500_000
	from := estimate - margin
	first := grid.End(from)
	step := grid.End(first) - first
	till := first + (2*margin/step+1)*step
	if grid.End(till-1) != till { // the zone changes its offset here
		from, first = estimate, grid.End(estimate)
		till = grid.End(first)
		step = till - first
	}
	return o.number("from", from).number("first", first).number("step", step).number("till", till)
}
