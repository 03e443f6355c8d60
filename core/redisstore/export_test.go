package redisstore

import "time"

// WithLease shortens leases, so that a test need not wait ten seconds for one.
func WithLease(d time.Duration) Option { return func(c *config) { c.lease = d } }

// MisjudgeClock makes the store's guess at Redis's clock wrong, as a replica's own wrong clock would.
func (s *Store) MisjudgeClock(by time.Duration) { s.lane("").skew.Store(by.Microseconds()) }

// Remembered returns how many refusals the store holds, and the most that it may.
func (s *Store) Remembered() (n, most int) {
	for i := range s.refusals {
		n += len(s.refusals[i].of)
	}
	return n, refusalShards * refusalsPerShard
}

// ForgetRefusals makes the next decision ask Redis.
func ForgetRefusals() {
	for i := range changes {
		changes[i].Add(1)
	}
}
