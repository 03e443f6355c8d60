package core

import (
	"iter"
	"math"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A RuleDecision is the Decision of one rule of a Group.
type RuleDecision struct {
	Decision
	// Rule is the index of the rule, or -1 if the decision is about none.
	Rule int
	// RefillAfter is the time until Remaining grows. It is set only if the claim WantsRefill and passed.
	RefillAfter time.Duration

	spec *spec
}

// Limited tells whether the decision comes from a count. It is false under Unlimited and Adaptive.
func (d RuleDecision) Limited() bool { return d.spec != nil }

// Window returns the time in which the policy that the Decision describes grants its Limit. It is 0
// if that time has no fixed length, as with a month or Concurrency.
func (d RuleDecision) Window() time.Duration {
	if d.spec == nil {
		return 0
	}
	return time.Duration(float64(d.spec.period()) * (float64(d.Limit) / float64(d.spec.n)))
}

// Concurrent tells whether the Decision describes the permits of Concurrency.
func (d RuleDecision) Concurrent() bool { return d.spec != nil && d.spec.algorithm == concurrency }

// A Verdict is a Group's answer to one request. Its own RuleDecision is that of the enforcing rule with
// least remaining or, on a refusal, of the refusing rule with the longest wait. With an error, its Rule
// is the rule that the error is about.
type Verdict struct {
	RuleDecision
	// Ticket must be closed when the request is done. It is nil if there is nothing to release or correct.
	Ticket *Ticket

	// each is nil if the only claim is the one that the Verdict itself describes.
	each []RuleDecision
}

// Rules yields the decision of each rule that has a count, dry runs included. A rule's decision is
// Allowed if that rule alone would admit the request.
func (v *Verdict) Rules() iter.Seq[RuleDecision] {
	return func(yield func(RuleDecision) bool) {
		if v.each == nil && v.Limited() {
			yield(v.RuleDecision)
		}
		for _, d := range v.each {
			if !yield(d) {
				return
			}
		}
	}
}

// Among returns the decision that the Verdict would have if only the included rules were enforcing.
func (v *Verdict) Among(included func(rule int) bool) (d RuleDecision) {
	d.setUnlimited()
	for other := range v.Rules() {
		if included(other.Rule) {
			d.combine(&other)
		}
	}
	return d
}

// describeAll fills in the Verdict from the answered checks.
func (v *Verdict) describeAll(claims []Claim, checks []backend.Check) {
	if len(claims) == 1 && !claims[0].DryRun {
		v.describeClaim(&claims[0], checks)
		return
	}
	v.setUnlimited()
	if len(checks) > 0 {
		v.each = make([]RuleDecision, 0, len(claims))
	}
	for i := range claims {
		var own []backend.Check
		if own, checks = cutClaim(checks, i); len(own) == 0 {
			continue
		}
		v.each = v.each[:len(v.each)+1]
		d := &v.each[len(v.each)-1]
		if d.describeClaim(&claims[i], own); !claims[i].DryRun {
			v.combine(d)
		}
	}
}

// describeClaim makes d, which is zero, the decision of one claim, which has a check for each spec of its policy.
func (d *RuleDecision) describeClaim(claim *Claim, checks []backend.Check) {
	if len(checks) == 0 {
		d.setUnlimited()
		return
	}
	d.describeCheck(claim, checks, 0)
	for i := 1; i < len(checks); i++ {
		var other RuleDecision
		other.describeCheck(claim, checks, i)
		d.combine(&other)
	}
}

func (d *RuleDecision) describeCheck(claim *Claim, checks []backend.Check, i int) {
	d.describe(&checks[i])
	d.Rule, d.RefillAfter, d.spec = claim.Rule, duration(checks[i].RefillAfter), &claim.Policy.def.specs[i]
}

func (d *RuleDecision) setUnlimited() {
	*d = RuleDecision{Decision: Decision{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt}, Rule: -1}
}

// combine makes d the decision of both: it describes the stricter one.
func (d *RuleDecision) combine(other *RuleDecision) {
	banned, degraded := d.Banned || other.Banned, d.Degraded || other.Degraded
	// If both have as little left, there is more only when both have more.
	tied, refill := d.Remaining == other.Remaining, max(d.RefillAfter, other.RefillAfter)
	if !d.Limited() || other.stricterThan(&d.Decision) {
		*d = *other
	}
	if d.Banned, d.Degraded = banned, degraded; tied {
		d.RefillAfter = refill
	}
}
