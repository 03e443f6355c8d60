package adaptive

import "math"

// One route can have very different requests, and so can all requests together when no route is known. In
// one baseline, short and long requests would hide a queue, and a change in their number would look like
// one. So each kind gets a route of its own. Every x below is a log latency.

const (
	// A request is short, as a cache hit is, if it takes under slack and others on its route take shortFactor times as long.
	shortFactor = 3
	// After this many short requests in a row, they are the usual ones, and a slower request is compared with them.
	maxShortRun = 2000
	// A request is long, as a stream is, if it takes a second or more, and longFactor times as long as its route's quick ones.
	longFactor = 20
	// The quick requests are this share of those that are not short. Each request moves the estimate by up to quickStep.
	quickShare = 0.2
	quickStep  = 0.25
)

var shortBelow = logOf(slack)

// kinds is the part of a route that tells its kinds of request apart.
type kinds struct {
	// quick is the log latency that quickShare of the requests are below.
	quick float64
	// shortRun counts the short requests in a row.
	shortRun int
	// short and long are nil until there is such a request.
	short, long *route
	// ignored is set while a limit neither counts nor measures this route's requests.
	ignored bool
}

// comparedWith returns the route whose baseline a request of r belongs to.
func (w *window) comparedWith(r *route, x float64) *route {
	if x < shortBelow && (r.short != nil || r.hasMuchSlowerThan(x)) {
		if r.short == nil && r.hasManyLike(x) {
			*r = route{kinds: r.kinds} // The baseline starts again without them.
		}
		if r.shortRun++; r.shortRun == maxShortRun {
			r.baseline, r.usual, r.late = r.short.baseline, r.short.usual, r.short.late
		}
		return w.routeIn(&r.short)
	}
	r.shortRun = 0
	if r.quick += quickStep * quickShare; x < r.quick {
		r.quick -= quickStep
	}
	if isLong(x, r.quick) {
		return w.routeIn(&r.long)
	}
	return r
}

func (r *route) hasMuchSlowerThan(x float64) bool {
	return r.weight > 0 && r.late > x+math.Log(shortFactor*lateFactor)
}

// hasManyLike tells whether the baseline has many short requests, of which x is one.
func (r *route) hasManyLike(x float64) bool {
	return r.baseline.low() < (x+r.usual)/2
}

func isLong(x, quick float64) bool { return x >= max(0, quick+math.Log(longFactor)) }

// ignoreLongRoutes marks the routes whose usual requests are long, compared with the window's late ones.
func (w *window) ignoreLongRoutes() {
	for _, r := range w.known {
		r.ignored = r.weight > 0 && isLong(r.usual, w.lateUsual.low())
	}
}

func (w *window) ignoreNone() {
	for _, r := range w.known {
		r.ignored = false
	}
}
