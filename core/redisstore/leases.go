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

// leases is the permits that this process holds on Redis. It renews them while their requests run; those
// of a process that has died expire.
type leases struct {
	mu       sync.Mutex
	held     map[int64]lease
	renewing bool
}

type lease struct {
	backend.Check
	name string
}

// prepare chooses the IDs of the leases that a call asks for, and stops renewing those that it gives back.
func (ls *leases) prepare(op backend.Op, checks []backend.Check) {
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

// keepLeases starts renewing the permits that a Take got.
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
		if n := s.nodeOf(l.name); n.queue.Outage() == nil {
			n.post(l.Check, l.name)
		}
	}
}

// post renews a lease or, if the cost is negative, ends it. Nobody waits for the answer.
func (n *node) post(lease backend.Check, name string) {
	n.submit(&script.Call{Op: backend.Settle, Items: []script.Item{{Check: lease, Name: name}}})
}
