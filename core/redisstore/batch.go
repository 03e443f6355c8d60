package redisstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

var errTimeout = errors.New("no answer from Redis in time")

// A call is a script.Call on its way. It has its own copy of the checks, as the caller may stop waiting.
type call struct {
	script.Call
	err   error
	first [1]script.Item // spares the usual call an allocation
}

func newCall(op backend.Op, checks []backend.Check, names []string) *call {
	c := new(call)
	c.Op, c.Items = op, slices.Grow(c.first[:0], len(checks))[:len(checks)]
	for i := range checks {
		c.Items[i].Check, c.Items[i].Name = checks[i], names[i]
	}
	return c
}

// A batch is the calls that make one round trip. Its callers share one deadline and one channel.
//
// It is also the context of its commands. One from context.WithDeadline would set a timer, and that
// wakes a thread, which costs a lone caller as much as the round trip does.
type batch struct {
	calls    []*call
	checks   int
	deadline time.Time
	done     chan struct{}
	urgent   bool // guarded by the lane's lock
	// overran is set before done is closed, if Redis has not answered. The calls are then still the sender's.
	overran bool
}

func (b *batch) wait(c *call) error {
	if <-b.done; b.overran {
		return errTimeout
	}
	return c.err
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
