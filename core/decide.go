package core

import (
	"context"
	"errors"

	"github.com/ratelimit/ratelimit/core/backend"
)

// usualChecks is how many checks a decision can have without allocating.
const usualChecks = 4

// Admit decides one request, which makes at most one claim on each rule. It waits only where a policy
// has a queue or a MaxWait. A refusal is not an error.
func (g *Group) Admit(ctx context.Context, claims ...Claim) (v Verdict, err error) {
	err = g.AdmitInto(ctx, &v, claims)
	return
}

// AdmitInto is Admit for a caller who wants to avoid copying the Verdict. v must be zero.
func (g *Group) AdmitInto(ctx context.Context, v *Verdict, claims []Claim) error {
	if g.admitSingle(claims, v) {
		return nil
	}
	return g.decide(ctx, claims, waitForPolicy, v)
}

// decide is the general path of every request that may be charged.
func (g *Group) decide(ctx context.Context, claims []Claim, mode waitMode, v *Verdict) error {
	v.Rule = -1
	if err := g.validateRules(claims); err != nil {
		return err
	}
	for i := range claims {
		if claims[i].Policy.IsAdaptive() {
			return g.decideAdaptiveFirst(ctx, claims, mode, v)
		}
	}
	return g.decideCounts(ctx, claims, nil, mode, v)
}

// decideCounts decides the claims that have a count in the store.
func (g *Group) decideCounts(ctx context.Context, claims []Claim, held *adaptivePermit, mode waitMode, v *Verdict) error {
	var checks []backend.Check
	if len(claims) == 1 && claims[0].Policy.Len() <= 1 { // clearing a larger buffer takes time
		checks = make([]backend.Check, 0, 1)
	} else {
		checks = make([]backend.Check, 0, usualChecks)
	}
	checks, err := g.checksOf(ctx, checks, claims, mode, v)
	if err != nil {
		return err
	}

	var took timing
	err = g.await(ctx, checks, &took)
	answered := checks
	if err != nil {
		answered = nil
	}
	failed := err != nil && findCheck(checks, (*backend.Check).Enforcing) != nil // a dry run stops no request, even when it fails
	if !failed {
		if v.describeAll(claims, answered); v.Allowed {
			v.Ticket = g.newTicket(claims, answered, held)
		}
	}
	if g.observers != nil {
		closeOnPanic(ctx, v.Ticket, func() { g.report(ctx, claims, checks, held, took, err) })
	}
	if failed {
		return err
	}
	return nil
}

// closeOnPanic calls a function of the user's. If that panics, nobody else will close the ticket.
func closeOnPanic(ctx context.Context, t *Ticket, call func()) {
	returned := false
	defer func() {
		if !returned {
			t.MarkRefused()
			_ = t.Close(ctx) // the panic is what the caller gets
		}
	}()
	call()
	returned = true
}

// checksOf appends the checks of the claims. If an enforcing claim is not valid, it sets v.Rule and returns why.
func (g *Group) checksOf(ctx context.Context, checks []backend.Check, claims []Claim, mode waitMode, v *Verdict) ([]backend.Check, error) {
	queues := 0
	for i := range claims {
		claim := &claims[i]
		err := claim.validate(mode)
		if err == nil && !claim.DryRun && !claim.NoWait {
			if queues += claim.Policy.def.queues; queues > 1 {
				err = errTwoQueues
			}
		}
		if err == nil && len(checks)+len(claim.Policy.def.specs) > MaxPolicies {
			err = errTooManyPolicies
		}
		if err == nil {
			checks = g.appendChecks(checks, claims, i, mode)
			continue
		}
		if g.reportInvalid(ctx, claim, err); !claim.DryRun {
			v.Rule = claim.Rule
			return nil, err
		}
	}
	return checks, nil
}

// Peek tells what the claim's key has left, and whether Admit would admit one unit. It charges nothing.
func (g *Group) Peek(ctx context.Context, claim Claim) (Decision, error) {
	return g.peek(ctx, claim, waitForPolicy)
}

func (g *Group) peek(ctx context.Context, claim Claim, mode waitMode) (Decision, error) {
	checks, err := g.oneUnit(make([]backend.Check, 0, usualChecks), claim, mode)
	if err == nil {
		err = g.apply(ctx, backend.Peek, checks)
	}
	if err != nil {
		return Decision{}, err
	}
	if claim.Policy.IsAdaptive() {
		return g.peekAdaptive(claim.Rule), nil
	}
	var d RuleDecision
	d.describeClaim(&claim, checks)
	return d.Decision, nil
}

// Reset forgets the use of the claim's key and lifts its ban. Permits that it holds stay held.
func (g *Group) Reset(ctx context.Context, claim Claim) error {
	checks, err := g.oneUnit(nil, claim, neverWait)
	if errors.Is(err, ErrNoAccess) {
		return nil
	} else if err != nil {
		return err
	}
	for _, c := range checks {
		c.Limit = outcomeLimit(*c.Limit)
		checks = append(checks, c)
	}
	return g.giveBack(ctx, backend.Reset, checks)
}

// oneUnit appends checks that ask about one unit of the claim's key, and can start no ban.
func (g *Group) oneUnit(checks []backend.Check, claim Claim, mode waitMode) ([]backend.Check, error) {
	claims := []Claim{{Rule: claim.Rule, Policy: claim.Policy, Key: claim.Key}}
	if err := g.validateRules(claims); err != nil {
		return nil, err
	}
	if err := claims[0].validate(mode); err != nil {
		return nil, err
	}
	checks = g.appendChecks(checks, claims, 0, mode)
	for i := range checks {
		checks[i].WaitBudget, checks[i].MayBan = checks[i].Limit.MaxWait, false
	}
	return checks, nil
}
