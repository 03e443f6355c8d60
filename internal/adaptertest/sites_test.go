package adaptertest

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	echo4 "github.com/labstack/echo/v4"
	echo4middleware "github.com/labstack/echo/v4/middleware"
	"github.com/labstack/echo/v5"
	echomiddleware "github.com/labstack/echo/v5/middleware"

	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/echomw/echo5"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/chimw"
)

type site func(*nethttp.Guard) http.Handler

// fileServer cleans only the part of the path below /files, as gin's Static does.
var fileServer = http.StripPrefix("/files", http.FileServerFS(SiteFiles))

func withColons(route string) string { return strings.ReplaceAll(route, "{v}", ":v") }

func naming(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }
}

func muxSite(guard *nethttp.Guard) http.Handler {
	mux := http.NewServeMux()
	for _, route := range SiteRoutes {
		mux.Handle(strings.Replace(route, "/docs/", "/docs/{$}", 1), naming(route))
	}
	mux.Handle("/files/", fileServer)
	return guard.Handler(mux)
}

// chiSite puts the guard at that position among the middleware, or around the router for -1.
func chiSite(position int, rewriters ...func(http.Handler) http.Handler) site {
	return func(guard *nethttp.Guard) http.Handler {
		r := chi.NewRouter()
		if position >= 0 {
			r.Use(rewriters[:position]...)
			r.Use(chimw.From(guard))
		}
		r.Use(rewriters[max(position, 0):]...)
		for _, route := range SiteRoutes {
			if route != "/shop/pay" {
				r.Get(route, naming(route))
			}
		}
		r.Route("/shop", func(r chi.Router) { r.Route("/pay", func(r chi.Router) { r.Get("/", naming("/shop/pay")) }) })
		r.Handle("/files/*", fileServer)
		if position < 0 {
			return chimw.From(guard)(r)
		}
		return r
	}
}

func ginSite(removeExtraSlash, useRawPath bool) site {
	return func(guard *nethttp.Guard) http.Handler {
		r := gin.New()
		r.RemoveExtraSlash, r.UseRawPath = removeExtraSlash, useRawPath
		r.Use(ginmw.From(guard))
		for _, route := range SiteRoutes {
			r.GET(withColons(route), gin.WrapH(naming(route)))
		}
		r.StaticFS("/files", http.FS(SiteFiles))
		return r
	}
}

func echo4Site(guardFirst bool, rewriters ...echo4.MiddlewareFunc) site {
	return func(guard *nethttp.Guard) http.Handler {
		e := echo4.New()
		if guardFirst {
			e.Pre(echomw.From(guard))
		} else {
			e.Use(echomw.From(guard))
		}
		e.Pre(rewriters...)
		for _, route := range SiteRoutes {
			e.GET(withColons(route), echo4.WrapHandler(naming(route)))
		}
		e.StaticFS("/files/", SiteFiles)
		return e
	}
}

func echo5Site(guardFirst bool, rewriters ...echo.MiddlewareFunc) site {
	return func(guard *nethttp.Guard) http.Handler {
		e := echo.New()
		if guardFirst {
			e.Pre(echo5.From(guard))
		} else {
			e.Use(echo5.From(guard))
		}
		e.Pre(rewriters...)
		for _, route := range SiteRoutes {
			e.GET(withColons(route), echo.WrapHandler(naming(route)))
		}
		e.StaticFS("/files/", SiteFiles)
		return e
	}
}

func sites() map[string]site {
	all := map[string]site{
		"ServeMux": muxSite, "chi": chiSite(0),
		"gin": ginSite(false, false), "gin RemoveExtraSlash": ginSite(true, false), "gin UseRawPath": ginSite(false, true), "gin both": ginSite(true, true),
		"echo4": echo4Site(false), "echo5": echo5Site(false),
		"echo4 RemoveTrailingSlash": echo4Site(true, echo4middleware.RemoveTrailingSlash()), "echo4 AddTrailingSlash": echo4Site(true, echo4middleware.AddTrailingSlash()),
		"echo5 RemoveTrailingSlash": echo5Site(true, echomiddleware.RemoveTrailingSlash()), "echo5 AddTrailingSlash": echo5Site(true, echomiddleware.AddTrailingSlash()),
	}
	for name, rewriters := range map[string][]func(http.Handler) http.Handler{
		"StripSlashes": {middleware.StripSlashes}, "CleanPath": {middleware.CleanPath}, "URLFormat": {middleware.URLFormat},
		"all three":       {middleware.CleanPath, middleware.StripSlashes, middleware.URLFormat},
		"URLFormat first": {middleware.URLFormat, middleware.StripSlashes},
	} {
		for _, position := range []int{-1, 0, len(rewriters)} {
			all[fmt.Sprintf("chi %s, guard at %d", name, position)] = chiSite(position, rewriters...)
		}
	}
	return all
}

func TestSpellingsOfAPath(t *testing.T) {
	for name, build := range sites() {
		t.Run(name, func(t *testing.T) {
			CheckSpellings(t, func(guard *nethttp.Guard) func(string) string {
				app := build(guard)
				return func(target string) string { return getAsWritten(app, target) }
			})
		})
	}
}

func getAsWritten(app http.Handler, target string) string {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target + " HTTP/1.1\r\nHost: x\r\n\r\n")))
	if err != nil {
		return "" // a server would not accept it either
	}
	w := httptest.NewRecorder()
	if app.ServeHTTP(w, r); w.Code != http.StatusOK {
		return ""
	}
	return w.Body.String()
}
