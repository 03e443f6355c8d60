package core

import (
	"context"
	"errors"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/waiting"
)

// DefaultRule is the name of a Limiter's only rule, and of the rule that a middleware's Limit makes.
// So on one store and under one name, they share their counts.
const DefaultRule = "default"

// A Limiter applies one policy to any number of keys.
type Limiter struct {
	group  *Group
	policy Policy
}

// New returns a Limiter, or an error that names everything that is wrong in the policy and the options.
func New(policy Policy, options ...Option) (*Limiter, error) {
	group, err := NewGroup([]string{DefaultRule}, options...)
	if err = errors.Join(policy.Err(), err); err != nil {
		return nil, err
	}
	return &Limiter{group, policy}, nil
}

// Allow is AllowN with a cost of 1.
func (l *Limiter) Allow(ctx context.Context, key string) (d Decision, err error) {
	err = l.allow(ctx, key, 1, &d)
	return
}

// AllowN charges n units to the key if they can pass now. It never waits, and a refusal is not an
// error. It decides even if ctx has ended, so that a client who hangs up is still counted.
//
// A cost of 0 charges nothing, and passes unless the key is banned or in debt.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (d Decision, err error) {
	err = l.allow(ctx, key, n, &d)
	return
}

// allow writes through a pointer so that its callers are inlined, and the Decision is not copied.
func (l *Limiter) allow(ctx context.Context, key string, n int, d *Decision) error {
	if l.needsAcquire() {
		return errNeedsAcquire
	}
	var c backend.Check
	if c.MayBan = true; l.group.takeSingle(0, l.policy.def, key, n, &c) {
		d.describe(&c)
		return nil
	}
	var v Verdict
	err := l.group.decide(ctx, []Claim{{Policy: l.policy, Key: key, Cost: n, Free: n == 0}}, neverWait, &v)
	*d = v.Decision
	return err
}

// Wait is WaitN with a cost of 1.
func (l *Limiter) Wait(ctx context.Context, key string) (Decision, error) {
	return l.WaitN(ctx, key, 1)
}

// WaitN waits until n units can pass, and charges them. Its error is nil only if they were admitted.
//
// Callers in one process pass in the order that they came. A caller gets [ErrLimited] as soon as it is
// clear that the wait is too long: the queue is full, or the wait goes past MaxWait or the deadline of
// ctx. With neither a queue nor a MaxWait, only ctx limits the wait.
func (l *Limiter) WaitN(ctx context.Context, key string, n int) (Decision, error) {
	if l.needsAcquire() {
		return Decision{}, errNeedsAcquire
	}
	v, err := l.wait(ctx, key, n)
	return v.Decision, err
}

// Acquire is Wait for a policy that includes Concurrency, and for Adaptive. Call release when the work is
// done; it is never nil, and calling it again does nothing. To be refused rather than wait, use MaxWait(0).
func (l *Limiter) Acquire(ctx context.Context, key string) (release func(), d Decision, err error) {
	v, err := l.wait(ctx, key, 1)
	ticket := v.Ticket // so that the function does not keep the whole Verdict
	// A store that cannot be told frees the permit when its lease ends, and reports that itself.
	return func() { _ = ticket.Close(ctx) }, v.Decision, err
}

func (l *Limiter) needsAcquire() bool { return l.policy.def.hasPermits || l.policy.def.adaptive }

func (l *Limiter) wait(ctx context.Context, key string, n int) (v Verdict, err error) {
	if err := ctx.Err(); err != nil {
		return v, err
	}
	claims := []Claim{{Policy: l.policy, Key: key, Cost: n, Free: n == 0}}
	// A first try that does not wait must not pass a line, or start a ban.
	if single := l.policy.def.single; single != nil && single.Ban == 0 && waiting.None() && l.group.admitSingle(claims, &v) && v.Allowed {
		return v, nil
	}
	v = Verdict{}
	err = l.group.decide(ctx, claims, waitForContext, &v)
	if err == nil && !v.Allowed {
		err = ErrLimited
	}
	return v, err
}

// Peek tells what the key has left and whether one unit would pass now. It charges and creates nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (Decision, error) {
	return l.group.peek(ctx, Claim{Policy: l.policy, Key: key}, neverWait)
}

// Reset forgets the key's use and lifts its ban. Permits that it holds stay held.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	return l.group.Reset(ctx, Claim{Policy: l.policy, Key: key})
}
