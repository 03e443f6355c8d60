package nethttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// A Quota is one client's use of one rule, for a usage page or an unlock button. Any mistake made in
// finding it is the error of Peek and Reset.
type Quota struct {
	guard *Guard
	claim core.Claim
	err   error
}

// QuotaOf returns the quota of the client who sent r. On gin and echo, pass the adapter's Request(c) if
// the rule reads the framework's values.
func (g *Guard) QuotaOf(r *http.Request, rule string) Quota {
	q := g.quota(rule)
	if q.err == nil {
		q.err = g.rules[q.claim.Rule].identify(r, request.FrameworkOf(r), &q.claim)
	}
	return q
}

// Quota returns the quota of a client named by hand, with one value for each part of the rule's key, in
// order. So Join(User(k), IP()) takes a user and an address, and Global none. In a FirstOf, give "" for
// the parts that the client lacks.
func (g *Guard) Quota(rule string, values ...string) Quota {
	q := g.quota(rule)
	if q.err != nil {
		return q
	}
	r := g.rules[q.claim.Rule]
	if len(values) != r.key.Parts {
		q.err = fmt.Errorf("ratelimit: the key of rule %q takes %d values, not %d", rule, r.key.Parts, len(values))
		return q
	}
	key, err := r.key.FromValues(values)
	if key == "" && err == nil {
		err = fmt.Errorf("ratelimit: those values make an empty key for rule %q", rule)
	}
	q.claim.Policy, q.claim.Key, q.err = r.Policy, realKey(key), err
	return q
}

func (g *Guard) quota(rule string) Quota {
	q := Quota{guard: g, claim: core.Claim{Rule: g.ruleIndex(rule)}}
	if q.claim.Rule < 0 {
		q.err = fmt.Errorf("ratelimit: the guard has no rule %q", rule)
	}
	return q
}

// Under says which policy the client is on. A client named by hand needs it if the rule has PolicyFor.
func (q Quota) Under(policy core.Policy) Quota {
	q.claim.Policy = policy
	return q
}

// Peek tells what the client has left, and whether one unit would pass. It charges nothing.
func (q Quota) Peek(ctx context.Context) (core.Decision, error) {
	if err := q.check(); err != nil {
		return core.Decision{}, err
	}
	return q.guard.group.Peek(ctx, q.claim)
}

// Reset forgets the client's use and lifts its ban.
func (q Quota) Reset(ctx context.Context) error {
	if err := q.check(); err != nil {
		return err
	}
	return q.guard.group.Reset(ctx, q.claim)
}

func (q Quota) check() error {
	if q.err == nil && q.claim.Policy.IsZero() {
		return errors.New("ratelimit: the quota has no policy; for a rule with PolicyFor, name the client's with Under")
	}
	return q.err
}
