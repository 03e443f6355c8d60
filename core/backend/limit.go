package backend

// An Algorithm is a way of counting.
type Algorithm uint8

const (
	// FixedWindow counts up to Size in a window that lasts Period, or that ends on the Grid.
	FixedWindow Algorithm = iota + 1
	// SlidingWindow counts up to Size units. A Slice's units stop counting one Period after the last of them.
	SlidingWindow
	// SlidingLog is a SlidingWindow whose Slice is one microsecond, and whose state can be large.
	SlidingLog
	// Bucket holds up to Size units, and Queue more that wait. It drains Speed/Unit units a microsecond.
	Bucket
	// WarmingBucket is a Bucket of Size 1 that reaches its rate after WarmUp of use.
	WarmingBucket
	// Concurrency holds up to Size permits, each until it is returned by Settle.
	Concurrency
)

// A Limit is one algorithm with its settings, checked and ready for arithmetic. It is never changed
// once in use. Each Algorithm names the fields that it reads.
type Limit struct {
	Algorithm Algorithm

	// ID names the state that the limit counts in. It is the same for limits that differ only in size.
	ID string
	// Hash is a hash of ID that stays the same for the life of the process.
	Hash uint64

	Size   int64
	Period int64
	Slice  int64
	Grid   *Grid

	// Unit and Speed give the rate as a fraction, so that it is exact: a unit is Unit ticks, and Speed
	// ticks drain each microsecond. Limits with one ID have one Unit.
	Unit, Speed int64
	Queue       int64
	// MaxWait bounds the wait for a turn in the Queue.
	MaxWait int64
	WarmUp  int64

	// Ban is how long a ban lasts, or 0 if the limit bans nobody.
	Ban int64
}

// Equal tells whether two limits have the same settings.
func (l *Limit) Equal(other *Limit) bool {
	if l == other {
		return true
	}
	a, b := *l, *other
	a.Grid, b.Grid = nil, nil // the ID names the grid
	return a == b
}
