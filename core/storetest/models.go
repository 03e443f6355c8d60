package storetest

import (
	"math/big"
	"slices"
	"time"
)

// A model is an algorithm written as plainly as it can be. Times are from the start of the run.
type model interface {
	// left returns the units that would pass at that time.
	left(at time.Duration) int
	take(at time.Duration, cost int)
}

type fixedModel struct {
	n, used    int
	per, until time.Duration
	aligned    bool
}

func (m *fixedModel) left(at time.Duration) int {
	if at >= m.until {
		return m.n
	}
	return m.n - m.used
}

func (m *fixedModel) take(at time.Duration, cost int) {
	if at >= m.until {
		if m.aligned {
			at = at.Truncate(m.per)
		}
		m.used, m.until = 0, at+m.per
	}
	m.used += cost
}

// A slidingModel keeps a time for every unit: that of the last admission in its slice.
type slidingModel struct {
	n          int
	per, slice time.Duration
	units      []time.Duration
}

func (m *slidingModel) left(at time.Duration) int {
	return m.n - len(slices.DeleteFunc(slices.Clone(m.units), func(t time.Duration) bool { return t+m.per <= at }))
}

func (m *slidingModel) take(at time.Duration, cost int) {
	m.units = slices.DeleteFunc(m.units, func(t time.Duration) bool { return t+m.per <= at })
	for i, t := range m.units {
		if t/m.slice == at/m.slice {
			m.units[i] = at
		}
	}
	m.units = append(m.units, slices.Repeat([]time.Duration{at}, cost)...)
}

// A bucketModel counts its tokens as an exact fraction.
type bucketModel struct {
	n, burst  int
	per, last time.Duration
	spent     big.Rat
}

func (m *bucketModel) spentAt(at time.Duration) *big.Rat {
	refill := new(big.Rat).Mul(big.NewRat(int64(at-m.last), int64(m.per)), big.NewRat(int64(m.n), 1))
	if refill.Cmp(&m.spent) >= 0 {
		return new(big.Rat)
	}
	return refill.Sub(&m.spent, refill)
}

func (m *bucketModel) left(at time.Duration) int {
	tokens := new(big.Rat).Sub(big.NewRat(int64(m.burst), 1), m.spentAt(at))
	return int(new(big.Int).Quo(tokens.Num(), tokens.Denom()).Int64())
}

func (m *bucketModel) take(at time.Duration, cost int) {
	m.spent.Add(m.spentAt(at), big.NewRat(int64(cost), 1))
	m.last = at
}
