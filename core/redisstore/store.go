// Package redisstore shares counts between replicas through Redis or Valkey.
//
//	store := redisstore.New(redis.NewClient(&redis.Options{Addr: "localhost:6379"}))
//	limit := nethttp.Limit(policy, key, nethttp.WithStore(store, "api"))
//
// A decision is one atomic script on Redis's clock, and callers that arrive together share one. No
// decision waits longer than 250 ms. While Redis is out of reach each replica goes on limiting in its
// own memory, and marks its decisions as degraded.
package redisstore

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// A Store is a [core.Store] on Redis. It needs no closing: its goroutines end when it is idle.
type Store struct {
	config
	topology
	lanes    sync.Map // node address to *lane
	refusals refusals
	leases   leases
	local    *core.Memory

	errors         atomic.Int64
	corruptWarning rate.Sometimes
}

// New returns a Store on client, which may be for a single server, Sentinel, Cluster or Ring, and needs
// no options of its own. New does not dial. It panics on a mistake in its arguments.
func New(client redis.UniversalClient, options ...Option) *Store {
	s := &Store{config: defaults(), corruptWarning: rate.Sometimes{Interval: time.Minute}}
	for _, option := range options {
		option(&s.config)
	}
	s.learn(client)
	s.local = core.NewMemory(core.WithClock(s.clock), core.WithLogger(s.logger))
	return s
}

func (s *Store) log() *slog.Logger { return cmp.Or(s.logger, slog.Default()) }

// Stats implements [core.Store]. The keys are those counted locally during an outage.
func (s *Store) Stats() backend.Stats {
	stats := s.local.Stats()
	stats.Errors = s.errors.Load()
	for _, l := range s.lanes.Range {
		stats.Degraded = stats.Degraded || l.(*lane).outage.Load() != nil
	}
	return stats
}

// Apply implements [core.Store].
func (s *Store) Apply(_ context.Context, op backend.Op, checks []backend.Check) error {
	if len(checks) == 0 {
		return nil
	}
	names, now := s.names(make([]string, 0, 4), checks), s.now()
	if op == backend.Take && s.refusals.refuse(checks, names, now) {
		return nil
	}
	if op == backend.Settle || op == backend.Reset {
		defer s.refusals.forget(op, checks, names)
	}
	if op == backend.Reset {
		s.applyLocally(op, checks) // what an outage counted, and the next one would find
	}
	try := attempt{began: now, deadline: now.Add(s.timeout)}
	if s.clock != nil {
		try.deadline = time.Now().Add(s.timeout)
	}
	if at, together := s.placeAll(op, checks, names); together {
		return s.perform(op, checks, names, at, try)
	}
	return s.spread(op, checks, names, try)
}

// perform does op on checks that are in one place, and falls back if Redis does not answer.
func (s *Store) perform(op backend.Op, checks []backend.Check, names []string, at place, try attempt) error {
	if at.local {
		s.applyLocally(op, checks)
		return nil
	}
	s.leases.before(op, checks)
	c := script.NewCall(op, checks, names)
	serial := stamp(c.Items)
	err := s.lane(at.node).do(c, try)
	if s.outgrownBy(err) {
		return s.spread(op, checks, names, try)
	} else if err != nil {
		s.dropLeases(op, checks, names)
		return s.fallBack(op, checks, names, err)
	}
	for i := range checks {
		checks[i].Result = c.Items[i].Result
	}
	if op == backend.Take {
		s.refusals.note(c.Items, serial, try.began, s.now)
		s.keepLeases(checks, names)
	}
	return nil
}
