package core

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A waitMode says how long a caller waits under a policy that has no MaxWait.
type waitMode uint8

const (
	neverWait waitMode = iota // not even in a queue
	waitForPolicy
	waitForContext
)

// usualChecks is how many checks a decision can have without allocating.
const usualChecks = 4

// vet returns why a claim cannot be put to the store.
func (g *Group) vet(c *Claim, mode waitMode) error {
	p := c.Policy.def
	switch {
	case c.Rule < 0 || c.Rule >= len(g.scopes):
		return fmt.Errorf("ratelimit: a claim is on rule %d, but the group has %d", c.Rule, len(g.scopes))
	case p == nil || p.err != nil:
		return c.Policy.Err()
	case p.noAccess:
		return ErrNoAccess
	case c.Cost < 0:
		return ErrNegativeCost
	}
	for i := range p.specs {
		if part := &p.specs[i]; int64(c.Cost) > part.maxCost || (mode == neverWait && int64(c.Cost) > part.limit.Size) {
			return ErrCostTooHigh
		}
	}
	return nil
}

// trial numbers the checks that stand or fall together.
func (c *Claim) trial() int16 {
	if c.DryRun {
		return int16(c.Rule) + 1
	}
	return 0
}

func (g *Group) appendChecks(checks []backend.Check, claim *Claim, mode waitMode) []backend.Check {
	parts := claim.Policy.def.specs
	for i := range parts {
		checks = append(checks, backend.Check{})
		c := &checks[len(checks)-1]
		c.Scope, c.Limit, c.Key, c.Cost = g.scopes[claim.Rule], &parts[i].limit, claim.Key, int64(claim.Cost)
		c.DryRunGroup, c.MayQueue, c.MayBan = claim.trial(), mode != neverWait && parts[i].queued(), !claim.Provisional
		switch {
		case c.MayQueue:
			c.WaitBudget = c.Limit.MaxWait
		case mode == neverWait:
		case parts[i].maxWait.set:
			c.WaitBudget = micros(parts[i].maxWait.Duration)
		case mode == waitForContext && claim.Policy.def.queues == 0:
			c.WaitBudget = forever
		}
	}
	return checks
}

// A tally is what a decision took.
type tally struct {
	waited, inStore time.Duration
}

// decide is the way in for every request that may be charged.
func (g *Group) decide(ctx context.Context, claims []Claim, mode waitMode, v *Verdict) error {
	checks := make([]backend.Check, 0, usualChecks)
	queues, ticketed := 0, false
	for i := range claims {
		claim := &claims[i]
		err := g.vet(claim, mode)
		if err == nil && !claim.DryRun {
			if queues += claim.Policy.def.queues; queues > 1 {
				err = errTwoQueues
			}
		}
		if err != nil {
			if g.reportUnfit(claim, err); claim.DryRun {
				continue
			}
			v.Rule = claim.Rule
			return err
		}
		checks = g.appendChecks(checks, claim, mode)
		ticketed = ticketed || claim.Adjustable || claim.Provisional || claim.Policy.def.hasPermits
	}

	var took tally
	err := g.await(ctx, checks, &took)
	if g.observers != nil {
		g.report(claims, checks, took, err)
	}
	if err != nil {
		if v.Rule = -1; slices.ContainsFunc(checks, func(c backend.Check) bool { return c.DryRunGroup == 0 }) {
			return err
		}
		checks = nil // a dry run stops no request, even by failing
	}

	if v.Rule = v.summarize(checks); v.Rule >= 0 {
		v.Rule, v.spec = g.origin(claims, &checks[v.Rule])
	}
	if v.Allowed && ticketed {
		v.Ticket = g.newTicket(claims, checks)
	}
	return nil
}

// origin returns the rule and the spec that a check was made from.
func (g *Group) origin(claims []Claim, c *backend.Check) (int, *spec) {
	for i := range claims {
		if !g.made(&claims[i], c) {
			continue
		}
		for j, parts := 0, claims[i].Policy.def.specs; j < len(parts); j++ {
			if &parts[j].limit == c.Limit {
				return claims[i].Rule, &parts[j]
			}
		}
	}
	return -1, nil
}

// made tells whether a check comes from the claim.
func (g *Group) made(claim *Claim, c *backend.Check) bool {
	return uint(claim.Rule) < uint(len(g.scopes)) && g.scopes[claim.Rule] == c.Scope
}
