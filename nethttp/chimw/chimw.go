// Package chimw is the rate-limiting middleware for chi. It is nethttp's, and also knows chi's route patterns.
//
//	r.Use(chimw.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP()))
package chimw

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// Limit returns middleware that limits each key by the policy. It panics if an argument is wrong.
func Limit(policy core.Policy, key keyfuncs.Key, options ...nethttp.Option) func(http.Handler) http.Handler {
	return From(nethttp.Single(policy, key, options...))
}

// From returns middleware that applies a guard's rules.
func From(guard *nethttp.Guard) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		wrapped, _ := next.(chi.Routes)
		return adapter.Handler(guard, &router{wrapped: wrapped}, next)
	}
}
