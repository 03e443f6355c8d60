package algo

import (
	"math"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A State is one key's use of one limit, in three words without pointers. The zero State is rested.
type State struct {
	// end is when the state stops mattering.
	end int64
	// used is a count of units. Buckets and bans say what they keep here instead.
	used int64
	// tag packs what must be known without the limit at hand: 1 bit for having a History, 3 of kind,
	// 20 of a bucket's slack, and 40 of scale, which is a bucket's speed or a window's size.
	tag uint64
}

type kind uint64

const (
	restedKind kind = iota
	countKind
	wallCountKind // its end is on the wall clock
	bucketKind
	banKind
	slotsKind
)

const (
	historyBit = 1 << 63 // spares a key that has none the cache miss of looking
	kindShift  = 60
	slackShift = 40
	slackCut   = 11 // the low bits of a float32 that do not fit
)

func tagOf(k kind, scale int64) uint64 { return uint64(k)<<kindShift | uint64(scale) }

// bucketTag records, as the slack, the time to drain beyond which the bucket has no unit to give.
func bucketTag(l *backend.Limit) uint64 {
	slack := float32(l.Size-1) * float32(l.Unit) / float32(l.Speed)
	return tagOf(bucketKind, l.Speed) | uint64(math.Float32bits(slack)>>slackCut)<<slackShift
}

func (s *State) kind() kind   { return kind(s.tag >> kindShift & 7) }
func (s *State) scale() int64 { return int64(s.tag & (1<<slackShift - 1)) }

func (s *State) slack() float64 {
	return float64(math.Float32frombits(uint32(s.tag<<4>>(4+slackShift)) << slackCut))
}

// Live tells whether the state still matters.
func (s *State) Live(now int64) bool { return now < s.end && s.tag != 0 }

// A Moment is one instant on both clocks.
type Moment struct{ Elapsed, Wall int64 }

// For returns the reading that the limit follows.
func (m Moment) For(l *backend.Limit) int64 {
	if l.Grid != nil {
		return m.Wall
	}
	return m.Elapsed
}

// The ranks of Worth, from the first to be evicted.
const (
	Recovered  uint64 = 0
	partlyUsed        = 1 << 62
	exhausted         = 2 << 62
	banned            = 3 << 62
	Held       uint64 = math.MaxUint64
)

// Rank returns 0 for the worth of a state that is not exhausted, and more for an exhausted one and a ban.
func Rank(worth uint64) uint64 { return max(worth>>62, 1) - 1 }

// Worth orders states for eviction: recovered ones, then by the share of quota used, then exhausted
// ones by their time left, then bans, and last those that hold slots.
func Worth(s *State, h *History, at Moment) uint64 {
	now := at.Elapsed
	if s.kind() == wallCountKind {
		now = at.Wall
	}
	if !s.Live(now) {
		return Recovered
	}
	left := uint64(s.end - now)
	var share float64
	switch s.kind() {
	case slotsKind:
		return Held
	case banKind:
		return banned | left
	case bucketKind:
		share = float64(left) / s.slack()
	default:
		share = float64(s.used+h.heldAt(now)) / float64(s.scale())
	}
	if share >= 1 {
		return exhausted | left
	}
	const leftBits = 42
	return partlyUsed | uint64(share*(1<<(62-leftBits)))<<leftBits | min(left, 1<<leftBits-1)
}
