package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
)

const (
	// MaxReason is the most characters in the reason for an override.
	MaxReason       = 200
	maxOverrideTime = 366 * 24 * time.Hour
)

// Because is nethttp.Quota.Because.
func (q Quota) Because(reason string) Quota {
	q.reason = reason
	return q
}

// Override is nethttp.Quota.Override.
func (q Quota) Override(ctx context.Context, policy core.Policy, d time.Duration) error {
	switch length := utf8.RuneCountInString(q.reason); {
	case q.err != nil:
		return q.err
	case policy.Err() != nil:
		return fmt.Errorf("ratelimit: %w", policy.Err())
	case d < time.Second || d > maxOverrideTime:
		return fmt.Errorf("ratelimit: an override lasts from 1s to 366 days, not %v", d)
	case length > MaxReason:
		return fmt.Errorf("ratelimit: the reason has %d characters; the most is %d", length, MaxReason)
	}
	rule := q.set.rules[q.claim.Rule]
	change := &backend.Override{
		Rule: rule.Name, Key: backend.HashKey(q.claim.Key), Policy: policy.String(), Label: rule.label(q.claim.Key, true), Reason: q.reason,
	}
	policy, err := policyOf(change) // this is what every replica will get
	if err != nil {
		return fmt.Errorf("ratelimit: an override is stored as text, and this one cannot be read back: %w", err)
	}
	if err := errors.Join(q.checkKey(ctx), q.checkOverride(ctx, policy)); err != nil {
		return err
	}
	return q.set.changeOverride(ctx, change, d)
}

// ClearOverride is nethttp.Quota.ClearOverride.
func (q Quota) ClearOverride(ctx context.Context) error {
	if q.err != nil {
		return q.err
	}
	if err := q.checkKey(ctx); err != nil {
		return err
	}
	return q.set.ClearOverride(ctx, q.set.name(q.claim.Rule), backend.HashKey(q.claim.Key))
}

// ClearOverride removes an override, even one under a rule that no longer exists.
func (s *RuleSet) ClearOverride(ctx context.Context, rule string, key backend.KeyHash) error {
	return s.changeOverride(ctx, &backend.Override{Rule: rule, Key: key}, 0)
}

func (s *RuleSet) changeOverride(ctx context.Context, change *backend.Override, d time.Duration) error {
	err := s.overrides.Change(ctx, change, d)
	if err != nil && !errors.Is(err, backend.ErrTooManyOverrides) {
		return fmt.Errorf("%w: %w", core.ErrUnavailable, err)
	}
	return err
}

// checkOverride returns why the policy cannot replace the client's own.
func (q Quota) checkOverride(ctx context.Context, policy core.Policy) error {
	if isBlockOrExemption(policy) {
		return nil
	}
	candidates, err := q.likelyPolicies(ctx, policy)
	if err != nil {
		return err
	}
	if len(candidates) == 0 {
		return fmt.Errorf("ratelimit: this replica has not seen rule %q use the count of %q, and the client has no use in it; "+
			"check the algorithm, period, zone and start day, or name the client's own policy with Under", q.set.name(q.claim.Rule), policy)
	}
	if slices.ContainsFunc(candidates, func(own core.Policy) bool { return checkReplacement(own, policy) == nil }) {
		return nil
	}
	return fmt.Errorf("ratelimit: %w", checkReplacement(candidates[0], policy))
}

// likelyPolicies returns the client's own policy if that is known. If not, it returns those of the rule
// under which the client has use or, without any, those that have the same counts as the override.
func (q Quota) likelyPolicies(ctx context.Context, override core.Policy) ([]core.Policy, error) {
	if !q.claim.Policy.IsZero() {
		return []core.Policy{q.claim.Policy}, nil
	}
	known := q.policies()
	uses, err := q.usesUnder(ctx, known)
	if err == nil && len(uses) == 0 {
		uses, err = q.usesUnder(ctx, []core.Policy{override}) // other replicas may have served the client
	}
	if err != nil || len(uses) == 0 {
		return slices.DeleteFunc(known, func(p core.Policy) bool { return !p.SameCounts(override) }), err
	}
	likely := make([]core.Policy, len(uses))
	for i, use := range uses {
		likely[i] = use.Policy
	}
	return likely, nil
}
