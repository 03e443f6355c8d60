package fibermw

import (
	"net/http"
	"runtime"

	"github.com/valyala/fasthttp"

	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// status returns the status of a request whose handler has returned err. Some requests are not over by then,
// and it arranges for those to end when their response has been sent.
func (e *exchange) status(result *adapter.Result, err error) int {
	if e.c.IsAbandoned() { // the timeout middleware has answered, and the handler may still be writing
		return adapter.UnknownStatus
	}
	if e.fast.Response.Header.PeekCanonical(retryAfterHeader) != nil {
		result.MarkRefused()
	}
	switch {
	case err != nil && result.NeedsStatus(): // earlier middleware or the ErrorHandler will choose the status
		e.atEnd(result.Postpone())
		return adapter.UnknownStatus
	case err != nil:
		return adapter.UnknownStatus
	case e.fast.Response.IsBodyStream(): // the stream may yet call SetCost, and keeps its permit
		finish, status := result.Detach(), e.fast.Response.StatusCode()
		end := e.atEnd(func(int) { finish(status) })
		// Only fasthttp's own server closes locals. Under any other, the permit must not be held for ever.
		runtime.AddCleanup(end, func(status int) { go finish(status) }, status)
	}
	return e.fast.Response.StatusCode()
}

// An ending is a local. Fiber closes those when the request is over.
type ending struct {
	response *fasthttp.Response
	finish   func(status int)
}

func (e *exchange) atEnd(finish func(status int)) *ending {
	end := &ending{&e.fast.Response, finish}
	e.c.Locals(end, end)
	e.endsLater = true
	return end
}

// Close implements io.Closer.
func (end *ending) Close() error {
	status := end.response.StatusCode()
	// A response that has been reset looks like this. Body would read a stream to its end, and it may have none.
	if status == http.StatusOK && !end.response.IsBodyStream() && len(end.response.Body()) == 0 {
		status = adapter.UnknownStatus
	}
	end.finish(status)
	return nil
}
