package nethttp

import (
	"net/http"
	"reflect"

	"github.com/ratelimit/ratelimit/internal/request"
)

// muxRouter finds routes before the mux has run.
type muxRouter struct{ mux *http.ServeMux }

var redirect = reflect.TypeOf(http.RedirectHandler("/", http.StatusTemporaryRedirect))

func (m muxRouter) Route(r *http.Request) (string, error) {
	handler, pattern := m.mux.Handler(r)
	if inner, nested := handler.(*http.ServeMux); nested {
		return muxRouter{inner}.Route(r)
	}
	if r.Method == http.MethodConnect && reflect.TypeOf(handler) == redirect { // its pattern is the client's path
		return "", nil
	}
	return request.PathPattern(pattern), nil
}

func (muxRouter) Value(any) any { return nil }
