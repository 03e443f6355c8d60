package adapter

import (
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// UnknownStatus is what an adapter reports when it cannot tell how a request ended. It always counts.
const UnknownStatus = guard.UnknownStatus

// A Result is a guard's answer to one request: the outcome, each rule's decision, and what must be done
// when the request ends.
type Result struct{ inner guard.Result }

// Admitted tells whether the handler may run.
func (r *Result) Admitted() bool { return r.inner.Admitted() }

// Decisions returns the decision of each rule that has a count, by name.
func (r *Result) Decisions() map[string]core.Decision { return r.inner.Decisions() }

// Refusal says why a request was not admitted, for a protocol that has its own way to say so.
func (r *Result) Refusal() nethttp.Refusal { return nethttp.Refusal(r.inner.Refusal()) }

// Respond writes the response to a request that was not admitted, or has the user's function write it.
// The error is from a function given to [OnRefused] or [OnError].
func (r *Result) Respond(w http.ResponseWriter) error { return r.inner.Respond(w) }

// SetHeaders sets the headers that describe the limits of an admitted request.
func (r *Result) SetHeaders(h http.Header) { r.inner.SetHeaders(h) }

// Serve calls handle, which runs the handler of an admitted request and returns its status. The handler
// must get the request that handle is given, or at least its context. Then Serve frees permits and
// settles costs, also if handle panics.
func (r *Result) Serve(handle func(*http.Request) (status int)) { r.inner.Serve(handle) }

// NeedsServe tells whether Serve has anything to do. If not, the adapter may run the handler directly.
func (r *Result) NeedsServe() bool { return r.inner.NeedsServe() }

// NeedsStatus tells whether a rule counts the request by its status. If not, handle may return UnknownStatus.
func (r *Result) NeedsStatus() bool { return r.inner.NeedsStatus() }

// Postpone is for a handle function whose framework will choose the status only after it returns. The
// adapter passes that status to finish. If it has not done so within a second, the request counts.
func (r *Result) Postpone() (finish func(status int)) { return r.inner.Postpone() }
