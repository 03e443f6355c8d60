// Package adapter is for authors of adapters, which put a nethttp.Guard in front of another framework's
// handlers. Users of an adapter do not need it.
//
// An adapter shows the guard an *http.Request, and acts on the Result:
//
//	result := adapter.Decide(guard, r, framework)
//	if !result.Admitted() {
//		return result.Respond(w)
//	}
//	result.SetHeaders(w.Header())
//	result.Serve(func(r *http.Request) (status int) { /* run the handler on r */ })
package adapter

import (
	"net/http"

	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// A Framework is what an adapter knows about one request that net/http does not.
type Framework interface {
	// Route returns the route that r matches, with an empty pattern if there is none. The method is that
	// of r, except that it is GET if a GET route serves a HEAD request.
	Route(r *http.Request) (method, pattern string, err error)
	// Value returns what the framework's own context holds under key, or nil.
	Value(key any) any
}

// A SuffixRouter is a Framework that may route "/login.json" to the handler of "/login".
type SuffixRouter interface {
	Framework
	// MayDropSuffix tells whether that may happen to r, whose path has a suffix.
	MayDropSuffix(r *http.Request) bool
}

// Decide decides a request, and writes nothing. It waits only if a policy has a queue or a MaxWait.
//
// The guard and the user's functions may keep the strings in r, so they must not be in reused memory.
func Decide[F Framework](g *nethttp.Guard, r *http.Request, f F) (result Result) {
	rules := (*guard.Guard)(g).Rules()
	var framework request.Framework
	if rules.NeedsFramework() { // putting f in an interface may allocate
		framework = f
	}
	rules.Decide(r, framework, &result.inner)
	return result
}

// Handler is a whole adapter, for a router that is built on net/http's own types.
func Handler(g *nethttp.Guard, router Framework, next http.Handler) http.Handler {
	return (*guard.Guard)(g).Handler(router, next)
}

// Request returns a copy of r through which Guard.QuotaOf can reach the framework. It is valid as long as f is.
func Request(r *http.Request, f Framework) *http.Request {
	view := new(request.View)
	view.Open(r, f)
	return &view.Request
}

// OnRefused is nethttp.OnRefused in a framework's own terms. The headers are already set, and respond
// must send the status and the body. Its error is that of [Result.Respond].
//
// It is used only for requests that were decided with an F. Others get the default response.
func OnRefused[F Framework](respond func(F, nethttp.Refusal) error) nethttp.Option {
	return func(c *guard.Config) {
		c.OnRefused = append(c.OnRefused, responder(respond))
		c.RejectNil(respond == nil, "OnRefused")
	}
}

// OnError is nethttp.OnError in the same way.
func OnError[F Framework](respond func(F, nethttp.Refusal) error) nethttp.Option {
	return func(c *guard.Config) {
		c.OnError = append(c.OnError, responder(respond))
		c.RejectNil(respond == nil, "OnError")
	}
}

func responder[F Framework](respond func(F, nethttp.Refusal) error) guard.Responder {
	return guard.Responder{Native: func(framework request.Framework, refusal guard.Refusal) (bool, error) {
		f, ok := framework.(F)
		if !ok {
			return false, nil
		}
		return true, respond(f, nethttp.Refusal(refusal))
	}}
}
