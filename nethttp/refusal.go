package nethttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/felixge/httpsnoop"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// A Refusal is why a request does not reach its handler.
type Refusal struct {
	// Status is what the guard would answer: 429 over the limit, 403 with no access, 503 if the store is
	// unavailable or the request ended while it waited, and 500 for any other error.
	Status int
	// Rule is the name of the rule at the root of it, if there is one.
	Rule string
	// Decision is set with a 429.
	Decision core.Decision
	// Err is nil for an ordinary 429. Its text is for logs, not for clients.
	Err error
}

// turnAway answers a request that the group had an error for.
func (g *Guard) turnAway(w http.ResponseWriter, r *http.Request, claims []core.Claim, v *core.Verdict, err error) {
	switch {
	case errors.Is(err, core.ErrNoAccess):
		g.respond(w, r, Refusal{Status: http.StatusForbidden, Rule: g.ruleName(v.Rule), Err: err}, nil)
	case errors.Is(err, core.ErrCostTooHigh):
		for _, claim := range claims {
			if claim.Rule == v.Rule { // only for the headers, which a failure here leaves out
				v.Decision, _ = g.group.Peek(r.Context(), claim)
				v.Allowed, v.RetryAfter = false, 0
			}
		}
		g.refuse(w, r, v, err)
	case errors.Is(err, core.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		w.Header().Set(retryAfterHeader, "1")
		g.respond(w, r, Refusal{Status: http.StatusServiceUnavailable, Err: err}, nil)
	default:
		g.fail(w, r, v.Rule, err)
	}
}

func (g *Guard) fail(w http.ResponseWriter, r *http.Request, rule int, err error) {
	g.logError("a request could not be decided", rule, err)
	g.respond(w, r, Refusal{Status: http.StatusInternalServerError, Rule: g.ruleName(rule), Err: err}, nil)
}

func (g *Guard) refuse(w http.ResponseWriter, r *http.Request, v *core.Verdict, err error) {
	contentType := g.describeRefusal(w.Header(), v)
	g.respond(w, r, Refusal{http.StatusTooManyRequests, g.ruleName(v.Rule), v.Decision, err}, contentType)
}

// respond writes the response. contentType is room for that header's value, or nil.
func (g *Guard) respond(w http.ResponseWriter, r *http.Request, refusal Refusal, contentType []string) {
	custom := g.onRefused
	if refusal.Status >= http.StatusInternalServerError {
		custom = g.onError
	}
	if custom != nil {
		respondWith(custom, w, r, refusal)
		return
	}
	h := w.Header()
	delete(h, "Content-Length")
	h["Content-Type"] = append(contentType, "application/problem+json")
	w.WriteHeader(refusal.Status)
	_, _ = w.Write(problem(refusal.Status, refusal.Err != nil)) // the client may be gone, and nobody is left to tell
}

// respondWith runs a user's response, which has the refusal's status unless it sets its own.
func respondWith(custom func(http.ResponseWriter, *http.Request, Refusal), w http.ResponseWriter, r *http.Request, refusal Refusal) {
	begun := false
	begin := func(status int) {
		if !begun {
			begun = true
			w.WriteHeader(status)
		}
	}
	custom(httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc { return begin },
		Write: func(write httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(body []byte) (int, error) { begin(refusal.Status); return write(body) }
		},
		Flush: func(flush httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { begin(refusal.Status); flush() }
		},
		FlushError: func(flush httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error { begin(refusal.Status); return flush() }
		},
		ReadFrom: func(read httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(body io.Reader) (int64, error) { begin(refusal.Status); return read(body) }
		},
	}), r, refusal)
	if f, ok := request.FrameworkOf(r).(request.Responder); !ok || !f.Responded() {
		begin(refusal.Status)
	}
}

var (
	overLimit   = problemBody(http.StatusTooManyRequests, "Rate limit exceeded. Retry-After says when to try again.")
	tooCostly   = problemBody(http.StatusTooManyRequests, "This request costs more than the rate limit can ever admit.")
	noAccess    = problemBody(http.StatusForbidden, "This client has no access.")
	unavailable = problemBody(http.StatusServiceUnavailable, "The rate limit could not be checked. Try again shortly.")
	internal    = problemBody(http.StatusInternalServerError, "The rate limit could not be checked.")
)

// problemBody returns a body of RFC 9457. It holds no text from a user or a client.
func problemBody(status int, detail string) []byte {
	return fmt.Appendf(nil, `{"title":%q,"status":%d,"detail":%q}`+"\n", http.StatusText(status), status, detail)
}

func problem(status int, hasError bool) []byte {
	switch {
	case !hasError:
		return overLimit
	case status == http.StatusTooManyRequests:
		return tooCostly
	case status == http.StatusForbidden:
		return noAccess
	case status == http.StatusServiceUnavailable:
		return unavailable
	}
	return internal
}
