package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

var errTimeout = errors.New("no answer from Redis in time")

// A batch is the calls that make one round trip. Its callers share one deadline and one channel.
//
// It is also the context of its commands. One from context.WithDeadline would set a timer, and that
// wakes a thread, which costs a lone caller as much as the round trip does.
type batch struct {
	calls    []*script.Call
	checks   int
	deadline time.Time
	done     chan struct{}
	urgent   bool // guarded by the lane's lock
	// overran is set before done is closed, if Redis has not answered. The calls are then still the sender's.
	overran bool
	first   [1]*script.Call // spares a lone call an allocation
}

func newBatch(deadline time.Time) *batch {
	b := &batch{deadline: deadline, done: make(chan struct{})}
	b.calls = b.first[:0]
	return b
}

func (b *batch) add(c *script.Call) { b.calls, b.checks = append(b.calls, c), b.checks+len(c.Items) }

func (b *batch) wait(c *script.Call) error {
	if <-b.done; b.overran {
		return errTimeout
	}
	return c.Err
}

func (b *batch) Deadline() (time.Time, bool) { return b.deadline, true }
func (b *batch) Done() <-chan struct{}       { return b.done }
func (b *batch) Value(any) any               { return nil }

func (b *batch) Err() error {
	select {
	case <-b.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
