package fibermw

import (
	"context"
	"net/http"
	"sync"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"
)

// An exchange shows one request of Fiber's to the guard, and takes its response. It is reused, so that
// the usual request allocates little.
type exchange struct {
	c    fiber.Ctx
	fast *fasthttp.RequestCtx

	// narrow is the request when the guard reads only parts of it. whole is set when it reads all.
	narrow http.Request
	whole  *wholeRequest
	// values holds the values of narrow's headers.
	values []string

	response responseWriter
	// endsLater tells that the guard still needs the request after the handler returns.
	endsLater bool

	// app is the latest app that was served. Its settings are kept because reading them copies them all.
	app                              *fiber.App
	unescapesPath, keepsHeaderCasing bool
}

var exchanges = sync.Pool{New: func() any { return newExchange() }}

func newExchange() *exchange {
	return &exchange{narrow: http.Request{Header: make(http.Header)}, response: responseWriter{header: make(http.Header)}}
}

func openExchange(c fiber.Ctx) *exchange {
	e := exchanges.Get().(*exchange)
	e.open(c)
	return e
}

func (e *exchange) open(c fiber.Ctx) {
	e.c, e.fast = c, c.RequestCtx()
	if app := c.App(); app != e.app {
		config := app.Config()
		e.app, e.unescapesPath, e.keepsHeaderCasing = app, config.UnescapePath, config.DisableHeaderNormalizing
	}
}

func (e *exchange) close() {
	if e.whole != nil {
		e.whole.close()
	}
	if e.c, e.fast, e.whole, e.response.to = nil, nil, nil, nil; e.endsLater {
		return
	}
	if e.narrow.Context() != context.Background() {
		e.narrow = http.Request{Header: e.narrow.Header}
	}
	if e.narrow.RemoteAddr = ""; len(e.narrow.Header) > 0 {
		clear(e.narrow.Header)
		clear(e.values)
		e.values = e.values[:0]
	}
	exchanges.Put(e)
}

// Route implements adapter.Framework. Fiber gives each GET route a HEAD route, and does not tell those
// from the app's own. So every HEAD route counts as GET.
func (e *exchange) Route(r *http.Request) (method, pattern string, err error) {
	if route := e.c.Endpoint(); route != nil {
		pattern = route.Path
	}
	if r.Method == http.MethodHead {
		return http.MethodGet, pattern, nil
	}
	return r.Method, pattern, nil
}

// Value implements adapter.Framework.
func (e *exchange) Value(key any) any { return e.c.Locals(key) }

// ReusesStrings implements adapter.StringReuser. A local may well be a string from c.Get.
func (*exchange) ReusesStrings() {}
