package adaptive

import (
	"math"
	"time"
)

// A window compares the requests that ended in a short time with their routes' baselines.
type window struct {
	routes [routeSlots]*route
	known  []*route

	start   time.Duration
	ended   float64
	latency moments // logarithms, weighted by route like the two below
	// fast is the weight of the requests that were hardly slower than usual, if at all.
	fast float64
	// slowdown is how many times slower than usual the requests were, as a logarithm.
	slowdown average
	// lateness is by how much the late ones were late. It shows a growing queue even if most requests do not join it.
	lateness average
	// lateLatency and lateUsual are the log latency of the late ones, and what it would have been with no queue.
	lateLatency, lateUsual moments
}

func (w *window) route(hash uint64) *route { return w.routeIn(&w.routes[hash%routeSlots]) }

func (w *window) routeIn(slot **route) *route {
	if *slot == nil {
		*slot = new(route)
		w.known = append(w.known, *slot)
	}
	return *slot
}

// add counts a request whose log latency is x.
func (w *window) add(r *route, x float64) {
	w.ended++
	w.latency.add(x, max(r.weight, 1e-9))
	r.current.add(x, 1)
	if x <= r.usual+math.Log(noQueueSlowdown) {
		w.fast += r.weight
	}
	if r.weight == 0 || x <= r.late {
		r.current.onTime++
	} else {
		w.lateness.add(x-r.late, r.weight)
		w.lateLatency.add(x, r.weight)
		w.lateUsual.add(r.usual, r.weight)
	}
	w.slowdown.add(x-r.usual, r.weight)
}

// typical returns a log latency that most requests were below. A few very slow ones do not raise it much.
func (w *window) typical() float64 { return min(w.latency.high(), w.latency.mean()+1) }

func (w *window) throughput(now time.Duration) float64 { return w.ended / (now - w.start).Seconds() }

// weightedThroughput leaves out most requests of the routes that weigh little, such as cache hits.
func (w *window) weightedThroughput(now time.Duration) float64 {
	return w.slowdown.samples() / (now - w.start).Seconds()
}

// load returns the number of arrivals for each request that ended, weighted by route.
func (w *window) load() float64 {
	var arrived float64
	for _, r := range w.known {
		arrived += r.weight * r.current.arrived
	}
	return arrived / w.slowdown.count
}

// onTime compares the share of arrivals that ended on time with the usual share. It may be too early to tell.
func (w *window) onTime() (fell, held bool) {
	var expected, seen, variance float64
	for _, r := range w.known {
		if r.weight > 0 && r.baseline.arrived > 0 {
			n := max(r.current.arrived, 0) * min(r.baseline.onTime/r.baseline.arrived, 1)
			expected += r.weight * n
			variance += r.weight * r.weight * n * (1 + n/max(r.baseline.onTime, 1))
			seen += r.weight * r.current.onTime
		}
	}
	noise := 2.5 * math.Sqrt(variance)
	return seen == 0 || seen < min(0.75*expected, expected-noise), seen > max(0.75*expected, noise/2) && w.fast > seen/3
}

// learn adds the window to the baselines.
func (w *window) learn(now time.Duration) {
	decay := math.Exp(-(now - w.start).Seconds() / memory.Seconds())
	for _, r := range w.known {
		if r.baseline.count > minMemory {
			r.learn(decay)
		} else {
			r.learn(1)
		}
	}
}

// replaceBaselines makes the window the new normal. Routes with few requests in it move with the average.
func (w *window) replaceBaselines() {
	const enough = 8
	shift, _ := w.slowdown.estimate()
	for _, r := range w.known {
		if r.current.count >= enough {
			r.learn(0)
		} else if b := &r.baseline; b.count > 0 {
			b.squares += shift * (2*b.sum + shift*b.count)
			b.sum += shift * b.count
			r.learn(1)
		}
	}
}

// restart begins the next window. A route that has been slow weighs more in it, so that healthy routes do not hide it.
func (w *window) restart(now time.Duration) {
	for _, r := range w.known {
		if n := r.current.count; n > 0 {
			if r.baseline.count == 0 {
				r.learn(0)
			}
			r.slowdown += (r.current.mean() - r.usual - r.slowdown) * n / (n + 4)
			r.weight = min(fromLog(r.usual), fullWeightLatency).Seconds() * math.Exp(min(max(r.slowdown, 0), 3))
		}
		r.current = tally{}
	}
	w.start, w.ended, w.fast, w.latency, w.slowdown = now, 0, 0, moments{}, average{}
	w.lateness, w.lateLatency, w.lateUsual = average{}, moments{}, moments{}
}
