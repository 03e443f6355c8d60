package adaptive

import "time"

// shedMemory is how long a gate remembers whom it shed.
const shedMemory = time.Second

// shedCounts is a count-min sketch of how often each key was shed. Its counts halve once in each shedMemory.
type shedCounts struct {
	rows     [2][256]uint32
	most     uint32
	halvedAt time.Duration
}

func (s *shedCounts) of(key uint64) uint32 {
	return min(s.rows[0][uint8(key)], s.rows[1][uint8(key>>8)])
}

func (s *shedCounts) add(now time.Duration, key uint64) {
	if periods := (now - s.halvedAt) / shedMemory; periods > 0 {
		for i := range s.rows[0] {
			s.rows[0][i] >>= periods
			s.rows[1][i] >>= periods
		}
		s.most, s.halvedAt = s.most>>periods, now
	}
	s.rows[0][uint8(key)]++
	s.rows[1][uint8(key>>8)]++
	s.most = max(s.most, s.of(key))
}
