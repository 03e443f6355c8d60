package script

import (
	"strconv"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

var opNames = [...]string{backend.Take: "decide", backend.Peek: "decide", backend.Settle: "settle", backend.Reset: "reset"}

// encode writes the fields that the shape's algorithm reads.
func (s shape) encode(buffer []byte, settings Settings) []byte {
	l := s.limit
	o := object(buffer).word("op", opNames[s.op]).word("algorithm", algorithmNames[l.Algorithm]).
		number("cost", s.cost).number("size", l.Size).number("trial", int64(s.trial)).
		flag("charges", s.op == backend.Take && s.cost > 0).flag("queued", queued(l))
	if s.op == backend.Settle || l.Algorithm == backend.Concurrency {
		o = o.number("receipt", s.receipt)
	}
	if l.Ban > 0 {
		o = o.number("ban", l.Ban).number("patience", s.patience).flag("mayBan", s.mayBan).flag("mayQueue", s.mayQueue)
	}

	asked := backend.Check{Limit: l, Cost: s.cost, Patience: s.patience, MayQueue: s.mayQueue}
	if s.op == backend.Settle { // all that it may ask is whether the quota is used up
		asked.Cost, asked.Patience = 1, l.MaxWait
	}
	switch l.Algorithm {
	case backend.FixedWindow:
		if o = o.number("period", l.Period); l.Grid != nil {
			o = append(o.name("grid"), encodeGrid(l.Grid, settings.Now)...)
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
			number("capacity", algo.Capacity(l, s.mayQueue)).real("reach", reach).real("reachable", reachable)
	case backend.Concurrency:
		o = o.number("lease", settings.Lease)
	}
	return o.close()
}

// encodeGrid gives the windows around a guess at the time: from a moment before it, one that ends at
// first, and then even steps.
func encodeGrid(grid *backend.Grid, guess int64) []byte {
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
	return object(nil).number("from", from).number("first", first).number("step", step).number("till", till).close()
}

// An object is a JSON object being written. Its names and words are this package's, and need no escaping.
type object []byte

func (o object) name(name string) object {
	opening := byte(',')
	if len(o) == 0 {
		opening = '{'
	}
	return append(append(append(o, opening, '"'), name...), '"', ':')
}

func (o object) number(name string, n int64) object { return strconv.AppendInt(o.name(name), n, 10) }

func (o object) real(name string, x float64) object {
	return strconv.AppendFloat(o.name(name), x, 'g', -1, 64)
}

func (o object) word(name, word string) object {
	return append(append(append(o.name(name), '"'), word...), '"')
}

func (o object) flag(name string, set bool) object {
	if set {
		return append(o.name(name), "true"...)
	}
	return o
}

// list takes items that each end in a comma.
func (o object) list(name string, items []byte) object {
	return append(append(append(o.name(name), '['), items[:len(items)-1]...), ']')
}

func (o object) close() []byte { return append(o, '}') }
