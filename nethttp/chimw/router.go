package chimw

import (
	"cmp"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"
)

// A router finds the whole pattern, which chi itself knows only once routing is over.
type router struct {
	// wrapped is the router if the middleware stands around it and not in it.
	wrapped chi.Routes
	// keepingSuffix holds the result of routesKeepingSuffix for each chi.Routes seen.
	keepingSuffix sync.Map
}

var searches = sync.Pool{New: func() any { return chi.NewRouteContext() }}

// Route implements adapter.Framework. Later middleware may still rewrite a path that matches no route as it is.
func (rt *router) Route(r *http.Request) (method, pattern string, err error) {
	method, pattern, err = rt.routeAsWritten(r)
	if err != nil || (pattern != "" && pattern != "/*") {
		return method, pattern, err
	}
	root, _ := rt.root(r)
	cleaned := path.Clean(cmp.Or(r.URL.RawPath, r.URL.Path))
	rewritten := find(root, method, cleaned)
	if suffix := path.Ext(cleaned); (rewritten == "" || rewritten == "/*") && suffix != "" && rt.MayDropSuffix(r) {
		rewritten = find(root, method, path.Clean(strings.TrimSuffix(cleaned, suffix)))
	}
	return method, cmp.Or(rewritten, pattern), nil
}

// root returns the outermost router, which may be nil, and the path that it routes by if that is not the URL's.
func (rt *router) root(r *http.Request) (root chi.Routes, routePath string) {
	if routing := chi.RouteContext(r.Context()); routing != nil && routing.Routes != nil {
		return routing.Routes, routing.RoutePath
	}
	return rt.wrapped, ""
}

func (rt *router) routeAsWritten(r *http.Request) (method, pattern string, err error) {
	method = r.Method
	if routing := chi.RouteContext(r.Context()); routing != nil {
		method = cmp.Or(routing.RouteMethod, method)
	}
	pattern, err = rt.pattern(r, method)
	if pattern == "" && err == nil && method == http.MethodHead { // the GetHead middleware may come later
		method = http.MethodGet
		pattern, err = rt.pattern(r, method)
	}
	return method, pattern, err
}

func (rt *router) pattern(r *http.Request, method string) (string, error) {
	asked := cmp.Or(r.URL.RawPath, r.URL.Path, "/")
	routing := chi.RouteContext(r.Context())
	if routing == nil || routing.Routes == nil {
		if rt.wrapped == nil {
			return "", errNoRouter
		}
		return find(rt.wrapped, method, asked), nil
	}

	// Middleware such as StripSlashes and CleanPath has chi route by another path than the URL's.
	matched := routing.RoutePatterns
	switch {
	case len(matched) == 0:
		return find(routing.Routes, method, cmp.Or(routing.RoutePath, asked)), nil
	case rt.wrapped != nil: // between a Mount and its router
		if pattern := find(rt.wrapped, method, cmp.Or(routing.RoutePath, asked)); pattern != "" {
			return strings.TrimSuffix(routing.RoutePattern(), "/*") + pattern, nil
		}
		return "", nil
	case !strings.HasSuffix(matched[len(matched)-1], "*") && routing.RoutePath != "/":
		return routing.RoutePattern(), nil
	}
	pattern := find(routing.Routes, method, asked)
	if pattern == "" {
		return find(routing.Routes, method, path.Clean(asked)), nil
	}
	// Mount empties the wildcard that it matched. If the search got no further, it cannot see what is mounted.
	mounted := routing.URLParam("*") == "" && len(routing.RoutePath) > 1 && !strings.HasSuffix(routing.RoutePath, "/")
	if mounted && pattern == routing.RoutePattern() {
		return "", errHiddenRouter
	}
	return pattern, nil
}

var errNoRouter = errors.New("keyfuncs.Route cannot see a chi router: add the limiter to one with Use, or put it directly around one")

var errHiddenRouter = errors.New("keyfuncs.Route cannot see the router that is mounted here: mount it directly and " +
	"add its middleware with Use, or put the limiter directly around it")

func find(routes chi.Routes, method, path string) string {
	search := searches.Get().(*chi.Context)
	defer searches.Put(search)
	search.Reset()
	pattern := routes.Find(search, method, path)
	if pattern == "/" {
		return pattern
	}
	return strings.TrimSuffix(pattern, "/") // as chi's RoutePattern does
}

func (*router) Value(any) any { return nil }
