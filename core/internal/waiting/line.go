// Package waiting keeps the callers who wait for one count in order, so that only the first of them
// needs a timer or a call to the store.
//
// The lines belong to the process, because the limiter that frees a permit may not be the one that waits for it.
package waiting

import (
	"container/list"
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A countID names one count. Its waiters for a turn in a queue are apart from those who try again.
type countID struct {
	store        backend.Store
	scope, limit uint64
	key          string
	queued       bool
}

// A lineID names one line. Those who try again have a line for each size of limit on the count, so that a
// caller with a higher limit does not wait behind one with a lower limit.
type lineID struct {
	countID
	size, speed int64
}

func idOf(store backend.Store, c *backend.Check, queued bool) lineID {
	id := lineID{countID: countID{store, c.Scope.Hash(), c.Limit.Hash, c.Key, queued}}
	if !queued {
		id.size, id.speed = c.Limit.Size, c.Limit.Speed
	}
	return id
}

// A line is guarded by the lock of its shard.
type line struct {
	id      lineID
	shard   *shard
	waiters list.List // of *Waiter

	turnQueue
}

type shard struct {
	sync.Mutex
	lines map[countID][]*line
}

var (
	shards    [256]shard
	shardSeed = maphash.MakeSeed()
	// lineCount lets callers skip the search while nobody waits.
	lineCount atomic.Int64
)

// lockShard returns the shard of a line, locked.
func lockShard(id lineID) *shard {
	s := &shards[(maphash.String(shardSeed, id.key)^id.scope^id.limit)%uint64(len(shards))]
	s.Lock()
	return s
}

func (s *shard) find(id lineID) *line {
	for _, l := range s.lines[id.countID] {
		if l.id == id {
			return l
		}
	}
	return nil
}

// open returns a line, which it creates if needed.
func (s *shard) open(id lineID) *line {
	l := s.find(id)
	if l == nil {
		if s.lines == nil {
			s.lines = make(map[countID][]*line)
		}
		l = &line{id: id, shard: s}
		s.lines[id.countID] = append(s.lines[id.countID], l)
		lineCount.Add(1)
	}
	return l
}

func (l *line) close() {
	s, count := l.shard, l.id.countID
	i := slices.Index(s.lines[count], l)
	if i < 0 {
		return
	}
	if s.lines[count] = slices.Delete(s.lines[count], i, i+1); len(s.lines[count]) == 0 {
		delete(s.lines, count)
	}
	if len(s.lines) == 0 {
		s.lines = nil // a map does not shrink
	}
	lineCount.Add(-1)
}

// wake wakes the first n waiters.
func (l *line) wake(n int64) {
	for e := l.waiters.Front(); e != nil && n > 0; e, n = e.Next(), n-1 {
		select {
		case e.Value.(*Waiter).woken <- struct{}{}:
		default:
		}
	}
}

// A Waiter is one caller's place in a line.
type Waiter struct {
	line  *line
	place *list.Element
	woken chan struct{}
}

func newWaiter(l *line) *Waiter { return &Waiter{line: l, woken: make(chan struct{}, 1)} }

func (w *Waiter) isFirst() bool { return w.line.waiters.Front() == w.place }

// Forever is a time to sleep that sets no timer.
const Forever = 100 * 365 * 24 * time.Hour

// Sleep returns after d, when the waiter is woken, or when ctx ends.
func (w *Waiter) Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	var elapsed <-chan time.Time
	if d < Forever {
		timer := time.NewTimer(d)
		defer timer.Stop()
		elapsed = timer.C
	}
	select {
	case <-elapsed:
	case <-w.woken:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}
