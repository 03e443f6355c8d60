package algo

import (
	"math"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A State is one key's use of one limit, in 24 bytes without pointers. The zero State is an unused key.
type State struct {
	// end is when the key has recovered, so that the state can be dropped.
	end int64
	// used is a number of units. Buckets, bans and sliding windows say what they keep here instead.
	used int64
	// extra is the offset of the state's block in an Arena, or 0. A plain bucket keeps part of its speed here.
	extra uint32
	// tag is what eviction must know without the Limit: the kind of state, and the approximate quota.
	tag uint16

	// Rule is for the store's own use. This package never changes it.
	Rule uint16
}

type kind uint16

const (
	unusedKind kind = iota
	fixedKind
	alignedKind // a fixed window whose end is on the wall clock
	slidingKind
	bucketKind
	warmingKind
	banKind
	permitsKind
)

// The low bits of a tag hold quota+1 as a float32 that is cut to 6 bits of exponent and 7 of fraction.
const (
	quotaBits   = 13
	droppedBits = 16
	floatOne    = 0x3f800000
)

func tagOf(k kind, quota float32) uint16 {
	return uint16(k)<<quotaBits | uint16((math.Float32bits(quota+1)-floatOne)>>droppedBits)
}

func (s *State) kind() kind { return kind(s.tag >> quotaBits) }

// quota returns a window's size, or the drain time above which a bucket has no unit left. It may be 1% too low.
func (s *State) quota() float64 {
	return float64(math.Float32frombits(uint32(s.tag&(1<<quotaBits-1))<<droppedBits+floatOne)) - 1
}

func (s *State) live(now int64) bool { return now < s.end && s.tag != 0 }

// reset makes the key unused. The state must have no block.
func (s *State) reset() { s.end, s.used, s.extra, s.tag = 0, 0, 0, 0 }

// Recovered tells whether the state has no effect any more, so that a store can drop it.
func (s *State) Recovered(at Moment) bool { return !s.live(s.now(at)) }

// now returns the reading of the clock that the state follows.
func (s *State) now(at Moment) int64 {
	if s.kind() == alignedKind {
		return at.Wall
	}
	return at.Elapsed
}

// A Moment is one instant on both clocks.
type Moment struct{ Elapsed, Wall int64 }

// For returns the reading of the clock that the limit follows.
func (m Moment) For(l *backend.Limit) int64 {
	if l.Grid != nil {
		return m.Wall
	}
	return m.Elapsed
}
