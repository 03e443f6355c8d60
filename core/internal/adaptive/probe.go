package adaptive

import (
	"math"
	"time"
)

const (
	// A probe lowers the limit to this share of what the bottleneck seems to serve at once.
	probeShare       = 0.7
	minProbeInterval = 2 * time.Second
	maxProbeInterval = 30 * time.Second
	// A probe costs throughput, so the next one waits at least this many times as long as it took.
	probeSpacing = 10
	// A limit that has moved by this factor since the last probe suggests that the baselines are out of date.
	movedFactor = 1.6
)

// A probeSchedule probes less often while the baselines prove right. The zero value is due at once.
type probeSchedule struct {
	last, interval time.Duration
	limit          float64 // just after the last probe
}

func (p *probeSchedule) due(now time.Duration, limit float64) bool {
	moved := limit < p.limit/movedFactor || limit > p.limit*movedFactor
	return now-p.last >= p.interval || moved && now-p.last > minProbeInterval/2
}

func (l *latencyLimit) startProbe(now time.Duration, limit float64) {
	l.phase, l.limit = probing, max(limit, 1)
	l.gate.limit = int(math.Round(l.limit))
	l.settle(now)
}

func (l *latencyLimit) endProbe(now time.Duration) {
	w := &l.window
	l.setTypical(w.typical())
	if w.throughput(now) > l.throughput*math.Sqrt(probeShare) && l.limit > 1 {
		l.startProbe(now, l.limit*probeShare) // The bottleneck is as busy as before, so there may still be a queue.
		return
	}
	interval := minProbeInterval
	if slowdown, stdErr := w.slowdown.estimate(); math.Abs(slowdown) > tolerance+stdErr {
		w.replaceBaselines()
	} else {
		w.learn(now)
		interval = min(2*max(l.probes.interval, minProbeInterval), maxProbeInterval)
	}
	l.setLimit(l.limit / probeShare * targetSlowdown)
	l.phase, l.probes = limiting, probeSchedule{now, max(interval, probeSpacing*(now-l.changedAt)), l.limit}
	l.settle(now)
}
