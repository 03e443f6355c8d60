package adaptive

import "time"

const (
	// Until a yield takes busyWait, one request in sampleEvery yields, and at most one in each sampleInterval.
	sampleEvery    = 16
	sampleInterval = 10 * time.Millisecond
	busyWait       = 10 * time.Millisecond

	// targetWait is the length of the CPU's queue under overload.
	targetWait = 20 * time.Millisecond
	// burstFactor is how many times longer the queue may get before it counts as overload.
	burstFactor = 6
	// The overload is over after a reviewInterval in which less than minShedShare of the requests were shed.
	reviewInterval = 500 * time.Millisecond
	minShedShare   = 0.05
)

// A cpuLimit limits the requests that wait for a CPU. They wait in Go's scheduler, before any middleware
// runs. A request that yields goes to the back of that queue. So one yield measures the queue, and when
// all requests yield, the queue is behind the gate, where it can be counted.
type cpuLimit struct {
	gate       gate
	overloaded bool

	sampledAt   time.Duration
	sinceSample int // requests admitted since then

	// turn is the average time in seconds from one waiting request's start to the next one's.
	turn      float64
	resumedAt time.Duration

	reviewedAt    time.Duration
	longestWait   time.Duration
	arrived, shed int
}

func (c *cpuLimit) allows(now time.Duration, r Request) bool {
	if c.gate.limit == 0 {
		return true
	}
	if now-c.reviewedAt >= reviewInterval {
		c.review(now)
	}
	c.arrived++
	if c.gate.allows(now, r) {
		return true
	}
	c.shed++
	if !c.overloaded {
		c.overloaded = true
		c.startReview(now)
		c.setLimit()
	}
	return false
}

func (c *cpuLimit) idle(now time.Duration) bool {
	return now-c.resumedAt > reviewInterval && c.gate.entries.Len() == 0
}

func (c *cpuLimit) review(now time.Duration) {
	c.overloaded = c.overloaded && !c.idle(now) && float64(c.shed) >= minShedShare*float64(c.arrived)
	if c.overloaded || c.longestWait >= busyWait || c.gate.entries.Len() > minLimit {
		c.setLimit()
	} else {
		c.gate.open()
	}
	c.startReview(now)
}

func (c *cpuLimit) startReview(now time.Duration) {
	c.reviewedAt, c.longestWait, c.arrived, c.shed = now, 0, 0, 0
}

func (c *cpuLimit) wantsYield(now time.Duration) bool {
	if c.gate.limit > 0 {
		return true
	}
	if c.sinceSample++; c.sinceSample < sampleEvery || now-c.sampledAt < sampleInterval {
		return false
	}
	c.sampledAt, c.sinceSample = now, 0
	return true
}

func (c *cpuLimit) resumed(yieldedAt, now time.Duration) {
	wait := now - yieldedAt
	switch {
	case c.gate.limit > 0:
		turn := now - max(c.resumedAt, yieldedAt)
		c.turn += (max(turn, 0).Seconds() - c.turn) / float64(max(32, c.gate.limit))
	case wait >= busyWait:
		c.turn = wait.Seconds() / float64(c.sinceSample+1)
		c.startReview(now)
	default:
		return
	}
	c.resumedAt, c.longestWait = now, max(c.longestWait, wait)
	c.setLimit()
}

func (c *cpuLimit) setLimit() {
	limit := max(targetWait.Seconds()/c.turn, minLimit)
	if !c.overloaded {
		limit *= burstFactor
	}
	c.gate.limit = int(min(limit, maxLimit))
}
