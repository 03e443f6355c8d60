package redisstore

import (
	"errors"
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/dispatch"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/local"
)

// fallBack does what can be done for a call that has no results from Redis.
func (s *Store) fallBack(op backend.Op, checks []backend.Check, names []string, failed attempt) error {
	switch op {
	case backend.Reset:
		return failed.err
	case backend.Settle:
		return s.settleLater(checks, names, failed)
	}

	var payments []local.Payment
	var err error
	inFlight := op == backend.Take && failed.mayRun()
	switch {
	case s.outage == limitLocally && !errors.Is(failed.err, dispatch.ErrBacklog): // a backlog is no outage
		payments = s.fallback.Decide(op, checks, names, inFlight)
		s.payIfUp(failed.node, payRetryPause)
	case s.outage != admitAll && slices.ContainsFunc(checks, enforcing):
		err = failed.err
	default:
		s.admitUncounted(checks)
	}
	if inFlight {
		failed.whenOver(func(outcome local.Outcome) { s.useLateReply(failed, outcome, payments) })
	}
	return err
}

func (s *Store) admitUncounted(checks []backend.Check) {
	now := s.localClock.Time().UnixMicro()
	for i := range checks {
		c := &checks[i]
		capacity := algo.Capacity(c.Limit, c.MayQueue)
		c.Result = backend.Result{Allowed: true, Degraded: true, Capacity: capacity, Remaining: capacity, At: now}
	}
}

// useLateReply makes Redis agree with what the caller of a Take was told in its place. payments is nil if
// that caller was not counted in this process.
func (s *Store) useLateReply(take attempt, outcome local.Outcome, payments []local.Payment) {
	items := take.call.Items
	answers := make([]backend.Check, len(items))
	for i := range items {
		answers[i] = items[i].Check
	}
	for i := range items {
		item, own := &items[i], outcome
		if own == local.Applied && (item.Cost == 0 || !algo.Charged(answers, &item.Check)) {
			own = local.NotApplied
		}
		switch {
		case item.Limit.Algorithm == backend.Concurrency:
			// Ending a lease is safe even if it was never granted.
			if own == local.Applied || (own == local.Unknown && take.node.queue.Outage() == nil) {
				take.node.post(algo.Refund(item.Check), item.Name)
			}
		case payments != nil:
			s.fallback.Resolve(payments[i], own, item.Receipt)
		case own == local.Applied:
			s.fallback.OweRefund(item)
		}
	}
	s.payIfUp(take.node, 0)
}

// settleLater keeps a settlement for when Redis is back. It returns an error if any of it may be lost.
func (s *Store) settleLater(checks []backend.Check, names []string, failed attempt) error {
	payments := s.fallback.Settle(checks, names, failed.mayRun())
	if failed.mayRun() {
		failed.whenOver(func(outcome local.Outcome) {
			for i, p := range payments {
				s.fallback.Resolve(p, outcome, failed.call.Items[i].ChargeReceipt())
			}
			s.payIfUp(failed.node, 0)
		})
		return failed.err
	}
	s.payIfUp(failed.node, payRetryPause)
	if slices.ContainsFunc(checks, func(c backend.Check) bool { return c.Limit.Algorithm == backend.Concurrency }) {
		return failed.err // the permit stays held until its lease expires
	}
	return nil
}

// settleDegraded settles charges that were made in this process.
func (s *Store) settleDegraded(checks []backend.Check, names []string) {
	if s.outage != limitLocally {
		return // they were not counted
	}
	s.fallback.Settle(checks, names, false)
	for _, name := range names {
		s.payIfUp(s.nodeOf(name), 0)
	}
}
