package core

import (
	"errors"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// An Outcome is what a rule made of a request.
type Outcome string

// The outcomes.
const (
	Admitted Outcome = "admitted"
	// Refused is over the limit, or a cost that could never pass.
	Refused Outcome = "refused"
	Banned  Outcome = "banned"
	// Denied is the NoAccess policy.
	Denied Outcome = "denied"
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
	// Degraded tells that a shared store was out of reach, and that this process decided alone.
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
}

func (g *Group) emit(claim *Claim, e *Event) {
	e.Name, e.Rule, e.DryRun, e.Store = g.name, g.scopes[claim.Rule].Rule(), claim.DryRun, g.store
	for _, observe := range g.observers {
		observe(*e)
	}
}

// reportUnfit reports a claim that never reached the store.
func (g *Group) reportUnfit(claim *Claim, err error) {
	if g.observers == nil || claim.Rule < 0 || claim.Rule >= len(g.scopes) {
		return
	}
	e := Event{Outcome: Failed, Err: err}
	if errors.Is(err, ErrNoAccess) {
		e.Outcome = Denied
	} else if errors.Is(err, ErrCostTooHigh) {
		e.Outcome = Refused
	}
	g.emit(claim, &e)
}

func (g *Group) report(claims []Claim, checks []backend.Check, took tally, err error) {
	admitted := true
	for i := range checks {
		admitted = admitted && (checks[i].Allowed || checks[i].DryRunGroup != 0)
	}
	for i := range claims {
		claim := &claims[i]
		if claim.DryRun && g.vet(claim, waitForPolicy) != nil {
			continue
		}
		e := g.eventOf(claim, checks)
		if !claim.DryRun {
			e.Waited = took.waited
		}
		switch e.Err = err; {
		case err == nil && !admitted && e.Outcome == Admitted:
			continue
		case err == nil:
		case errors.Is(err, ErrUnavailable):
			e.Outcome = Failed
		default:
			e.Outcome = Cancelled
		}
		e.StoreLatency, took.inStore = took.inStore, 0
		g.emit(claim, &e)
	}
}

func (g *Group) eventOf(claim *Claim, checks []backend.Check) Event {
	e := Event{Outcome: Admitted}
	for i := range checks {
		c := &checks[i]
		if !g.made(claim, c) {
			continue
		}
		switch e.Degraded = e.Degraded || c.Degraded; {
		case c.Banned:
			e.Outcome = Banned
		case c.Allowed, claim.DryRun && wouldRetry(c):
			e.Waited = max(e.Waited, duration(c.Delay))
		case e.Outcome == Admitted:
			e.Outcome = Refused
		}
	}
	return e
}

// wouldRetry tells whether a refusal would only have been a wait.
func wouldRetry(c *backend.Check) bool {
	return !c.MayQueue && c.Delay <= c.WaitBudget && c.Limit.Algorithm != backend.Concurrency
}
