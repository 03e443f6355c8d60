package nethttp

import (
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// A Rule limits one key by one policy. It needs a Name, a Key, and either Policy or PolicyFor.
//
// On gin, echo and Fiber, its functions also find the framework's own values in the request's context.
type Rule struct {
	// Name is what the rule's counts are kept under, and how metrics and logs refer to it.
	Name string
	Key  keyfuncs.Key

	Policy core.Policy
	// PolicyFor picks the policy for each request. A change takes effect at once, and keeps what the key
	// has used as long as the algorithm and the period stay the same. core.NoAccess gives 403, and an
	// error 500.
	PolicyFor func(*http.Request) (core.Policy, error)

	// When applies the rule only to the requests for which it returns true. It may be called several
	// times for a request whose path or client is in doubt; see [Paths].
	When func(*http.Request) bool
	// Cost gives the units that a request takes, in place of 1. The handler can correct it with [SetCost].
	Cost func(*http.Request) int
	// Counts tells which responses count. The request is charged first, so that parallel requests cannot
	// pass the limit, and it is refunded unless its status counts. A panic always counts.
	Counts func(status int) bool
	// DryRun makes the rule count and report, but never refuse, delay or show in a header. It reports to
	// the observer or, without one, to the log.
	DryRun bool
	// HeaderSuffix gives the rule headers of its own, and keeps it out of the common ones. With "Tokens"
	// they are X-RateLimit-Limit-Tokens, X-RateLimit-Remaining-Tokens and X-RateLimit-Reset-Tokens.
	HeaderSuffix string
}

func innerRules(rules []Rule) []guard.Rule {
	inner := make([]guard.Rule, len(rules))
	for i, r := range rules {
		inner[i] = guard.Rule{
			Name: r.Name, Key: r.Key, Policy: r.Policy, PolicyFor: r.PolicyFor,
			When: r.When, Cost: r.Cost, Counts: r.Counts, DryRun: r.DryRun, HeaderSuffix: r.HeaderSuffix,
		}
	}
	return inner
}
