// Package nethttp is rate-limiting middleware for net/http. Its rules and options also serve the
// adapters for other frameworks.
//
//	handler := nethttp.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP())(mux)
//
// A request over the limit gets 429, with Retry-After and an application/problem+json body. Limited
// responses carry X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset. For more than one
// policy and key, give [New] a list of rules.
package nethttp

import (
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// A Guard decides requests by its rules, all together: a request is charged to every rule that applies
// to it, or to none. It is safe for concurrent use.
type Guard guard.Guard

func (g *Guard) inner() *guard.Guard { return (*guard.Guard)(g) }

// Limit returns middleware that limits each key by the policy. It panics if an argument is wrong.
func Limit(policy core.Policy, key keyfuncs.Key, options ...Option) func(http.Handler) http.Handler {
	return Single(policy, key, options...).Handler
}

// Single returns the Guard behind every adapter's Limit: one rule, named [core.DefaultRule]. It panics
// if an argument is wrong.
func Single(policy core.Policy, key keyfuncs.Key, options ...Option) *Guard {
	g, err := New([]Rule{{Name: core.DefaultRule, Policy: policy, Key: key}}, options...)
	if err != nil {
		panic(err)
	}
	return g
}

// New returns a Guard, or an error that names everything that is wrong in the rules and the options.
// The rules can have [core.MaxPolicies] policies in all.
func New(rules []Rule, options ...Option) (*Guard, error) {
	g, err := guard.New(innerRules(rules), guard.Settings{}, options...)
	if err != nil {
		return nil, err
	}
	return (*Guard)(g), nil
}

// SetRules replaces all the rules at once, while the guard runs. A rule that keeps its name keeps its
// counts, and a request in flight ends under the rules that admitted it. After an error nothing has changed.
func (g *Guard) SetRules(rules []Rule) error {
	return g.inner().Replace(innerRules(rules), g.inner().Rules().Settings())
}

// Handler returns next behind the guard.
func (g *Guard) Handler(next http.Handler) http.Handler { return g.inner().Handler(nil, next) }
