package adaptertest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	echo4 "github.com/labstack/echo/v4"
	echo4middleware "github.com/labstack/echo/v4/middleware"
	"github.com/labstack/echo/v5"
	echomiddleware "github.com/labstack/echo/v5/middleware"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/echomw/echo5"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/chimw"
)

// What each framework does in its own way.

type exchange struct {
	target string
	status int
}

func converse(t *testing.T, name string, app http.Handler, exchanges ...exchange) {
	t.Helper()
	for i, want := range exchanges {
		w := httptest.NewRecorder()
		if app.ServeHTTP(w, httptest.NewRequest(http.MethodGet, want.target, nil)); w.Code != want.status {
			t.Errorf("%s, request %d: %s gave %d, want %d", name, i+1, want.target, w.Code, want.status)
		}
	}
}

func mustGuard(t *testing.T, rules []nethttp.Rule) *nethttp.Guard {
	t.Helper()
	guard, err := nethttp.New(rules)
	if err != nil {
		t.Fatal(err)
	}
	return guard
}

func TestAReturnedErrorCountsByItsFinalStatus(t *testing.T) {
	errWrongPassword := errors.New("wrong password")
	guard := func() *nethttp.Guard { return mustGuard(t, failures(core.SlidingLog(2, time.Hour))) }

	four := echo4.New()
	four.HTTPErrorHandler = func(err error, c echo4.Context) {
		if errors.Is(err, errWrongPassword) {
			err = echo4.ErrUnauthorized
		}
		four.DefaultHTTPErrorHandler(err, c)
	}
	four.Use(echomw.From(guard()))
	five := echo.New()
	five.HTTPErrorHandler = func(c *echo.Context, err error) {
		if errors.Is(err, errWrongPassword) {
			err = echo.ErrUnauthorized
		}
		echo.DefaultHTTPErrorHandler(false)(c, err)
	}
	five.Use(echo5.From(guard()))
	for path, errs := range map[string][2]error{
		"/broken": {errSecret, errSecret}, "/mapped": {errWrongPassword, errWrongPassword}, "/401": {echo4.ErrUnauthorized, echo.ErrUnauthorized},
	} {
		four.GET(path, func(echo4.Context) error { return errs[0] })
		five.GET(path, func(*echo.Context) error { return errs[1] })
	}
	for name, app := range map[string]http.Handler{"echo4": four, "echo5": five} {
		converse(t, name, app, exchange{"/broken", 500}, exchange{"/broken", 500}, exchange{"/401", 401}, exchange{"/mapped", 401}, exchange{"/401", 429})
	}

	g := gin.New()
	g.Use(func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			c.Status(http.StatusUnauthorized)
		}
	}, ginmw.From(guard()))
	g.GET("/", func(c *gin.Context) { _ = c.Error(errWrongPassword) })
	converse(t, "gin", g, exchange{"/", 401}, exchange{"/", 401}, exchange{"/", 429})
}

func TestRouteWhereverTheMiddlewareStands(t *testing.T) {
	ok := func(http.ResponseWriter, *http.Request) {}
	onChi := func(place func(root, sub chi.Router, limit func(http.Handler) http.Handler) chi.Router) *chi.Mux {
		root, sub := chi.NewRouter(), chi.NewRouter()
		root.Use(middleware.StripSlashes)
		endpoints := place(root, sub, chimw.Limit(once, keyfuncs.Route()))
		endpoints.Get("/a/{id}", ok)
		endpoints.Get("/b", ok)
		root.Mount("/api", sub)
		return root
	}
	apps := map[string]http.Handler{
		"chi root": onChi(func(root, sub chi.Router, limit func(http.Handler) http.Handler) chi.Router {
			root.Use(limit)
			return sub
		}),
		"chi sub":      onChi(func(_, sub chi.Router, limit func(http.Handler) http.Handler) chi.Router { sub.Use(limit); return sub }),
		"chi endpoint": onChi(func(_, sub chi.Router, limit func(http.Handler) http.Handler) chi.Router { return sub.With(limit) }),
	}
	for name, app := range apps {
		converse(t, name, app, exchange{"/api/a/1", 200}, exchange{"/api/a/2/", 429}, exchange{"/api/b/", 200}, exchange{"/api/b", 429})
	}

	mounting := func(wrap func(sub *chi.Mux) http.Handler) http.Handler {
		root, sub := chi.NewRouter(), chi.NewRouter()
		root.Mount("/api", wrap(sub))
		sub.Get("/a/{id}", ok)
		sub.Get("/b", ok)
		return root
	}
	converse(t, "around a mounted router", mounting(func(sub *chi.Mux) http.Handler { return chimw.Limit(once, keyfuncs.Route())(sub) }),
		exchange{"/api/a/1", 200}, exchange{"/api/a/2", 429}, exchange{"/api/b", 200})
	for name, limit := range map[string]func(http.Handler) http.Handler{
		"a hidden subrouter": chimw.Limit(once, keyfuncs.Route()), "nethttp in chi": nethttp.Limit(once, keyfuncs.Route()),
	} {
		converse(t, name, mounting(func(sub *chi.Mux) http.Handler { sub.Use(limit); return http.HandlerFunc(sub.ServeHTTP) }), exchange{"/api/b", 500})
	}

	four, five := echo4.New(), echo.New()
	four.Pre(echomw.Limit(once, keyfuncs.Route()))
	five.Pre(echo5.Limit(once, keyfuncs.Route()))
	for _, path := range []string{"/api/a/:id", "/api/b"} {
		four.GET(path, echo4.WrapHandler(http.HandlerFunc(ok)))
		five.GET(path, echo.WrapHandler(http.HandlerFunc(ok)))
	}
	bare := onChi(func(_, sub chi.Router, _ func(http.Handler) http.Handler) chi.Router { return sub })
	for name, app := range map[string]http.Handler{"echo4 Pre": four, "echo5 Pre": five, "around chi": chimw.Limit(once, keyfuncs.Route())(bare)} {
		converse(t, name, app, exchange{"/api/a/1", 200}, exchange{"/api/a/2", 429}, exchange{"/api/b", 200}, exchange{"/x", 404}, exchange{"/y", 429})
	}
}

func TestQuotaOfReadsTheFrameworksValues(t *testing.T) {
	guard := mustGuard(t, one(core.FixedWindow(500, time.Hour), keyfuncs.User(UserKey)))
	// Each answers with what is left as its status.
	left := func(r *http.Request) int {
		d, err := guard.QuotaOf(r, "only").Peek(r.Context())
		if err != nil {
			t.Error(err)
		}
		return d.Remaining
	}
	g, four, five := gin.New(), echo4.New(), echo.New()
	g.GET("/", func(c *gin.Context) { c.Set(UserKey, "ann"); c.Status(left(ginmw.Request(c))) })
	four.GET("/", func(c echo4.Context) error { c.Set(UserKey, "ann"); return c.NoContent(left(echomw.Request(c))) })
	five.GET("/", func(c *echo.Context) error { c.Set(UserKey, "ann"); return c.NoContent(left(echo5.Request(c))) })

	spend := httptest.NewRequest(http.MethodGet, "/", nil)
	spend.Header.Set("X-User", "ann")
	authenticate(guard.Handler(http.NotFoundHandler())).ServeHTTP(httptest.NewRecorder(), spend)
	for name, app := range map[string]http.Handler{"gin": g, "echo4": four, "echo5": five} {
		converse(t, name, app, exchange{"/", 499})
	}
}

func TestAResponseInGinsTermsHasTheForm(t *testing.T) {
	name := keyfuncs.Func(func(r *http.Request) (string, error) { return r.FormValue("name"), nil })
	for _, key := range []keyfuncs.Key{name, keyfuncs.IP()} {
		var seen *http.Request
		g := gin.New()
		g.POST("/", ginmw.Limit(core.NoAccess(), key, ginmw.OnRefused(func(c *gin.Context, refusal nethttp.Refusal) {
			seen = c.Request
			c.String(refusal.Status, c.PostForm("name"))
		})))
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader("--x\r\nContent-Disposition: form-data; name=name\r\n\r\nann\r\n--x--"))
		r.Header.Set("Content-Type", "multipart/form-data; boundary=x")
		// The server removes an upload's temporary files through MultipartForm.
		if g.ServeHTTP(w, r); w.Body.String() != "ann" || seen.MultipartForm == nil {
			t.Errorf("got %q, and the form %v", w.Body, seen.MultipartForm)
		}
	}
}

func TestHEADSharesTheCountOfTheGETRouteThatServesIt(t *testing.T) {
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	mux := http.NewServeMux()
	mux.Handle("GET /report", ok)
	mux.Handle("GET /own", ok)
	mux.Handle("HEAD /own", ok)
	inside := http.NewServeMux()
	limited := nethttp.Limit(once, keyfuncs.Route())(ok)
	for _, pattern := range []string{"GET /report", "GET /own", "HEAD /own"} {
		inside.Handle(pattern, limited)
	}
	onChi := func(middlewares ...func(http.Handler) http.Handler) http.Handler {
		r := chi.NewRouter()
		r.Use(middlewares...)
		r.Get("/report", ok)
		r.Get("/own", ok)
		r.Head("/own", ok)
		return r
	}
	five := echo.NewWithConfig(echo.Config{Router: echo.NewRouter(echo.RouterConfig{AutoHandleHEAD: true})})
	five.Use(echo5.Limit(once, keyfuncs.Route()))
	five.GET("/report", echo.WrapHandler(ok))
	five.Match([]string{http.MethodGet, http.MethodHead}, "/own", echo.WrapHandler(ok))

	for name, app := range map[string]http.Handler{
		"around a mux": nethttp.Limit(once, keyfuncs.Route())(mux), "inside a mux": inside, "echo5": five,
		"before GetHead": onChi(chimw.Limit(once, keyfuncs.Route()), middleware.GetHead),
		"after GetHead":  onChi(middleware.GetHead, chimw.Limit(once, keyfuncs.Route())),
	} {
		for target, want := range map[string]int{"/report": 429, "/own": 200} {
			converse(t, name, app, exchange{target, 200})
			w := httptest.NewRecorder()
			if app.ServeHTTP(w, httptest.NewRequest(http.MethodHead, target, nil)); w.Code != want {
				t.Errorf("%s: HEAD %s gave %d, want %d", name, target, w.Code, want)
			}
		}
	}
}

func TestQuotaOfLeavesTheBodyToAHandlerOnGin(t *testing.T) {
	guard, g := mustGuard(t, one(core.FixedWindow(5, time.Hour), wholeBody)), gin.New()
	echoBody := func(c *gin.Context) {
		d, _ := guard.QuotaOf(ginmw.Request(c), "only").Peek(c)
		body, _ := c.GetRawData()
		c.String(http.StatusOK, "%s %d", body, d.Used)
	}
	g.POST("/guarded", ginmw.From(guard), echoBody)
	g.POST("/unguarded", echoBody)
	for _, target := range []string{"/guarded", "/unguarded"} {
		w := httptest.NewRecorder()
		if g.ServeHTTP(w, httptest.NewRequest(http.MethodPost, target, strings.NewReader("ann"))); w.Body.String() != "ann 1" {
			t.Errorf("%s: got %q", target, w.Body)
		}
	}
}

func TestAPathThatIsRewrittenLaterHasNoCountOfItsOwn(t *testing.T) {
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	onChi, four, five := chi.NewRouter(), echo4.New(), echo.New()
	onChi.Use(chimw.Limit(once, keyfuncs.Route()), middleware.CleanPath, middleware.URLFormat)
	onChi.Get("/login", ok)
	onChi.Get("/*", ok)
	converse(t, "chi", onChi, exchange{"/login", 200}, exchange{"/login/", 429}, exchange{"//login.json", 429}, exchange{"/logo.png", 200})

	four.Pre(echomw.Limit(once, keyfuncs.Route()), echo4middleware.RemoveTrailingSlash())
	four.GET("/login", echo4.WrapHandler(ok))
	five.Pre(echo5.Limit(once, keyfuncs.Route()), echomiddleware.RemoveTrailingSlash())
	five.GET("/login", echo.WrapHandler(ok))
	for name, app := range map[string]http.Handler{"echo4": four, "echo5": five} {
		converse(t, name, app, exchange{"/login", 200}, exchange{"/login/", 429})
	}
}

func TestQuotaOfKnowsTheWholeRouteInAChiSubrouter(t *testing.T) {
	guard, r := mustGuard(t, one(core.FixedWindow(500, time.Hour), keyfuncs.Route())), chi.NewRouter()
	r.Use(chimw.From(guard))
	r.Route("/api", func(r chi.Router) {
		r.Get("/users/{id}", func(w http.ResponseWriter, req *http.Request) {
			d, _ := guard.QuotaOf(req, "only").Peek(req.Context())
			w.WriteHeader(d.Remaining)
		})
	})
	converse(t, "chi", r, exchange{"/api/users/1", 499})
}
