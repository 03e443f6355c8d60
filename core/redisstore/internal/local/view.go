package local

import (
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

const (
	viewShards   = 64
	keysPerShard = 2048
	// evictionSample is how many entries are compared to choose one to evict.
	evictionSample = 4
)

// A View is what Redis last said of each key. When it is full, it drops the keys that have used least of
// their quota.
type View struct {
	clock Clock
	// lease is for how long a count of permits is trusted.
	lease int64
	// replies numbers the replies in the order in which they are recorded.
	replies atomic.Uint64
	shards  [viewShards]viewShard
}

type viewShard struct {
	sync.Mutex
	entries map[uint64]*entry // by the hash of the key's name
	// repeatUntil is when the shard's last refusal can no longer be repeated. After that, a Take need not
	// look at the entries.
	repeatUntil atomic.Int64
}

// An entry is Redis's last answer about one key.
type entry struct {
	script.Count
	limit *backend.Limit
	// Redis answered between these two times. The answer's age is counted from the first and its waits from
	// the second, so that neither is too short.
	sent, received int64
	reply          uint64
	// inFallback tells that the Fallback's memory has been set to this count.
	inFallback bool

	answer answer
}

// NewView returns an empty View. A lease on permits lasts that long.
func NewView(clock Clock, lease int64) *View { return &View{clock: clock, lease: lease} }

var nameSeed = maphash.MakeSeed()

func hashOf(name string) uint64 { return maphash.String(nameSeed, name) }

// lock locks the shard of a key, and returns the key's entry, or nil.
func (v *View) lock(hash uint64) (*viewShard, *entry) {
	shard := &v.shards[hash%viewShards]
	shard.Lock()
	return shard, shard.entries[hash]
}

// update calls f with the key's entry, if it has one.
func (v *View) update(name string, f func(*entry)) {
	shard, e := v.lock(hashOf(name))
	defer shard.Unlock()
	if e != nil {
		f(e)
	}
}

// A Mark is a moment before calls were sent.
type Mark struct {
	time           int64
	reply, changes uint64
}

// Mark returns the present moment, for Record.
func (v *View) Mark() Mark { return Mark{v.clock.micros(), v.replies.Load(), changeCount.Load()} }

// Record keeps the answers to calls that were sent after the mark.
func (v *View) Record(calls []*script.Call, sent Mark) {
	received, reply := v.clock.micros(), v.replies.Add(1)
	for _, call := range calls {
		for i := range call.Items {
			item := &call.Items[i]
			hash := hashOf(item.Name)
			if call.Op == backend.Settle || call.Op == backend.Reset {
				noteChange(hash)
			}
			shard, e := v.lock(hash)
			switch {
			case call.Op == backend.Reset:
				delete(shard.entries, hash)
			case e == nil && item.Count.Used == 0 && item.Count.BanLeft == 0 && call.Op == backend.Peek:
			case e == nil || e.reply <= sent.reply || e.isBefore(item):
				if e == nil {
					e = shard.add(hash, received)
				}
				*e = entry{item.Count, item.Limit, sent.time, received, reply, false, answerOf(call.Op, item, sent)}
				if e.answer.valid && !item.Allowed {
					shard.repeatUntil.Store(received + repeatFor)
				}
				if item.Limit.Algorithm == backend.Concurrency {
					e.FullAfter = v.lease
				}
			}
			shard.Unlock()
		}
	}
}

// isBefore tells whether Redis gave e before it answered the item. Replies on different connections can
// arrive in any order.
func (e *entry) isBefore(item *script.Item) bool {
	if e.At != item.Count.At {
		return e.At < item.Count.At
	}
	return e.Used <= item.Count.Used && e.BanLeft <= item.Count.BanLeft
}

// add returns a new entry. It evicts one that no longer counts if it sees any, and another if the shard is full.
func (s *viewShard) add(hash uint64, now int64) (added *entry) {
	if s.entries == nil {
		s.entries = make(map[uint64]*entry)
	}
	lowest, lowestHash, sampled := math.Inf(1), uint64(0), 0
	for otherHash, other := range s.entries {
		if score := other.evictionScore(now); score < lowest {
			added, lowest, lowestHash = other, score, otherHash
		}
		if sampled++; sampled == evictionSample || len(s.entries) < keysPerShard {
			break
		}
	}
	if lowest < 0 || len(s.entries) == keysPerShard {
		delete(s.entries, lowestHash)
	} else {
		added = new(entry)
	}
	s.entries[hash] = added
	return added
}

// evictionScore is negative for an entry that no longer counts, and highest for a ban.
func (e *entry) evictionScore(now int64) float64 {
	switch age := now - e.received; {
	case age < e.BanLeft:
		return 2
	case age < e.FullAfter:
		return min(float64(e.Used)/float64(e.limit.Size), 1)
	case age < repeatFor:
		return 0
	}
	return -1
}

func (v *View) forget(name string) {
	hash := hashOf(name)
	shard, _ := v.lock(hash)
	defer shard.Unlock()
	delete(shard.entries, hash)
}
