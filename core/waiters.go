package core

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core/backend"
)

// lines holds those who wait for a slot. It belongs to the process, because the limiter that frees a
// slot need not be the one that waits for it.
var lines struct {
	sync.Mutex
	of      map[slotID]*list.List
	waiting atomic.Int64
}

type slotID struct {
	store        Store
	scope, limit uint64
	key          string
}

func (g *Group) slotID(c *backend.Check) slotID {
	return slotID{g.store, c.Scope.Hash(), c.Limit.Hash, c.Key}
}

// A waiter is a place in line. A nil waiter is in none.
type waiter struct {
	id    slotID
	place *list.Element
	wake  chan struct{}
}

func (g *Group) join(c *backend.Check) *waiter {
	w := &waiter{id: g.slotID(c), wake: make(chan struct{}, 1)}
	lines.Lock()
	defer lines.Unlock()
	if lines.of == nil {
		lines.of = make(map[slotID]*list.List)
	}
	if lines.of[w.id] == nil {
		lines.of[w.id] = list.New()
	}
	w.place = lines.of[w.id].PushBack(w.wake)
	lines.waiting.Add(1)
	return w
}

func (w *waiter) awaits(g *Group, c *backend.Check) bool { return w != nil && w.id == g.slotID(c) }

func (w *waiter) woken() <-chan struct{} {
	if w == nil {
		return nil
	}
	return w.wake
}

// leave wakes the next in line, in case this waiter was woken for a slot that it did not take.
func (w *waiter) leave() {
	if w == nil {
		return
	}
	lines.Lock()
	line := lines.of[w.id]
	if line.Remove(w.place); line.Len() == 0 {
		delete(lines.of, w.id)
	}
	lines.waiting.Add(-1)
	lines.Unlock()
	wake(w.id, 1)
}

// wake wakes up to n of those first in line who are not awake already.
func wake(id slotID, n int64) {
	if lines.waiting.Load() == 0 {
		return
	}
	lines.Lock()
	defer lines.Unlock()
	line := lines.of[id]
	if line == nil {
		return
	}
	for e := line.Front(); e != nil && n > 0; e = e.Next() {
		select {
		case e.Value.(chan struct{}) <- struct{}{}:
			n--
		default:
		}
	}
}
