package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	echo4 "github.com/labstack/echo/v4"
	echo4middleware "github.com/labstack/echo/v4/middleware"
	"github.com/labstack/echo/v5"
	echomiddleware "github.com/labstack/echo/v5/middleware"
	ululegin "github.com/ulule/limiter/v3/drivers/middleware/gin"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/echomw/echo5"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/chimw"
)

// A writer is the cheapest ResponseWriter that still keeps headers.
type writer struct {
	header http.Header
	status int
}

func (w *writer) Header() http.Header       { return w.header }
func (w *writer) WriteHeader(status int)    { w.status = status }
func (*writer) Write(p []byte) (int, error) { return len(p), nil }

var clients = addresses(8192, ":50000")

func fromClient(r *http.Request, i int) { r.RemoteAddr = clients[i] }

// requesting returns a way to make workers that send the app requests, each prepared for its number.
func requesting(app http.Handler, prepare func(*http.Request, int)) func() worker {
	return func() worker {
		w, r := &writer{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/users/7?key=k", nil)
		return func(i int) bool {
			clear(w.header)
			w.status = http.StatusOK
			prepare(r, i)
			app.ServeHTTP(w, r)
			return w.status == http.StatusOK
		}
	}
}

func serving(name string, build func() http.Handler) contender {
	return contender{name, func(*testing.B) (func() worker, func()) { return requesting(build(), fromClient), nothing }}
}

var noContent = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func BenchmarkMiddleware(b *testing.B) {
	comparison("net/http middleware: IP key, three headers, 8192 clients (ns)")
	for _, work := range []struct {
		row   string
		quota int
	}{{"Admitted", plenty}, {"Refused", 1}} {
		var contenders []contender
		for _, lib := range slices.DeleteFunc(libraries(), func(l library) bool { return l.name == "echo" }) {
			contenders = append(contenders, contender{lib.name, func(*testing.B) (func() worker, func()) {
				lim := lib.open(work.quota)
				return requesting(lim.middleware(noContent), fromClient), lim.stop
			}})
		}
		compare(work.row, load{size: len(clients), callers: 1, refused: work.quota == 1}.race(b, work.row, contenders...), nanoseconds)
	}
}

func onMux(wrap ...middleware) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", noContent)
	if len(wrap) > 0 {
		return wrap[0](mux)
	}
	return mux
}

func onChi(use ...middleware) http.Handler {
	r := chi.NewRouter()
	r.Use(use...)
	r.Get("/users/{id}", noContent)
	return r
}

func onGin(use ...gin.HandlerFunc) http.Handler {
	r := gin.New()
	r.Use(use...).GET("/users/:id", func(*gin.Context) {})
	return r
}

func onEcho4(use ...echo4.MiddlewareFunc) http.Handler {
	e := echo4.New()
	e.Use(use...)
	e.GET("/users/:id", func(echo4.Context) error { return nil })
	return e
}

func onEcho5(use ...echo.MiddlewareFunc) http.Handler {
	e := echo.New()
	e.Use(use...)
	e.GET("/users/:id", func(*echo.Context) error { return nil })
	return e
}

// A framework builds the same app bare, behind a guard, and behind its best-known limiter.
type framework struct {
	name    string
	bare    func() http.Handler
	guarded func(*nethttp.Guard) http.Handler
	peer    contender
}

func frameworkOf[M any](name string, on func(...M) http.Handler, from func(*nethttp.Guard) M, peerName string, peer func() M) framework {
	return framework{
		name, func() http.Handler { return on() }, func(g *nethttp.Guard) http.Handler { return on(from(g)) },
		serving(peerName, func() http.Handler { return on(peer()) }),
	}
}

func httprateMiddleware() middleware { return openHTTPRate(plenty).middleware }

var frameworks = []framework{
	frameworkOf("ServeMux", onMux, func(g *nethttp.Guard) middleware { return g.Handler }, "httprate", httprateMiddleware),
	frameworkOf("chi", onChi, chimw.From, "httprate", httprateMiddleware),
	frameworkOf("gin", onGin, ginmw.From, "ulule", func() gin.HandlerFunc { return ululegin.NewMiddleware(ululeOn(ululememory.NewStore(), plenty)) }),
	frameworkOf("echo v4", onEcho4, echomw.From, "echo", func() echo4.MiddlewareFunc {
		return echo4middleware.RateLimiterWithConfig(echo4middleware.RateLimiterConfig{
			Store:      echoStore(plenty),
			BeforeFunc: func(c echo4.Context) { setHeaders(c.Response().Header(), plenty, plenty-1, time.Now()) },
		})
	}),
	frameworkOf("echo v5", onEcho5, echo5.From, "echo", func() echo.MiddlewareFunc { // this one sends headers itself
		config := echomiddleware.RateLimiterMemoryStoreConfig{Rate: float64(rate.Every(refill)), Burst: plenty}
		return echomiddleware.RateLimiter(echomiddleware.NewRateLimiterMemoryStoreWithConfig(config))
	}),
}

// lessFirst subtracts the first result, which is the bare app's, from the others.
func lessFirst(results []result) []result {
	if len(results) == 0 || results[0].name != "bare" {
		return results
	}
	for i := range results[1:] {
		results[i+1].nanos -= results[0].nanos
	}
	return results[1:]
}

func BenchmarkFrameworks(b *testing.B) {
	comparison("Through a router, less the router's own time (ns)")
	for _, f := range frameworks {
		contenders := []contender{serving("bare", f.bare), f.peer}
		for _, p := range policies[:2] {
			contenders = append(contenders, serving(ours+p.name, func() http.Handler { return f.guarded(nethttp.Single(p.of(plenty), keyfuncs.IP())) }))
		}
		compare(f.name, lessFirst(load{size: len(clients), callers: 1}.race(b, f.name, contenders...)), nanoseconds)
	}
}

func BenchmarkRealHTTP(b *testing.B) {
	wrk, perSecond := harness.Program(b, "wrk"), regexp.MustCompile(`Requests/sec: +([\d.]+)`)
	table("Real HTTP on loopback: wrk, one thread, 64 connections", "Server", "Thousand requests a second")
	names := []string{"No limiter", "Ours, token bucket", "httprate"}
	apps := []http.Handler{noContent, nethttp.Limit(tokenBucket(plenty), keyfuncs.IP())(noContent), httprateMiddleware()(noContent)}
	samples := make([][]float64, len(apps))
	for range 5 {
		for i, app := range apps {
			server := httptest.NewServer(app)
			report := must(exec.Command(wrk, "-t1", "-c64", "-d2s", server.URL).Output())
			server.Close()
			samples[i] = append(samples[i], must(strconv.ParseFloat(string(perSecond.FindSubmatch(report)[1]), 64)))
		}
	}
	for i, name := range names {
		printRow(name, fmt.Sprintf("%.0f", median(samples[i])/1e3))
	}
}
