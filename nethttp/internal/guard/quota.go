package guard

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// A Quota is what a nethttp.Quota holds.
type Quota struct {
	set   *RuleSet
	claim core.Claim
	// mayDiffer tells that the key was typed by hand, and may not be the text that requests are counted under.
	mayDiffer bool
	// lastSeen tells that the policy is the one that the client had when it was last refused.
	lastSeen bool
	reason   string
	err      error
}

func (s *RuleSet) quota(rule string) Quota {
	q := Quota{set: s, claim: core.Claim{Rule: s.index(rule)}}
	if q.claim.Rule < 0 {
		q.err = fmt.Errorf("ratelimit: the guard has no rule %q", rule)
	}
	return q
}

// QuotaOf is nethttp.Guard.QuotaOf.
func (g *Guard) QuotaOf(r *http.Request, rule string) Quota {
	for a := range admissions(r.Context()) {
		for _, client := range a.clients {
			if a.set.guard == g && a.set.name(client.rule) == rule {
				return Quota{set: a.set, claim: core.Claim{Rule: client.rule, Policy: client.policy, Key: client.key}}
			}
		}
	}
	q := g.Rules().quota(rule)
	if q.err != nil {
		return q
	}
	view := request.ViewOf(r.Context())
	q.err = q.set.rules[q.claim.Rule].identify(r, view.Framework(), &q.claim)
	if view != nil && r == &view.Request { // the key may have read the form, and the handler has the original
		view.CopyBack()
	}
	return q
}

// Quota is nethttp.Guard.Quota.
func (g *Guard) Quota(rule string, values ...string) Quota {
	q := g.Rules().quota(rule)
	if q.err != nil {
		return q
	}
	r := q.set.rules[q.claim.Rule]
	if len(values) != r.key.Parts {
		q.err = fmt.Errorf("ratelimit: the key of rule %q takes %d values, not %d", rule, r.key.Parts, len(values))
		return q
	}
	key, err := r.key.FromValues(values)
	if key == "" && err == nil {
		err = fmt.Errorf("ratelimit: those values make an empty key for rule %q", rule)
	}
	q.claim.Policy, q.mayDiffer, q.err = r.Policy, r.key.MayDiffer != nil && r.key.MayDiffer(values), err
	r.setKey(&q.claim, key)
	return q
}

// Under is nethttp.Quota.Under.
func (q Quota) Under(policy core.Policy) Quota {
	q.claim.Policy = policy
	return q
}

// Peek is nethttp.Quota.Peek.
func (q Quota) Peek(ctx context.Context) (core.Decision, error) {
	if err := q.validate(ctx); err != nil {
		return core.Decision{}, err
	}
	return q.set.peek(ctx, q.claim)
}

// Reset is nethttp.Quota.Reset.
func (q Quota) Reset(ctx context.Context) error {
	if err := q.validate(ctx); err != nil {
		return err
	}
	return q.set.group.Reset(ctx, q.claim)
}

func (q Quota) validate(ctx context.Context) error {
	switch {
	case q.err != nil:
		return q.err
	case q.claim.Policy.IsZero():
		return errors.New("ratelimit: the quota has no policy; for a rule with PolicyFor, name the client's with Under")
	}
	return q.checkKey(ctx)
}

// checkKey returns an error if a key that was typed may not be the client's, and nothing is counted under it.
func (q Quota) checkKey(ctx context.Context) error {
	if !q.mayDiffer {
		return nil
	}
	if q.set.updateOverrides(); q.set.overrides.Find(q.set.name(q.claim.Rule), q.claim.Key) != nil {
		return nil
	}
	if uses, err := q.usesUnder(ctx, q.policies()); err != nil || len(uses) > 0 {
		return err
	}
	return fmt.Errorf("ratelimit: rule %q has no count under those values, and its key function may write them in another form; "+
		"give the exact text that it returns, or use the key from keyfuncs without wrapping it", q.set.name(q.claim.Rule))
}

// policies returns the client's own policy or, if that is not known, one for each count that it may have.
func (q Quota) policies() []core.Policy {
	if counts := q.set.rules[q.claim.Rule].usedCounts; counts != nil && q.claim.Policy.IsZero() {
		return counts.policies()
	}
	return []core.Policy{q.claim.Policy}
}

// A Use is what a client has used of the counts of a policy.
type Use struct {
	Policy core.Policy
	core.Decision
}

// usesUnder returns the client's use under those of the policies where it has some, or is banned.
func (q Quota) usesUnder(ctx context.Context, policies []core.Policy) (uses []Use, err error) {
	for _, policy := range policies {
		if policy.CountsHash() == 0 {
			continue
		}
		d, err := q.set.group.Peek(ctx, q.Under(policy).claim)
		if err != nil {
			return nil, err
		}
		if d.Used > 0 || d.Banned {
			uses = append(uses, Use{policy, d})
		}
	}
	return uses, nil
}
