package local

import (
	"slices"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// repeatFor bounds how long a refusal is repeated without asking Redis. A Reset or a refund in another
// process can go unseen for that long.
const repeatFor = 250_000

// An answer is the rest of what an entry needs to repeat the Result of a Take or a Peek.
type answer struct {
	cost, waitBudget              int64
	delay, refillAfter, fullAfter int64
	// changes is changeCount before the call was sent.
	changes uint64

	valid, allowed, mayQueue, hasRefill bool
}

func answerOf(op backend.Op, item *script.Item, sent Mark) answer {
	return answer{
		cost: item.Cost, waitBudget: item.WaitBudget, delay: item.Delay, refillAfter: item.RefillAfter,
		fullAfter: item.Count.FullAfter, changes: sent.changes,
		valid: op != backend.Settle, allowed: item.Allowed, mayQueue: item.MayQueue, hasRefill: item.WantsRefill,
	}
}

// changeCount numbers the settlements and resets in this process, and lastChange has the last number for each
// group of keys. An answer is repeated only if it was asked for after that. They are shared by all
// stores, so that a Reset through one store is seen at once through another.
var (
	changeCount atomic.Uint64
	lastChange  [4096]atomic.Uint64
)

func lastChangeOf(hash uint64) *atomic.Uint64 { return &lastChange[hash%uint64(len(lastChange))] }

func noteChange(hash uint64) {
	last, number := lastChangeOf(hash), changeCount.Add(1)
	for old := last.Load(); old < number && !last.CompareAndSwap(old, number); {
		old = last.Load()
	}
}

// StopRepeating makes the next Take of every key ask Redis. It is for tests.
func StopRepeating() {
	for hash := range uint64(len(lastChange)) {
		noteChange(hash)
	}
}

// RepeatRefusal answers the checks of a Take, if Redis refused an enforcing one a moment ago and has said
// enough to answer the others. That protects Redis from a client that floods. If it returns false, the
// checks are unchanged.
func (v *View) RepeatRefusal(checks []backend.Check, names []string) (refused bool) {
	now := v.clock.micros()
	if !slices.ContainsFunc(names, func(name string) bool { return now < v.shards[hashOf(name)%viewShards].repeatUntil.Load() }) {
		return false
	}
	results := make([]backend.Result, 0, 4)
	for i := range checks {
		c, hash := &checks[i], hashOf(names[i])
		shard, e := v.lock(hash)
		known := e != nil && e.answer.valid && lastChangeOf(hash).Load() <= e.answer.changes
		var result backend.Result
		if known {
			result, known = e.repeat(c, now)
		}
		shard.Unlock()
		if !known {
			return false
		}
		results, refused = append(results, result), refused || (c.Enforcing() && !result.Allowed)
	}
	for i := 0; refused && i < len(checks); i++ {
		checks[i].Result = results[i]
	}
	return refused
}

// repeat returns the Result that c gets when it is not charged, if the entry is enough to know it.
func (e *entry) repeat(c *backend.Check, now int64) (r backend.Result, known bool) {
	a, age, passed := &e.answer, now-e.sent, max(now-e.received, 0)
	if age < 0 || age >= repeatFor || c.MayQueue != a.mayQueue || !c.Limit.Equal(e.limit) {
		return r, false
	}
	capacity := algo.Capacity(c.Limit, c.MayQueue)
	r = backend.Result{
		Allowed: a.allowed, Capacity: capacity, Remaining: max(capacity-e.Used, 0), Used: e.Used,
		ResetAfter: max(e.FullAfter-passed, 0), At: e.At + passed,
	}
	isPermit := c.Limit.Algorithm == backend.Concurrency
	if isPermit { // nobody knows when a permit is released, so the advice does not run down
		r.ResetAfter = a.fullAfter
	}
	sameTerms := c.Cost == a.cost && (!c.MayQueue || c.WaitBudget == a.waitBudget)
	if !a.allowed {
		r.Delay = max(a.delay-passed, 1)
		script.ApplyBan(&r, e.BanLeft-passed)
		mayStartBan := c.MayBan && c.Limit.Ban > 0 && !r.Banned
		return r, sameTerms && age < a.delay && !mayStartBan && !isPermit
	}
	if c.WantsRefill && r.Remaining < capacity {
		r.RefillAfter = max(a.refillAfter-passed, 1)
	}
	stillUsed := e.Used == 0 || age < e.FullAfter
	return r, c.Cost <= r.Remaining && e.Used <= capacity && stillUsed && (a.hasRefill || !c.WantsRefill) && !c.MayQueue
}
