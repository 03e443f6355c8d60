// Package echoes is the adapter for echo, written once for both of its versions. It imports neither.
package echoes

import (
	"cmp"
	"net/http"

	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/nethttp"
)

// Context is what the two versions' contexts have in common.
type Context interface {
	Request() *http.Request
	SetRequest(*http.Request)
	Get(key string) any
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
	Route    func(C) string
	Response func(C) Response
}

// Serve runs next behind the guard.
func (v *Version[C]) Serve(guard *nethttp.Guard, c C, w http.ResponseWriter, r *http.Request, next func(C) error) (err error) {
	var f nethttp.Framework
	if guard.NeedsFramework() {
		f = &framework[C]{version: v, c: c}
	}
	visit, ok := guard.Admit(w, r, f)
	switch {
	case !ok && f != nil:
		return f.(*framework[C]).err
	case !ok:
		return nil
	case visit == nil:
		return next(c)
	}
	visit.Serve(func(r *http.Request) int {
		c.SetRequest(r)
		err = next(c)
		response := v.Response(c)
		if response.Hooks == nil {
			return nethttp.UnknownStatus
		}
		if err != nil && !response.Committed {
			// The app's error handler picks the status, after all middleware has returned.
			finish := visit.Postpone()
			response.Hooks.Before(func() { finish(*response.Status) })
		}
		return cmp.Or(*response.Status, http.StatusOK)
	})
	return err
}

// Responder turns a response in echo's terms into one in net/http's.
func (v *Version[C]) Responder(respond func(C, nethttp.Refusal) error) func(http.ResponseWriter, *http.Request, nethttp.Refusal) {
	if respond == nil {
		return nil
	}
	return func(_ http.ResponseWriter, r *http.Request, refusal nethttp.Refusal) {
		if f, ok := request.FrameworkOf(r).(*framework[C]); ok {
			if response := v.Response(f.c); response.Hooks != nil {
				*response.Status = refusal.Status
			}
			f.err = respond(f.c, refusal)
		}
	}
}

// Request returns c's request with c in reach.
func (v *Version[C]) Request(c C) *http.Request {
	return &request.Lend(c.Request(), &framework[C]{version: v, c: c}).Request
}

type framework[C Context] struct {
	version *Version[C]
	c       C
	err     error // what the user's response returned
}

func (f *framework[C]) Route(*http.Request) (string, error) { return f.version.Route(f.c), nil }

func (f *framework[C]) Responded() bool { return f.err != nil || f.version.Response(f.c).Committed }

func (f *framework[C]) Value(key any) any {
	if name, ok := key.(string); ok {
		return f.c.Get(name)
	}
	return nil
}
