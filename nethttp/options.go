package nethttp

import (
	"log/slog"
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// An Option configures a Guard, on any adapter.
type Option func(*guard.Config)

// WithStore keeps the counts in store, in place of a memory store of the guard's own. Guards with the
// same store and name share the counts of rules with the same name; any other name keeps them apart.
func WithStore(store core.Store, name string) Option {
	return func(c *guard.Config) { c.Core = append(c.Core, core.WithStore(store, name)) }
}

// WithObserver calls observe with each rule's part in each decision. core/prommetrics has an observer.
func WithObserver(observe func(core.Event)) Option {
	return func(c *guard.Config) { c.Core, c.Observed = append(c.Core, core.WithObserver(observe)), true }
}

// WithLogger sets where the guard reports errors, in place of slog's default.
func WithLogger(logger *slog.Logger) Option { return func(c *guard.Config) { c.Logger = logger } }

// Headers is a set of header families, for [WithHeaders].
type Headers uint8

const (
	// NoHeaders sends no header that describes the limit.
	NoHeaders Headers = 0
	// XRateLimit is the default: X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset. The
	// last is in Unix seconds, rounded up.
	XRateLimit Headers = 1
	// IETF is RateLimit and RateLimit-Policy, as in draft-ietf-httpapi-ratelimit-headers-10.
	IETF Headers = 2
)

// WithHeaders chooses the headers that describe the limit. It has no effect on Retry-After.
func WithHeaders(headers Headers) Option {
	return func(c *guard.Config) {
		if c.XRateLimit, c.IETF = headers&XRateLimit != 0, headers&IETF != 0; headers > XRateLimit|IETF {
			c.Reject("WithHeaders(%d) names no headers; use XRateLimit, IETF, both joined by |, or NoHeaders", headers)
		}
	}
}

// WithDecision lets the handler call [DecisionFrom] and [DecisionsFrom]. It costs two allocations a request.
func WithDecision() Option { return func(c *guard.Config) { c.KeepsDecision = true } }

// WithAddress says how to find the address of a client whose key is empty, for keys with no IP part of
// their own. Behind a proxy, pass the keyfuncs.IP that trusts it.
func WithAddress(ip keyfuncs.Key) Option {
	return func(c *guard.Config) {
		c.Address = ip
		c.RejectNil(request.SourceOf(ip) == nil, "WithAddress")
	}
}

// WithRouter names the mux for keyfuncs.Route, where other middleware stands between it and the guard.
func WithRouter(mux *http.ServeMux) Option {
	return func(c *guard.Config) {
		c.Mux = mux
		c.RejectNil(mux == nil, "WithRouter")
	}
}

// Skip exempts from every rule the requests for which any of the functions returns true. [Paths],
// [Clients] and [Preflight] are ready to use.
func Skip(exempt ...func(*http.Request) bool) Option {
	return func(c *guard.Config) {
		c.Skips = append(c.Skips, exempt...)
		c.RejectNil(slices.ContainsFunc(exempt, func(f func(*http.Request) bool) bool { return f == nil }), "Skip")
	}
}
