// Package chimw is the rate-limiting middleware for chi. It is nethttp's, and also knows chi's route patterns.
//
//	r.Use(chimw.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP()))
package chimw

import (
	"cmp"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// Limit returns middleware that limits each key by the policy. It panics on a mistake in its arguments.
func Limit(policy core.Policy, key keyfuncs.Key, options ...nethttp.Option) func(http.Handler) http.Handler {
	return From(nethttp.Single(policy, key, options...))
}

// From returns middleware that applies a guard's rules.
func From(guard *nethttp.Guard) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		wrapped, _ := next.(chi.Routes)
		return guard.HandlerOn(router{wrapped}, next)
	}
}

// A router finds the whole pattern, which chi itself knows only once routing is over.
type router struct {
	// wrapped is the router if the middleware stands around it and not in it.
	wrapped chi.Routes
}

var searches = sync.Pool{New: func() any { return chi.NewRouteContext() }}

func (rt router) Route(r *http.Request) (string, error) {
	asked := cmp.Or(r.URL.RawPath, r.URL.Path, "/")
	routing := chi.RouteContext(r.Context())
	if routing == nil || routing.Routes == nil {
		if rt.wrapped == nil {
			return "", request.ErrNoRouter
		}
		return find(rt.wrapped, r.Method, asked), nil
	}

	// Middleware such as StripSlashes and CleanPath has chi route by another path than the URL's.
	method, matched := cmp.Or(routing.RouteMethod, r.Method), routing.RoutePatterns
	switch {
	case len(matched) == 0:
		return find(routing.Routes, method, cmp.Or(routing.RoutePath, asked)), nil
	case rt.wrapped != nil: // between a Mount and its router
		if pattern := find(rt.wrapped, method, cmp.Or(routing.RoutePath, asked)); pattern != "" {
			return strings.TrimSuffix(routing.RoutePattern(), "/*") + pattern, nil
		}
		return "", nil
	case !strings.HasSuffix(matched[len(matched)-1], "*") && routing.RoutePath != "/":
		return routing.RoutePattern(), nil
	}
	pattern := find(routing.Routes, method, asked)
	if pattern == "" {
		return find(routing.Routes, method, path.Clean(asked)), nil
	}
	// Mount empties the wildcard that it matched. If the search got no further, it cannot see what is mounted.
	mounted := routing.URLParam("*") == "" && len(routing.RoutePath) > 1 && !strings.HasSuffix(routing.RoutePath, "/")
	if mounted && pattern == routing.RoutePattern() {
		return "", errHiddenRouter
	}
	return pattern, nil
}

var errHiddenRouter = errors.New("keyfuncs.Route cannot see the router that is mounted here: mount it directly and " +
	"add its middleware with Use, or put the limiter directly around it")

func find(routes chi.Routes, method, path string) string {
	search := searches.Get().(*chi.Context)
	defer searches.Put(search)
	search.Reset()
	pattern := routes.Find(search, method, path)
	if pattern == "/" {
		return pattern
	}
	return strings.TrimSuffix(pattern, "/") // as chi's RoutePattern does
}

func (router) Value(any) any { return nil }
