package core

import (
	"errors"
	"fmt"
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

// A definition is the content of a Policy: what the user wrote, and what follows from it.
type definition struct {
	specs    []spec
	noAccess bool
	misuse   error // an error that belongs to no single spec

	err        error
	queues     int
	hasPermits bool
	// single is the only limit of a policy that does not wait, ban or hold permits.
	single *backend.Limit
}

// maxPolicies is the most policies in an All.
const maxPolicies = 100

var limitSeed = maphash.MakeSeed()

// compile checks the definition and works out the limit of each spec, in place.
func (p definition) compile() Policy {
	errs := []error{p.misuse}
	for i := range p.specs {
		s := &p.specs[i]
		errs = append(errs, s.mistakes()...)
		p.hasPermits = p.hasPermits || s.algorithm == concurrency
		if s.queued() {
			p.queues++
		}
	}
	if p.queues > 1 {
		errs = append(errs, errTwoQueues)
	}
	if len(p.specs) > maxPolicies {
		errs = append(errs, fmt.Errorf("core.All has %d policies; the most is %d", len(p.specs), maxPolicies))
	}
	if p.err = errors.Join(errs...); p.err != nil || p.noAccess {
		return Policy{def: &p}
	}

	sameID := make(map[string]int)
	for i := range p.specs {
		s := &p.specs[i]
		l := &s.limit
		*l = s.newLimit()
		// Policies of an All that would share a count are told apart by their order.
		if sameID[l.ID]++; sameID[l.ID] > 1 {
			l.ID += "#" + strconv.Itoa(sameID[l.ID])
		}
		l.Hash = maphash.String(limitSeed, l.ID)
		s.maxCost = algo.Capacity(l, true)
	}
	if len(p.specs) == 1 && p.queues == 0 && !p.hasPermits && !p.specs[0].maxWait.set && !p.specs[0].ban.set {
		p.single = &p.specs[0].limit
	}
	return Policy{def: &p}
}

// micros rounds up, so that no window or wait is cut short.
func micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// newLimit works out a valid spec's limit. Its ID is part of the names of keys on Redis, and must not change.
func (s *spec) newLimit() backend.Limit {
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
