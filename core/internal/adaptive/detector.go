package adaptive

import (
	"math"
	"time"
)

const (
	// Overload is latency that passes suspectSlowdown times the baseline and then grows by growthFactor more.
	suspectSlowdown = 2
	growthFactor    = 1.5
	// If the share of requests on time has not clearly fallen, latency must also rise in this many windows.
	minRises = 4
	// Latency that has risen and then stayed the same for this long becomes the baseline.
	acceptAfter = 10 * time.Second
	// Log latencies that differ by less than this are the same.
	tolerance = 0.1
)

// A detector looks for latency that is high and still rising. Latency that rises once and then stays
// is not overload: a dependency is slower, or the mix of requests has changed.
type detector struct {
	suspect                     bool
	since                       time.Duration
	firstLateness, peakLateness float64
	rises                       int
	// usual is the usual latency of the requests that have become late.
	usual time.Duration
}

// shortestWindow is longer while slow requests are suspect. A window with none of them would end the suspicion.
func (d *detector) shortestWindow() time.Duration {
	if !d.suspect {
		return minWindow
	}
	return min(max(d.usual, minWindow), time.Second)
}

// overloaded judges a complete window. It adds the window to the baselines if it shows no queue.
func (d *detector) overloaded(w *window, now time.Duration) bool {
	slowdown, stdErr := w.slowdown.estimate()
	lateness, latenessErr := w.lateness.estimate()
	fell, held := w.onTime()
	high := slowdown > math.Log(suspectSlowdown)
	switch {
	// If as many end on time as before, nothing got slower: the baseline was taken before the slowest had time to end.
	case slowdown < tolerance+2*stdErr, high && held:
		d.suspect = false
		w.learn(now)
	case !high:
		d.suspect = false
	case w.lateness.samples() < minSamples/4: // too few to judge
	case !d.suspect:
		*d = detector{suspect: true, since: now, firstLateness: lateness + 2*latenessErr, peakLateness: lateness, usual: fromLog(w.lateUsual.mean())}
	case lateness-2*latenessErr > d.firstLateness+math.Log(growthFactor):
		if lateness-2*latenessErr > d.peakLateness {
			d.rises, d.peakLateness = d.rises+1, lateness
		}
		return fell || d.rises >= minRises
	case now-d.since > acceptAfter && lateness < d.firstLateness+tolerance:
		d.suspect = false
		w.replaceBaselines()
	case w.lateness.samples() >= minSamples/2:
		d.firstLateness = min(d.firstLateness, lateness+3*latenessErr)
	}
	return false
}
