package redisstore

import (
	"context"
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// fallBack does what can be done without Redis.
func (s *Store) fallBack(op backend.Op, checks []backend.Check, names []string, cause error) error {
	switch {
	case op == backend.Reset:
		return cause
	case op == backend.Settle: // a refund is lost, but an extra charge or a ban can hold on this replica
		owed := slices.DeleteFunc(slices.Clone(checks), func(c backend.Check) bool { return c.Cost < 0 })
		s.applyLocally(op, owed)
		return cause
	case s.outage == failAll && slices.ContainsFunc(checks, enforcing):
		return cause
	case s.outage != limitLocally:
		for i := range checks {
			checks[i].Result = passing(&checks[i], s.now().UnixMicro())
			checks[i].Degraded = true
		}
		return nil
	}

	s.decideLocally(op, checks, names)
	return nil
}

// decideLocally refuses the keys last seen exhausted, and counts the others in this process.
func (s *Store) decideLocally(op backend.Op, checks []backend.Check, names []string) {
	exhausted := make([]*backend.Result, len(checks))
	for i := range checks {
		exhausted[i] = s.refusals.exhausted(&checks[i], names[i], s.now())
		checks[i].Allowed = exhausted[i] == nil
	}
	local := slices.Clone(checks)
	for i := range local {
		switch c := &local[i]; {
		case algo.Charged(checks, c):
		case enforcing(*c):
			op = backend.Peek
		default:
			c.Cost = 0
		}
	}
	s.applyLocally(op, local)
	for i, c := range local {
		if exhausted[i] != nil && (c.Allowed || c.Delay < exhausted[i].Delay) {
			c.Result = *exhausted[i]
		}
		checks[i].Result, checks[i].Degraded = c.Result, true
	}
}

// passing returns the result of a check that was not counted anywhere.
func passing(c *backend.Check, now int64) backend.Result {
	capacity := algo.Capacity(c.Limit, c.MayQueue)
	return backend.Result{Allowed: true, Capacity: capacity, Remaining: capacity, At: now}
}

// applyLocally does op in this process, on its share of each limit.
func (s *Store) applyLocally(op backend.Op, checks []backend.Check) {
	if s.outage != limitLocally {
		return
	}
	shared := slices.Clone(checks)
	for i := range shared {
		c := &shared[i]
		c.Limit = divide(c.Limit, s.replicas)
		// A cost that fits the whole quota takes all of a smaller share, rather than never passing.
		if most := algo.Capacity(c.Limit, c.MayQueue); op != backend.Settle {
			c.Cost = min(c.Cost, most)
		} else {
			c.Cost = max(c.Cost, -most)
		}
	}
	_ = s.local.Apply(context.Background(), op, shared) // memory does not fail
	for i := range checks {
		checks[i].Result = shared[i].Result
	}
}

func divide(l *backend.Limit, replicas int64) *backend.Limit {
	if replicas == 1 {
		return l
	}
	share := *l
	share.Size, share.Queue, share.Unit = max(l.Size/replicas, 1), l.Queue/replicas, l.Unit*replicas
	return &share
}
