// Package adaptive finds a server's capacity and decides which requests to shed.
//
// It keeps two limits, and neither exists until there is overload. One is on the requests that wait
// for a CPU (cpu.go). The other is on the requests in flight, for when a pool or a dependency is the
// bottleneck (latency.go). The package has no clock: callers pass the time since any fixed moment.
package adaptive

import (
	"sync"
	"time"
)

// A Request is what the controller knows of a request before it runs.
type Request struct {
	// Priority is -1 for low, 0 for normal and 1 for high.
	Priority int
	// Key and Route are hashes. Route is 0 when the route is not known.
	Key, Route uint64
	// DryRun tells that the request will run even if it is shed.
	DryRun bool
}

// A Permit belongs to a request that runs. Pass it once to Done or to Cancel. The zero Permit holds nothing.
type Permit struct {
	start            time.Duration
	route            *route
	running, waiting *entry
	mustYield        bool
}

// MustYield tells the caller to call runtime.Gosched and then Resumed, before it does anything else.
func (p *Permit) MustYield() bool { return p.mustYield }

// A Controller protects one server, or one part of it. It is safe for concurrent use.
type Controller struct {
	mu       sync.Mutex
	inFlight int
	cpu      cpuLimit
	latency  latencyLimit
}

// New returns a controller that has no limit yet.
func New() *Controller {
	c := new(Controller)
	c.cpu.gate.minHeadroom, c.latency.gate.minHeadroom = 11, 2
	return c
}

// Admit tells whether the request should run. A request that is shed gets the zero Permit, except in a dry run.
func (c *Controller) Admit(now time.Duration, r Request) (p Permit, admitted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	admitted = c.cpu.allows(now, r) && c.latency.allows(now, r)
	if !admitted && !r.DryRun {
		return Permit{}, false
	}
	c.inFlight++
	p = Permit{start: now, route: c.latency.arrive(r), mustYield: c.cpu.wantsYield(now)}
	if admitted {
		if p.waiting = c.cpu.gate.enter(now, r); !p.route.ignored {
			p.running = c.latency.gate.enter(now, r)
		}
	}
	return p, admitted
}

// Resumed reports that the request has a CPU again after it yielded.
func (c *Controller) Resumed(p *Permit, now time.Duration) {
	if !p.mustYield {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cpu.gate.leave(p.waiting)
	c.cpu.resumed(p.start, now)
	p.start, p.waiting, p.mustYield = now, nil, false
}

// Started reports that the handler starts only now, because the request waited for another rule or for a store.
func (c *Controller) Started(p *Permit, now time.Duration) { p.start = now }

// Done ends a request whose handler has run.
func (c *Controller) Done(p Permit, now time.Duration) {
	if p.route == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	c.cpu.gate.leave(p.waiting)
	c.latency.done(p, now, c.inFlight)
}

// Cancel ends a request whose handler did not run. The controller learns nothing from it.
func (c *Controller) Cancel(p Permit) {
	if p.route == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	c.cpu.gate.leave(p.waiting)
	c.latency.cancel(p)
}

// Limit returns the present limit on requests in flight or, if the CPU is the bottleneck, on requests
// that wait for it. It returns 0 when there is no overload, and so no limit.
func (c *Controller) Limit(now time.Duration) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Only a request lifts a limit, and none may have come since the overload.
	if c.cpu.overloaded && !c.cpu.idle(now) {
		return c.cpu.gate.limit
	}
	if c.latency.liftIsDue(now) {
		return 0
	}
	return c.latency.gate.limit
}

// InFlight returns the number of permits that have not ended.
func (c *Controller) InFlight() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inFlight
}
