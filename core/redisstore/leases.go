package redisstore

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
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
func (ls *leases) before(op backend.Op, checks []backend.Check) {
	for i := range checks {
		switch c := &checks[i]; {
		case c.Limit.Algorithm != backend.Concurrency:
		case op == backend.Take:
			c.Receipt = rand.Int64N(1 << 53)
		case op == backend.Settle:
			ls.mu.Lock()
			delete(ls.held, c.Receipt)
			ls.mu.Unlock()
		}
	}
}

// dropLeases gives back the slots that a Take may have got before its answer was lost.
func (s *Store) dropLeases(op backend.Op, checks []backend.Check, names []string) {
	for i, c := range checks {
		if op == backend.Take && c.Limit.Algorithm == backend.Concurrency {
			s.post(lease{backend.Check{Limit: c.Limit, Cost: -c.Cost, Result: backend.Result{Receipt: c.Receipt}}, names[i]})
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
		s.post(l)
	}
}

// post renews a lease or, if its cost is negative, ends it. Nobody waits for the answer.
func (s *Store) post(l lease) {
	if lane := s.lane(s.placeOf(backend.Settle, &l.Check, l.name).node); lane.outage.Load() == nil {
		lane.enqueue(script.NewCall(backend.Settle, []backend.Check{l.Check}, []string{l.name}), time.Now().Add(s.timeout))
	}
}
