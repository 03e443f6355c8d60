package adapter

import (
	"context"
	"net"
	"net/http"

	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// A Converter is a Framework that has requests of its own type. Making a whole *http.Request of one takes
// longer than deciding it, so the guard asks only for the parts that its rules read.
type Converter interface {
	Framework
	// Convert returns the request. Unless whole is set, it has only its Method and an empty Header.
	// No user's function then gets the request, so the adapter may clear it and use it again when it is done
	// with the Result.
	Convert(whole bool) *http.Request
	// Header returns the values of one header, or nil. The name is in canonical form.
	Header(name string) []string
	// Peer returns the address of the connection's other end, or nil.
	Peer() net.Addr
	// Context returns the context of the request.
	Context() context.Context
}

// A StringReuser is a Framework whose values may be strings in reused memory. The guard copies the keys
// that it makes of them.
type StringReuser interface {
	Framework
	ReusesStrings()
}

// DecideConverted is [Decide] for a Converter.
func DecideConverted(g *nethttp.Guard, c Converter) (result Result) {
	(*guard.Guard)(g).Rules().DecideConverted(c, &result.inner)
	return result
}

// CommonHeaders is a faster [Result.SetHeaders] for a framework with its own type of headers. It returns
// the values of X-RateLimit-Limit, -Remaining and -Reset. Use SetHeaders instead if it returns false, or
// if an earlier guard has set them.
func (r *Result) CommonHeaders() (limit, remaining, reset int64, ok bool) {
	return r.inner.CommonHeaders()
}

// SetRefusalHeaders sets the headers of a request that was not admitted, for an adapter that does not call Respond.
func (r *Result) SetRefusalHeaders(h http.Header) { r.inner.SetRefusalHeaders(h) }

// Detach is for a handle function whose framework will stream the response after it returns. Unlike
// [Result.Postpone] it has no time limit: permits are held until the adapter calls finish.
func (r *Result) Detach() (finish func(status int)) { return r.inner.Detach() }

// MarkRefused is for a handle function whose response has Retry-After. Something later refused the request,
// and an Adaptive policy must not learn from that quick answer. Serve finds this out by itself only if
// SetHeaders was given the response's own Header.
func (r *Result) MarkRefused() { r.inner.MarkRefused() }
