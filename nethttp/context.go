package nethttp

import (
	"context"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// DecisionFrom returns the Decision that admitted a request, from its context. Of several guards with
// [WithDecision], it is the one with least remaining. It returns false if none of them limited the request.
func DecisionFrom(ctx context.Context) (d core.Decision, ok bool) { return guard.DecisionFrom(ctx) }

// DecisionsFrom returns the decision of each rule that counted a request, by name, with no call to the
// store. It needs [WithDecision].
func DecisionsFrom(ctx context.Context) map[string]core.Decision { return guard.DecisionsFrom(ctx) }

// SetCost states the true cost of a request, from its context, under a rule that has a Cost function.
// When the handler returns, the difference is refunded or charged; a charge may put the key in debt.
// If the rule did not apply to the request, nothing happens.
func SetCost(ctx context.Context, rule string, cost int) error { return guard.SetCost(ctx, rule, cost) }
