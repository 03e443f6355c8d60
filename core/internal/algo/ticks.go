package algo

import (
	"math"
	"math/bits"
)

// Ticks is an amount in a bucket. It has 128 bits because a size times a period overflows 64.
type Ticks struct{ hi, lo uint64 }

func product(a, b int64) Ticks {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return Ticks{hi, lo}
}

func (t Ticks) plus(u Ticks) Ticks {
	lo, carry := bits.Add64(t.lo, u.lo, 0)
	return Ticks{t.hi + u.hi + carry, lo}
}

// minus stops at zero.
func (t Ticks) minus(u Ticks) Ticks {
	lo, borrow := bits.Sub64(t.lo, u.lo, 0)
	hi, borrow := bits.Sub64(t.hi, u.hi, borrow)
	if borrow != 0 {
		return Ticks{}
	}
	return Ticks{hi, lo}
}

func (t Ticks) less(u Ticks) bool { return t.hi < u.hi || (t.hi == u.hi && t.lo < u.lo) }

func (t Ticks) atMost(u Ticks) Ticks {
	if u.less(t) {
		return u
	}
	return t
}

// Split divides by d. A quotient too large to hold comes back as some very large number.
func (t Ticks) Split(d int64) (quotient, remainder int64) {
	if t.hi >= uint64(d) {
		return math.MaxInt64 / 2, 0
	}
	q, r := bits.Div64(t.hi, t.lo, uint64(d))
	return int64(min(q, math.MaxInt64/2)), int64(r)
}

func (t Ticks) floor(d int64) int64 {
	if t.hi == 0 && t.lo < uint64(d) { // as in most refusals; this saves a division
		return 0
	}
	q, _ := t.Split(d)
	return q
}

// ceil divides by d, rounding up, and tells how many ticks that added.
func (t Ticks) ceil(d int64) (quotient, added int64) {
	q, r := t.Split(d)
	if r == 0 {
		return q, 0
	}
	return q + 1, d - r
}
