package guard

import (
	"context"
	"fmt"
	"iter"
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// An admission is one guard's view of one request. The user's functions get that view while the guard
// decides. Afterwards the handler gets it, if it may ask about the decision.
type admission struct {
	request.View
	set    *RuleSet
	ticket *core.Ticket
	// verdict is kept only under WithDecision.
	verdict *core.Verdict
	clients []identity
	first   [1]identity // saves an allocation for the usual request
}

// An identity is the client that a request was decided as, under one rule.
type identity struct {
	rule   int
	policy core.Policy
	key    string
}

func newAdmission(set *RuleSet, r *http.Request, f request.Framework) *admission {
	a := &admission{set: set}
	a.Owner, a.clients = a, a.first[:0]
	a.Open(r, f)
	return a
}

func (a *admission) record(claims []core.Claim, v *core.Verdict, everyRule bool) {
	if a.ticket = v.Ticket; a.set.guard.config.KeepsDecision {
		a.verdict = new(*v)
	}
	for i := range claims {
		if c := &claims[i]; everyRule || a.set.rules[c.Rule].hasUserIdentity() {
			a.clients = append(a.clients, identity{c.Rule, c.Policy, c.Key})
		}
	}
}

// admissions yields the admissions of a request, from the guard that is nearest to the handler outwards.
func admissions(ctx context.Context) iter.Seq[*admission] {
	return func(yield func(*admission) bool) {
		for view := request.ViewOf(ctx); view != nil; view = view.Outer() {
			if a, ok := view.Owner.(*admission); ok && !yield(a) {
				return
			}
		}
	}
}

// DecisionFrom is nethttp.DecisionFrom.
func DecisionFrom(ctx context.Context) (d core.Decision, ok bool) {
	for a := range admissions(ctx) {
		if v := a.verdict; v != nil && v.Rule >= 0 && (!ok || v.Remaining < d.Remaining) {
			d, ok = v.Decision, true
		}
	}
	return d, ok
}

// DecisionsFrom is nethttp.DecisionsFrom.
func DecisionsFrom(ctx context.Context) map[string]core.Decision {
	decisions := make(map[string]core.Decision)
	for a := range admissions(ctx) {
		if a.verdict != nil {
			a.set.addDecisions(decisions, a.verdict)
		}
	}
	return decisions
}

// SetCost is nethttp.SetCost.
func SetCost(ctx context.Context, rule string, cost int) error {
	for a := range admissions(ctx) {
		if i := a.set.index(rule); i >= 0 && a.set.rules[i].Cost != nil {
			return a.ticket.SetCost(i, cost)
		}
	}
	return fmt.Errorf("ratelimit: no guard of this request has a rule %q with a Cost function", rule)
}
