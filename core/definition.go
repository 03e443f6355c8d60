package core

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

var (
	errZeroPolicy = errors.New("the policy is the zero value; make one with a constructor such as core.SlidingWindow, or use core.Unlimited()")
	errTwoQueues  = errors.New("two policies in one decision have queues, and each would change the other's timing; keep only one leaky bucket or Queue")
)

// A definition is the content of a Policy: what the user wrote, and what follows from it.
type definition struct {
	specs    []spec
	noAccess bool
	// An adaptive definition has a priority and no specs.
	adaptive bool
	priority Priority
	misuse   error // an error that belongs to no single spec

	err        error
	queues     int
	hasPermits bool
	// single is the only limit of a policy that has no queue and no MaxWait.
	single *backend.Limit
}

// maxPolicies is the most policies in an All.
const maxPolicies = 100

var limitSeed = maphash.MakeSeed()

// recent holds recently built definitions of one spec, by the hash of their settings. Under PolicyFor the
// same few policies are built again for every request, and a definition never changes, so they can share one.
var recent [4096]atomic.Pointer[definition]

func policyOf(s settings) Policy {
	entry := &recent[maphash.Comparable(limitSeed, s)%uint64(len(recent))]
	if d := entry.Load(); d != nil && d.specs[0].settings == s {
		return Policy{def: d}
	}
	p := (&definition{specs: []spec{{settings: s}}}).compile()
	entry.Store(p.def)
	return p
}

// clone copies what the user wrote. The copy must be compiled.
func (d *definition) clone() *definition {
	return &definition{specs: slices.Clone(d.specs), noAccess: d.noAccess, adaptive: d.adaptive, priority: d.priority, misuse: d.misuse}
}

// compile checks the definition and works out the limit of each spec, in place.
func (d *definition) compile() Policy {
	for i := range d.specs {
		s := &d.specs[i]
		d.hasPermits = d.hasPermits || s.algorithm == concurrency
		if s.queued() {
			d.queues++
		}
	}
	if d.err = d.check(); d.err != nil || d.noAccess {
		return Policy{def: d}
	}
	for i := range d.specs {
		d.specs[i].setLimit()
	}
	d.numberEqualIDs()
	for i := range d.specs {
		s := &d.specs[i]
		s.limit.Hash = maphash.String(limitSeed, s.limit.ID)
		s.maxCost = algo.Capacity(&s.limit, true)
	}
	if len(d.specs) == 1 && d.queues == 0 && !d.specs[0].maxWait.set {
		d.single = &d.specs[0].limit
	}
	return Policy{def: d}
}

func (d *definition) check() error {
	var errs []error
	if d.misuse != nil {
		errs = append(errs, d.misuse)
	}
	for i := range d.specs {
		errs = append(errs, d.specs[i].check()...)
	}
	if d.queues > 1 {
		errs = append(errs, errTwoQueues)
	}
	if len(d.specs) > maxPolicies {
		errs = append(errs, fmt.Errorf("core.All has %d policies; the most is %d", len(d.specs), maxPolicies))
	}
	return errors.Join(errs...)
}

// numberEqualIDs gives separate counts to the policies of an All that would share one. The first keeps
// its ID, and the others get "#2", "#3" and so on.
func (d *definition) numberEqualIDs() {
	for i := len(d.specs) - 1; i > 0; i-- {
		l, number := &d.specs[i].limit, 1
		for j := range i {
			if d.specs[j].limit.ID == l.ID {
				number++
			}
		}
		if number > 1 {
			l.ID += "#" + strconv.Itoa(number)
		}
	}
}

// limitIDs returns the sorted names of the counts that a valid definition uses.
func (d *definition) limitIDs() []string {
	if d.noAccess {
		return nil
	}
	ids := make([]string, len(d.specs))
	for i := range ids {
		ids[i] = d.specs[i].limit.ID
	}
	slices.Sort(ids)
	return ids
}

// micros rounds up, so that no window or wait is cut short.
func micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// setLimit works out a valid spec's limit.
func (s *spec) setLimit() {
	l := &s.limit
	*l = backend.Limit{Size: s.burst, Period: micros(s.per), Ban: micros(s.ban.Duration)}
	switch s.algorithm {
	case fixedWindow:
		l.Algorithm, l.ID = backend.FixedWindow, s.limitID("fw:")
	case calendar:
		l.Algorithm, l.ID = backend.FixedWindow, s.limitID("cal:")
	case slidingWindow:
		l.Algorithm, l.ID, l.Slice = backend.SlidingWindow, s.limitID("sw:"), (l.Period+s.slices-1)/s.slices
	case slidingLog:
		l.Algorithm, l.ID, l.Slice = backend.SlidingLog, s.limitID("sl:"), 1
	case tokenBucket:
		s.setBucket(s.limitID("tb:"))
	case leakyBucket:
		s.setBucket(s.limitID("lb:"))
	case concurrency:
		l.Algorithm, l.ID = backend.Concurrency, "cc"
	}
	if s.aligned {
		s.grid = backend.Grid{Zone: s.zone, Step: micros(s.period()), StartDay: int(s.startDay)}
		l.Grid = &s.grid
	}
}

// limitID returns the name of the spec's count. It is part of the names of keys on Redis, and must not change.
func (s *spec) limitID(prefix string) string {
	id := append(make([]byte, 0, 64), prefix...)
	if s.algorithm == calendar {
		id = append(id, s.unit.String()...)
	} else {
		id = append(id, s.per.String()...)
	}
	if s.startDay != 1 {
		id = strconv.AppendInt(append(id, '-'), s.startDay, 10)
	}
	if s.aligned {
		id = append(append(id, '@'), zoneText(s.zone)...)
	}
	return string(id)
}

func (s *spec) setBucket(id string) {
	l := &s.limit
	l.Algorithm, l.ID = backend.Bucket, id
	l.Unit, l.Speed, l.Queue = l.Period, s.n, s.queue
	if s.per < time.Second && s.per%time.Microsecond != 0 { // rounding such a short period would change the rate
		l.Unit, l.Speed = int64(s.per), s.n*1000
	}
	if s.queued() {
		l.MaxWait = micros(defaultMaxWait)
		if s.maxWait.set {
			l.MaxWait = micros(s.maxWait.Duration)
		}
	}
	if s.warmUp.set {
		l.Algorithm, l.ID, l.WarmUp = backend.WarmingBucket, s.limitID("wb:"), micros(s.warmUp.Duration)
	}
}
