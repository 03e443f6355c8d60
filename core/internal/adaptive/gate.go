package adaptive

import (
	"container/list"
	"time"
)

const (
	priorities = 3
	// maxLimit bounds a gate's memory, which grows only with the requests that it counts.
	maxLimit = 50_000
)

// A gate counts requests against a limit, and chooses whom to shed. While its limit is 0, it admits all and counts none.
type gate struct {
	limit   int
	entries list.List // of *entry, oldest first
	classes [priorities]class
	// minHeadroom is the least that a favoured request may go over the limit.
	minHeadroom int
}

type entry struct {
	since   time.Duration
	key     uint64
	class   *class
	element *list.Element // nil once the request is no longer counted
}

// A class counts the requests of one priority.
type class struct {
	total int
	byKey map[uint64]int
	// keysOver[n] is the number of keys that have more than n requests.
	keysOver []int

	// shedUntil is in the future while the class is being shed.
	shedUntil time.Duration
	sheds     shedCounts
}

// allows admits anyone below the limit. A running request cannot be stopped to make room, so a favoured
// request goes over the limit instead. The others are then shed until the count is back down.
func (g *gate) allows(now time.Duration, r Request) bool {
	over := g.entries.Len() - g.limit
	if g.limit == 0 || over < 0 {
		return true
	}
	// Each lower priority gives twice the headroom that a heavier key does, so priority comes first.
	step, headroom := max(g.limit, g.minHeadroom), 0
	for i := range r.Priority + 1 {
		if lower := &g.classes[i]; now < lower.shedUntil {
			headroom += 2 * step
		} else {
			headroom += min(lower.total, 2*step)
		}
	}
	c := &g.classes[r.Priority+1]
	if over < headroom+c.keyHeadroom(r.Key, step) {
		return true
	}
	c.shedUntil = now + shedMemory
	c.sheds.add(now, r.Key)
	return false
}

// keyHeadroom favours a key, by up to most, over those that have more requests in flight.
func (c *class) keyHeadroom(key uint64, most int) (headroom int) {
	// A loud key has few in flight at times, because it is being shed. Quiet keys keep their advantage then.
	sheds := c.sheds.of(key)
	if 8*(sheds+1) < c.sheds.most {
		return most
	}
	for n := c.byKey[key] + 1; n < len(c.keysOver) && c.keysOver[n] > 0 && headroom < most; n++ {
		headroom += 2 * c.keysOver[n]
	}
	if sheds > max(c.sheds.most/4, 8) {
		most /= 3 // Loud keys share fairly among themselves, but leave room for the quiet ones.
	}
	return min(headroom, most)
}

func (g *gate) enter(now time.Duration, r Request) *entry {
	if g.limit == 0 {
		return nil
	}
	c := &g.classes[r.Priority+1]
	if c.byKey == nil {
		c.byKey = make(map[uint64]int)
	}
	n := c.byKey[r.Key]
	if n == len(c.keysOver) {
		c.keysOver = append(c.keysOver, 0)
	}
	c.total++
	c.keysOver[n]++
	c.byKey[r.Key] = n + 1
	e := &entry{since: now, key: r.Key, class: c}
	e.element = g.entries.PushBack(e)
	return e
}

func (g *gate) leave(e *entry) {
	if e == nil || e.element == nil {
		return
	}
	g.entries.Remove(e.element)
	e.element = nil
	c := e.class
	n := c.byKey[e.key] - 1
	c.total--
	c.keysOver[n]--
	if c.byKey[e.key] = n; n == 0 {
		delete(c.byKey, e.key)
	}
}

// open removes the limit, and forgets the requests that it counts.
func (g *gate) open() {
	for g.limit = 0; g.entries.Len() > 0; {
		g.leave(g.oldest())
	}
}

func (g *gate) oldest() *entry { return g.entries.Front().Value.(*entry) }

// expire stops counting the requests that are older than maxAge, so that streams cannot use up the limit.
func (g *gate) expire(now, maxAge time.Duration) {
	for g.entries.Len() > 0 && now-g.oldest().since > maxAge {
		g.leave(g.oldest())
	}
}
