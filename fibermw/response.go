package fibermw

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// The names are in canonical form, which fasthttp need not convert.
var (
	limitHeader      = []byte("X-Ratelimit-Limit")
	remainingHeader  = []byte("X-Ratelimit-Remaining")
	resetHeader      = []byte("X-Ratelimit-Reset")
	retryAfterHeader = []byte("Retry-After")
)

func (e *exchange) setLimitHeaders(result *adapter.Result) {
	h := &e.fast.Response.Header
	limit, remaining, reset, ok := result.CommonHeaders()
	if !ok || h.PeekCanonical(remainingHeader) != nil {
		w := e.writer()
		result.SetHeaders(w.header)
		w.flushHeader()
		return
	}
	texts := &e.response.texts
	h.SetCanonical(limitHeader, texts[0].of(limit))
	h.SetCanonical(remainingHeader, texts[1].of(remaining))
	h.SetCanonical(resetHeader, texts[2].of(reset))
}

// A numberText is the text of a number that is often the same in the next response.
type numberText struct {
	number int64
	text   []byte
}

func (t *numberText) of(number int64) []byte {
	if number != t.number || t.text == nil {
		t.number, t.text = number, strconv.AppendInt(t.text[:0], number, 10)
	}
	return t.text
}

// A responseWriter is an http.ResponseWriter on Fiber's response.
type responseWriter struct {
	to     *fasthttp.Response
	header http.Header
	// inherited is a copy of the headers that earlier middleware has set.
	inherited http.Header
	texts     [3]numberText
	line      []byte
}

// writer returns a writer whose Header has what the response has so far.
func (e *exchange) writer() *responseWriter {
	w := &e.response
	w.to, w.inherited = &e.fast.Response, nil
	clear(w.header)
	for name, value := range w.to.Header.All() {
		if string(name) != fasthttp.HeaderContentType { // fasthttp reports a default one
			w.header.Add(string(name), string(value))
		}
	}
	if len(w.header) > 0 {
		w.inherited = w.header.Clone()
	}
	return w
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	w.flushHeader()
	w.to.SetStatusCode(status)
	w.to.ResetBody()
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.to.AppendBody(p)
	return len(p), nil
}

// flushHeader applies the changes in Header to the response.
func (w *responseWriter) flushHeader() {
	h := &w.to.Header
	for name, values := range w.inherited {
		if !slices.Equal(values, w.header[name]) {
			h.Del(name)
		}
	}
	for name, values := range w.header {
		switch {
		case w.inherited == nil && len(values) == 1: // names in a Header are canonical, and Add would convert them again
			w.line = append(append(w.line[:0], name...), values[0]...)
			h.SetCanonical(w.line[:len(name)], w.line[len(name):])
		case !slices.Equal(values, w.inherited[name]):
			for _, value := range values {
				h.Add(name, value)
			}
		}
	}
}
