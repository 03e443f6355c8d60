package redisstore

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

const (
	// maxBatch bounds the checks in a batch, and so the time for which one script holds Redis.
	maxBatch = 256
	// A batch of earlyBatch checks is sent even while others are in flight, up to maxFlying. Redis then
	// works on one while this process hands out the answers to another.
	earlyBatch = maxBatch / 4
	maxFlying  = 12
	// A lane in use is patrolled this many times in a timeout, and at least every longestPatrol.
	patrols       = 10
	longestPatrol = 50 * time.Millisecond

	firstRetryPause = 2 * time.Millisecond
)

// A lane carries the calls for one node. Callers that arrive while a batch is in flight make up the next.
//
// A client need not stop reading when a context ends, so goroutines of the lane's do the sending, and one
// that overruns is left behind. direct.go has the exception.
type lane struct {
	store *Store
	node  string
	// skew is how far Redis's clock is ahead of ours, in microseconds.
	skew atomic.Int64
	// outage is set while callers do not wait for this node.
	outage atomic.Pointer[error]
	// cached is the set of the scripts that the node is thought to have.
	cached sync.Map

	mu              sync.Mutex
	waiting, flying []*batch
	idle            []chan *batch
	watched         bool
	failures        int
	// nearby tells that the last batch was answered in a small part of the timeout.
	nearby bool
	loan   loan
}

// An attempt says how long a caller waits.
type attempt struct {
	// began is on the store's clock, and deadline on the system's.
	began, deadline time.Time
	// late tells that some of the time is spent, so that the batch's own deadline would come too late.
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
//
// It is the caller who tries again after a passing error, so that the rest of its batch does not wait.
func (l *lane) do(c *script.Call, try attempt) error {
	for pause := firstRetryPause; ; pause *= 2 {
		err := l.doOnce(c, try)
		passing, ok := err.(notRun) //nolint:errorlint // never wrapped, and errors.As would allocate
		if !ok {
			return err
		}
		if time.Until(try.deadline) < 2*pause {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.record(passing.error, c)
			return passing.error
		}
		time.Sleep(pause)
		try.late = true
	}
}

func (l *lane) doOnce(c *script.Call, try attempt) error {
	if cause := l.outage.Load(); cause != nil {
		return *cause
	}
	if !try.late {
		return l.sendOrEnqueue(c, try.deadline).wait(c)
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

func (l *lane) enqueue(c *script.Call, deadline time.Time) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(c, deadline)
}

// add puts the call in the last waiting batch, or in a new one. It needs the lock.
func (l *lane) add(c *script.Call, deadline time.Time) *batch {
	last := len(l.waiting) - 1
	if last < 0 || l.waiting[last].checks+len(c.Items) > maxBatch {
		l.waiting, last = append(l.waiting, newBatch(deadline)), last+1
		l.watch()
	}
	b := l.waiting[last]
	b.add(c)
	l.dispatch()
	return b
}

// next moves the first waiting batch into flight and returns it, if it is due. It needs the lock.
func (l *lane) next() *batch {
	if len(l.waiting) == 0 || len(l.flying) == maxFlying {
		return nil
	}
	b := l.waiting[0]
	if len(l.flying) > 0 && len(l.waiting) == 1 && b.checks < earlyBatch && !b.urgent {
		return nil
	}
	l.waiting, l.flying = slices.Delete(l.waiting, 0, 1), append(l.flying, b)
	return b
}

// dispatch gives each batch that is due to a sender. It needs the lock.
func (l *lane) dispatch() {
	for b := l.next(); b != nil; b = l.next() {
		if last := len(l.idle) - 1; last >= 0 {
			l.idle[last] <- b
			l.idle = l.idle[:last]
		} else {
			go l.carry(b)
		}
	}
}

// carry is a sender's goroutine.
func (l *lane) carry(b *batch) {
	s := sender{client: l.store.client}
	for work := make(chan *batch, 1); b != nil; {
		err := s.send(l, b)
		l.mu.Lock()
		if !l.land(b, err) {
			l.mu.Unlock()
			return
		}
		next := l.next()
		if next == nil {
			l.idle = append(l.idle, work)
		}
		l.mu.Unlock()

		close(b.done)
		if b = next; b == nil {
			b = <-work
		}
	}
}

// land takes a batch out of flight, unless it overran and the patrol has. It needs the lock.
func (l *lane) land(b *batch, err error) bool {
	if b.overran {
		return false
	}
	i := slices.Index(l.flying, b)
	l.flying = slices.Delete(l.flying, i, i+1)
	took := l.store.timeout - time.Until(b.deadline)
	l.nearby = err == nil && took < l.store.timeout/nearbyTrips
	if _, passing := errors.AsType[notRun](err); !passing {
		l.record(err, b.calls[0])
	}
	return true
}

// watch sets the lane's one timer, unless it is set. It needs the lock.
func (l *lane) watch() {
	if l.watched || len(l.waiting)+len(l.flying) == 0 {
		return
	}
	pause := min(longestPatrol, l.store.timeout/patrols)
	for _, b := range slices.Concat(l.flying, l.waiting) {
		pause = min(pause, time.Until(b.deadline))
	}
	l.watched = true
	time.AfterFunc(pause, l.patrol)
}

// patrol releases the callers of batches that have overrun, and ends the senders that are idle. It sends
// the batches that are waiting, or over a slow link they would spend their time behind the one in flight.
func (l *lane) patrol() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	release := func(b *batch) bool {
		b.urgent = true
		if b.overran = !now.Before(b.deadline); b.overran {
			l.nearby, l.loan.sender = false, nil // which may still be in use
			l.record(errTimeout, b.calls[0])
			close(b.done)
		}
		return b.overran
	}
	l.flying, l.waiting = slices.DeleteFunc(l.flying, release), slices.DeleteFunc(l.waiting, release)
	l.dispatch()
	for _, work := range l.idle {
		close(work)
	}
	l.idle, l.watched = nil, false
	l.watch()
}
