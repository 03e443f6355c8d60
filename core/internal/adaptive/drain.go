package adaptive

import "time"

// followQueue delays the next window while an old queue is being served. x is the log latency of a request that has ended.
func (l *latencyLimit) followQueue(p Permit, route *route, x float64, now time.Duration) {
	if l.phase != watching && !l.dryRun && !l.draining && route == p.route && now-p.start > 2*l.maxAge && x > route.late {
		l.startDraining(p.start, now) // The dependency had stopped, and the gate no longer counts its queue.
	}
	// A request that was no slower than usual did not wait in that queue.
	if l.draining && l.queuedAt <= p.start && p.start < l.drainedAt && x > route.usual {
		l.settle(now)
		if p.start < l.limitedAt {
			l.drainedAt = now
		}
	}
}

func (l *latencyLimit) startDraining(queuedAt, now time.Duration) {
	l.draining, l.queuedAt, l.limitedAt, l.drainedAt = true, queuedAt, now, now
}
