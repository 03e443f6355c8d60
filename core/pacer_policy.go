package core

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A caller who sleeps and then asks again is always a little late, and a bucket does not make up for lost
// time. So a Pacer reserves turns in the bucket's queue instead. It reserves only the next few, so that
// workers take turns and one that stops leaves only a short gap.
const (
	// reserveAhead is how far ahead that is. It must cover a late timer and two calls to the store.
	reserveAhead = 250 * time.Millisecond
	maxReserved  = 1024
	// pacerQueue has room for the turns of a thousand workers.
	pacerQueue = 1000 * maxReserved
)

// forPacing returns the policy as a Pacer uses it, and for how many callers of one key it asks at a time.
func forPacing(policy Policy) (paced Policy, ahead int, err error) {
	switch {
	case policy.Err() != nil:
		return policy, 0, policy.Err()
	case policy.IsAdaptive():
		return policy, 0, errors.New("an adaptive policy protects this process's own server, and cannot pace calls to another; " +
			"use a rate such as core.LeakyBucket, or core.Concurrency")
	case slices.ContainsFunc(policy.def.specs, func(s spec) bool { return s.ban.set }):
		return policy, 0, fmt.Errorf("policy %q has a ban, but a paced call waits and is never refused, so no ban could start; leave Ban out", policy)
	}

	def := policy.def.clone()
	bucket := bucketToQueue(def.specs)
	if bucket == nil {
		return policy, maxWoken, nil
	}
	turnsIn := func(d time.Duration) float64 { return float64(bucket.n) * float64(d) / float64(bucket.per) }
	bucket.queue, bucket.maxWait = int64(min(turnsIn(maxPeriod), pacerQueue)), optional{maxPeriod, true}
	paced = def.compile()
	return paced, int(min(1+turnsIn(reserveAhead), maxReserved)), paced.Err()
}

// bucketToQueue returns the spec that has a queue, or else the token bucket that is full again soonest, or nil.
func bucketToQueue(specs []spec) (bucket *spec) {
	refillTime := func(s *spec) float64 { return float64(s.burst) * float64(s.per) / float64(s.n) }
	for i := range specs {
		switch s := &specs[i]; {
		case s.queued():
			return s
		case s.algorithm == tokenBucket && (bucket == nil || refillTime(s) < refillTime(bucket)):
			bucket = s
		}
	}
	return bucket
}
