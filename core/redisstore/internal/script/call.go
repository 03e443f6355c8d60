package script

import (
	"context"
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
)

// An Item is a check and the Redis key of its count.
type Item struct {
	backend.Check
	Name string
	// Lasts is set for a late charge, which is a Settle for units that were admitted earlier. It is how much
	// longer they count in a window.
	Lasts int64

	// Count is what the reply said of the count, whatever the operation was. Reset leaves it zero.
	Count Count
}

// A Count is the state of one key after a call. Unlike a Result, it keeps the ban apart from the quota.
type Count struct {
	// At is the time on the store's clock, and the three times below are counted from it.
	At   int64
	Used int64
	// FullAfter is the time until the quota is full again.
	FullAfter int64
	// At least Freed of the used units stop counting within FreedAfter. It is known only at the limit.
	Freed, FreedAfter int64
	// BanLeft is the time until the ban lifts.
	BanLeft int64
}

// A Call is one Apply, or the part of one whose keys can share a script.
type Call struct {
	Op    backend.Op
	Items []Item
	// Context holds the caller's values, and Err is why the items have no results. Both are for the sender.
	Context context.Context
	Err     error

	// Calls that ask the same of the same key are merged. The first has their number, and the others 0.
	// Each points to the next.
	merged int
	next   *Call

	first [1]Item // saves the usual call an allocation
}

// Init gives the call its own copy of the checks, because its caller may stop waiting for it.
func (c *Call) Init(op backend.Op, checks []backend.Check, names []string) {
	c.Op, c.Items = op, slices.Grow(c.first[:0], len(checks))[:len(checks)]
	for i := range checks {
		c.Items[i].Check, c.Items[i].Name = checks[i], names[i]
	}
}

// isSingleCharge tells whether the call is one charge, which only its own count can refuse.
func (c *Call) isSingleCharge() bool {
	item := &c.Items[0]
	return c.Op == backend.Take && len(c.Items) == 1 && item.Cost > 0 && item.Limit.Ban == 0
}

// mergeable tells whether charging n such calls is the same as charging one of n times the cost.
func (c *Call) mergeable() bool {
	l := c.Items[0].Limit
	return c.isSingleCharge() && !queued(l) && l.Algorithm != backend.Concurrency && l.Algorithm != backend.WarmingBucket
}

func queued(l *backend.Limit) bool { return l.Queue > 0 }
