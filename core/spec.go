package core

import (
	"fmt"
	"math"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// An algorithm is a policy's kind, under the name that it has in text.
type algorithm string

const (
	fixedWindow   algorithm = "fixed-window"
	calendar      algorithm = "calendar"
	slidingWindow algorithm = "sliding-window"
	slidingLog    algorithm = "sliding-log"
	tokenBucket   algorithm = "token-bucket"
	leakyBucket   algorithm = "leaky-bucket"
	concurrency   algorithm = "concurrency"
)

const (
	day = 24 * time.Hour

	maxCount     = min(1_000_000_000_000, math.MaxInt)
	maxPerSecond = 1e9
	maxLogCount  = 100_000
	maxSlices    = 1000
	minPeriod    = time.Millisecond
	maxPeriod    = 366 * day

	defaultSlices  = 10
	defaultMaxWait = 10 * time.Second
)

// A spec is one algorithm's settings, and the limit that a store needs for them.
type spec struct {
	settings

	// These are set when the policy is compiled.
	limit backend.Limit
	grid  backend.Grid
	// maxCost is what an unused key can take at once if it may queue.
	maxCost int64
}

// settings are what the user gave.
type settings struct {
	algorithm algorithm
	n         int64
	per       time.Duration
	unit      CalendarUnit
	aligned   bool
	zone      *time.Location

	slices, burst, queue int64
	startDay             int64
	warmUp, maxWait, ban optional
}

type optional struct {
	time.Duration
	set bool
}

// rated returns settings with the algorithm's defaults.
func rated(a algorithm, n int, per time.Duration) settings {
	s := settings{algorithm: a, n: int64(n), per: per, slices: defaultSlices, burst: int64(n), startDay: 1}
	if a == leakyBucket {
		s.burst, s.queue = 1, max(s.n-1, 0)
	}
	return s
}

func (s *settings) queued() bool { return s.algorithm == leakyBucket || s.queue > 0 }

func (s *spec) period() time.Duration {
	switch s.unit {
	case Day:
		return day
	case Week:
		return 7 * day
	default:
		return s.per
	}
}

// check returns every error in the spec.
func (s *spec) check() (errs []error) {
	report := func(format string, args ...any) {
		errs = append(errs, fmt.Errorf("policy %q: %s", s.String(), fmt.Sprintf(format, args...)))
	}
	checkCount := func(name string, n, least, most int64) {
		if n < least || n > most {
			report("%s is %d; use %d to %d", name, n, least, most)
		}
	}
	checkDuration := func(name string, d optional, least time.Duration) {
		if d.set && (d.Duration < least || d.Duration > maxPeriod) {
			report("%s is %v; use %v to 366 days", name, d.Duration, least)
		}
	}

	if s.n < 1 {
		report("the count is %d; use 1 or more, or the Unlimited or NoAccess policy", s.n)
	} else {
		checkCount("the count", s.n, 1, maxCount)
	}
	timed := s.algorithm != calendar && s.algorithm != concurrency
	checkDuration("the period", optional{s.per, timed}, minPeriod)
	if s.burst != s.n {
		checkCount("the burst", s.burst, 1, maxCount)
	}
	if s.queue != s.n-1 {
		checkCount("the queue", s.queue, 0, maxCount)
	}
	sized := len(errs) == 0
	checkCount("the number of slices", s.slices, 1, maxSlices)
	checkCount("the start day", s.startDay, 1, 31)
	checkDuration("the warm-up", s.warmUp, minPeriod)
	checkDuration("the max-wait", s.maxWait, 0)
	checkDuration("the ban", s.ban, minPeriod)

	if s.algorithm == slidingLog && s.n > maxLogCount {
		report("a sliding log holds at most %d; use a sliding window", maxLogCount)
	}
	if s.aligned && s.zone == nil {
		report("the time zone is nil; use time.UTC or one from time.LoadLocation")
	}
	if s.algorithm == calendar && (s.unit < Day || s.unit > Month) {
		report("the calendar unit is %d; use core.Day, core.Week or core.Month", s.unit)
	}
	if !sized || !timed {
		return errs
	}
	if s.n > int64(s.per) {
		report("that is over %d a second; count in larger units", int(maxPerSecond))
	}
	if s.aligned && (day%s.per != 0 || s.per%time.Microsecond != 0) {
		report("an aligned period must divide 24h in whole microseconds, and %v does not; for weeks and months use Calendar", s.per)
	}
	if float64(s.burst+s.queue)/float64(s.n)*float64(s.per.Microseconds()) > algo.Horizon {
		report("a bucket of %d takes over 100 years to refill; make it smaller or faster", s.burst+s.queue)
	}
	return errs
}
