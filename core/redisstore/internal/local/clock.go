// Package local is what one replica knows and does without Redis.
//
// A [View] keeps what Redis last said of each key. A [Fallback] goes on counting from there in an outage,
// and keeps a ledger of what Redis must be told afterwards. Times are in microseconds.
package local

import "time"

// A Clock gives the time in microseconds since its start. It does not follow steps of the system's clock.
type Clock struct {
	now   func() time.Time // nil for the system's
	start time.Time
}

// NewClock returns a Clock that reads now, or the system's clock if now is nil.
func NewClock(now func() time.Time) Clock {
	c := Clock{now: now}
	c.start = c.Time()
	return c
}

// Time returns the present time.
func (c Clock) Time() time.Time {
	if c.now != nil {
		return c.now()
	}
	return time.Now()
}

func (c Clock) micros() int64 {
	if c.now == nil {
		return time.Since(c.start).Microseconds() // cheaper than reading the wall clock too
	}
	return c.microsAt(c.now())
}

func (c Clock) microsAt(t time.Time) int64 { return t.Sub(c.start).Microseconds() }
