package nethttp

import (
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// A Refusal is why a request does not reach its handler.
type Refusal struct {
	// Status is what the guard would answer:
	//   - 429 over the limit,
	//   - 403 with no access,
	//   - 400 if the request repeats its key with different values,
	//   - 503 if the server is overloaded, the store is unavailable, or the request ended while it waited,
	//   - 500 for any other error.
	Status int
	// Rule is the name of the rule that caused it, if there is one.
	Rule string
	// Decision is set with a 429.
	Decision core.Decision
	// Err is nil for an ordinary 429. Its text is for logs, not for clients.
	Err error
	// Decisions has, with an ordinary 429, the decision of each rule that has a count, by name. Each is
	// Allowed if that rule alone would have admitted the request.
	Decisions map[string]core.Decision
}

// OnRefused replaces the 429 and 403 responses. The headers are already set, and the status is the
// Refusal's unless respond writes another. The handler does not run, whatever respond does.
func OnRefused(respond func(http.ResponseWriter, *http.Request, Refusal)) Option {
	return func(c *guard.Config) {
		c.OnRefused = append(c.OnRefused, responder(respond))
		c.RejectNil(respond == nil, "OnRefused")
	}
}

// OnError replaces the 400, 500 and 503 responses, as OnRefused does the others.
func OnError(respond func(http.ResponseWriter, *http.Request, Refusal)) Option {
	return func(c *guard.Config) {
		c.OnError = append(c.OnError, responder(respond))
		c.RejectNil(respond == nil, "OnError")
	}
}

func responder(respond func(http.ResponseWriter, *http.Request, Refusal)) guard.Responder {
	return guard.Responder{HTTP: func(w http.ResponseWriter, r *http.Request, refusal guard.Refusal) { respond(w, r, Refusal(refusal)) }}
}
