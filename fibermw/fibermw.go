// Package fibermw is the rate-limiting middleware for Fiber v3. It takes nethttp's options and rules.
//
//	app.Use(fibermw.Limit(core.SlidingWindow(100, time.Minute), keyfuncs.IP()))
//
// keyfuncs.User reads c.Locals. keyfuncs.IP does not use c.IP or the app's proxy settings. A handler gives
// c.Context() to nethttp.SetCost and nethttp.DecisionFrom.
package fibermw

import (
	"net/http"

	"github.com/gofiber/fiber/v3"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// Limit returns middleware that limits each key by the policy. It panics if an argument is wrong.
func Limit(policy core.Policy, key keyfuncs.Key, options ...nethttp.Option) fiber.Handler {
	return From(nethttp.Single(policy, key, options...))
}

// From returns middleware that applies a guard's rules.
func From(guard *nethttp.Guard) fiber.Handler {
	return func(c fiber.Ctx) (err error) {
		e := openExchange(c)
		defer e.close()
		result := adapter.DecideConverted(guard, e)
		if !result.Admitted() {
			return result.Respond(e.writer())
		}
		if e.setLimitHeaders(&result); !result.NeedsServe() {
			return c.Next()
		}
		result.Serve(func(r *http.Request) int {
			c.SetContext(r.Context())
			err = c.Next()
			return e.status(&result, err)
		})
		return err
	}
}

// OnRefused is nethttp.OnRefused in Fiber's terms. An error that respond returns goes to the app's ErrorHandler.
func OnRefused(respond func(fiber.Ctx, nethttp.Refusal) error) nethttp.Option {
	return adapter.OnRefused(inFiber(respond))
}

// OnError is nethttp.OnError in Fiber's terms.
func OnError(respond func(fiber.Ctx, nethttp.Refusal) error) nethttp.Option {
	return adapter.OnError(inFiber(respond))
}

// Request returns c's request for [nethttp.Guard.QuotaOf], which can then reach the locals and the route of c.
// Like c, it is valid until the handler returns.
func Request(c fiber.Ctx) *http.Request {
	e := newExchange()
	e.open(c)
	return adapter.Request(e.convertWhole(), e)
}

func inFiber(respond func(fiber.Ctx, nethttp.Refusal) error) func(*exchange, nethttp.Refusal) error {
	if respond == nil {
		return nil
	}
	return func(e *exchange, refusal nethttp.Refusal) error {
		e.response.WriteHeader(refusal.Status)
		return respond(e.c, refusal)
	}
}
