package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
	"github.com/ratelimit/ratelimit/core/internal/pacing"
)

// A Pacer spaces out calls to someone else's service. It differs from a [Limiter] in two ways: it refuses
// no caller for the length of the wait, and a key can be paused. For HTTP, use nethttp/outbound.
type Pacer struct {
	group  *Group
	policy Policy
	lines  *pacing.Lines[grant]
}

// A grant is the store's permission for one call, or the reason why it gave none.
type grant struct {
	checks []backend.Check
	took   timing
	err    error
	// reserved tells that the checks were charged before their turn came.
	reserved bool
}

// NewPacer returns a Pacer, or an error that names everything that is wrong in the policy and the options.
// The policy's Queue and MaxWait have no effect. It cannot be Adaptive, or have a Ban.
func NewPacer(policy Policy, options ...Option) (*Pacer, error) {
	group, groupErr := NewGroup([]string{DefaultRule}, options...)
	policy, ahead, err := forPacing(policy)
	if err = errors.Join(err, groupErr); err != nil {
		return nil, err
	}
	p := &Pacer{group: group, policy: policy}
	p.lines = pacing.NewLines(ahead, p.awaitGrant, p.returnGrant)
	return p, nil
}

// Acquire waits until the key is not paused and one call can pass, or until ctx ends. Callers of one Pacer
// pass in the order that they came.
//
// Close the Ticket when the call is done. It is nil unless the policy includes Concurrency.
func (p *Pacer) Acquire(ctx context.Context, key string) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	g, claims := p.group, []Claim{{Policy: p.policy, Key: key}}
	if p.policy.def.noAccess {
		g.reportInvalid(ctx, &claims[0], ErrNoAccess)
		return nil, ErrNoAccess
	}

	var (
		checks []backend.Check
		took   timing
		err    error
	)
	mustWait := p.lines.Has(key)
	if !mustWait {
		checks = append(g.appendChecks(make([]backend.Check, 0, usualChecks), claims, 0, neverWait), p.pauseCheck(key))
		err = g.timedApply(ctx, backend.Take, checks, &took)
		mustWait = err == nil && findCheck(checks, refuses) != nil
	}
	if mustWait {
		start := time.Now()
		granted, ctxErr := p.lines.Wait(ctx, key)
		checks, took, err = granted.checks, granted.took, granted.err
		if took.waited = time.Since(start); ctxErr != nil {
			err = ctxErr
		}
		if granted.reserved && err == nil {
			p.moveCharges(checks)
		}
	}

	var ticket *Ticket
	if err == nil && p.policy.def.hasPermits {
		ticket = g.newTicket(claims, checks, nil)
	}
	if g.observers != nil {
		closeOnPanic(ctx, ticket, func() { g.report(ctx, claims, checks, nil, took, err) })
	}
	return ticket, err
}

// awaitGrant waits until one call is charged, its turn has come, and the key is not paused.
func (p *Pacer) awaitGrant(ctx context.Context, key string) (granted grant, ok bool) {
	for ctx.Err() == nil {
		checks := append(p.group.appendChecks(nil, []Claim{{Policy: p.policy, Key: key}}, 0, waitForContext), p.pauseCheck(key))
		for i := range checks {
			if !checks[i].MayQueue {
				checks[i].WaitBudget = forever
			}
		}
		granted = grant{checks: checks}
		ok, granted.err = p.takeUnlessPaused(ctx, &granted)
		if ok || errors.Is(granted.err, ErrUnavailable) {
			return granted, true
		}
	}
	return grant{}, false
}

// takeUnlessPaused makes one attempt for awaitGrant. The last of the checks is that of the pause.
func (p *Pacer) takeUnlessPaused(ctx context.Context, granted *grant) (taken bool, err error) {
	g, checks, took := p.group, granted.checks, &granted.took
	turn, err := g.takeInOrder(ctx, checks, took)
	if err != nil {
		return false, err
	}
	if refused := findCheck(checks, refuses); refused != nil { // even the longest queue is full
		select {
		case <-time.After(duration(refused.Delay)):
		case <-ctx.Done():
		}
		return false, nil
	}
	if turn == nil {
		return true, nil
	}
	granted.reserved = true
	if err := g.awaitTurn(ctx, turn, checks, took); err != nil {
		return false, err
	}

	// A pause may have begun since the turn was reserved.
	pause := checks[len(checks)-1:]
	if err = g.apply(ctx, backend.Peek, pause); err != nil || !pause[0].Allowed {
		p.returnGrant(grant{checks: checks})
		return false, err
	}
	return true, nil
}

// moveCharges makes a call that has waited for its turn count from now under the policy's other rates.
// Otherwise it could count in one window and be made in the next. The caller does not wait for the store.
func (p *Pacer) moveCharges(checks []backend.Check) {
	var charges, refunds []backend.Check
	for i := range checks {
		if c := &checks[i]; c.Cost > 0 && !takesTurn(c) && !holdsPermits(c) {
			charges = append(charges, backend.Check{Scope: c.Scope, Limit: c.Limit, Key: c.Key, Cost: c.Cost})
			refunds = append(refunds, algo.Refund(*c))
		}
	}
	if len(charges) == 0 {
		return
	}
	go func() { // the charge is first, so that the call always counts
		if ctx := context.Background(); p.group.apply(ctx, backend.Settle, charges) == nil {
			_ = p.group.giveBack(ctx, backend.Settle, refunds) // the store reports its own failures
		}
	}()
}

// returnGrant refunds a call that will not be made.
func (p *Pacer) returnGrant(unused grant) {
	if unused.err != nil {
		return
	}
	refunds := slices.Clone(unused.checks[:len(unused.checks)-1])
	for i := range refunds {
		refunds[i] = algo.Refund(refunds[i])
	}
	_ = p.group.giveBack(context.Background(), backend.Settle, refunds) // the store reports its own failures
}
