// Package ginmw is the rate-limiting middleware for gin. It takes nethttp's options and rules.
//
//	r.Use(ginmw.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP()))
//
// keyfuncs.IP does not use gin's ClientIP, which by default believes whatever the client sends.
package ginmw

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// Limit returns middleware that limits each key by the policy. It panics if an argument is wrong.
func Limit(policy core.Policy, key keyfuncs.Key, options ...nethttp.Option) gin.HandlerFunc {
	return From(nethttp.Single(policy, key, options...))
}

// From returns middleware that applies a guard's rules.
func From(guard *nethttp.Guard) gin.HandlerFunc {
	return func(c *gin.Context) {
		result := adapter.Decide(guard, c.Request, framework{c})
		if !result.Admitted() {
			c.Abort()
			_ = result.Respond(c.Writer) // a response in gin's terms has no error
			return
		}
		if result.SetHeaders(c.Writer.Header()); !result.NeedsServe() {
			return
		}
		result.Serve(func(r *http.Request) int {
			c.Request = r
			c.Next()
			if len(c.Errors) > 0 && !c.Writer.Written() && c.Writer.Status() == http.StatusOK {
				return adapter.UnknownStatus // an error is left for earlier middleware to answer
			}
			return c.Writer.Status()
		})
	}
}

// OnRefused is nethttp.OnRefused in gin's terms. The context is already aborted.
func OnRefused(respond func(*gin.Context, nethttp.Refusal)) nethttp.Option {
	return adapter.OnRefused(inGin(respond))
}

// OnError is nethttp.OnError in gin's terms. The context is already aborted.
func OnError(respond func(*gin.Context, nethttp.Refusal)) nethttp.Option {
	return adapter.OnError(inGin(respond))
}

// Request returns c's request for [nethttp.Guard.QuotaOf], which can then reach the values and the route of c. Like c,
// it is valid until the handler returns.
func Request(c *gin.Context) *http.Request { return adapter.Request(c.Request, framework{c}) }

func inGin(respond func(*gin.Context, nethttp.Refusal)) func(framework, nethttp.Refusal) error {
	if respond == nil {
		return nil
	}
	return func(f framework, refusal nethttp.Refusal) error {
		f.c.Status(refusal.Status)
		respond(f.c, refusal)
		return nil
	}
}

type framework struct{ c *gin.Context }

func (f framework) Route(r *http.Request) (method, pattern string, err error) {
	return r.Method, f.c.FullPath(), nil
}

func (f framework) Value(key any) any { return valueOf(f.c.Get, key) }

// valueOf calls gin's Get, whose key is a string in gin 1.10 and any value in later versions.
func valueOf[K any](get func(K) (any, bool), key any) (value any) {
	if key, ok := key.(K); ok {
		value, _ = get(key)
	}
	return value
}
