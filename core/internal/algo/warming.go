package algo

import (
	"encoding/binary"
	"math"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A pace is a warming bucket's state, in microseconds. The State's used field holds at, and its block the rest.
type pace struct {
	at int64
	// ahead is the time from at to the next free turn.
	ahead float64
	// warmth grows by one spacing for each unit, up to the warm-up period, and falls while the key is idle.
	warmth float64
}

const paceBytes = 16

// A curve gives the time that units take. On a cold key, each takes three spacings. That falls in a
// straight line, and reaches one spacing when the warmth is half of the warm-up period.
//
// Products are wrapped in float64() to prevent fused multiply-add, which would make Go's results differ from Lua's.
type curve struct{ spacing, period float64 }

// rounding absorbs floating-point error, so that a whole microsecond is not rounded up to the next.
const rounding = 1e-4

func curveOf(l *backend.Limit) curve {
	return curve{float64(l.Unit) / float64(l.Speed), float64(l.WarmUp)}
}

// time returns how long that many units delay the next one.
func (k curve) time(warmth float64, units int64) float64 {
	flat := float64(float64(units) * k.spacing)
	missingWarmth := max(k.period/2-warmth, 0)
	slow := min(flat, missingWarmth)
	return flat + 2*slow*(2*missingWarmth-slow)/k.period
}

// fit returns how many units have their turns within span. It is the inverse of time.
func (k curve) fit(warmth, span float64) int64 {
	if span += rounding; span < 0 {
		return 0
	}
	missingWarmth := max(k.period/2-warmth, 0)
	flat := span - 2*missingWarmth*missingWarmth/k.period
	if flat < missingWarmth {
		slope := 1 + 4*missingWarmth/k.period
		flat = 2 * span / (slope + math.Sqrt(float64(slope*slope)-8*span/k.period))
	}
	return int64(flat/k.spacing) + 1
}

// Reach is Room for a warming bucket. It gives both amounts as the longest time until a turn.
func Reach(c *backend.Check) (reach, reachable float64) {
	l := c.Limit
	if c.MayQueue {
		reach, reachable = reachWithin(l, l.MaxWait), reachWithin(l, c.WaitBudget)
	}
	if c.Cost == 0 {
		reachable = debtBeyond(l)
	}
	return reach, reachable
}

// debtBeyond returns how far ahead the next turn can be without debt. A cold key's last turn adds three spacings.
func debtBeyond(l *backend.Limit) float64 { return float64(float64(l.Queue+3) * curveOf(l).spacing) }

func reachWithin(l *backend.Limit, waitBudget int64) float64 {
	return min(float64(l.Queue)*curveOf(l).spacing, float64(min(waitBudget, l.MaxWait)))
}

func wholeMicros(t float64) int64 { return int64(math.Ceil(max(t-rounding, 0))) }

func (c Cell) paceAt(now int64) pace {
	if !c.live(now) {
		return pace{at: now}
	}
	block := c.block()
	ahead := math.Float64frombits(binary.LittleEndian.Uint64(block)) - float64(now-c.used)
	warmth := math.Float64frombits(binary.LittleEndian.Uint64(block[8:]))
	return pace{now, max(ahead, 0), max(warmth+min(ahead, 0), 0)}
}

func (c Cell) setPace(l *backend.Limit, p pace) {
	c.end, c.used, c.tag = p.at+int64(math.Ceil(p.ahead+p.warmth)), p.at, bucketTag(warmingKind, l)
	c.resizeBlock(paceBytes)
	binary.LittleEndian.PutUint64(c.block(), math.Float64bits(p.ahead))
	binary.LittleEndian.PutUint64(c.block()[8:], math.Float64bits(p.warmth))
}

func (k curve) spend(p pace, units int64) pace {
	p.ahead = min(p.ahead+k.time(p.warmth, units), Horizon)
	p.warmth = min(p.warmth+float64(float64(units)*k.spacing), k.period)
	return p
}

func decideWarming(c *backend.Check, cell Cell, now int64, commit bool) {
	l, k, p := c.Limit, curveOf(c.Limit), cell.paceAt(now)
	reach, reachable := Reach(c)
	turn := p.ahead + k.time(p.warmth, max(c.Cost-1, 0))
	c.Delay = wholeMicros(turn - reachable)
	c.Allowed = c.Delay == 0
	if c.Allowed && commit {
		p = k.spend(p, c.Cost)
		cell.setPace(l, p)
		c.Delay, c.Receipt = wholeMicros(turn), now+wholeMicros(p.ahead)
	}
	c.Capacity = Capacity(l, c.MayQueue)
	c.Remaining, c.ResetAfter = min(k.fit(p.warmth, reach-p.ahead), c.Capacity), wholeMicros(p.ahead)
	c.Used = c.Capacity - c.Remaining + int64(max(p.ahead-debtBeyond(l), 0)/k.spacing)
}

func settleWarming(c *backend.Check, cell Cell, now int64) {
	k, p := curveOf(c.Limit), cell.paceAt(now)
	if c.Cost > 0 {
		cell.setPace(c.Limit, k.spend(p, c.Cost))
		return
	}
	if p.ahead == 0 || now+wholeMicros(p.ahead) != c.Receipt { // only the last turn can be returned
		return
	}
	flat := float64(float64(-c.Cost) * k.spacing)
	taken := flat // the least that they can have taken; at full warmth, the earlier warmth is not known
	if p.warmth < k.period {
		taken = k.time(max(p.warmth-flat, 0), -c.Cost)
	}
	cell.setPace(c.Limit, pace{now, max(p.ahead-taken, 0), max(p.warmth-flat, 0)})
	c.TurnReturned = c.Limit.Queue > 0
}
