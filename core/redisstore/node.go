package redisstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/dispatch"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/local"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

const (
	// maxInFlight is the most connections to one node that the store uses at once.
	maxInFlight = 16
	// spareConnections stay free in the client's pool, so that a probe gets one while the others hang.
	spareConnections = 2

	firstRetryPause = 2 * time.Millisecond
)

type batch = dispatch.Batch[*script.Call]

// A node is one address: a server, a proxy, a Cluster master or a Ring shard. It is its queue's [dispatch.Server].
type node struct {
	store *Store
	addr  string // empty for the default node
	queue *dispatch.Queue[*script.Call]

	// pool is nil if the node has no client of its own. lastPoolStats is guarded by the queue's lock.
	pool          singleClient
	lastPoolStats redis.PoolStats

	layout knownLayout
	// clockSkew is how far the node's clock is ahead of ours, in microseconds.
	clockSkew atomic.Int64
	// loaded is the set of the scripts that the node is thought to have.
	loaded sync.Map
	// lastKey is the name of a key that was last sent to the node.
	lastKey atomic.Pointer[string]

	pinging                 atomic.Bool
	errorLog, invalidKeyLog rate.Sometimes
}

func (s *Store) newNode(addr string, client redis.UniversalClient) *node {
	n := &node{store: s, addr: addr, errorLog: rate.Sometimes{Interval: s.errorLogPause}, invalidKeyLog: rate.Sometimes{Interval: time.Minute}}
	if n.layout.fixed = s.cluster != nil || (s.ring != nil && addr == ""); n.layout.fixed {
		n.layout.value.Store(int32(sharded))
	}
	n.layout.expire()
	connections := maxInFlight
	if n.pool, _ = client.(singleClient); n.pool != nil {
		connections = max(min(connections, n.pool.Options().PoolSize-spareConnections), 1)
	}
	n.queue = dispatch.New(n, s.timeout, connections)
	return n
}

// An attempt is a call that was made or could not be made.
type attempt struct {
	node *node
	call *script.Call
	// err is why the call has no results.
	err error
	// running is set if a sender still has the call. Its items must not be read until the sender returns.
	running *batch
	// outcome is set if running is not.
	outcome local.Outcome
}

// do sends the checks and waits for the answer.
//
// After an error that may soon pass, it is the caller who tries again, so the rest of its batch does not wait.
func (n *node) do(ctx context.Context, op backend.Op, checks []backend.Check, names []string) attempt {
	call := &script.Call{Context: ctx}
	call.Init(op, checks, names)
	for pause, left := firstRetryPause, n.store.timeout; ; pause *= 2 {
		if cause := n.queue.Outage(); cause != nil {
			return attempt{node: n, call: call, err: cause, outcome: local.NotApplied}
		}
		a := n.await(call, n.submit(call))
		if a.err == nil || a.running != nil || call.Err == nil || errors.Is(a.err, errSharded) {
			return a
		}
		switch kind := kindOf(a.err); {
		case kind != slotBusy && kind != nodeBusy:
			return a
		case left > 0:
			time.Sleep(min(pause, left))
			call.Err, left = nil, left-pause
		case kind == nodeBusy:
			n.queue.Fail(a.err)
			return a
		default:
			n.Failed(a.err)
			return a
		}
	}
}

// submit queues a call. It may time out before its sender has begun, and the probe then needs a key already.
func (n *node) submit(call *script.Call) *batch {
	if n.lastKey.Load() == nil {
		n.lastKey.Store(new(call.Items[0].Name))
	}
	return n.queue.Submit(call, len(call.Items))
}

func (n *node) await(call *script.Call, b *batch) attempt {
	a := attempt{node: n, call: call, err: b.Wait(), outcome: local.NotApplied}
	if a.err == nil {
		a.err, a.outcome = call.Err, outcomeOf(call)
	} else if b.Sent() {
		a.running = b
	}
	return a
}

func outcomeOf(call *script.Call) local.Outcome {
	switch {
	case call.Err == nil:
		return local.Applied
	case kindOf(call.Err).mayHaveRun():
		return local.Unknown
	}
	return local.NotApplied
}

// mayRun tells whether a call that has no results may have run, or may still run.
func (a attempt) mayRun() bool { return a.running != nil || a.outcome != local.NotApplied }

// whenOver calls f when the call has its reply or never will, which may be at once.
func (a attempt) whenOver(f func(local.Outcome)) {
	if a.running == nil {
		f(a.outcome)
		return
	}
	a.running.AfterSend(func() { f(outcomeOf(a.call)) })
}
