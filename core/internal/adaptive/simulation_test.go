package adaptive_test

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core/internal/adaptive"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	// parseCost is the CPU time that a request takes before the middleware sees it.
	parseCost = 30 * time.Microsecond
)

// A duration gives the time that one step of a request takes.
type duration func(s *simulation) time.Duration

func fixed(d time.Duration) duration { return func(*simulation) time.Duration { return d } }

// about varies by a tenth.
func about(d time.Duration) duration {
	return func(s *simulation) time.Duration { return time.Duration(float64(d) * (0.95 + s.random.Float64()/10)) }
}

func exponential(mean time.Duration) duration {
	return func(s *simulation) time.Duration { return time.Duration(float64(mean) * s.random.ExpFloat64()) }
}

// hundredfold is between least and 100 times least, with a mean of 21.5 times least.
func hundredfold(least time.Duration) duration {
	return func(s *simulation) time.Duration {
		return time.Duration(float64(least) * math.Pow(100, s.random.Float64()))
	}
}

// during is inside from one time to another, and otherwise outside.
func during(from, to time.Duration, inside, outside duration) duration {
	return func(s *simulation) time.Duration {
		if from <= s.now && s.now < to {
			return inside(s)
		}
		return outside(s)
	}
}

// A flow is one kind of traffic. Its requests arrive at random, whatever the answers. Each sleeps, then
// uses the CPU, then uses the pool.
type flow struct {
	rate     float64 // a second
	from, to time.Duration
	// before is the rate until the jump, if it is not 0.
	before   float64
	priority int
	// The flow has this many keys of its own, or a new key for each request if it is 0. Likewise for routes, but 0 is one route.
	keys, routes     int
	sleep, cpu, pool duration
	// held is a wait in another rule's queue, before the handler starts.
	held duration
	// refused requests are admitted here and then refused by another rule.
	refused bool
}

type scenario struct {
	flows         []flow
	pool, threads int
	length        time.Duration
	noRoutes      bool
	// impatient clients stop waiting for the pool at their timeout.
	impatient bool
	dryRun    bool
}

type outcome struct {
	flow             int
	arrived, latency time.Duration
	shed, held, done bool
}

// A simulation is a server in fake time. Its threads share one queue, as Go's scheduler roughly does.
type simulation struct {
	scenario
	controller   *adaptive.Controller
	random       *rand.Rand
	now          time.Duration
	events       events
	cpus, places resource
	outcomes     []*outcome
}

type event struct {
	at  time.Duration
	run func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (s *simulation) after(d time.Duration, run func()) { heap.Push(&s.events, event{s.now + d, run}) }

// A resource serves a number of users at once, and the rest in order of arrival.
type resource struct {
	free    int
	waiting []func()
}

func (r *resource) acquire(then func()) {
	if r.free == 0 {
		r.waiting = append(r.waiting, then)
		return
	}
	r.free--
	then()
}

func (r *resource) release() {
	if len(r.waiting) == 0 {
		r.free++
		return
	}
	next := r.waiting[0]
	r.waiting = r.waiting[1:]
	next()
}

func simulate(sc scenario, seed uint64) *simulation {
	s := &simulation{scenario: sc, controller: adaptive.New(), random: rand.New(rand.NewPCG(seed, 15))}
	s.cpus.free, s.places.free = max(sc.threads, 1), sc.pool
	for i, f := range sc.flows {
		s.after(f.from, func() { s.scheduleArrival(i) })
	}
	for len(s.events) > 0 && s.now < sc.length+5*sec {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.run()
	}
	return s
}

func (s *simulation) scheduleArrival(i int) {
	f := &s.flows[i]
	gap := func(rate float64) time.Duration { return time.Duration(s.random.ExpFloat64() / rate * float64(sec)) }
	next := gap(f.rate)
	if f.before > 0 && s.now < jump {
		next = min(gap(f.before), jump-s.now)
	}
	s.after(next, func() {
		if s.now >= s.length || f.to > 0 && s.now >= f.to {
			return
		}
		s.scheduleArrival(i)
		o := &outcome{flow: i, arrived: s.now}
		s.outcomes = append(s.outcomes, o)
		s.cpus.acquire(func() { s.after(parseCost, func() { s.admit(f, o) }) })
	})
}

// admit is the middleware. It runs on a CPU.
func (s *simulation) admit(f *flow, o *outcome) {
	r := adaptive.Request{Priority: f.priority, Key: s.random.Uint64(), DryRun: s.dryRun}
	if f.keys > 0 {
		r.Key = rand.NewPCG(uint64(o.flow), uint64(s.random.IntN(f.keys))).Uint64()
	}
	if !s.noRoutes {
		r.Route = uint64(1 + o.flow + len(s.flows)*s.random.IntN(max(f.routes, 1)))
	}
	permit, admitted := s.controller.Admit(s.now, r)
	switch o.shed = !admitted; {
	case o.shed && !s.dryRun:
		s.cpus.release()
	case permit.MustYield():
		s.cpus.acquire(func() {
			s.controller.Resumed(&permit, s.now)
			s.after(0, func() { s.handle(f, o, permit) })
		})
		s.cpus.release()
	default:
		s.handle(f, o, permit)
	}
}

// handle is the handler. It starts on a CPU.
func (s *simulation) handle(f *flow, o *outcome, permit adaptive.Permit) {
	if f.refused {
		s.controller.Cancel(permit)
		s.cpus.release()
		return
	}
	if f.held != nil && !o.held {
		o.held = true
		s.cpus.release()
		s.after(f.held(s), func() {
			s.controller.Started(&permit, s.now)
			s.cpus.acquire(func() { s.handle(f, o, permit) })
		})
		return
	}
	finish := func() {
		s.controller.Done(permit, s.now)
		o.latency, o.done = s.now-o.arrived, true
	}
	usePool := finish
	if f.pool != nil {
		usePool = func() { s.usePool(f, o, finish) }
	}
	switch {
	case f.sleep == nil:
		s.use(&s.cpus, f.cpu, usePool)
	case f.cpu == nil:
		s.cpus.release()
		s.after(f.sleep(s), usePool)
	default:
		s.cpus.release()
		s.after(f.sleep(s), func() { s.cpus.acquire(func() { s.use(&s.cpus, f.cpu, usePool) }) })
	}
}

func (s *simulation) usePool(f *flow, o *outcome, finish func()) {
	served, gone := false, false
	if s.impatient {
		s.after(max(o.arrived+timeout-s.now, 0), func() {
			if gone = !served; gone {
				finish()
			}
		})
	}
	s.places.acquire(func() {
		if served = true; gone {
			s.after(0, s.places.release)
		} else {
			s.use(&s.places, f.pool, finish)
		}
	})
}

// use holds a resource that was acquired, and then releases it.
func (s *simulation) use(r *resource, d duration, then func()) {
	if d == nil {
		d = fixed(0)
	}
	s.after(d(s), func() {
		then()
		r.release()
	})
}

// A summary describes the requests that arrived in some period.
type summary struct {
	// goodput is the requests a second that were served within timeout.
	goodput  float64
	admitted float64 // a share
	p99      time.Duration
}

const timeout = sec

// summarize covers the given flows, or all if none is given.
func (s *simulation) summarize(from, to time.Duration, flows ...int) (sum summary) {
	var latencies []time.Duration
	var arrived, admitted float64
	for _, o := range s.outcomes {
		if o.arrived < from || o.arrived >= to || flows != nil && !slices.Contains(flows, o.flow) {
			continue
		}
		arrived++
		if !o.shed {
			admitted++
		}
		if o.done {
			latencies = append(latencies, o.latency)
		}
		if o.done && o.latency < timeout {
			sum.goodput += 1 / (to - from).Seconds()
		}
	}
	sum.admitted = admitted / arrived
	if slices.Sort(latencies); len(latencies) > 0 {
		sum.p99 = latencies[len(latencies)*99/100]
	}
	return sum
}
