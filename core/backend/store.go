// Package backend is the contract between a limiter and the place that keeps its counts. Only the
// author of a Store needs it; core/storetest checks an implementation.
//
// Every time and duration here is in microseconds.
package backend

import (
	"context"
	"hash/maphash"
)

// A Store keeps counts and decides on them. It is safe for concurrent use.
type Store interface {
	// Apply performs op on the checks as one step and fills in each one's Result. It keeps no
	// reference to the slice. The end of ctx does not stop it, since a client can end a context at
	// will and would then go uncounted; a store bounds its own waiting.
	Apply(ctx context.Context, op Op, checks []Check) error

	// Stats reports the store's present condition.
	Stats() Stats
}

// An Op is what a Store is asked to do.
type Op uint8

const (
	// Take charges every enforcing check if all of them pass, and none otherwise. The checks of a
	// trial are charged if they and the enforcing ones all pass.
	Take Op = iota
	// Peek decides as Take does, but charges nothing.
	Peek
	// Settle corrects an earlier Take, whose Result the check still holds. A positive Cost is charged
	// whether or not it fits. A negative one is returned, if the charge still counts.
	Settle
	// Reset forgets the keys' use and lifts their bans. Slots that are held stay held.
	Reset
)

// A Check asks for units of one key under one limit.
type Check struct {
	Scope *Scope
	Limit *Limit
	Key   string

	// Cost is the units asked for. Except in Settle it lies between 0 and what a rested key can take.
	Cost int64
	// Patience is how much longer the caller would wait. A turn in the queue that lies beyond it is
	// refused. A refusal is final if it outlasts Patience, or if the check may queue.
	Patience int64
	// Trial is 0 for an enforcing check. Other checks refuse only those that have the same number.
	Trial int32
	// MayQueue lets the check use the limit's queue.
	MayQueue bool
	// MayBan starts the limit's ban on a final refusal or, in Settle, if the quota is used up.
	MayBan bool

	Result
}

// A Result is a store's answer to one Check.
type Result struct {
	// Allowed tells whether this check, taken alone, passes.
	Allowed bool
	// Banned tells that the key is refused by a ban.
	Banned bool
	// Degraded tells that the shared count was out of reach and did not decide.
	Degraded bool

	// Capacity is what a rested key can take at once.
	Capacity int64
	// Remaining is what is left of Capacity after any charge.
	Remaining int64
	// Delay is the wait for an allowed check's turn, or the time until a refused one would pass.
	Delay int64
	// ResetAfter is the time until the quota is whole again.
	ResetAfter int64
	// At is the moment of the decision on the store's wall clock, counted from the Unix epoch.
	At int64
	// Receipt identifies the charge to Settle. Its meaning is the store's own.
	Receipt int64
}

// Stats is a Store's condition at one moment.
type Stats struct {
	// Keys is the number of counts and bans held in this process.
	Keys int
	// Bytes is the memory that they take.
	Bytes int
	// Evicted is the number of counts dropped so far for lack of room while they still mattered.
	Evicted int64
	// Errors is the number of calls to a server that have failed so far.
	Errors int64
	// Degraded tells that the store is deciding without one of its servers.
	Degraded bool
}

// A Scope names a set of counters. Checks share a count when their scopes have the same names, their
// limits the same ID, and their keys the same text.
type Scope struct {
	name, rule string
	hash       uint64
}

var scopeSeed = maphash.MakeSeed()

// NewScope returns the scope of one rule of the limiter called name.
func NewScope(name, rule string) *Scope {
	return &Scope{name, rule, maphash.Comparable(scopeSeed, [2]string{name, rule})}
}

// Name returns the limiter's name.
func (s *Scope) Name() string { return s.name }

// Rule returns the rule's name.
func (s *Scope) Rule() string { return s.rule }

// Hash returns a hash of both names that holds for the life of the process.
func (s *Scope) Hash() uint64 { return s.hash }
