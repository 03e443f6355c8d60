// Package pacing keeps the callers of a core.Pacer in order.
//
// Callers do not ask the store themselves. Their line asks for a few grants at a time, and gives each one
// to the caller who is first when it arrives. So the order holds even if answers arrive in another order,
// or if a pause makes the line ask again.
package pacing

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
)

// Lines has a line for each key that callers are waiting for. G is the type of a grant.
type Lines[G any] struct {
	ahead    int
	fetch    func(ctx context.Context, key string) (grant G, ok bool)
	giveBack func(G)

	mu    sync.Mutex
	lines map[string]*line
	// count lets Has skip the lock while nobody waits.
	count atomic.Int64
}

type line struct {
	key     string
	callers list.List // of chan G
	fetches list.List // of context.CancelFunc
}

// NewLines returns lines that each run up to ahead calls of fetch at a time. fetch waits for one grant, and
// returns false only if its context has ended. giveBack gets the grants that nobody needs any more.
func NewLines[G any](ahead int, fetch func(ctx context.Context, key string) (grant G, ok bool), giveBack func(G)) *Lines[G] {
	return &Lines[G]{ahead: ahead, fetch: fetch, giveBack: giveBack}
}

// Has tells whether callers are waiting for the key.
func (ls *Lines[G]) Has(key string) bool {
	if ls.count.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.lines[key] != nil
}

// Wait joins the end of the key's line, and returns a grant or the error of ctx.
func (ls *Lines[G]) Wait(ctx context.Context, key string) (grant G, err error) {
	granted := make(chan G, 1)
	ls.mu.Lock()
	l := ls.open(key)
	place := l.callers.PushBack(granted)
	ls.adjust(l)
	ls.mu.Unlock()

	select {
	case grant = <-granted:
		return grant, nil
	case <-ctx.Done():
	}

	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(granted) > 0 { // it arrived just now, and the caller is out of the line already
		return <-granted, nil
	}
	l.callers.Remove(place)
	ls.adjust(l)
	return grant, ctx.Err()
}

func (ls *Lines[G]) open(key string) *line {
	l := ls.lines[key]
	if l == nil {
		if ls.lines == nil {
			ls.lines = make(map[string]*line)
		}
		l = &line{key: key}
		ls.lines[key] = l
		ls.count.Add(1)
	}
	return l
}

// adjust starts or cancels fetches to match the callers, and closes a line that has none. It needs the lock.
func (ls *Lines[G]) adjust(l *line) {
	wanted := min(l.callers.Len(), ls.ahead)
	for l.fetches.Len() > wanted {
		l.fetches.Remove(l.fetches.Back()).(context.CancelFunc)()
	}
	for l.fetches.Len() < wanted {
		ctx, cancel := context.WithCancel(context.Background())
		entry := l.fetches.PushBack(cancel)
		go func() {
			defer cancel()
			if grant, ok := ls.fetch(ctx, l.key); ok && !ls.deliver(l, entry, grant) {
				ls.giveBack(grant)
			}
		}()
	}
	if wanted == 0 {
		if delete(ls.lines, l.key); ls.count.Add(-1) == 0 {
			ls.lines = nil // a map does not shrink
		}
	}
}

// deliver ends a fetch, and gives its grant to the first caller. It returns false if there is none.
func (ls *Lines[G]) deliver(l *line, fetch *list.Element, grant G) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.callers.Len() == 0 {
		return false
	}
	l.fetches.Remove(fetch) // it does nothing if the fetch was cancelled
	l.callers.Remove(l.callers.Front()).(chan G) <- grant
	ls.adjust(l)
	return true
}
