package fibermw

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/gofiber/fiber/v3"
)

// Convert implements adapter.Converter. Fiber reuses the memory of its strings, so each one is copied.
func (e *exchange) Convert(whole bool) *http.Request {
	if whole {
		return e.convertWhole()
	}
	e.narrow.Method = e.c.Method()
	return &e.narrow
}

// Context implements adapter.Converter.
func (e *exchange) Context() context.Context { return e.c.Context() }

// Peer implements adapter.Converter.
func (e *exchange) Peer() net.Addr { return e.fast.RemoteAddr() }

// Header implements adapter.Converter.
func (e *exchange) Header(name string) []string {
	// PeekAll would find only one spelling of the name, and would add trailers to a proxy's header.
	if e.keepsHeaderCasing || len(e.fast.Request.Header.PeekTrailerKeys()) > 0 {
		return e.allHeaders()[name]
	}
	start := len(e.values)
	for _, value := range e.fast.Request.Header.PeekAll(name) {
		e.values = append(e.values, string(value))
	}
	if len(e.values) == start {
		return nil
	}
	return slices.Clip(e.values[start:])
}

// allHeaders copies the text of all headers in one piece.
func (e *exchange) allHeaders() http.Header {
	buffer, lengths := make([]byte, 0, 1024), make([]int, 0, 64)
	for name, value := range e.fast.Request.Header.All() {
		buffer, lengths = append(append(buffer, name...), value...), append(lengths, len(name), len(value))
	}
	text, header, values := string(buffer), make(http.Header, len(lengths)/2), make([]string, len(lengths)/2)
	for i := range values {
		nameEnd := lengths[2*i]
		valueEnd := nameEnd + lengths[2*i+1]
		name := text[:nameEnd]
		if e.keepsHeaderCasing {
			name = http.CanonicalHeaderKey(name)
		}
		values[i], text = text[nameEnd:valueEnd], text[valueEnd:]
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, values[i])
		} else {
			header[name] = values[i : i+1 : i+1]
		}
	}
	e.addTrailers(header)
	return header
}

// addTrailers adds the trailers whose header is missing or empty. c.Get returns those, so authentication accepts a key there.
func (e *exchange) addTrailers(header http.Header) {
	from, trailers := &e.fast.Request.Header, http.Header{}
	for _, key := range from.PeekTrailerKeys() {
		if name := string(key); strings.Join(header.Values(name), "") == "" {
			for _, value := range from.PeekAll(name) {
				trailers.Add(name, string(value))
			}
		}
	}
	maps.Copy(header, trailers)
}

// A wholeRequest has a request and its parts, so that they take one allocation.
type wholeRequest struct {
	request http.Request
	url     url.URL
	body    lazyBody
}

func (e *exchange) convertWhole() *http.Request {
	e.whole = &wholeRequest{url: e.routedURL(), body: lazyBody{c: e.c}}
	r, from := &e.whole.request, &e.fast.Request
	*r = *r.WithContext(e.c.Context())
	r.Method, r.URL, r.RequestURI = strings.Clone(e.c.Method()), &e.whole.url, string(from.Header.RequestURI())
	r.Proto, r.Host, r.Header = string(from.Header.Protocol()), string(from.Host()), e.allHeaders()
	r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(r.Proto)
	r.RemoteAddr, r.TLS = e.fast.RemoteAddr().String(), e.fast.TLSConnectionState()
	delete(r.Header, fiber.HeaderHost)

	r.Body, r.ContentLength = &e.whole.body, int64(from.Header.ContentLength())
	if r.ContentLength < -1 { // fasthttp's value for a request without a body
		r.ContentLength = 0
	}
	if r.Header[fiber.HeaderContentEncoding] != nil { // the body is the decoded one, as the handler sees it
		delete(r.Header, fiber.HeaderContentEncoding)
		r.ContentLength = -1
	}
	return r
}

// routedURL returns the path that Fiber routes, which earlier middleware may have changed, and the query as Fiber reads it.
func (e *exchange) routedURL() url.URL {
	u := url.URL{Path: strings.Clone(e.c.Path()), RawQuery: string(e.fast.QueryArgs().QueryString())}
	if decoded, err := url.PathUnescape(u.Path); err == nil && !e.unescapesPath {
		u.Path = decoded
	}
	if sent := e.fast.URI().PathOriginal(); string(sent) != u.Path { // an exemption must hold for both
		u.RawPath = string(sent)
	}
	return u
}

func (w *wholeRequest) close() {
	w.body.expire()
	if form := w.request.MultipartForm; form != nil {
		_ = form.RemoveAll() // as net/http's server does
	}
}

// A lazyBody copies the request's body when it is first read. The handler's own body is not used up.
type lazyBody struct {
	mu sync.Mutex
	// c is nil once Fiber may have reused it.
	c      fiber.Ctx
	copied io.Reader
}

func (b *lazyBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.copied == nil {
		if b.c == nil {
			return 0, http.ErrBodyReadAfterClose
		}
		b.copied = bytes.NewReader(bytes.Clone(b.c.Body()))
	}
	return b.copied.Read(p)
}

func (*lazyBody) Close() error { return nil }

func (b *lazyBody) expire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.c = nil
}
