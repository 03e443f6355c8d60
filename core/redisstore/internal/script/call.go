package script

import "github.com/ratelimit/ratelimit/core/backend"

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

	// Calls that ask the same of the same key are sent as one crowd. The first has its size, and the
	// others 0. Each points to the next.
	crowd int
	next  *Call
}

func (c *Call) decides() bool { return c.Op == backend.Take || c.Op == backend.Peek }

// gregarious tells whether charging n such calls is the same as charging one n times the cost.
func (c *Call) gregarious() bool {
	item := &c.Items[0]
	l := item.Limit
	return c.Op == backend.Take && len(c.Items) == 1 && item.Cost > 0 &&
		!queued(l) && l.Ban == 0 && l.Algorithm != backend.Concurrency && l.Algorithm != backend.WarmingBucket
}

func queued(l *backend.Limit) bool { return l.Queue > 0 }
