package algo

// A Score orders keys for eviction, lowest first. Its top two bits are its class.
type Score uint64

const (
	classShift = 62

	partlyUsed Score = 0 << classShift
	exhausted  Score = 1 << classShift
	banned     Score = 2 << classShift
)

// Class is 0 for a key with quota left, 1 for an exhausted key, and 2 for a ban.
func (s Score) Class() int { return int(s >> classShift) }

// HoldsPermits tells whether requests in flight will still release permits to the state. It must not be evicted.
func (s *State) HoldsPermits() bool { return s.kind() == permitsKind }

// EvictionScore scores a key that has not recovered. Keys with quota left come first, by the share that they
// have used. Then come exhausted keys, and then bans, both by the time that they have left.
func (s *State) EvictionScore(at Moment) Score {
	left := s.end - s.now(at)
	var share float64
	switch s.kind() {
	case banKind:
		return banned | Score(left)
	case bucketKind, warmingKind:
		share = float64(left) / s.quota()
	default:
		share = float64(s.units()) / s.quota()
	}
	if share >= 1 {
		return exhausted | Score(left)
	}
	const leftBits = 42
	return partlyUsed | Score(int64(share*(1<<(classShift-leftBits))))<<leftBits | Score(min(left, 1<<leftBits-1))
}
