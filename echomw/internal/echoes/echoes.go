// Package echoes is the adapter for echo, written once for both of its versions. It imports neither.
package echoes

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// Context is what the two versions' contexts have in common.
type Context interface {
	Request() *http.Request
	SetRequest(*http.Request)
	Get(key string) any
	NoContent(status int) error
}

// A Response is a view of echo's own.
type Response struct {
	Status    *int
	Committed bool
	// Hooks is nil if other middleware has hidden echo's response.
	Hooks interface{ Before(func()) }
}

// A Version is where the two differ.
type Version[C Context] struct {
	Route    func(C) (method, pattern string)
	Response func(C) Response
}

// Serve runs next behind the guard.
func (v *Version[C]) Serve(guard *nethttp.Guard, c C, w http.ResponseWriter, r *http.Request, next func(C) error) (err error) {
	result := adapter.Decide(guard, r, Framework[C]{v, c})
	if !result.Admitted() {
		return result.Respond(w)
	}
	if result.SetHeaders(w.Header()); !result.NeedsServe() {
		return next(c)
	}
	result.Serve(func(r *http.Request) int {
		c.SetRequest(r)
		if err = next(c); !result.NeedsStatus() {
			return adapter.UnknownStatus
		}
		response := v.Response(c)
		if response.Hooks == nil {
			return adapter.UnknownStatus
		}
		if err != nil && !response.Committed {
			// The app's error handler picks the status, after all middleware has returned.
			finish, status := result.Postpone(), response.Status
			response.Hooks.Before(func() { finish(*status) })
		}
		return cmp.Or(*response.Status, http.StatusOK)
	})
	return err
}

// Responder returns a response in echo's terms that has the refusal's status unless it sets its own.
func Responder[C Context](respond func(C, nethttp.Refusal) error) func(Framework[C], nethttp.Refusal) error {
	if respond == nil {
		return nil
	}
	return func(f Framework[C], refusal nethttp.Refusal) error {
		if response := f.version.Response(f.c); response.Hooks != nil {
			*response.Status = refusal.Status
		}
		if err := respond(f.c, refusal); err != nil || f.version.Response(f.c).Committed {
			return err
		}
		return f.c.NoContent(refusal.Status)
	}
}

// Request returns c's request, through which Guard.QuotaOf can reach c.
func (v *Version[C]) Request(c C) *http.Request {
	return adapter.Request(c.Request(), Framework[C]{v, c})
}

// A Framework is the adapter.Framework of one request.
type Framework[C Context] struct {
	version *Version[C]
	c       C
}

// Route implements adapter.Framework.
func (f Framework[C]) Route(*http.Request) (method, pattern string, err error) {
	method, pattern = f.version.Route(f.c)
	return method, pattern, nil
}

// Value implements adapter.Framework.
func (f Framework[C]) Value(key any) any {
	if name, ok := key.(string); ok {
		return f.c.Get(name)
	}
	return nil
}

// OtherTrailingSlash adds or removes the slash at the end of a path. Under Pre, later middleware may do the same.
func OtherTrailingSlash(path string) string {
	if trimmed, found := strings.CutSuffix(path, "/"); found {
		return trimmed
	}
	return path + "/"
}
