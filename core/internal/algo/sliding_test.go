package algo

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A charge is one admitted request, as a list without any packing would keep it.
type charge struct {
	at, units, receipt int64
	// end is when the units stop counting if no runs are merged.
	end int64
}

// A window is one key under a sliding limit, next to the list of its charges.
type window struct {
	*testing.T
	Cell
	random  *rand.Rand
	limit   backend.Limit
	now     int64
	charges []charge
}

// newWindow picks a limit. Periods and sizes range over all that a policy allows, so fields of every width are used.
func newWindow(t *testing.T, seed int) *window {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	period := [...]int64{1000, 1 << 20, 60e6, 3600e6, 366 * 86400e6}[random.IntN(5)]
	limit := backend.Limit{Algorithm: backend.SlidingWindow, Period: period, Slice: 1}
	limit.Size = [...]int64{3, 100, 1 << packedUnitsBits, 1e12}[random.IntN(4)]
	if n := [...]int64{0, 1, 2, 10, 1000}[random.IntN(5)]; n > 0 {
		limit.Slice = (period + n - 1) / n
	}
	return &window{
		T: t, Cell: Cell{new(State), &Arena{StoreFull: new(atomic.Bool)}},
		random: random, limit: limit, now: [...]int64{1.8e15, -period}[random.IntN(2)],
	}
}

func (w *window) do(op backend.Op, cost, receipt int64) backend.Result {
	c := backend.Check{Limit: &w.limit, Cost: cost, Result: backend.Result{Receipt: receipt}}
	Perform(op, &c, w.Cell, nil, Moment{Elapsed: w.now}, op == backend.Take)
	if w.Arena.Used() != w.BlockBytes() {
		w.Fatalf("the arena has %d bytes in use for a block of %d", w.Arena.Used(), w.BlockBytes())
	}
	return c.Result
}

func (w *window) used() int64 { return w.do(backend.Peek, 0, 0).Used }

// listed returns the units of the charges that have not ended.
func (w *window) listed(end func(charge) int64) (units int64) {
	for _, c := range w.charges {
		if end(c) > w.now {
			units += c.units
		}
	}
	return units
}

func exactEnd(c charge) int64 { return c.end }

// step lets some time pass, sometimes tidies the arena, and then asks for some units.
func (w *window) step() (cost int64, result backend.Result) {
	w.now += w.random.Int64N(1 + w.limit.Period>>(2+w.random.IntN(8)))
	w.charges = slices.DeleteFunc(w.charges, func(c charge) bool { return c.at+3*w.limit.Period < w.now })
	if w.random.IntN(10) == 0 && w.live(w.now) {
		w.Shrink(Moment{Elapsed: w.now})
		w.Arena.Compact(slices.Values([]*State{w.State}), 0)
	}

	cost = 1 + w.random.Int64N(1+w.limit.Size>>(3+w.random.IntN(4)))
	if result = w.do(backend.Take, cost, 0); result.Allowed {
		w.charges = append(w.charges, charge{at: w.now, units: cost, receipt: result.Receipt})
		for i := range w.charges {
			if c := &w.charges[i]; c.at >= sliceStart(&w.limit, w.now) {
				c.end = w.now + w.limit.Period
			}
		}
	}
	return cost, result
}

// refund gives back some or all of a charge that is less than a period old, and checks that the units were found.
func (w *window) refund() {
	if len(w.charges) == 0 {
		return
	}
	c := &w.charges[w.random.IntN(len(w.charges))]
	if c.units == 0 || c.receipt <= w.now {
		return
	}
	units, before := max(c.units>>w.random.IntN(2), 1), w.used()
	w.do(backend.Settle, -units, c.receipt)
	if c.units -= units; w.used() != before-units {
		w.Fatalf("%+v: a refund of %d took the use from %d to %d", w.limit, units, before, w.used())
	}
}

func TestAPackedHistoryEqualsAListOfCharges(t *testing.T) {
	for seed := range 200 {
		w := newWindow(t, seed)
		for range 400 {
			cost, result := w.step()
			if want := w.listed(exactEnd); result.Used != want {
				t.Fatalf("seed %d: %d used, want %d", seed, result.Used, want)
			}
			if !result.Allowed {
				leftAfter := func(delay int64) int64 {
					return w.limit.Size - w.listed(func(c charge) int64 { return c.end - delay })
				}
				if leftAfter(result.Delay) < cost || leftAfter(result.Delay-1) >= cost {
					t.Fatalf("seed %d: a delay of %d is not exact", seed, result.Delay)
				}
			}
			if w.random.IntN(4) == 0 {
				w.refund()
			}
		}
	}
}

func TestMergingAdmitsNoMoreAndHoldsNoUnitForOverTwoPeriods(t *testing.T) {
	heldLonger := 0
	for seed := range 200 {
		w := newWindow(t, seed)
		w.Arena.StoreFull.Store(seed%2 == 0)
		for range 400 {
			w.step()
			for range w.random.IntN(3) {
				w.Merge()
			}
			if w.random.IntN(4) == 0 {
				w.refund()
			}
			used, least := w.used(), w.listed(exactEnd)
			most := w.listed(func(c charge) int64 { return c.at + 2*w.limit.Period })
			if used < least || used > most {
				t.Fatalf("seed %d: %d used, want %d to %d", seed, used, least, most)
			}
			if used > least {
				heldLonger++
			}
		}
	}
	if heldLonger == 0 {
		t.Error("no runs were merged")
	}
}

func TestALateRefundTakesNothingFromAMergedRun(t *testing.T) {
	w := newWindow(t, 0)
	w.limit, w.now = backend.Limit{Algorithm: backend.SlidingLog, Size: 100, Period: 1000, Slice: 1}, 0
	receipt := w.do(backend.Take, 1, 0).Receipt
	for w.now = 600; w.now <= 1000; w.now += 20 {
		w.do(backend.Take, 1, 0)
	}
	w.Merge()
	before := w.used()
	if w.do(backend.Settle, -1, receipt); w.used() != before {
		t.Errorf("the use went from %d to %d", before, w.used())
	}
}

func TestBytesOfAHistory(t *testing.T) {
	for _, c := range []struct {
		limit       backend.Limit
		every, most int64
	}{
		{backend.Limit{Algorithm: backend.SlidingWindow, Size: 100, Period: 60e6, Slice: 6e6}, 700_000, 48},
		{backend.Limit{Algorithm: backend.SlidingLog, Size: 1000, Period: 3600e6, Slice: 1}, 1e6, 4010},
	} {
		w := newWindow(t, 0)
		w.limit = c.limit
		for range 2000 {
			w.now += c.every
			if w.do(backend.Take, 1, 0); int64(w.BlockBytes()) > c.most {
				t.Fatalf("%+v: a block of %d bytes, want at most %d", c.limit, w.BlockBytes(), c.most)
			}
		}
	}
}
