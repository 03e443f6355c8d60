package redisstore

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// leases is the slots that this process holds on Redis. It renews them while their requests run; those
// of a process that has died run out.
type leases struct {
	mu       sync.Mutex
	held     map[int64]lease
	renewing bool
}

type lease struct {
	backend.Check
	name string
}

// before names the leases that a call asks for, and stops renewing those that it gives back.
func (ls *leases) before(c *call) {
	for i := range c.Items {
		switch item := &c.Items[i]; {
		case item.Limit.Algorithm != backend.Concurrency:
		case c.Op == backend.Take:
			item.Receipt = rand.Int64N(1 << 53)
		case c.Op == backend.Settle:
			ls.mu.Lock()
			delete(ls.held, item.Receipt)
			ls.mu.Unlock()
		}
	}
}

// keepLeases starts renewing the slots that a Take got.
func (s *Store) keepLeases(checks []backend.Check, names []string) {
	ls := &s.leases
	for i := range checks {
		c := &checks[i]
		if c.Limit.Algorithm != backend.Concurrency || c.Cost == 0 || !algo.Charged(checks, c) {
			continue
		}
		ls.mu.Lock()
		if ls.held == nil {
			ls.held = make(map[int64]lease)
		}
		ls.held[c.Receipt] = lease{backend.Check{Limit: c.Limit, Cost: c.Cost, Result: c.Result}, names[i]}
		s.renewLater()
		ls.mu.Unlock()
	}
}

// renewLater needs the lock. A lease survives two renewals that fail.
func (s *Store) renewLater() {
	if ls := &s.leases; !ls.renewing && len(ls.held) > 0 {
		ls.renewing = true
		time.AfterFunc(s.lease/4, s.renew)
	}
}

func (s *Store) renew() {
	ls := &s.leases
	ls.mu.Lock()
	held := slices.Collect(maps.Values(ls.held))
	ls.renewing = false
	s.renewLater()
	ls.mu.Unlock()

	for _, l := range held {
		c := newCall(backend.Settle, []backend.Check{l.Check}, []string{l.name})
		if lane := s.lane(s.placeOf(backend.Settle, &l.Check, l.name).node); lane.outage.Load() == nil {
			lane.enqueue(c, time.Now().Add(s.timeout))
		}
	}
}
