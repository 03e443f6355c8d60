package adaptive

import (
	"math"
	"time"
)

const (
	// Routes whose hashes collide share a baseline, as all requests do when no route is known.
	routeSlots = 256
	// slack is added to every latency, so that jitter does not make a very fast route look many times slower.
	slack = 5 * time.Millisecond
	// A baseline remembers the last minute, and at least minMemory requests.
	memory    = time.Minute
	minMemory = 200
	// A request is late at lateFactor times the latency that most of its route's baseline is below.
	lateFactor = 1.5
	// Up to noQueueSlowdown times the baseline is taken for noise.
	noQueueSlowdown = 1.2
	// Routes up to this latency weigh less the faster they are: they probably do not use the bottleneck.
	fullWeightLatency = 50 * time.Millisecond
)

// Latencies are compared as logarithms. A difference is then a ratio, and one stream does not outweigh a thousand requests.
func logOf(latency time.Duration) float64 { return math.Log((max(latency, 0) + slack).Seconds()) }

func fromLog(x float64) time.Duration { return time.Duration(math.Exp(x) * float64(time.Second)) }

// A tally describes the requests of one route over some time.
type tally struct {
	moments         // of log latency
	arrived, onTime float64
}

// merge adds another tally to the given share of this one.
func (t *tally) merge(keep float64, other tally) {
	t.count = keep*t.count + other.count
	t.sum = keep*t.sum + other.sum
	t.squares = keep*t.squares + other.squares
	t.arrived = keep*t.arrived + other.arrived
	t.onTime = keep*t.onTime + other.onTime
}

// A route has a baseline, which is its latency when nothing is queued.
type route struct {
	baseline, current tally
	kinds
	// The rest changes only between windows.
	usual    float64 // the baseline's mean
	late     float64 // a request above this is not on time
	slowdown float64 // the recent mean, less the usual one
	weight   float64 // 0 until there is a baseline
}

func (r *route) learn(keep float64) {
	r.baseline.merge(keep, r.current)
	if r.baseline.count > 0 {
		r.usual, r.late = r.baseline.mean(), r.baseline.high()+math.Log(lateFactor)
	}
}
