package core

import (
	"errors"
	"hash/maphash"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

var (
	errZeroPolicy = errors.New("the policy is the zero value; make one with a constructor such as core.SlidingWindow, or use core.Unlimited()")
	errTwoQueues  = errors.New("two policies in one decision have queues, and would break each other's pace; keep one leaky bucket or Queue")
)

// A plan is what a Policy stands for: what the user wrote, and the limits worked out from it.
type plan struct {
	specs  []spec
	closed bool
	misuse error // a mistake that is in no one spec

	err    error
	parts  []part
	queues int
	slots  bool
	// single is the only limit of a plan that neither waits, bans nor holds slots.
	single *backend.Limit
}

// A part is a spec made ready for a store.
type part struct {
	limit backend.Limit
	spec  *spec
	// depth is what a rested key can take at once if it may queue.
	depth int64
}

// forever is the patience of a caller whom nothing bounds: longer than any wait, and still a Duration.
const forever = 2 * algo.Horizon

var limitSeed = maphash.MakeSeed()

func (p plan) compile() Policy {
	errs := []error{p.misuse}
	for i := range p.specs {
		s := &p.specs[i]
		errs = append(errs, s.mistakes()...)
		p.slots = p.slots || s.algorithm == concurrency
		if s.queued() {
			p.queues++
		}
	}
	if p.queues > 1 {
		errs = append(errs, errTwoQueues)
	}
	if p.err = errors.Join(errs...); p.err != nil || p.closed {
		return Policy{plan: &p}
	}

	p.parts = make([]part, len(p.specs))
	twins := make(map[string]int)
	for i := range p.specs {
		l := p.specs[i].limit()
		// Parts of an All that would share a count are told apart by their order.
		if twins[l.ID]++; twins[l.ID] > 1 {
			l.ID += "#" + strconv.Itoa(twins[l.ID])
		}
		l.Hash = maphash.String(limitSeed, l.ID)
		p.parts[i] = part{limit: l, spec: &p.specs[i], depth: algo.Capacity(&l, true)}
	}
	if len(p.specs) == 1 && p.queues == 0 && !p.slots && !p.specs[0].maxWait.set && !p.specs[0].ban.set {
		p.single = &p.parts[0].limit
	}
	return Policy{plan: &p}
}

// micros rounds up, so that no window or wait is cut short.
func micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// limit works out a valid spec's limit. Its ID is part of the names of keys on Redis, and must not change.
func (s *spec) limit() backend.Limit {
	l := backend.Limit{Size: s.burst, Period: micros(s.per), Ban: micros(s.ban.Duration)}
	per := s.per.String()
	switch s.algorithm {
	case fixedWindow:
		l.Algorithm, l.ID = backend.FixedWindow, "fw:"+per
	case calendar:
		l.Algorithm, l.ID = backend.FixedWindow, "cal:"+s.unit.String()
	case slidingWindow:
		l.Algorithm, l.ID, l.Slice = backend.SlidingWindow, "sw:"+per, (l.Period+s.slices-1)/s.slices
	case slidingLog:
		l.Algorithm, l.ID, l.Slice = backend.SlidingLog, "sl:"+per, 1
	case tokenBucket:
		l.Algorithm, l.ID = backend.Bucket, "tb:"+per
	case leakyBucket:
		l.Algorithm, l.ID = backend.Bucket, "lb:"+per
	case concurrency:
		l.Algorithm, l.ID = backend.Concurrency, "cc"
	}
	if s.aligned {
		l.Grid = &backend.Grid{Zone: s.zone, Step: micros(s.period())}
		l.ID += "@" + zoneText(s.zone)
	}
	if l.Algorithm != backend.Bucket {
		return l
	}

	l.Unit, l.Speed, l.Queue = l.Period, s.n, s.queue
	if s.per < time.Second && s.per%time.Microsecond != 0 { // rounding so short a period would drift
		l.Unit, l.Speed = int64(s.per), s.n*1000
	}
	if s.queued() {
		l.MaxWait = micros(defaultMaxWait)
		if s.maxWait.set {
			l.MaxWait = micros(s.maxWait.Duration)
		}
	}
	if s.warmUp.set {
		l.Algorithm, l.ID, l.WarmUp = backend.WarmingBucket, "wb:"+per, micros(s.warmUp.Duration)
	}
	return l
}
