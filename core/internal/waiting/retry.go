package waiting

import "github.com/ratelimit/ratelimit/core/backend"

// This file has the lines of callers who reserve nothing and try again.

// None tells that no caller in the process is waiting.
func None() bool { return lineCount.Load() == 0 }

// HasLine tells whether callers are waiting to try again on the count of c.
func HasLine(store backend.Store, c *backend.Check) bool {
	if None() {
		return false
	}
	id := idOf(store, c, false)
	s := lockShard(id)
	defer s.Unlock()
	return s.find(id) != nil
}

// Join puts the caller at the end of the line for the count of c.
func Join(store backend.Store, c *backend.Check) *Waiter {
	id := idOf(store, c, false)
	s := lockShard(id)
	defer s.Unlock()
	w := newWaiter(s.open(id))
	w.place = w.line.waiters.PushBack(w)
	return w
}

// WaitsFor tells whether w is in the line for the count of c. A nil Waiter is in no line.
func (w *Waiter) WaitsFor(store backend.Store, c *backend.Check) bool {
	return w != nil && w.line.id == idOf(store, c, false)
}

// IsFirst tells whether w is at the head of its line.
func (w *Waiter) IsFirst() bool {
	w.line.shard.Lock()
	defer w.line.shard.Unlock()
	return w.isFirst()
}

// Leave takes w out of its line. If it was first, it wakes the next n.
func (w *Waiter) Leave(n int64) {
	if w == nil {
		return
	}
	l := w.line
	l.shard.Lock()
	defer l.shard.Unlock()
	first := w.isFirst()
	if l.waiters.Remove(w.place); l.waiters.Len() == 0 {
		l.close()
	} else if first {
		l.wake(n)
	}
}

// WakeFirst wakes the head of each line for the count of c, which has been given units back.
func WakeFirst(store backend.Store, c *backend.Check) {
	if None() {
		return
	}
	id := idOf(store, c, false)
	s := lockShard(id)
	defer s.Unlock()
	for _, l := range s.lines[id.countID] {
		l.wake(1)
	}
}
