package guard

import (
	"net/http"
	"reflect"

	"github.com/felixge/httpsnoop"

	"github.com/ratelimit/ratelimit/internal/request"
)

// Handler returns next behind the guard. With a nil router it uses the ServeMux, if it can see one.
func (g *Guard) Handler(router request.Framework, next http.Handler) http.Handler {
	routeIsHidden := router != nil // only a ServeMux is sure to leave its whole pattern in the request
	mux, _ := next.(*http.ServeMux)
	if g.config.Mux != nil {
		mux = g.config.Mux
	}
	if router == nil && mux != nil {
		router = muxRouter{mux}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var res Result
		res.routeIsHidden = routeIsHidden
		if g.Rules().Decide(r, router, &res); !res.Admitted() {
			_ = res.Respond(w) // net/http has no error handler to pass it to
			return
		}
		if res.SetHeaders(w.Header()); !res.NeedsServe() {
			next.ServeHTTP(w, r)
			return
		}
		res.Serve(func(r *http.Request) int {
			if res.NeedsStatus() {
				return httpsnoop.CaptureMetrics(next, w, r).Code
			}
			next.ServeHTTP(w, r)
			return UnknownStatus
		})
	})
}

// muxRouter finds routes before the mux has run.
type muxRouter struct{ mux *http.ServeMux }

var redirect = reflect.TypeOf(http.RedirectHandler("/", http.StatusTemporaryRedirect))

func (m muxRouter) Route(r *http.Request) (method, pattern string, err error) {
	handler, pattern := m.mux.Handler(r)
	if inner, nested := handler.(*http.ServeMux); nested {
		return muxRouter{inner}.Route(r)
	}
	if r.Method == http.MethodConnect && reflect.TypeOf(handler) == redirect { // its pattern is the client's path
		return r.Method, "", nil
	}
	method, pattern = request.SplitPattern(r, pattern)
	return method, pattern, nil
}

func (muxRouter) Value(any) any { return nil }
