// Package echo5 is the rate-limiting middleware for echo v5. It takes nethttp's options and rules.
//
//	e.Use(echo5.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP()))
package echo5

import (
	"net/http"
	"net/url"

	"github.com/labstack/echo/v5"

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
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error { return v5.Serve(guard, c, c.Response(), c.Request(), next) }
	}
}

// OnRefused is nethttp.OnRefused in echo's terms. An error that respond returns goes to echo's error handler.
func OnRefused(respond func(*echo.Context, nethttp.Refusal) error) nethttp.Option {
	return adapter.OnRefused(echoes.Responder(respond))
}

// OnError is nethttp.OnError in echo's terms.
func OnError(respond func(*echo.Context, nethttp.Refusal) error) nethttp.Option {
	return adapter.OnError(echoes.Responder(respond))
}

// Request returns c's request for [nethttp.Guard.QuotaOf], which can then reach the values and the route of c. Like c,
// it is valid until the handler returns.
func Request(c *echo.Context) *http.Request { return v5.Request(c) }

var v5 = &echoes.Version[*echo.Context]{
	Route: route,
	Response: func(c *echo.Context) echoes.Response {
		r, err := echo.UnwrapResponse(c.Response())
		if err != nil {
			return echoes.Response{}
		}
		return echoes.Response{Status: &r.Status, Committed: r.Committed, Hooks: r}
	},
}

func route(c *echo.Context) (method, pattern string) {
	info := c.RouteInfo()
	if info.Path == "" && info.Name == "" { // under Pre the router has not run yet
		if info = find(c, *c.Request().URL); info.Name == echo.NotFoundRouteName {
			other := *c.Request().URL
			if other.Path = echoes.OtherTrailingSlash(other.Path); other.RawPath != "" {
				other.RawPath = echoes.OtherTrailingSlash(other.RawPath)
			}
			info = find(c, other)
		}
	}
	if info.Method == echo.RouteNotFound || info.Name == echo.NotFoundRouteName || info.Name == echo.MethodNotAllowedRouteName {
		return "", ""
	}
	if method = c.Request().Method; method == http.MethodHead && info.Method == http.MethodGet {
		method = http.MethodGet
	}
	return method, info.Path
}

func find(c *echo.Context, target url.URL) echo.RouteInfo {
	r := c.Request().WithContext(c.Request().Context()) // a copy, since the router sets its pattern
	r.URL = &target
	search := c.Echo().NewContext(r, nil)
	c.Echo().Router().Route(search)
	return search.RouteInfo()
}
