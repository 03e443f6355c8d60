// Package nethttp is rate-limiting middleware for net/http, and holds the HTTP logic that the adapters
// for chi, gin and echo share. They all take its options.
//
//	handler := nethttp.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP())(mux)
//
// A request over the limit gets 429, with Retry-After and an application/problem+json body. Limited
// responses carry X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset. For more than one
// policy and key, give [New] a list of rules.
package nethttp

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// A Guard decides requests by its rules, all together: a request is charged to every rule that applies
// to it, or to none. It is safe for concurrent use.
type Guard struct {
	config
	rules []*rule
	group *core.Group
	needs request.Needs
	costs bool // some rule has a Cost function, so handlers may call SetCost
}

// Limit returns middleware that limits each key by the policy. It panics on a mistake in its arguments.
func Limit(policy core.Policy, key keyfuncs.Key, options ...Option) func(http.Handler) http.Handler {
	return Single(policy, key, options...).Handler
}

// Single returns the Guard behind every adapter's Limit: one rule, named [core.DefaultRule]. It panics
// on a mistake in its arguments.
func Single(policy core.Policy, key keyfuncs.Key, options ...Option) *Guard {
	g, err := New([]Rule{{Name: core.DefaultRule, Policy: policy, Key: key}}, options...)
	if err != nil {
		panic(err)
	}
	return g
}

// New returns a Guard, or an error that names every mistake in the rules and the options.
func New(rules []Rule, options ...Option) (*Guard, error) {
	g := &Guard{config: config{headers: XRateLimit}}
	for _, option := range options {
		if option == nil {
			g.reject("an option is nil; leave it out")
			continue
		}
		option(&g.config)
	}
	if len(rules) == 0 {
		g.reject("there are no rules; give at least one")
	}
	if len(g.skips) > 0 || g.onRefused != nil || g.onError != nil {
		g.needs = request.UserFunc
	}
	if g.address == nil {
		g.address = request.SourceOf(keyfuncs.IP())
	}

	names := make([]string, len(rules))
	for i := range rules {
		r := g.compile(rules[i])
		g.rules, names[i] = append(g.rules, r), r.Name
	}
	g.checkQueues()
	g.logDryRuns()
	var err error
	g.group, err = core.NewGroup(names, g.core...)
	if err := errors.Join(append(g.mistakes, err)...); err != nil {
		return nil, fmt.Errorf("ratelimit: %w", err)
	}
	return g, nil
}

// checkQueues finds two queues that are sure to meet. Two rules with a When may never apply together.
func (g *Guard) checkQueues() {
	var queued []string
	always := false
	for _, r := range g.rules {
		if r.Policy.Queues() && !r.DryRun {
			queued, always = append(queued, r.Name), always || r.When == nil
		}
	}
	if len(queued) > 1 && always {
		g.reject("rules %q each have a queue, and would break each other's pace; keep one leaky bucket or Queue", queued)
	}
}

func (g *Guard) ruleIndex(name string) int {
	return slices.IndexFunc(g.rules, func(r *rule) bool { return r.Name == name })
}

// Handler returns next behind the guard.
func (g *Guard) Handler(next http.Handler) http.Handler {
	mux, _ := next.(*http.ServeMux)
	if g.mux != nil {
		mux = g.mux
	}
	if mux == nil {
		return g.HandlerOn(nil, next)
	}
	return g.HandlerOn(muxRouter{mux}, next)
}
