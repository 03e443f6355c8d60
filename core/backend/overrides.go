package backend

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// MaxOverrides is the most overrides that one limiter name can have at a time.
const MaxOverrides = 10_000

// ErrTooManyOverrides is the error of one override more than MaxOverrides.
var ErrTooManyOverrides = errors.New("ratelimit: there are 10,000 overrides already; clear some, or give those clients a policy through PolicyFor")

// A KeyHash is the first 128 bits of a key's SHA-256.
type KeyHash [16]byte

// HashKey returns the hash of a key.
func HashKey(key string) KeyHash {
	sum := sha256.Sum256(append(make([]byte, 0, 128), key...))
	return KeyHash(sum[:len(KeyHash{})])
}

// An Override gives one key another policy under one rule, until End. It does not change once it is in a list.
type Override struct {
	Rule string
	Key  KeyHash
	// Policy is in text form. In a change, an empty one removes the key's override.
	Policy string
	// Label helps an operator to recognise the key, and does not give it away.
	Label  string
	Reason string
	End    time.Time

	// Parsed is where the limiter keeps Policy once it has parsed it. A store does not use it.
	Parsed atomic.Value
}

// Overrides is the list of overrides of one limiter name. It is safe for concurrent use.
type Overrides struct {
	active atomic.Bool
	clock  func() time.Time
	// shared is nil if the list is kept only in this process.
	shared *sharedList

	mu     sync.RWMutex
	byRule map[string]map[KeyHash]*Override
	// skew is how far the server's clock is ahead of clock.
	skew time.Duration
	// pruneAt is when to look for overrides that have ended.
	pruneAt time.Time
}

// NewOverrides returns an empty list that is kept in this process. A nil clock means the system's.
func NewOverrides(clock func() time.Time) *Overrides {
	if clock == nil {
		clock = time.Now
	}
	return &Overrides{clock: clock, byRule: make(map[string]map[KeyHash]*Override)}
}

// OverrideLists holds a store's list for each limiter name. The zero value is ready for use.
type OverrideLists struct{ byName sync.Map }

// Get returns the list of a name. The first time, that is the one from create.
func (l *OverrideLists) Get(name string, create func() *Overrides) *Overrides {
	list, ok := l.byName.Load(name)
	if !ok {
		list, _ = l.byName.LoadOrStore(name, create())
	}
	return list.(*Overrides)
}

// Active tells whether there may be any overrides. If not, a request needs no other method.
func (o *Overrides) Active() bool { return o.active.Load() }

// Prepare makes the list recent enough to decide a request by. If it returns true, the list will soon be
// too old, and the caller should call Refresh.
func (o *Overrides) Prepare() (wantsRefresh bool) {
	if o.shared != nil {
		return o.shared.awaitIfOld()
	}
	o.mu.RLock()
	due := !o.now().Before(o.pruneAt)
	o.mu.RUnlock()
	if due {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.pruneIfDue()
	}
	return false
}

// Find returns the override that is in force for a key, or nil.
func (o *Overrides) Find(rule, key string) *Override {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if ofRule := o.byRule[rule]; len(ofRule) > 0 {
		if found := ofRule[HashKey(key)]; found != nil && o.now().Before(found.End) {
			return found
		}
	}
	return nil
}

// All returns the overrides that are in force, in no order.
func (o *Overrides) All() (all []*Override) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	for _, ofRule := range o.byRule {
		all = slices.AppendSeq(all, maps.Values(ofRule))
	}
	now := o.now()
	return slices.DeleteFunc(all, func(override *Override) bool { return !now.Before(override.End) })
}

// Change puts an override in force for d, in place of any other for its key, and takes it over. If it has
// no Policy, the key's override is removed. When Change returns, this process decides by the new list.
func (o *Overrides) Change(ctx context.Context, change *Override, d time.Duration) error {
	if o.shared != nil {
		return o.shared.exchange(ctx, change, d)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if change.Policy != "" && o.byRule[change.Rule][change.Key] == nil && o.len() >= MaxOverrides {
		if o.prune(); o.len() >= MaxOverrides {
			return ErrTooManyOverrides
		}
	}
	change.End = o.now().Add(d)
	o.put(change)
	return nil
}

// The methods below need the lock.

func (o *Overrides) now() time.Time { return o.clock().Add(o.skew) }

func (o *Overrides) len() (n int) {
	for _, ofRule := range o.byRule {
		n += len(ofRule)
	}
	return n
}

func (o *Overrides) put(change *Override) {
	ofRule := o.byRule[change.Rule]
	if change.Policy == "" {
		delete(ofRule, change.Key)
		o.dropIfEmpty(change.Rule)
		return
	}
	if ofRule == nil {
		ofRule = make(map[KeyHash]*Override)
		o.byRule[change.Rule] = ofRule
	}
	ofRule[change.Key] = change
	o.active.Store(true)
}

func (o *Overrides) dropIfEmpty(rule string) {
	if len(o.byRule[rule]) == 0 {
		delete(o.byRule, rule)
		o.active.Store(len(o.byRule) > 0 || o.shared != nil)
	}
}

// prunePause is the time between two searches for overrides that have ended. Find ignores those meanwhile.
const prunePause = 10 * time.Second

func (o *Overrides) pruneIfDue() {
	if !o.now().Before(o.pruneAt) {
		o.prune()
	}
}

func (o *Overrides) prune() {
	now := o.now()
	for rule, ofRule := range o.byRule {
		maps.DeleteFunc(ofRule, func(_ KeyHash, override *Override) bool { return !now.Before(override.End) })
		o.dropIfEmpty(rule)
	}
	o.pruneAt = now.Add(prunePause)
}
