package chimw

import (
	"cmp"
	"net/http"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
)

// MayDropSuffix implements adapter.SuffixRouter. chi's URLFormat middleware routes "/login.json" as
// "/login". That cannot happen to a request that has a route of its own, with no URLFormat before it.
func (rt *router) MayDropSuffix(r *http.Request) bool {
	root, routePath := rt.root(r)
	if root == nil || path.Ext(cmp.Or(routePath, r.URL.Path)) != path.Ext(r.URL.Path) {
		return true
	}
	_, pattern, _ := rt.routeAsWritten(r) // with an error there is no pattern
	mayHideARouter := strings.HasSuffix(pattern, "*") && pattern != "/*"
	return mayHideARouter || !rt.routesKeepingSuffix(root)[pattern]
}

// routesKeepingSuffix returns the patterns that have no URLFormat among their middleware.
func (rt *router) routesKeepingSuffix(root chi.Routes) map[string]bool {
	if known, ok := rt.keepingSuffix.Load(root); ok {
		return known.(map[string]bool)
	}
	keeps := make(map[string]bool)
	_ = chi.Walk(root, func(_, pattern string, _ http.Handler, middlewares ...func(http.Handler) http.Handler) error {
		earlier, seen := keeps[pattern] // under another method
		keeps[pattern] = (earlier || !seen) && !slices.ContainsFunc(middlewares, isURLFormat)
		return nil
	})
	rt.keepingSuffix.Store(root, keeps)
	return keeps
}

// isURLFormat goes by the name. Importing chi's middleware package would put pprof on http.DefaultServeMux.
func isURLFormat(middleware func(http.Handler) http.Handler) bool {
	return strings.HasSuffix(runtime.FuncForPC(reflect.ValueOf(middleware).Pointer()).Name(), "/middleware.URLFormat")
}
