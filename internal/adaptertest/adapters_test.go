package adaptertest

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	echo4 "github.com/labstack/echo/v4"
	"github.com/labstack/echo/v5"

	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/echomw/echo5"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/chimw"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	os.Exit(m.Run())
}

func TestBehaviours(t *testing.T) {
	for name, a := range map[string]Adapter{
		"nethttp": onNetHTTP(onServeMux, teapotOnNetHTTP),
		"chi":     onNetHTTP(onChi, teapotOnNetHTTP),
		"gin":     onNetHTTP(onGin, teapotOnGin),
		"echo4":   onNetHTTP(onEcho4, teapotOnEcho4),
		"echo5":   onNetHTTP(onEcho5, teapotOnEcho5),
	} {
		t.Run(name, func(t *testing.T) { Run(t, a) })
	}
}

func onNetHTTP(build func(http.Handler, ...*nethttp.Guard) http.Handler, teapot func(int) []nethttp.Option) Adapter {
	return Adapter{Level: NetHTTP, Teapot: teapot, Start: func(t *testing.T, app App) (string, *http.Client) {
		router := build(app.Handler, app.Guards...)
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			maps.Copy(w.Header(), app.Headers.Clone())
			router.ServeHTTP(w, r.WithContext(app.Context(r.Context())))
		}))
		server.Config.MaxHeaderBytes = 2 << 20
		server.Start()
		t.Cleanup(server.Close)
		return server.URL, server.Client()
	}}
}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		//nolint:revive,staticcheck // a string, so that one key serves every framework
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), UserKey, r.Header.Get("X-User"))))
	})
}

func onServeMux(handler http.Handler, guards ...*nethttp.Guard) http.Handler {
	mux := http.NewServeMux()
	for _, pattern := range []string{"GET /users/{id}", "GET /do", "POST /do"} {
		mux.Handle(pattern, handler)
	}
	app := http.Handler(mux)
	for i := range guards {
		app = guards[len(guards)-1-i].Handler(app)
	}
	return authenticate(app)
}

func onChi(handler http.Handler, guards ...*nethttp.Guard) http.Handler {
	r := chi.NewRouter()
	r.Use(authenticate)
	for _, guard := range guards {
		r.Use(chimw.From(guard))
	}
	r.Route("/users", func(r chi.Router) { r.Get("/{id}", handler.ServeHTTP) })
	r.Get("/do", handler.ServeHTTP)
	r.Post("/do", handler.ServeHTTP)
	return r
}

func onGin(handler http.Handler, guards ...*nethttp.Guard) http.Handler {
	r := gin.New()
	r.Use(func(c *gin.Context) { c.Set(UserKey, c.GetHeader("X-User")) })
	for _, guard := range guards {
		r.Use(ginmw.From(guard))
	}
	r.GET("/users/:id", gin.WrapH(handler))
	r.Match([]string{http.MethodGet, http.MethodPost}, "/do", gin.WrapH(handler))
	return r
}

func onEcho4(handler http.Handler, guards ...*nethttp.Guard) http.Handler {
	e := echo4.New()
	e.Use(func(next echo4.HandlerFunc) echo4.HandlerFunc {
		return func(c echo4.Context) error { c.Set(UserKey, c.Request().Header.Get("X-User")); return next(c) }
	})
	for _, guard := range guards {
		e.Use(echomw.From(guard))
	}
	e.Group("/users", func(next echo4.HandlerFunc) echo4.HandlerFunc { return next }).GET("/:id", echo4.WrapHandler(handler))
	e.Match([]string{http.MethodGet, http.MethodPost}, "/do", echo4.WrapHandler(handler))
	return e
}

func onEcho5(handler http.Handler, guards ...*nethttp.Guard) http.Handler {
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error { c.Set(UserKey, c.Request().Header.Get("X-User")); return next(c) }
	})
	for _, guard := range guards {
		e.Use(echo5.From(guard))
	}
	e.Group("/users", func(next echo.HandlerFunc) echo.HandlerFunc { return next }).GET("/:id", echo.WrapHandler(handler))
	e.Match([]string{http.MethodGet, http.MethodPost}, "/do", echo.WrapHandler(handler))
	return e
}

func teapotOnNetHTTP(status int) []nethttp.Option {
	respond := func(w http.ResponseWriter, _ *http.Request, refusal nethttp.Refusal) {
		if status != 0 {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, refusal.Rule)
		}
	}
	return []nethttp.Option{nethttp.OnRefused(respond), nethttp.OnError(respond)}
}

func teapotOnGin(status int) []nethttp.Option {
	respond := func(c *gin.Context, refusal nethttp.Refusal) {
		if status != 0 {
			c.String(status, refusal.Rule)
		}
		c.Next() // and no Abort
	}
	return []nethttp.Option{ginmw.OnRefused(respond), ginmw.OnError(respond)}
}

func teapotOnEcho4(status int) []nethttp.Option {
	respond := func(_ echo4.Context, refusal nethttp.Refusal) error {
		if status == 0 {
			return nil
		}
		return echo4.NewHTTPError(status, refusal.Rule)
	}
	return []nethttp.Option{echomw.OnRefused(respond), echomw.OnError(respond)}
}

func teapotOnEcho5(status int) []nethttp.Option {
	respond := func(c *echo.Context, refusal nethttp.Refusal) error {
		if status == 0 {
			return nil
		}
		return c.String(status, refusal.Rule)
	}
	return []nethttp.Option{echo5.OnRefused(respond), echo5.OnError(respond)}
}
