package script

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
)

// An Item is a check and the Redis key of its count.
type Item struct {
	backend.Check
	Name string
	// UntilNext is, after a Take that left nothing and did not queue, the time until a unit would pass.
	UntilNext int64
	// Stamp is the caller's own.
	Stamp uint64
}

// A Call is one Apply, or the part of one whose keys can share a script.
type Call struct {
	Op    backend.Op
	Items []Item
	// Err is why the items have no results. It is the sender's to set.
	Err error

	// Calls that ask the same of the same key are sent as one crowd. The first has its size, and the
	// others 0. Each points to the next.
	crowd int
	next  *Call

	first [1]Item // spares the usual call an allocation
}

// NewCall returns a call with its own copy of the checks, as its caller may stop waiting for it.
func NewCall(op backend.Op, checks []backend.Check, names []string) *Call {
	c := &Call{Op: op}
	c.Items = slices.Grow(c.first[:0], len(checks))[:len(checks)]
	for i := range checks {
		c.Items[i].Check, c.Items[i].Name = checks[i], names[i]
	}
	return c
}

func (c *Call) decides() bool { return c.Op == backend.Take || c.Op == backend.Peek }

// plain tells whether the call is one charge, which nothing but its own count can refuse.
func (c *Call) plain() bool {
	item := &c.Items[0]
	return c.Op == backend.Take && len(c.Items) == 1 && item.Cost > 0 && item.Limit.Ban == 0
}

// gregarious tells whether charging n such calls is the same as charging one n times the cost.
func (c *Call) gregarious() bool {
	l := c.Items[0].Limit
	return c.plain() && !queued(l) && l.Algorithm != backend.Concurrency && l.Algorithm != backend.WarmingBucket
}

func queued(l *backend.Limit) bool { return l.Queue > 0 }
