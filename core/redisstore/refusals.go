package redisstore

import (
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

const (
	// refusalLife bounds how long a refusal is repeated without asking Redis, and so how long a Reset
	// or a refund in another process can go unseen.
	refusalLife = 250 * time.Millisecond

	refusalShards    = 32
	refusalsPerShard = 2048
)

// refusals remembers the keys last seen exhausted. That spares Redis a flood from one client, and keeps
// those keys refused through an outage.
type refusals [refusalShards]struct {
	sync.Mutex
	of map[string]*refusal
	// used spares the lock while nobody has been refused.
	used atomic.Bool
}

// A refusal is Redis's answer to one check. It is not changed once it is stored.
type refusal struct {
	backend.Check
	// The answer was given between these. It is trusted from the first and its waits are counted from
	// the second, so that neither errs against the client.
	sent, received time.Time
	change, serial uint64
	// foreseen tells that nothing was refused: an admitted check left nothing for the next.
	foreseen bool
}

// changes counts the settlements and resets in this process, by a hash of the key's name. A refusal is
// repeated only while its count stands, which covers one still in flight and one in another Store.
var (
	changes [1024]atomic.Uint64
	// serials numbers refusals in the order that they are stored.
	serials  atomic.Uint64
	nameSeed = maphash.MakeSeed()
)

func hashOf(name string) uint64 { return maphash.String(nameSeed, name) }

func changesOf(hash uint64) *atomic.Uint64 { return &changes[hash%uint64(len(changes))] }

// stamp notes the count of changes to each key, before a call is sent. It returns the latest serial.
func stamp(items []script.Item) (serial uint64) {
	for i := range items {
		items[i].Stamp = changesOf(hashOf(items[i].Name)).Load()
	}
	return serials.Load()
}

func (rs *refusals) get(name string) (r *refusal, change uint64) {
	hash := hashOf(name)
	shard := &rs[hash%refusalShards]
	if !shard.used.Load() {
		return nil, 0
	}
	shard.Lock()
	defer shard.Unlock()
	return shard.of[name], changesOf(hash).Load()
}

// remove drops a refusal, unless it was stored after that serial.
func (rs *refusals) remove(name string, serial uint64) {
	shard := &rs[hashOf(name)%refusalShards]
	if !shard.used.Load() {
		return
	}
	shard.Lock()
	defer shard.Unlock()
	if r := shard.of[name]; r != nil && r.serial <= serial {
		delete(shard.of, name)
	}
}

// put stores a refusal. A full shard drops one that is soon over.
func (rs *refusals) put(name string, r *refusal) {
	shard := &rs[hashOf(name)%refusalShards]
	shard.Lock()
	defer shard.Unlock()
	delete(shard.of, name)
	r.serial = serials.Add(1)
	if shard.of == nil {
		shard.of = make(map[string]*refusal)
		shard.used.Store(true)
	}
	soonest, sampled := "", 0
	for other, old := range shard.of {
		if old.ends().Before(r.sent) {
			delete(shard.of, other)
		} else if soonest == "" || old.ends().Before(shard.of[soonest].ends()) {
			soonest = other
		}
		if sampled++; sampled == 4 {
			break
		}
	}
	if len(shard.of) >= refusalsPerShard {
		delete(shard.of, soonest)
	}
	shard.of[name] = r
}

func (r *refusal) ends() time.Time {
	return r.sent.Add(time.Duration(min(r.Delay, algo.Horizon)) * time.Microsecond)
}

// result returns the refusal as it stands now.
func (r *refusal) result(now time.Time) backend.Result {
	result, passed := r.Result, now.Sub(r.received).Microseconds()
	result.Delay, result.ResetAfter, result.At = max(result.Delay-passed, 1), result.ResetAfter-passed, result.At+passed
	return result
}

// covers tells whether c asks for more than was left, on terms no easier than the check that was refused.
func (r *refusal) covers(c *backend.Check) bool {
	return c.Cost >= min(r.Cost, r.Remaining+1) && c.Limit.Equal(r.Limit) &&
		(!c.MayQueue || (r.MayQueue && c.WaitBudget <= r.WaitBudget))
}

// repeats tells whether Redis would give c this very answer.
func (r *refusal) repeats(c *backend.Check, now time.Time) bool {
	age := now.Sub(r.sent)
	same := r.covers(c) && c.Cost == r.Cost && c.MayQueue == r.MayQueue && (!c.MayQueue || c.WaitBudget == r.WaitBudget)
	startsBan := c.MayBan && c.Limit.Ban > 0 && !r.Banned
	return same && !startsBan && !r.foreseen && age >= 0 && age < refusalLife && now.Before(r.ends())
}

// refuse answers the checks if an enforcing one was refused a moment ago.
func (rs *refusals) refuse(checks []backend.Check, names []string, now time.Time) (refused bool) {
	known := make([]*refusal, 0, 4)
	for i := range checks {
		r, change := rs.get(names[i])
		if r != nil && (r.change != change || !r.repeats(&checks[i], now)) {
			if now.Before(r.ends()) && r.covers(&checks[i]) {
				return false // it may have the longest wait, which only Redis can confirm
			}
			r = nil
		}
		known, refused = append(known, r), refused || (r != nil && enforcing(checks[i]))
	}
	for i := 0; refused && i < len(checks); i++ {
		if known[i] != nil {
			checks[i].Result = known[i].result(now)
		} else {
			checks[i].Result = passing(&checks[i], now.UnixMicro())
		}
	}
	return refused
}

// exhausted returns the refusal that c is still under, however old it is, or nil.
func (rs *refusals) exhausted(c *backend.Check, name string, now time.Time) *backend.Result {
	r, _ := rs.get(name)
	if r == nil || !now.Before(r.ends()) || (!r.Banned && !r.covers(c)) {
		return nil
	}
	return new(r.result(now))
}

// note remembers what a Take showed to be exhausted, and forgets what it showed not to be. Callers
// come here in no order, so an admission outranks only what was known before it was sent.
func (rs *refusals) note(items []script.Item, serial uint64, sent time.Time, now func() time.Time) {
	for i := range items {
		item := &items[i]
		if item.Limit.Algorithm == backend.Concurrency || (item.Allowed && item.Cost == 0) {
			continue
		}
		if item.Allowed && (item.Remaining > 0 || item.Count.FreedAfter == 0) {
			rs.remove(item.Name, serial)
			continue
		}
		r := &refusal{Check: item.Check, sent: sent, received: now(), change: item.Stamp, foreseen: item.Allowed}
		if r.Key = ""; r.foreseen {
			r.Allowed, r.Cost, r.Delay = false, 1, item.Count.FreedAfter
		}
		rs.put(item.Name, r)
	}
}

// forget follows a Settle or a Reset. An extra charge only lengthens a refusal, so an outage still needs it.
func (rs *refusals) forget(op backend.Op, checks []backend.Check, names []string) {
	for i, name := range names {
		if changesOf(hashOf(name)).Add(1); op == backend.Reset || checks[i].Cost < 0 {
			rs.remove(name, math.MaxUint64)
		}
	}
}
