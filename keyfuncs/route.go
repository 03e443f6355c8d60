package keyfuncs

import (
	"net/http"

	"github.com/ratelimit/ratelimit/internal/request"
)

// Route counts by method and matched pattern, as in "GET /users/{id}", never by the raw path. All
// requests that match no route share one key. A HEAD request that a GET route serves counts as GET.
// Give patterns a method: a pattern without one has a count for each method.
//
// On net/http the middleware must be directly around a ServeMux, be inside one, or be told of it with
// nethttp.WithRouter. Otherwise each request gets a 500, and the log names the fix.
func Route() Key {
	return request.Part(request.Field{Name: "route", Public: true, Narrow: true}, request.Route, func(r *http.Request, f request.Framework) (string, error) {
		method, pattern, err := request.RouteOf(r, f)
		if pattern == "" {
			return "unmatched", err
		}
		return knownMethod(method) + " " + pattern, err
	})
}
