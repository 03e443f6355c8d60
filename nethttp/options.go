package nethttp

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// An Option configures a Guard, on any adapter.
type Option func(*config)

type config struct {
	core     []core.Option
	observed bool
	logger   *slog.Logger
	headers  Headers
	decision bool
	address  *request.Source
	mux      *http.ServeMux
	skips    []func(*http.Request) bool

	onRefused, onError func(http.ResponseWriter, *http.Request, Refusal)

	mistakes []error
}

func (c *config) reject(format string, args ...any) {
	c.mistakes = append(c.mistakes, fmt.Errorf(format, args...))
}

func (c *config) rejectNil(isNil bool, option string) {
	if isNil {
		c.reject("the argument of %s is nil; pass a value, or leave the option out", option)
	}
}

// WithStore keeps the counts in store, in place of a memory store of the guard's own. Guards with the
// same store and name share the counts of rules with the same name; any other name keeps them apart.
func WithStore(store core.Store, name string) Option {
	return func(c *config) { c.core = append(c.core, core.WithStore(store, name)) }
}

// WithObserver calls observe with each rule's part in each decision. core/prommetrics has one ready.
func WithObserver(observe func(core.Event)) Option {
	return func(c *config) { c.core, c.observed = append(c.core, core.WithObserver(observe)), true }
}

// WithLogger sets where the guard reports errors, in place of slog's default.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// WithHeaders chooses the headers that describe the limit. A refusal has Retry-After whatever they are.
func WithHeaders(headers Headers) Option {
	return func(c *config) {
		if c.headers = headers; headers > XRateLimit|IETF {
			c.reject("WithHeaders(%d) names no headers; use XRateLimit, IETF, both joined by |, or NoHeaders", headers)
		}
	}
}

// WithDecision lets the handler call [DecisionFrom]. It costs two allocations a request.
func WithDecision() Option { return func(c *config) { c.decision = true } }

// WithAddress says how to find the address of a client whose key is empty, for keys with no IP part of
// their own. Behind a proxy, pass the keyfuncs.IP that trusts it.
func WithAddress(ip keyfuncs.Key) Option {
	return func(c *config) {
		c.address = request.SourceOf(ip)
		c.rejectNil(c.address == nil, "WithAddress")
	}
}

// WithRouter names the mux for keyfuncs.Route, where other middleware stands between it and the guard.
func WithRouter(mux *http.ServeMux) Option {
	return func(c *config) {
		c.mux = mux
		c.rejectNil(mux == nil, "WithRouter")
	}
}

// Skip exempts from every rule the requests for which any of the functions returns true. [Paths],
// [Clients] and [Preflight] are ready to use.
func Skip(exempt ...func(*http.Request) bool) Option {
	return func(c *config) {
		c.skips = append(c.skips, exempt...)
		c.rejectNil(slices.ContainsFunc(exempt, func(f func(*http.Request) bool) bool { return f == nil }), "Skip")
	}
}

// OnRefused replaces the 429 and 403 responses. The headers are already set, and the status is the
// Refusal's unless respond writes another. The handler does not run, whatever respond does.
func OnRefused(respond func(http.ResponseWriter, *http.Request, Refusal)) Option {
	return func(c *config) {
		c.onRefused = respond
		c.rejectNil(respond == nil, "OnRefused")
	}
}

// OnError replaces the 500 and 503 responses, as OnRefused does the others.
func OnError(respond func(http.ResponseWriter, *http.Request, Refusal)) Option {
	return func(c *config) {
		c.onError = respond
		c.rejectNil(respond == nil, "OnError")
	}
}
