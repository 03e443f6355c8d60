// Package echomw is the rate-limiting middleware for echo v4; for v5, see echomw/echo5. It takes
// nethttp's options and rules.
//
//	e.Use(echomw.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP()))
package echomw

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/echomw/internal/echoes"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// Limit returns middleware that limits each key by the policy. It panics if an argument is wrong.
func Limit(policy core.Policy, key keyfuncs.Key, options ...nethttp.Option) echo.MiddlewareFunc {
	return From(nethttp.Single(policy, key, options...))
}

// From returns middleware that applies a guard's rules.
func From(guard *nethttp.Guard) echo.MiddlewareFunc {
	v4 := version()
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error { return v4.Serve(guard, c, c.Response(), c.Request(), next) }
	}
}

// OnRefused is nethttp.OnRefused in echo's terms. An error that respond returns goes to echo's error handler.
func OnRefused(respond func(echo.Context, nethttp.Refusal) error) nethttp.Option {
	return adapter.OnRefused(echoes.Responder(respond))
}

// OnError is nethttp.OnError in echo's terms.
func OnError(respond func(echo.Context, nethttp.Refusal) error) nethttp.Option {
	return adapter.OnError(echoes.Responder(respond))
}

// Request returns c's request for [nethttp.Guard.QuotaOf], which can then reach the values and the route of c. Like c,
// it is valid until the handler returns.
func Request(c echo.Context) *http.Request { return version().Request(c) }

func version() *echoes.Version[echo.Context] {
	return &echoes.Version[echo.Context]{Route: new(routes).find, Response: response}
}

func response(c echo.Context) echoes.Response {
	r := c.Response()
	return echoes.Response{Status: &r.Status, Committed: r.Committed, Hooks: r}
}
