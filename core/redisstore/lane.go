package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// maxBatch bounds the checks in a batch, and so the time for which one script holds Redis.
const maxBatch = 256

var errTimeout = errors.New("no answer from Redis in time")

// A lane carries the calls for one node, a batch at a time. Callers that arrive while a batch is in
// flight make up the next.
//
// go-redis does not stop reading when a context ends, so a goroutine of the lane's does the sending, and
// is left behind if it overruns.
type lane struct {
	store *Store
	node  string
	// skew is how far Redis's clock is ahead of ours, in microseconds.
	skew atomic.Int64
	// outage is set while callers do not wait for this node.
	outage atomic.Pointer[error]

	mu       sync.Mutex
	waiting  []*batch
	sender   *sender // nil when idle
	failures int
}

// A batch's callers share one timer and one channel.
type batch struct {
	calls  []*call
	checks int
	ctx    context.Context
	cancel func()
	done   chan struct{}

	finished, overran bool
}

// An attempt says how long a caller waits.
type attempt struct {
	deadline time.Time
	// late tells that some of the time is spent, so that the batch's own timer would be too slow.
	late bool
}

func (s *Store) lane(node string) *lane {
	l, ok := s.lanes.Load(node)
	if !ok {
		l, _ = s.lanes.LoadOrStore(node, &lane{store: s, node: node})
	}
	return l.(*lane)
}

// do sends the call and waits for its answer. After an error, the call's items are not the caller's to read.
func (l *lane) do(c *call, try attempt) error {
	if cause := l.outage.Load(); cause != nil {
		return *cause
	}
	if !try.late {
		return l.enqueue(c, try.deadline).wait(c)
	}
	left := time.Until(try.deadline)
	if left <= 0 && c.Op != backend.Settle { // a refund is worth sending even if nobody waits for it
		return errTimeout
	}
	b := l.enqueue(c, time.Now().Add(l.store.timeout))
	timer := time.NewTimer(left)
	defer timer.Stop()
	select {
	case <-b.done:
		return b.wait(c)
	case <-timer.C:
		return errTimeout
	}
}

func (b *batch) wait(c *call) error {
	if <-b.done; b.overran {
		return errTimeout
	}
	return c.err
}

func (l *lane) enqueue(c *call, deadline time.Time) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.waiting) - 1
	if last < 0 || l.waiting[last].finished || l.waiting[last].checks+len(c.Items) > maxBatch {
		l.waiting, last = append(l.waiting, l.newBatch(deadline)), last+1
	}
	b := l.waiting[last]
	b.calls, b.checks = append(b.calls, c), b.checks+len(c.Items)
	l.ensureSender()
	return b
}

func (l *lane) newBatch(deadline time.Time) *batch {
	b := &batch{done: make(chan struct{})}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	stop := context.AfterFunc(ctx, func() { l.finish(b, true, errTimeout) })
	b.ctx, b.cancel = ctx, func() { stop(); cancel() }
	return b
}

func (l *lane) ensureSender() {
	if l.sender == nil && len(l.waiting) > 0 {
		l.sender = senders.Get().(*sender)
		go l.run(l.sender)
	}
}

func (l *lane) run(s *sender) {
	for b := l.next(s); b != nil; b = l.next(s) {
		l.finish(b, false, s.send(l, b))
	}
	senders.Put(s)
}

// next returns the batch for s to send, or nil if there is none or s has been replaced.
func (l *lane) next(s *sender) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.flying = nil; l.sender != s {
		return nil
	}
	for len(l.waiting) > 0 {
		b := l.waiting[0]
		if l.waiting = slices.Delete(l.waiting, 0, 1); !b.finished {
			s.flying = b
			return b
		}
	}
	l.sender = nil
	return nil
}

// finish releases a batch's callers, when it is answered or when it overruns, whichever is first.
func (l *lane) finish(b *batch, overran bool, err error) {
	l.mu.Lock()
	if b.finished {
		l.mu.Unlock()
		return
	}
	b.finished, b.overran = true, overran
	if overran && l.sender != nil && l.sender.flying == b {
		l.sender = nil
		l.ensureSender()
	}
	report := l.record(err, b.calls[0].Items[0].Name)
	l.mu.Unlock()

	close(b.done)
	b.cancel()
	if report != nil {
		report()
	}
}
