package dispatch

import (
	"runtime"
	"slices"
	"time"
)

const (
	// The watchdog ticks this many times in a timeout, and at least every longestTick.
	ticksPerTimeout = 10
	longestTick     = 25 * time.Millisecond
	// A tick is late if it comes a whole tick after it was due, and at least this long after.
	leastLateness = 2 * time.Millisecond
	// A late tick counts for this fraction of a tick, so a process that is always short of CPU still
	// notices an outage in the end.
	lateTickFraction = 4
)

// A stopwatch measures the time for which this process could have heard the server. While the process is
// paused or short of CPU, a reply can lie unread in a socket, so that time is left out.
type stopwatch struct {
	countedUntil time.Time
	elapsed      time.Duration
}

func startStopwatch() stopwatch { return stopwatch{countedUntil: time.Now()} }

// advance adds the time until now, but no more than limit, and returns the total.
func (s *stopwatch) advance(now time.Time, limit time.Duration) time.Duration {
	s.elapsed += min(now.Sub(s.countedUntil), limit)
	s.countedUntil = now
	return s.elapsed
}

// watch is the watchdog's goroutine. It runs until the queue is idle.
func (q *Queue[C]) watch() {
	tick := min(q.timeout/ticksPerTimeout, longestTick)
	for pause, last := tick, time.Now(); pause > 0; {
		time.Sleep(pause)
		runtime.Gosched() // a timer goes ahead of other goroutines; this waits behind them, as a sender does

		q.mu.Lock()
		now := time.Now()
		counted := countedTime(now.Sub(last), pause, tick)
		q.shortOfCPU = counted < now.Sub(last)
		q.releaseSilent(now, counted)
		q.releaseBacklog(last) // by the previous tick's time, so that senders get a turn after a pause
		pause, last = q.nextPause(tick), now
		q.mu.Unlock()
	}
}

// countedTime returns how much of the time since the last tick may count as silence.
func countedTime(elapsed, pause, tick time.Duration) time.Duration {
	if elapsed-pause > max(tick, leastLateness) {
		return tick / lateTickFraction
	}
	return elapsed
}

// releaseSilent opens the breaker if the server has been silent for the timeout. It needs the lock.
func (q *Queue[C]) releaseSilent(now time.Time, counted time.Duration) {
	if len(q.inFlight) == 0 {
		return
	}
	if q.server.ServesOthers() {
		q.silence = stopwatch{countedUntil: now}
	}
	if q.silence.advance(now, counted) >= q.timeout {
		q.server.Failed(ErrNoAnswer)
		q.openBreaker(ErrNoAnswer) // first, so that the callers who are released find it open
		for len(q.inFlight) > 0 {
			q.release(q.inFlight[0], ErrNoAnswer)
		}
		return
	}
	// If the server answers later batches and not this one, its connection is dead.
	for _, b := range slices.Clone(q.inFlight) {
		if b.silence.advance(now, counted) >= q.maxWait/2 && b.overtaken {
			q.release(b, ErrNoAnswer)
			q.server.Failed(ErrNoAnswer)
		}
	}
}

// releaseBacklog releases the batches that had waited too long at that time, and sends the others if it
// can. It needs the lock.
func (q *Queue[C]) releaseBacklog(at time.Time) {
	// A batch in flight has its own bound. In a long backlog every batch is sent near the end of its wait,
	// and with one bound for both, none would be answered in time.
	for len(q.inFlight) > 0 && at.Sub(q.inFlight[0].sentAt) >= q.maxWait {
		q.release(q.inFlight[0], ErrBacklog)
	}
	expired := 0
	for _, b := range q.waiting {
		if b.overdue = true; at.Sub(b.created) >= q.maxWait {
			expired++
		}
	}
	q.releaseWaiting(expired, ErrBacklog)
	q.startDue()
}

// nextPause ends the idle senders, and returns the time until the next tick, or 0 for none. It needs the lock.
func (q *Queue[C]) nextPause(tick time.Duration) time.Duration {
	for _, work := range q.idleSenders {
		close(work)
	}
	q.idleSenders = nil
	if q.watching = len(q.inFlight) > 0; !q.watching {
		return 0
	}
	return min(tick, q.timeout-q.silence.elapsed)
}
