package keyfuncs

import (
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/internal/request"
)

// Route counts by method and matched pattern, as in "GET /users/{id}", never by the raw path. All
// requests that match no route share one key.
//
// On net/http the middleware must be directly around a ServeMux, be inside one, or be told of it with
// nethttp.WithRouter. Otherwise each request gets a 500, and the log names the fix.
func Route() Key {
	return request.Part(request.Route, func(r *http.Request, f request.Framework) (string, error) {
		pattern, err := routeOf(r, f)
		if pattern == "" {
			return "unmatched", err
		}
		return knownMethod(r.Method) + " " + pattern, err
	})
}

func routeOf(r *http.Request, f request.Framework) (string, error) {
	switch {
	case f != nil:
		return f.Route(r)
	case r.Pattern == "" || strings.HasSuffix(r.Pattern, "/*"): // chi's, which may be only a subrouter's prefix
		return "", request.ErrNoRouter
	}
	return request.PathPattern(r.Pattern), nil
}
