package guard

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/felixge/httpsnoop"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// A Refusal is a nethttp.Refusal, which explains the fields.
type Refusal struct {
	Status    int
	Rule      string
	Decision  core.Decision
	Err       error
	Decisions map[string]core.Decision
}

// A Responder is a user's response. One of its functions is set.
type Responder struct {
	HTTP func(http.ResponseWriter, *http.Request, Refusal)
	// Native answers in the terms of one framework. It returns false for a request from another.
	Native func(request.Framework, Refusal) (answered bool, err error)
}

// Refusal returns why the request was not admitted.
func (res *Result) Refusal() Refusal {
	refusal := Refusal{Status: res.status, Rule: res.set.name(res.verdict.Rule), Err: res.err, Decisions: res.Decisions()}
	if res.status == http.StatusTooManyRequests {
		refusal.Decision = res.verdict.Decision
	}
	return refusal
}

// Respond writes the response to a request that was not admitted. The error is that of a native responder.
func (res *Result) Respond(w http.ResponseWriter) error {
	memory := new(struct {
		values [6]string
		digits [32]byte
	})
	h, b := w.Header(), &valueBuffer{memory.values[:], memory.digits[:]}
	inherited := len(h) > 0
	res.describeRefusal(h, b, inherited)
	if answered, err := res.respondAsUserSays(w); answered {
		return err
	}
	if inherited {
		delete(h, "Content-Length")
	}
	h["Content-Type"] = b.text("application/problem+json")
	w.WriteHeader(res.status)
	_, _ = w.Write(res.problem()) // the client may be gone, and there is nobody else to tell
	return nil
}

// cacheHeaders would each let some cache keep a response in spite of its Cache-Control.
var cacheHeaders = [...]string{"Expires", "X-Accel-Expires", "Surrogate-Control", "Cdn-Cache-Control", "Cloudflare-Cdn-Cache-Control", "Edge-Control"}

// describeRefusal sets the headers of a refusal. inherited tells that earlier middleware has set some.
func (res *Result) describeRefusal(h http.Header, b *valueBuffer, inherited bool) {
	switch res.status {
	case http.StatusTooManyRequests:
		if wait := res.verdict.RetryAfter; wait > 0 {
			h[retryAfterHeader] = b.number(seconds(wait))
		}
		res.describeLimits(h, b)
	case http.StatusServiceUnavailable:
		h[retryAfterHeader] = b.text("1")
	}
	h["Cache-Control"] = b.text("no-store")
	if inherited {
		for _, name := range cacheHeaders {
			delete(h, name)
		}
	}
}

func (res *Result) respondAsUserSays(w http.ResponseWriter) (answered bool, err error) {
	g := res.set.guard
	responders := g.config.OnError
	if res.status == http.StatusTooManyRequests || res.status == http.StatusForbidden {
		responders = g.config.OnRefused
	}
	if len(responders) == 0 {
		return false, nil
	}
	refusal := res.Refusal()
	for _, responder := range slices.Backward(responders) {
		if respond := responder.HTTP; respond != nil {
			res.respondOverHTTP(respond, w, refusal)
			return true, nil
		}
		if answered, err := responder.Native(res.framework, refusal); answered {
			return true, err
		}
	}
	g.responderWarning.Do(func() {
		g.Logger().Warn("ratelimit: OnRefused or OnError is from the adapter of another framework, so the default response was sent; " +
			"use the one from this request's adapter, or from nethttp")
	})
	return false, nil
}

// respondOverHTTP runs a user's response, which has the refusal's status unless it sets its own.
func (res *Result) respondOverHTTP(respond func(http.ResponseWriter, *http.Request, Refusal), w http.ResponseWriter, refusal Refusal) {
	r := res.request
	if res.admission != nil {
		r = &res.admission.Request
		defer res.admission.CopyBack()
	}
	view := new(request.View)
	view.Open(r, res.framework)
	defer view.Close()

	begun := false
	begin := func(status int) {
		if !begun {
			begun = true
			w.WriteHeader(status)
		}
	}
	respond(httpsnoop.Wrap(w, httpsnoop.Hooks{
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
	}), &view.Request, refusal)
	begin(refusal.Status)
}

var (
	overLimit   = problemBody(http.StatusTooManyRequests, "Rate limit exceeded. Retry-After says when to try again.")
	tooCostly   = problemBody(http.StatusTooManyRequests, "This request costs more than the rate limit can ever admit.")
	repeatedKey = problemBody(http.StatusBadRequest, "A header or query parameter that names the client is repeated with different values.")
	noAccess    = problemBody(http.StatusForbidden, "This client has no access.")
	overloaded  = problemBody(http.StatusServiceUnavailable, "The server is overloaded. Try again shortly.")
	unavailable = problemBody(http.StatusServiceUnavailable, "The rate limit could not be checked. Try again shortly.")
	internal    = problemBody(http.StatusInternalServerError, "The rate limit could not be checked.")
)

// problemBody returns a body of RFC 9457. It holds no text from a user or a client.
func problemBody(status int, detail string) []byte {
	return fmt.Appendf(nil, `{"title":%q,"status":%d,"detail":%q}`+"\n", http.StatusText(status), status, detail)
}

func (res *Result) problem() []byte {
	switch {
	case res.err == nil:
		return overLimit
	case res.status == http.StatusTooManyRequests:
		return tooCostly
	case res.status == http.StatusBadRequest:
		return repeatedKey
	case res.status == http.StatusForbidden:
		return noAccess
	case errors.Is(res.err, core.ErrOverloaded):
		return overloaded
	case res.status == http.StatusServiceUnavailable:
		return unavailable
	}
	return internal
}
