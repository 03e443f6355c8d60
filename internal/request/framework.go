package request

import (
	"errors"
	"net/http"
	"strings"
)

// Framework is adapter.Framework, declared here so that keyfuncs does not import the middleware.
type Framework interface {
	Route(r *http.Request) (method, pattern string, err error)
	Value(key any) any
}

// SuffixRouter is adapter.SuffixRouter.
type SuffixRouter interface {
	MayDropSuffix(r *http.Request) bool
}

// ErrNoRouter is the error of a Route key that cannot see the router.
var ErrNoRouter = errors.New("keyfuncs.Route cannot see the router: put the limiter directly around the ServeMux or " +
	"inside it, name the mux with nethttp.WithRouter, or use the adapter for your framework")

// RouteOf returns the route that r matches. f may be nil.
func RouteOf(r *http.Request, f Framework) (method, pattern string, err error) {
	switch {
	case f != nil:
		return f.Route(r)
	case r.Pattern == "" || strings.HasSuffix(r.Pattern, "/*"): // chi's, which may be only the prefix of a subrouter
		return "", "", ErrNoRouter
	}
	method, pattern = SplitPattern(r, r.Pattern)
	return method, pattern, nil
}

// SplitPattern splits the ServeMux pattern that r matches. If it has no method, the method is that of r.
func SplitPattern(r *http.Request, pattern string) (method, path string) {
	if i := strings.IndexAny(pattern, " \t/"); i > 0 && pattern[i] != '/' {
		return pattern[:i], strings.TrimLeft(pattern[i:], " \t")
	}
	return r.Method, pattern
}
