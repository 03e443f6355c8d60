package adaptive

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

// limited returns a controller that has found the given limit.
func limited(limit float64) *Controller {
	c := New()
	c.latency.phase, c.latency.settling, c.latency.typical, c.latency.maxAge = limiting, true, time.Hour, time.Minute
	c.latency.setLimit(limit)
	return c
}

// fill admits copies of a request until one is shed.
func fill(c *Controller, now time.Duration, r Request) (permits []Permit) {
	for {
		p, admitted := c.Admit(now, r)
		if !admitted {
			return permits
		}
		permits = append(permits, p)
	}
}

func TestEachPriorityPassesAfterTheOneBelowIsShed(t *testing.T) {
	c := limited(10)
	for priority := -1; priority <= 1; priority++ {
		if len(fill(c, 0, Request{Priority: priority})) == 0 {
			t.Errorf("no request of priority %d was admitted", priority)
		}
	}
	if _, admitted := c.Admit(0, Request{Priority: 0, Key: 1}); admitted {
		t.Error("a new key was admitted while a higher priority is shed")
	}
}

func TestAPermitFreesItsPlace(t *testing.T) {
	for name, end := range map[string]func(*Controller, Permit){
		"Done":   func(c *Controller, p Permit) { c.Done(p, 0) },
		"Cancel": (*Controller).Cancel,
	} {
		c := limited(10)
		end(c, fill(c, 0, Request{})[0])
		end(c, Permit{})
		if n := len(fill(c, 0, Request{})); n != 1 || c.InFlight() != 10 || c.Limit(0) != 10 {
			t.Errorf("%s: admitted %d more, with %d in flight and a limit of %d", name, n, c.InFlight(), c.Limit(0))
		}
	}
}

func TestStreamsStopCounting(t *testing.T) {
	c := limited(10)
	streams := fill(c, 0, Request{})
	if n := len(fill(c, 2*time.Minute, Request{})); n != 10 {
		t.Errorf("admitted %d beside old streams, want 10", n)
	}
	for _, p := range streams {
		c.Done(p, 2*time.Minute)
	}
	if n := len(fill(c, 2*time.Minute, Request{})); n != 0 {
		t.Errorf("the streams' end freed %d places that they no longer held", n)
	}
}

func TestStateIsBounded(t *testing.T) {
	c := limited(10)
	for range 100_000 {
		p, _ := c.Admit(0, Request{Key: rand.Uint64(), Route: rand.Uint64()})
		c.Done(p, 0)
	}
	for range 100_000 {
		c.Admit(0, Request{Priority: rand.IntN(3) - 1, Key: rand.Uint64(), Route: rand.Uint64()})
	}
	keys := 0
	for i := range c.latency.gate.classes {
		keys += len(c.latency.gate.classes[i].byKey)
	}
	if routes := len(c.latency.window.known); keys > 60 || routes > routeSlots {
		t.Errorf("it holds %d keys and %d routes", keys, routes)
	}
}

func TestParallelCallers(t *testing.T) {
	c := limited(4)
	var callers sync.WaitGroup
	for key := range uint64(8) {
		callers.Go(func() {
			for now := range time.Duration(2000) {
				p, _ := c.Admit(now*time.Millisecond, Request{Key: key})
				c.Resumed(&p, (now+20)*time.Millisecond)
				c.Done(p, (now+30)*time.Millisecond)
			}
		})
	}
	callers.Wait()
	if left := c.InFlight() + c.cpu.gate.entries.Len() + c.latency.gate.entries.Len(); left != 0 {
		t.Errorf("%d requests are still counted", left)
	}
}

func serveOne(c *Controller, now time.Duration) {
	p, _ := c.Admit(now, Request{Key: uint64(now), Route: uint64(now % 7)})
	c.Resumed(&p, now)
	c.Done(p, now+time.Millisecond)
}

func TestNoAllocationWithoutOverload(t *testing.T) {
	c, now := New(), time.Duration(0)
	if n := testing.AllocsPerRun(10_000, func() { now += time.Millisecond; serveOne(c, now) }); n != 0 {
		t.Errorf("%v allocations a request", n)
	}
}

func BenchmarkWithoutOverload(b *testing.B) {
	c := New()
	for now := time.Duration(0); b.Loop(); now += time.Microsecond {
		serveOne(c, now)
	}
}
