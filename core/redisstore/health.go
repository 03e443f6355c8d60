package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/dispatch"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

const (
	// longestPing bounds the wait for a ping that looks for a dead connection.
	longestPing = 500 * time.Millisecond
	// connectAllowance is the time that a probe has for connecting, beside the timeout.
	connectAllowance = time.Second
)

func (n *node) log(level slog.Level, message string, attrs ...slog.Attr) {
	if n.addr != "" {
		attrs = append(attrs, slog.String("node", n.addr))
	}
	n.store.log().LogAttrs(context.Background(), level, "ratelimit: "+message, attrs...)
}

// ServesOthers implements [dispatch.Server]. The app's own commands can keep the store waiting for a connection.
// A connection is used again only after its command was answered, so a silent node has waits but no hits.
func (n *node) ServesOthers() bool {
	if n.pool == nil {
		return false
	}
	last := n.lastPoolStats
	n.lastPoolStats = *n.pool.PoolStats()
	return n.lastPoolStats.WaitCount != last.WaitCount && n.lastPoolStats.Hits != last.Hits
}

// Failed implements [dispatch.Server].
func (n *node) Failed(err error) {
	s := n.store
	s.errors.Add(1)
	if s.cluster != nil {
		s.cluster.ReloadState(context.Background()) // in the background: a replica may have taken over
	}
	if errors.Is(err, dispatch.ErrNoAnswer) {
		go n.closeDeadConnections()
	}
	cause := causeOf(err)
	if kindOf(err) == badCall {
		cause = "Redis answered a script with an error"
	}
	if cause != "" {
		n.errorLog.Do(func() { go n.log(slog.LevelError, "decisions are degraded: "+cause, slog.Any("error", err)) })
	}
}

// BreakerOpened implements [dispatch.Server].
func (n *node) BreakerOpened(cause error) {
	if causeOf(cause) == "" { // otherwise Failed has said more
		n.log(slog.LevelWarn, "Redis is out of reach, and decisions are degraded", slog.Any("error", cause))
	}
}

// BreakerClosed implements [dispatch.Server].
func (n *node) BreakerClosed() {
	n.store.payAfter(0)
	switch {
	case n.hasKey(*n.lastKey.Load()):
		n.log(slog.LevelInfo, "Redis is back, and counts are shared again")
	case n.store.ring != nil:
		n.log(slog.LevelWarn, "the Ring has dropped this Redis shard, and its keys count from zero on the other shards")
	default:
		n.log(slog.LevelInfo, "another Redis node has taken over this node's keys")
	}
}

func (n *node) hasKey(name string) bool {
	now := n.store.nodeOf(name)
	return now == n || n.addr == "" || now.addr == ""
}

// Probe implements [dispatch.Server]. If the node answers, it is sent what this replica owes before any
// decision, so that those start from the right counts.
func (n *node) Probe() error {
	s, name := n.store, *n.lastKey.Load()
	if !n.hasKey(name) {
		return nil
	}
	err := n.decideProbe(name)
	if errors.Is(err, dispatch.ErrStop) {
		return err
	} else if err != nil && kindOf(err) != keyDenied {
		if kindOf(err) == replyLost {
			err = fmt.Errorf("%w: %w", dispatch.ErrNoAnswer, err)
		}
		n.Failed(err)
		return err
	}
	return s.payBeforeRecovery(n)
}

// decideProbe runs the probe's decision beside one of the node's keys. It returns ErrStop if the client is closed.
func (n *node) decideProbe(name string) error {
	s := n.store
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout+connectAllowance)
	defer cancel()
	s.loadSlotMap(ctx, name)
	client := s.clientOf(name)
	if single, ok := client.(singleClient); ok {
		client = single.WithTimeout(s.timeout)
	}
	err := s.probe(ctx, client, probeKey(name))
	if errors.Is(err, redis.ErrClosed) && errors.Is(s.client.Ping(ctx).Err(), redis.ErrClosed) { // not only this node's client
		return dispatch.ErrStop
	}
	return err
}

// probeLimit makes a probe a real write by a real script, which fails on a full or read-only Redis.
var probeLimit = backend.Limit{Algorithm: backend.FixedWindow, Size: math.MaxInt32, Period: 1e6}

// probe runs a decision on that key. A Cluster node that redirects it has answered too.
func (s *Store) probe(ctx context.Context, client redis.UniversalClient, key string) error {
	var call script.Call
	call.Init(backend.Take, []backend.Check{{Limit: &probeLimit, Cost: 1}}, []string{key})
	settings := script.Settings{Now: s.localClock.Time().UnixMicro(), CallersClock: s.clock != nil}
	source, args := new(script.Encoder).Encode([]*script.Call{&call}, settings)
	args[0], args[1] = "eval", source.Text
	err := client.Process(ctx, noRetry{redis.NewIntSliceCmd(ctx, args...)})
	if err != nil && s.cluster != nil && kindOf(err) == slotBusy {
		return nil
	}
	return err
}

// ping is a PING that go-redis sends only once.
type ping struct{ *redis.StatusCmd }

func (ping) NoRetry() bool { return true }

// closeDeadConnections pings all of the node's idle connections at once, and go-redis closes those that
// do not answer. A NAT or a proxy can forget them all, and each would otherwise cost a timeout in turn.
func (n *node) closeDeadConnections() {
	single, ok := n.store.clientOf(*n.lastKey.Load()).(singleClient)
	if !ok || !n.pinging.CompareAndSwap(false, true) {
		return
	}
	defer n.pinging.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), longestPing)
	defer cancel()
	client, stats := single.WithTimeout(min(n.store.timeout, longestPing)), single.PoolStats()
	var pings sync.WaitGroup
	for range idleConnections(stats.IdleConns, stats.TotalConns) {
		pings.Go(func() { _ = client.Process(ctx, ping{redis.NewStatusCmd(ctx, "ping")}) })
	}
	for i := uint32(0); stats.PipelineStats != nil && i < idleConnections(stats.PipelineStats.IdleConns, stats.PipelineStats.TotalConns); i++ {
		pings.Go(func() {
			_, _ = client.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Process(ctx, ping{redis.NewStatusCmd(ctx, "ping")}) })
		})
	}
	pings.Wait()
}

// idleConnections bounds a pool's count of them. While a client is being closed, that count can pass below
// zero, and then reads as about four billion.
func idleConnections(idle, total uint32) uint32 { return min(idle, total) }
