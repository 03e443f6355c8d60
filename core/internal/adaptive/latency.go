package adaptive

import (
	"math"
	"time"
)

const (
	minLimit = 4

	// A window ends once it has minSamples, has lasted minWindow and is precise enough. At maxSamples it is always precise enough.
	minWindow  = 50 * time.Millisecond
	minSamples = 16
	maxSamples = 400
	maxStdErr  = 0.15

	// minInFlight keeps the short queues of a busy but healthy server from counting as overload.
	minInFlight = 32

	// targetSlowdown is the latency that the limit aims for. The short queue keeps the bottleneck busy.
	targetSlowdown = 1.7
	// burstSlowdown is the aim while less than minShedShare is shed, which random bursts alone can cause.
	burstSlowdown = 3

	// shedShare covers about this many requests.
	shedShareMemory = 200

	// The limit is lifted after this long without shedding.
	liftAfter = 3 * time.Second
	// minMaxAge is the least time for which the gate counts a request.
	minMaxAge = time.Second
	// Under a limit, a window stops waiting for precision after this many times streamAge.
	preciseWithin = 3
)

type phase int

const (
	// watching has no limit, and learns the baselines.
	watching phase = iota
	// limiting steers the limit towards targetSlowdown. It does not learn, so the baselines cannot drift.
	limiting
	// probing measures the baselines again, at a limit so low that nothing is queued. That tells a queue from
	// a dependency that has become slower, and corrects a baseline that was learned under overload.
	probing
)

// A latencyLimit limits the requests in flight when they queue for something other than the CPU.
type latencyLimit struct {
	gate   gate
	window window
	phase  phase
	dryRun bool

	detector detector
	probes   probeSchedule

	limit      float64
	throughput float64 // requests a second
	maxAge     time.Duration
	typical    time.Duration // most requests are faster
	shedAt     time.Duration
	shedShare  float64 // of recent requests

	// The queue that built up between queuedAt and limitedAt was last seen being served at drainedAt.
	draining                       bool
	queuedAt, limitedAt, drainedAt time.Duration
	// While settling, the requests that end were admitted under an earlier limit, and say nothing of this one.
	settling  bool
	changedAt time.Duration
}

func (l *latencyLimit) allows(now time.Duration, r Request) bool {
	if l.phase == watching {
		return true
	}
	if l.liftIsDue(now) {
		l.lift(now)
		return true
	}
	l.gate.expire(now, l.maxAge)
	l.shedShare *= 1 - 1.0/shedShareMemory
	if l.gate.allows(now, r) {
		return true
	}
	l.shedShare += 1.0 / shedShareMemory
	l.shedAt = now
	return false
}

func (l *latencyLimit) liftIsDue(now time.Duration) bool {
	return now-l.shedAt > max(liftAfter, 4*l.typical)
}

func (l *latencyLimit) lift(now time.Duration) {
	l.phase, l.draining, l.settling = watching, false, false
	l.gate.open()
	l.window.ignoreNone()
	l.window.restart(now)
}

func (l *latencyLimit) arrive(r Request) *route {
	l.dryRun = r.DryRun
	route := l.window.route(r.Route)
	route.current.arrived++
	return route
}

func (l *latencyLimit) cancel(p Permit) {
	l.gate.leave(p.running)
	p.route.current.arrived--
}

func (l *latencyLimit) done(p Permit, now time.Duration, inFlight int) {
	w := &l.window
	if !l.dryRun {
		l.gate.leave(p.running)
	}
	x := logOf(now - p.start)
	route := w.comparedWith(p.route, x)
	if route.ignored {
		return
	}
	l.followQueue(p, route, x, now)
	if l.settling {
		if now-l.changedAt >= l.typical {
			l.settling = false
			w.restart(now)
		}
		return
	}
	// A stream that began long before the window says nothing of the limit. Its length would become the typical
	// latency, and so the time until the next decision. If all requests are slow, the window waits for newer ones.
	if l.phase != watching && !l.dryRun && p.start < w.start-l.streamAge() {
		return
	}
	w.add(route, x)
	if !l.windowIsComplete(now) {
		// A new route takes its baseline from its first requests. Later ones may already have waited in a queue.
		if l.phase == watching && route.weight == 0 && route.current.count >= minSamples && now-w.start >= minWindow {
			w.restart(now)
		}
		return
	}
	switch {
	case l.phase == watching:
		if l.detector.overloaded(w, now) && inFlight >= minInFlight {
			l.startLimiting(now)
		}
	case l.dryRun:
		if slowdown, _ := w.slowdown.estimate(); slowdown < math.Log(targetSlowdown) {
			l.lift(now)
		}
	case l.phase == limiting:
		l.steer(now)
	default:
		l.endProbe(now)
	}
	w.restart(now)
}

func (l *latencyLimit) settle(now time.Duration) { l.settling, l.changedAt = true, now }

func (l *latencyLimit) windowIsComplete(now time.Duration) bool {
	w := &l.window
	if w.ended < minSamples || now-w.start < l.detector.shortestWindow() || l.phase != watching && now-w.start < 2*l.typical {
		return false
	}
	slowdown, stdErr := w.slowdown.estimate()
	switch {
	case l.phase == probing:
		stdErr *= 1.5
	case l.phase == watching && slowdown-2*stdErr > math.Log(suspectSlowdown) && w.lateness.samples() >= minSamples/2:
		fell, _ := w.onTime()
		return fell || w.ended >= 4*minSamples
	}
	return stdErr <= maxStdErr || w.ended >= maxSamples || l.phase != watching && now-w.start > preciseWithin*l.streamAge()
}

// startLimiting sets the first limit by Little's law: the requests in flight are the throughput times the latency.
// It goes by the late requests, since those are the ones in the queue.
func (l *latencyLimit) startLimiting(now time.Duration) {
	w := &l.window
	w.ignoreLongRoutes()
	latency := targetSlowdown * math.Exp(w.lateUsual.mean())
	l.phase, l.detector, l.probes = limiting, detector{}, probeSchedule{}
	l.shedAt, l.shedShare, l.throughput = now, 0, w.throughput(now)
	l.setLimit(latency * w.weightedThroughput(now))
	l.setTypical(math.Log(latency))
	if l.dryRun {
		// The limit will not lower the latency, so a request is counted for as long as it would have taken.
		l.maxAge = l.typical
		return
	}
	l.startDraining(now-2*fromLog(w.lateLatency.high()), now)
	l.settle(now)
	// The next requests wait behind the whole queue. They must not be taken for streams.
	l.maxAge = max(l.maxAge, fromLog(w.lateLatency.high()+math.Log(max(w.load(), 1))))
}

func (l *latencyLimit) steer(now time.Duration) {
	w := &l.window
	l.draining = false
	l.throughput = (l.throughput + w.throughput(now)) / 2
	l.setTypical(w.typical())
	target, heavy := targetSlowdown, l.shedShare >= minShedShare
	if !heavy {
		target = burstSlowdown
	}
	slowdown, _ := w.slowdown.estimate()
	scale := target / math.Exp(slowdown)
	if scale > 1 && l.shedAt < w.start {
		return // A limit that is not reached must not grow.
	}
	before := l.limit
	if slowdown < math.Log(noQueueSlowdown) {
		l.setLimit(l.limit * targetSlowdown) // Nothing is queued, so the limit is far too low.
		l.settle(now)
	} else {
		l.setLimit(l.limit * math.Sqrt(max(scale, 0.25))) // Half steps, since latency follows the limit with a delay.
	}
	if heavy && scale < 1.25 && l.probes.due(now, l.limit) {
		l.startProbe(now, before*min(max(scale, 0.5), 1)/targetSlowdown*probeShare)
	}
}

func (l *latencyLimit) setLimit(limit float64) {
	l.limit = min(max(limit, minLimit), maxLimit)
	l.gate.limit = int(math.Round(l.limit))
}

func (l *latencyLimit) setTypical(logLatency float64) {
	l.typical = fromLog(logLatency)
	l.maxAge = l.streamAge()
}

// streamAge is the age at which a running request stops counting, since it may be a stream.
func (l *latencyLimit) streamAge() time.Duration { return max(minMaxAge, 4*l.typical) }
