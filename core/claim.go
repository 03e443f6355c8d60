package core

import (
	"fmt"

	"github.com/ratelimit/ratelimit/core/backend"
)

// MaxPolicies is the most rules in a Group, and the most policies in one decision. Each part of an All
// counts as one.
const MaxPolicies = backend.MaxChecks

var errTooManyPolicies = fmt.Errorf("ratelimit: a decision has more than %d policies", MaxPolicies)

// A Claim is what one request asks of one rule.
type Claim struct {
	// Rule is the rule's index among the names given to NewGroup.
	Rule   int
	Policy Policy
	Key    string
	// Cost is the number of units. If it is left out, it is 1.
	Cost int
	// Free makes the cost 0. The claim then passes unless the key is banned, in debt or has no access.
	Free bool
	// Route is a hash of the kind of work, or 0. Adaptive learns the usual latency of each kind.
	Route uint64

	// DryRun counts and reports the claim, but never lets it refuse or delay the request.
	DryRun bool
	// Adjustable asks for a Ticket, through which the cost can be corrected.
	Adjustable bool
	// Provisional is Adjustable for a charge that may turn out not to count. A refusal then starts no
	// ban. A ban starts when the charges that were kept at Close have used up the quota.
	Provisional bool
	// NoWait refuses the claim where its policy would make it wait.
	NoWait bool
	// WantsRefill asks for RefillAfter in the rule's decision.
	WantsRefill bool
}

func (c *Claim) cost() int {
	switch {
	case c.Free:
		return 0
	case c.Cost == 0:
		return 1
	}
	return c.Cost
}

// staysOpen tells whether a check of the claim must be settled when the request ends.
func (c *Claim) staysOpen(check *backend.Check) bool {
	return c.Adjustable || c.Provisional || holdsPermits(check)
}

// A waitMode says how long a caller waits under a policy that has no MaxWait.
type waitMode uint8

const (
	neverWait waitMode = iota // not even in a queue
	waitForPolicy
	waitForContext
)

func (c *Claim) waitMode(callers waitMode) waitMode {
	if c.NoWait {
		return neverWait
	}
	return callers
}

// validate returns the reason why the claim cannot be sent to a store.
func (c *Claim) validate(mode waitMode) error {
	def, cost := c.Policy.def, int64(c.cost())
	switch {
	case def == nil || def.err != nil:
		return c.Policy.Err()
	case def.noAccess:
		return ErrNoAccess
	case cost < 0:
		return ErrNegativeCost
	}
	for i := range def.specs {
		if s := &def.specs[i]; cost > s.maxCost || (c.waitMode(mode) == neverWait && cost > s.limit.Size) {
			return ErrCostTooHigh
		}
	}
	return nil
}

// validateRules returns an error unless each claim is on a different rule of the group.
func (g *Group) validateRules(claims []Claim) error {
	highest := -1
	for i := range claims {
		rule := claims[i].Rule
		if rule < 0 || rule >= len(g.scopes) {
			return fmt.Errorf("ratelimit: a claim is on rule %d, but the group has %d", rule, len(g.scopes))
		}
		for j := 0; rule <= highest && j < i; j++ {
			if claims[j].Rule == rule {
				return fmt.Errorf("ratelimit: two claims are on rule %q; add up their costs, or give each a rule of its own", g.scopes[rule].Rule())
			}
		}
		highest = max(highest, rule)
	}
	return nil
}

// appendChecks adds a check for each limit of claims[index], which is valid.
func (g *Group) appendChecks(checks []backend.Check, claims []Claim, index int, mode waitMode) []backend.Check {
	claim := &claims[index]
	def, mode := claim.Policy.def, claim.waitMode(mode)
	for i := range def.specs {
		s := &def.specs[i]
		checks = append(checks, backend.Check{})
		c := &checks[len(checks)-1]
		c.Scope, c.Limit, c.Key, c.Cost, c.Claim = g.scopes[claim.Rule], &s.limit, claim.Key, int64(claim.cost()), int16(index)
		c.MayQueue, c.MayBan, c.WantsRefill = mode != neverWait && def.queues > 0 && s.queued(), !claim.Provisional, claim.WantsRefill
		if claim.DryRun {
			c.DryRunGroup = c.Claim + 1
		}
		switch {
		case c.MayQueue:
			c.WaitBudget = c.Limit.MaxWait
		case mode == neverWait:
		case s.maxWait.set:
			c.WaitBudget = micros(s.maxWait.Duration)
		case mode == waitForContext && def.queues == 0:
			c.WaitBudget = forever
		}
	}
	return checks
}

// cutClaim splits off the checks of one claim. The checks are in the order of their claims, and have no earlier claim's.
func cutClaim(checks []backend.Check, index int) (own, rest []backend.Check) {
	n := 0
	for n < len(checks) && int(checks[n].Claim) == index {
		n++
	}
	return checks[:n], checks[n:]
}
