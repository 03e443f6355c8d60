package redisstore

import "time"

// WithLease shortens leases, so that a test need not wait ten seconds for one.
func WithLease(d time.Duration) Option { return func(c *config) { c.lease = d } }

// WithErrorLogPause shortens the minute between two logs of an error.
func WithErrorLogPause(d time.Duration) Option { return func(c *config) { c.errorLogPause = d } }

// SetClockSkew makes the store's estimate of Redis's clock wrong, as a wrong clock on the replica would.
func (s *Store) SetClockSkew(by time.Duration) { s.defaultNode.clockSkew.Store(by.Microseconds()) }
