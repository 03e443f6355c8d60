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
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// Limit returns middleware that limits each key by the policy. It panics on a mistake in its arguments.
func Limit(policy core.Policy, key keyfuncs.Key, options ...nethttp.Option) gin.HandlerFunc {
	return From(nethttp.Single(policy, key, options...))
}

// From returns middleware that applies a guard's rules.
func From(guard *nethttp.Guard) gin.HandlerFunc {
	return func(c *gin.Context) {
		visit, ok := guard.Admit(c.Writer, c.Request, framework{c})
		if !ok {
			c.Abort()
		} else if visit != nil {
			visit.Serve(func(r *http.Request) int {
				c.Request = r
				c.Next()
				if len(c.Errors) > 0 && !c.Writer.Written() && c.Writer.Status() == http.StatusOK {
					return nethttp.UnknownStatus // an error is left for earlier middleware to answer
				}
				return c.Writer.Status()
			})
		}
	}
}

// OnRefused is nethttp.OnRefused in gin's terms. The context is already aborted.
func OnRefused(respond func(*gin.Context, nethttp.Refusal)) nethttp.Option {
	return nethttp.OnRefused(inGin(respond))
}

// OnError is nethttp.OnError in gin's terms. The context is already aborted.
func OnError(respond func(*gin.Context, nethttp.Refusal)) nethttp.Option {
	return nethttp.OnError(inGin(respond))
}

// Request returns c's request with c's values and route in reach, for [nethttp.Guard.QuotaOf]. Like c,
// it is good until the handler returns.
func Request(c *gin.Context) *http.Request { return &request.Lend(c.Request, framework{c}).Request }

func inGin(respond func(*gin.Context, nethttp.Refusal)) func(http.ResponseWriter, *http.Request, nethttp.Refusal) {
	if respond == nil {
		return nil
	}
	return func(_ http.ResponseWriter, r *http.Request, refusal nethttp.Refusal) {
		if f, ok := request.FrameworkOf(r).(framework); ok {
			f.c.Abort()
			f.c.Status(refusal.Status)
			respond(f.c, refusal)
		}
	}
}

type framework struct{ c *gin.Context }

func (f framework) Route(*http.Request) (string, error) { return f.c.FullPath(), nil }

func (f framework) Responded() bool { return f.c.IsAborted() }

func (f framework) Value(key any) any { return valueOf(f.c.Get, key) }

// valueOf calls gin's Get, whose key is a string in gin 1.10 and any value in later versions.
func valueOf[K any](get func(K) (any, bool), key any) (value any) {
	if key, ok := key.(K); ok {
		value, _ = get(key)
	}
	return value
}
