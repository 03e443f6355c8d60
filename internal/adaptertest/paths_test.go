package adaptertest

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/fstest"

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

// Every site has the same routes, and files below /files/. Each answers with its own name.
var (
	siteRoutes = []string{"/login", "/login.css", "/health", "/api/{v}/export", "/shop/pay", "/docs/"}
	siteFiles  = fstest.MapFS{"big.bin": {Data: []byte("big")}, "private/key": {Data: []byte("key")}, "public/logo": {Data: []byte("logo")}}
	// plainPaths has a path for each answer.
	plainPaths = map[string]string{
		"/login": "/login", "/login.css": "/login.css", "/health": "/health", "/api/{v}/export": "/api/v1/export", "/shop/pay": "/shop/pay",
		"/docs/": "/docs/", "big": "/files/big.bin", "key": "/files/private/key", "logo": "/files/public/logo",
	}
)

func naming(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }
}

// fileServer cleans only the part of the path below /files, as gin's Static does.
var fileServer = http.StripPrefix("/files", http.FileServerFS(siteFiles))

func withColons(route string) string { return strings.ReplaceAll(route, "{v}", ":v") }

type site func(*nethttp.Guard) http.Handler

func muxSite(guard *nethttp.Guard) http.Handler {
	mux := http.NewServeMux()
	for _, route := range siteRoutes {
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
		for _, route := range siteRoutes {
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
		for _, route := range siteRoutes {
			r.GET(withColons(route), gin.WrapH(naming(route)))
		}
		r.StaticFS("/files", http.FS(siteFiles))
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
		for _, route := range siteRoutes {
			e.GET(withColons(route), echo4.WrapHandler(naming(route)))
		}
		e.StaticFS("/files/", siteFiles)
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
		for _, route := range siteRoutes {
			e.GET(withColons(route), echo.WrapHandler(naming(route)))
		}
		e.StaticFS("/files/", siteFiles)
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

// misspell changes a path in one of the ways that some router ignores.
func misspell(random *rand.Rand, target string) string {
	var slashes []int
	for i := range len(target) {
		if target[i] == '/' {
			slashes = append(slashes, i)
		}
	}
	slash, at := slashes[random.IntN(len(slashes))], 1+random.IntN(len(target)-1)
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	switch random.IntN(6) {
	case 0:
		return target + pick("/", "//", ".json", "/.json", "/.", "/x/..", "%2F", ".")
	case 1:
		return target[:at] + fmt.Sprintf("%%%02x", target[at]) + target[at+1:]
	case 2:
		return target[:at] + strings.ToUpper(target[at:at+1]) + target[at+1:]
	case 3:
		return strings.Replace(target, "v1", pick("..", "%2e%2e", ".", "..%2f..", "../health"), 1)
	}
	return target[:slash] + pick("/", "/.", "/..", "/%2e%2e", "/x/..", "/x%2Fy/..", "/health/..", "/public/..", "/public/../..", "/files/..") + target[slash:]
}

// spellings returns the plain paths, the faults that were reported, and generated spellings.
func spellings() []string {
	targets := []string{"/files/../big.bin", "/api/../export", "/%61pi/%2e%2e/export", "/login/", "//login", "/login.json", "/shop/pay/"}
	random := rand.New(rand.NewPCG(1, 2))
	for _, route := range append(siteRoutes, "big", "key") {
		targets = append(targets, plainPaths[route])
		for range 120 {
			target := plainPaths[route]
			for range 1 + random.IntN(3) {
				target = misspell(random, target)
			}
			targets = append(targets, target)
		}
	}
	return targets
}

// ask sends a path exactly as it is written, and returns the name of the route or file that answered, or "".
func ask(app http.Handler, target string) string {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target + " HTTP/1.1\r\nHost: x\r\n\r\n")))
	if err != nil {
		return "" // a server would not accept it either
	}
	w := httptest.NewRecorder()
	if app.ServeHTTP(w, r); w.Code != http.StatusOK || plainPaths[w.Body.String()] == "" {
		return ""
	}
	return w.Body.String()
}

func denying(t *testing.T, when func(*http.Request) bool, options ...nethttp.Option) *nethttp.Guard {
	guard, err := nethttp.New([]nethttp.Rule{{Name: "r", Policy: core.NoAccess(), Key: keyfuncs.Global(), When: when}}, options...)
	if err != nil {
		t.Fatal(err)
	}
	return guard
}

func TestNoSpellingOfAPathGetsRoundARule(t *testing.T) {
	files, public, health := nethttp.Paths("/files/"), nethttp.Paths("/files/public/"), nethttp.Paths("/health")
	targets := spellings()
	for name, build := range sites() {
		for _, c := range []struct {
			guard *nethttp.Guard
			// limited tells which routes and files the rule names.
			limited func(answer string) bool
		}{
			{denying(t, nethttp.Paths("/login", "/api/", "/shop/pay", "/docs/")), func(a string) bool { return a[0] == '/' && a != "/health" && a != "/login.css" }},
			{denying(t, files), func(a string) bool { return a[0] != '/' }},
			{denying(t, nethttp.Paths("/files/big.bin", "/files/private/")), func(a string) bool { return a == "big" || a == "key" }},
			{denying(t, func(r *http.Request) bool { return files(r) && !public(r) }), func(a string) bool { return a == "big" || a == "key" }},
			{denying(t, func(r *http.Request) bool { return !health(r) }), func(a string) bool { return a != "/health" }},
			{denying(t, nil, nethttp.Skip(health, public)), func(a string) bool { return a != "/health" && a != "logo" }},
		} {
			app, open := build(c.guard), build(denying(t, func(*http.Request) bool { return false }))
			reached := 0
			for _, target := range targets {
				if answer := ask(app, target); answer != "" && c.limited(answer) {
					t.Errorf("%s: %s reached %s uncounted", name, target, answer)
				}
			}
			for answer, target := range plainPaths {
				if ask(open, target) != answer {
					continue
				}
				if reached++; !c.limited(answer) && ask(app, target) != answer {
					t.Errorf("%s: %s is limited by a rule that does not name it", name, target)
				}
			}
			if reached == 0 && !strings.Contains(name, "AddTrailingSlash") {
				t.Errorf("%s serves nothing", name)
			}
		}
	}
}

func TestAnExemptionIsOnlyForThePlainSpelling(t *testing.T) {
	for name, build := range sites() {
		app := build(denying(t, nil, nethttp.Skip(nethttp.Paths("/login"))))
		for _, target := range spellings() {
			if answer := ask(app, target); answer != "" && target != path.Clean(answer) {
				t.Errorf("%s: %s is exempt", name, target)
			}
		}
	}
}
