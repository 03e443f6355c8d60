package echomw

import (
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/ratelimit/ratelimit/echomw/internal/echoes"
)

// routes tells real routes from the paths that echo reports for its 404s and 405s.
type routes struct {
	// registered maps each *echo.Router seen to its set of routes.
	registered sync.Map
}

type route struct{ method, path string }

func (rs *routes) find(c echo.Context) (method, pattern string) {
	e, r := c.Echo(), c.Request()
	router, ok := e.Routers()[r.Host]
	if !ok {
		router = e.Router()
	}
	if c.Path() == "" { // under Pre the router has not run yet
		c = e.NewContext(r, nil)
		if router.Find(r.Method, echo.GetPath(r), c); c.Path() == "" {
			c = e.NewContext(r, nil)
			router.Find(r.Method, echoes.OtherTrailingSlash(echo.GetPath(r)), c)
		}
	}
	known := rs.of(router)
	notFound := known[route{echo.RouteNotFound, c.Path()}] && !known[route{r.Method, c.Path()}]
	if notFound || c.Get(echo.ContextKeyHeaderAllow) != nil {
		return "", ""
	}
	return r.Method, c.Path()
}

func (rs *routes) of(router *echo.Router) map[route]bool {
	if known, ok := rs.registered.Load(router); ok {
		return known.(map[route]bool)
	}
	known := make(map[route]bool)
	for _, r := range router.Routes() {
		known[route{r.Method, r.Path}] = true
	}
	rs.registered.Store(router, known)
	return known
}
