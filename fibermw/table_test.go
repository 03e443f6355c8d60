package fibermw_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/static"
	"github.com/valyala/fasthttp"

	"github.com/ratelimit/ratelimit/fibermw"
	"github.com/ratelimit/ratelimit/internal/adaptertest"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/nethttp"
)

func TestBehaviours(t *testing.T) {
	adaptertest.Run(t, adaptertest.Adapter{Level: adaptertest.HTTP, Start: startApp, Teapot: teapot})
}

func startApp(t *testing.T, spec adaptertest.App) (string, *http.Client) {
	app := fiber.New(fiber.Config{ReadBufferSize: 1100 << 10, RequestMethods: append([]string{"BREW"}, fiber.DefaultMethods...)})
	app.Use(dropOnPanic, func(c fiber.Ctx) error {
		for name := range spec.Headers {
			c.Set(name, spec.Headers.Get(name))
		}
		c.SetContext(spec.Context(c.Context()))
		c.Locals(adaptertest.UserKey, c.Get("X-User"))
		return c.Next()
	})
	for _, guard := range spec.Guards {
		app.Use(fibermw.From(guard))
	}
	handler := func(c fiber.Ctx) error {
		w := httptest.NewRecorder()
		spec.Handler.ServeHTTP(w, fibermw.Request(c))
		for name := range w.Header() {
			c.Response().Header.Add(name, w.Header().Get(name))
		}
		return c.Status(w.Code).Send(w.Body.Bytes())
	}
	app.Get("/users/:id", handler)
	app.Add([]string{http.MethodGet, http.MethodPost}, "/do", handler)
	return listen(t, app)
}

func dropOnPanic(c fiber.Ctx) error {
	defer func() {
		if recover() != nil {
			_ = c.Drop()
		}
	}()
	return c.Next()
}

func teapot(status int) []nethttp.Option {
	respond := func(c fiber.Ctx, refusal nethttp.Refusal) error {
		if status == 0 {
			return nil
		}
		return c.Status(status).SendString(refusal.Rule)
	}
	return []nethttp.Option{fibermw.OnRefused(respond), fibermw.OnError(respond)}
}

// listen serves the app on loopback until the test ends.
func listen(t *testing.T, app *fiber.App) (url string, client *http.Client) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	go func() { _ = app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true}) }()
	client = &http.Client{Transport: new(http.Transport)}
	t.Cleanup(func() {
		client.CloseIdleConnections()
		_ = listener.Close()
	})
	return "http://" + listener.Addr().String(), client
}

func TestSpellingsOfAPath(t *testing.T) {
	for name, config := range map[string]fiber.Config{
		"default": {}, "UnescapePath": {UnescapePath: true}, "CaseSensitive": {CaseSensitive: true}, "StrictRouting": {StrictRouting: true},
		"all three": {UnescapePath: true, CaseSensitive: true, StrictRouting: true},
	} {
		t.Run(name, func(t *testing.T) {
			adaptertest.CheckSpellings(t, func(guard *nethttp.Guard) func(string) string {
				app := fiber.New(config)
				app.Use(fibermw.From(guard))
				for _, route := range adaptertest.SiteRoutes {
					app.Get(strings.ReplaceAll(route, "{v}", ":v"), func(c fiber.Ctx) error { return c.SendString(route) })
				}
				app.Use("/files", static.New("", static.Config{FS: adaptertest.SiteFiles}))
				handle := app.Handler()
				return func(target string) string { return getAsWritten(handle, target) }
			})
		})
	}
}

type silent struct{}

func (silent) Printf(string, ...any) {}

func getAsWritten(handle fasthttp.RequestHandler, target string) string {
	var c fasthttp.RequestCtx
	c.Init(new(fasthttp.Request), nil, silent{})
	if c.Request.Read(bufio.NewReader(strings.NewReader("GET "+target+" HTTP/1.1\r\nHost: x\r\n\r\n"))) != nil {
		return "" // a server would not accept it either
	}
	if handle(&c); c.Response.StatusCode() != http.StatusOK {
		return ""
	}
	return string(c.Response.Body())
}

// A site is an app on loopback. Its requests share one connection, so that Fiber reuses their memory.
type site struct {
	*testing.T
	url    string
	client *http.Client
}

func serve(t *testing.T, app *fiber.App) site {
	url, client := listen(t, app)
	return site{t, url, client}
}

// expect sends "METHOD /target Header:value ..." once for each status.
func (s site) expect(line string, statuses ...int) {
	s.Helper()
	fields := strings.Fields(line)
	for i, want := range statuses {
		r, err := http.NewRequest(fields[0], s.url+fields[1], nil)
		harness.Must(s, err)
		for _, field := range fields[2:] {
			name, value, _ := strings.Cut(field, ":")
			r.Header[name] = append(r.Header[name], value)
		}
		if status, body := s.do(r); status != want {
			s.Fatalf("%s, try %d: got %d %q, want %d", line, i+1, status, body, want)
		}
	}
}

func (s site) do(r *http.Request) (status int, body string) {
	response, err := s.client.Do(r)
	harness.Must(s, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(s, err)
	return response.StatusCode, string(text)
}

func TestQuickRefusalsDoNotTeachAdaptive(t *testing.T) {
	adaptertest.RunQuickRefusals(t, func(guards []*nethttp.Guard, work func()) func(string) bool {
		app := fiber.New()
		for _, guard := range guards {
			app.Use(fibermw.From(guard))
		}
		app.Get("/", func(fiber.Ctx) error { work(); return nil })
		handle := app.Handler()
		return func(user string) bool {
			var c fasthttp.RequestCtx
			c.Request.Header.Set("X-User", user)
			handle(&c)
			return c.Response.StatusCode() == http.StatusOK
		}
	})
}
