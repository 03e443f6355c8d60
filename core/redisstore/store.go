// Package redisstore shares counts between replicas through Redis or Valkey.
//
//	store := redisstore.New(redis.NewClient(&redis.Options{Addr: "localhost:6379"}))
//	limit := nethttp.Limit(policy, key, nethttp.WithStore(store, "api"))
//
// A decision is one atomic script on Redis's clock. Under load, callers share scripts. If Redis is silent
// for 250 ms, each replica goes on from the last counts that it saw, and marks its decisions as degraded.
// What it admits is added to Redis afterwards.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/local"
)

// A Store is a [backend.Store] on Redis. It needs no closing: its goroutines end when it is idle.
type Store struct {
	config
	topology
	localClock local.Clock
	view       *local.View
	fallback   *local.Fallback
	payer      payer
	leases     leases
	overrides  backend.OverrideLists

	errors atomic.Int64
}

// New returns a Store on client, which may be for a single server, Sentinel, Cluster or Ring, and needs
// no options of its own. New does not dial. It panics on an invalid argument.
func New(client redis.UniversalClient, options ...Option) *Store {
	s := &Store{config: defaults()}
	for _, option := range options {
		option(&s.config)
	}
	s.setClient(client)
	s.localClock = local.NewClock(s.clock)
	s.view = local.NewView(s.localClock, s.lease.Microseconds())
	s.fallback = local.NewFallback(s.view, s.replicas, s.logger)
	return s
}

func (s *Store) log() *slog.Logger { return cmp.Or(s.logger, slog.Default()) }

// Stats implements [backend.Store]. The keys are those that were counted locally during an outage.
func (s *Store) Stats() backend.Stats {
	stats := s.fallback.Stats()
	stats.Errors = s.errors.Load()
	for n := range s.allNodes {
		stats.Degraded = stats.Degraded || n.queue.Outage() != nil
	}
	return stats
}

// Apply implements [backend.Store].
func (s *Store) Apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	if len(checks) == 0 {
		return nil
	}
	names := s.names(make([]string, 0, 4), checks)
	if op == backend.Take && s.view.RepeatRefusal(checks, names) {
		return nil
	}
	if op == backend.Reset {
		s.fallback.Reset(checks, names)
	}
	if at, together := s.placeOfAll(op, checks, names); together {
		return s.applyAt(ctx, at, op, checks, names)
	}
	return s.applyAcross(ctx, op, checks, names)
}

// applyAt does op on checks that are in one place, and falls back if Redis does not answer.
func (s *Store) applyAt(ctx context.Context, at place, op backend.Op, checks []backend.Check, names []string) error {
	if at.node == nil {
		s.settleDegraded(checks, names)
		return nil
	}
	s.leases.prepare(op, checks)
	sent := at.node.do(ctx, op, checks, names)
	if errors.Is(sent.err, errSharded) {
		return s.applyAcross(ctx, op, checks, names)
	} else if sent.err != nil {
		return s.fallBack(op, checks, names, sent)
	}
	for i := range checks {
		checks[i].Result = sent.call.Items[i].Result
	}
	if op == backend.Take {
		s.keepLeases(checks, names)
	}
	return nil
}
