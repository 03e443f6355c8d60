package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
)

// admitWithOverrides is Group.AdmitInto for a guard that may have overrides. The claims keep the clients' own policies.
func (res *Result) admitWithOverrides(claims []core.Claim) error {
	s := res.set
	wantsRefresh := len(claims) > 0 && s.overrides.Prepare()
	decided, copied := claims, false
	for i := range claims {
		if policy, ok := s.overridePolicy(&claims[i]); ok {
			if !copied {
				decided, copied = slices.Clone(claims), true
			}
			decided[i].Policy = policy
		}
	}
	err := s.group.AdmitInto(res.request.Context(), &res.verdict, decided)
	if wantsRefresh && !errors.Is(err, core.ErrOverloaded) { // a request that is shed makes no call to the store
		s.overrides.Refresh()
	}
	return err
}

// updateOverrides is for a caller that is not deciding a request.
func (s *RuleSet) updateOverrides() {
	if s.overrides.Prepare() {
		s.overrides.Refresh()
	}
}

// peek is Group.Peek under the client's override, if it has one.
func (s *RuleSet) peek(ctx context.Context, claim core.Claim) (core.Decision, error) {
	s.updateOverrides()
	if policy, ok := s.overridePolicy(&claim); ok {
		claim.Policy = policy
	}
	return s.group.Peek(ctx, claim)
}

// overridePolicy returns the policy that replaces the claim's, if there is one.
func (s *RuleSet) overridePolicy(claim *core.Claim) (policy core.Policy, ok bool) {
	rule := s.rules[claim.Rule]
	override := s.overrides.Find(rule.Name, claim.Key)
	if override == nil {
		return policy, false
	}
	policy, err := policyOf(override)
	if err == nil {
		err = checkReplacement(claim.Policy, policy)
	}
	if err != nil {
		rule.overrideWarning.Do(func() {
			s.guard.Logger().Warn("ratelimit: an override is ignored", "rule", rule.Name, "client", override.Label, "error", err)
		})
	}
	return policy, err == nil
}

type parsedPolicy struct {
	policy core.Policy
	err    error
}

func policyOf(override *backend.Override) (core.Policy, error) {
	parsed, ok := override.Parsed.Load().(*parsedPolicy)
	if !ok {
		parsed = new(parsedPolicy)
		parsed.policy, parsed.err = core.Parse(override.Policy)
		override.Parsed.Store(parsed)
	}
	return parsed.policy, parsed.err
}

// isBlockOrExemption tells whether a valid policy is NoAccess or Unlimited.
func isBlockOrExemption(p core.Policy) bool { return p.CountsHash() == 0 && !p.IsAdaptive() }

// checkReplacement returns why a valid policy cannot take the place of a client's own.
func checkReplacement(own, replacement core.Policy) error {
	switch {
	case isBlockOrExemption(replacement):
		return nil
	case !own.SameCounts(replacement):
		return fmt.Errorf("%q would start another count than the client's, which is that of %q; "+
			"keep the algorithm, period, zone and start day, or use no-access or unlimited", replacement, own)
	case replacement.Queues() && !own.Queues(): // another rule may have one, and a decision can have only one
		return fmt.Errorf("%q has a queue and the client's own policy has none; leave the queue out", replacement)
	}
	return nil
}
