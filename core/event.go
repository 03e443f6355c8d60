package core

import (
	"context"
	"errors"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// An Outcome is what a rule decided about a request.
type Outcome string

// The outcomes.
const (
	Admitted Outcome = "admitted"
	// Refused is over the limit, or a cost that could never pass.
	Refused Outcome = "refused"
	Banned  Outcome = "banned"
	// Denied is the NoAccess policy.
	Denied Outcome = "denied"
	// Shed is a request that an Adaptive policy refused because of overload.
	Shed Outcome = "shed"
	// Cancelled is a waiter whose context ended.
	Cancelled Outcome = "cancelled"
	// Failed is a store that could not decide, or a policy or cost that is not valid.
	Failed Outcome = "failed"
)

// An Event is one rule's part in one decision. When a request is refused, only the rules that refuse
// it have one. It holds no key, so all of it is safe to log.
type Event struct {
	// Name is the name given to WithStore, or empty.
	Name    string
	Rule    string
	Outcome Outcome
	// DryRun tells that the outcome is only what the rule would have done.
	DryRun bool
	// Degraded tells that a shared store could not be reached, and that this process decided alone.
	Degraded bool
	// Waited is how long the request was held, or in a dry run how long it would have been.
	Waited time.Duration
	// Err is the cause of an outcome that came with an error.
	Err error

	// Store is the store that keeps the rule's counts. Stores can be told apart with ==.
	Store Store
	// StoreLatency is how long the store took. It is set in a decision's first event only, and never
	// for a Memory, which takes less time than timing it would.
	StoreLatency time.Duration
	// Monitor gives the present condition of the limiter that decided.
	Monitor *Monitor

	ctx context.Context // not a public field, since printing a context can show its values
}

// Context returns the context of the request, for a trace or a request's own logger. It is never nil.
func (e Event) Context() context.Context {
	if e.ctx == nil {
		return context.Background()
	}
	return e.ctx
}

func (g *Group) emit(ctx context.Context, claim *Claim, e *Event) {
	e.Name, e.Rule, e.DryRun, e.Store, e.Monitor, e.ctx = g.name, g.scopes[claim.Rule].Rule(), claim.DryRun, g.store, g.monitor, ctx
	for _, observe := range g.observers {
		observe(*e)
	}
}

// reportInvalid reports a claim that never reached the store.
func (g *Group) reportInvalid(ctx context.Context, claim *Claim, err error) {
	e := Event{Outcome: Failed, Err: err}
	if errors.Is(err, ErrNoAccess) {
		e.Outcome = Denied
	} else if errors.Is(err, ErrCostTooHigh) {
		e.Outcome = Refused
	}
	g.emit(ctx, claim, &e)
}

// report reports the valid claims of a decision.
func (g *Group) report(ctx context.Context, claims []Claim, checks []backend.Check, held *adaptivePermit, took timing, err error) {
	refused := findCheck(checks, refuses) != nil
	for i := range claims {
		claim := &claims[i]
		var own []backend.Check
		if own, checks = cutClaim(checks, i); len(own) == 0 && claim.validate(waitForPolicy) != nil {
			continue
		}
		e := eventOf(own)
		if !claim.DryRun {
			e.Waited = took.waited
		} else if held.wouldShedClaim(i) {
			e.Outcome = Shed
		}
		switch e.Err = err; {
		case err == nil && refused && e.Outcome == Admitted:
			continue
		case err == nil:
		case errors.Is(err, ErrUnavailable):
			e.Outcome = Failed
		default:
			e.Outcome = Cancelled
		}
		e.StoreLatency, took.inStore = took.inStore, 0
		g.emit(ctx, claim, &e)
	}
}

// eventOf returns the event of one claim's checks.
func eventOf(checks []backend.Check) Event {
	e := Event{Outcome: Admitted}
	for i := range checks {
		c := &checks[i]
		switch e.Degraded = e.Degraded || c.Degraded; {
		case c.Banned:
			e.Outcome = Banned
		case c.Allowed, dryRunWouldWait(c):
			e.Waited = max(e.Waited, duration(c.Delay))
		case e.Outcome == Admitted:
			e.Outcome = Refused
		}
	}
	return e
}

// dryRunWouldWait tells whether a dry run's refusal would only have been a wait.
func dryRunWouldWait(c *backend.Check) bool {
	return !c.Enforcing() && !c.MayQueue && !holdsPermits(c) && c.Delay <= c.WaitBudget
}
