// Package backend is the contract between a limiter and the store that keeps its counts. Only the
// author of a Store needs it; core/storetest checks an implementation.
//
// Every time and duration here is in microseconds.
package backend

import (
	"context"
	"hash/maphash"
)

// MaxChecks is the most checks that one call of Apply has.
const MaxChecks = 1000

// A Store keeps counts and decides on them. It is safe for concurrent use.
type Store interface {
	// Apply performs op on the checks as one step, and fills in the Result of each. No two of the checks
	// share a count. Apply keeps no reference to the slice.
	//
	// It continues when ctx ends, because a client can end a context at any time and would then not be
	// counted. So a store must limit its own waiting.
	Apply(ctx context.Context, op Op, checks []Check) error

	// Stats reports the store's present condition.
	Stats() Stats

	// Overrides returns the overrides of the limiters with that name, and always the same list for the same
	// name. It does not block. Keep the lists in an OverrideLists.
	Overrides(name string) *Overrides
}

// An Op is what a Store is asked to do.
type Op uint8

const (
	// Take charges every enforcing check if all of them pass, and none otherwise. The checks of a dry
	// run are charged if they and the enforcing checks all pass.
	Take Op = iota
	// Peek decides as Take does, but charges nothing.
	Peek
	// Settle corrects an earlier Take, whose Result the check still holds. A positive Cost is charged
	// even if it does not fit. A negative Cost is refunded, if the charge still counts.
	Settle
	// Reset forgets the keys' use and lifts their bans. Permits that are held stay held.
	Reset
)

// A Check asks for units of one key under one limit.
type Check struct {
	Scope *Scope
	Limit *Limit
	Key   string

	// Cost is the number of units. Except in Settle, it is between 0 and what an unused key can take.
	Cost int64
	// WaitBudget is how much longer the caller would wait. A turn in the queue that comes later is
	// refused. A refusal is final if its Delay is longer than this, or if the check may queue.
	WaitBudget int64
	// DryRunGroup is 0 for an enforcing check. Any other check can refuse only those in its own group.
	DryRunGroup int16
	// Claim is the caller's index of what the check was made from. A store does not use it.
	Claim int16
	// MayQueue lets the check use the limit's queue.
	MayQueue bool
	// MayBan starts the limit's ban on a final refusal. In Settle, it starts the ban if the quota is used up.
	MayBan bool
	// WantsRefill asks for RefillAfter in the Result.
	WantsRefill bool

	Result
}

// Enforcing tells whether the check can refuse the request. The checks of a dry run cannot.
func (c *Check) Enforcing() bool { return c.DryRunGroup == 0 }

// A Result is a store's answer to one Check.
type Result struct {
	// Allowed tells whether this check alone would pass.
	Allowed bool
	// Banned tells that the key is refused by a ban.
	Banned bool
	// Degraded tells that the shared count could not be reached and did not decide.
	Degraded bool
	// TurnReturned is the only field that Settle sets, and only for a refund under a limit with a Queue.
	// It tells that the store can give the turn out again. It cannot if a later turn has been given out.
	TurnReturned bool

	// Capacity is what an unused key can take at once.
	Capacity int64
	// Remaining is what is left of Capacity after any charge.
	Remaining int64
	// Used is the units that count against the key after any charge. In debt, it is above Capacity.
	Used int64
	// Delay is the wait for an allowed check's turn, or the time until a refused check would pass.
	Delay int64
	// RefillAfter is the time until Remaining grows, or 0 if the quota is full. It is set only for a
	// check that WantsRefill and is allowed.
	RefillAfter int64
	// ResetAfter is the time until the quota is full again.
	ResetAfter int64
	// At is the time of the decision on the store's wall clock, counted from the Unix epoch.
	At int64
	// Receipt identifies the charge to Settle. Its meaning is up to the store, but 0 refunds nothing to a bucket.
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
