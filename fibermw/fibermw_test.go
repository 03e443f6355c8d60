package fibermw_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/valyala/fasthttp"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/fibermw"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// What Fiber does in its own way.

var once = core.FixedWindow(1, time.Hour)

func ok(fiber.Ctx) error { return nil }

func guardOf(t *testing.T, rule nethttp.Rule) *nethttp.Guard {
	t.Helper()
	rule.Name = "only"
	guard, err := nethttp.New([]nethttp.Rule{rule})
	harness.Must(t, err)
	return guard
}

func used(t *testing.T, quota nethttp.Quota) int {
	d, err := quota.Peek(t.Context())
	harness.Must(t, err)
	return d.Used
}

func TestAReturnedErrorCountsByItsFinalStatus(t *testing.T) {
	errWrongPassword, errExpired := errors.New("wrong password"), errors.New("expired")
	handled := 0
	app := fiber.New(fiber.Config{ErrorHandler: func(c fiber.Ctx, err error) error {
		if handled++; errors.Is(err, errWrongPassword) {
			err = fiber.ErrUnauthorized
		}
		return fiber.DefaultErrorHandler(c, err)
	}})
	app.Use(func(c fiber.Ctx) error {
		if err := c.Next(); !errors.Is(err, errExpired) {
			return err
		}
		return c.SendStatus(http.StatusUnauthorized)
	}, fibermw.From(guardOf(t, nethttp.Rule{
		Policy: core.SlidingLog(3, time.Hour), Key: keyfuncs.IP(), Counts: func(status int) bool { return status == http.StatusUnauthorized },
	})))
	for path, err := range map[string]error{"/broken": io.ErrUnexpectedEOF, "/401": fiber.ErrUnauthorized, "/mapped": errWrongPassword, "/caught": errExpired} {
		app.Get(path, func(fiber.Ctx) error { return err })
	}
	s := serve(t, app)
	s.expect("GET /broken", 500, 500, 500, 500)
	s.expect("GET /nowhere", 404)
	s.expect("GET /mapped", 401)
	s.expect("GET /caught", 401)
	s.expect("GET /401", 401, 429)
	if handled != 7 {
		t.Errorf("the error handler ran %d times for 7 errors", handled)
	}
}

// A keepingStore keeps the keys that it is given, as a Redis store keeps those of permits.
type keepingStore struct {
	core.Store
	mu   sync.Mutex
	keys []string
}

func (s *keepingStore) Apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = append(s.keys, checks[0].Key)
	return s.Store.Apply(ctx, op, checks)
}

func TestKeysDoNotChangeWhenFiberReusesItsMemory(t *testing.T) {
	type claims struct{ subject string }
	fromClaims := keyfuncs.Func(func(r *http.Request) (string, error) { return r.Context().Value("claims").(claims).subject, nil })
	for _, key := range []keyfuncs.Key{keyfuncs.Header("X-User"), keyfuncs.Query("user"), keyfuncs.Cookie("user"), keyfuncs.User("user"), fromClaims} {
		app, store := fiber.New(), &keepingStore{Store: core.NewMemory()}
		app.Use(func(c fiber.Ctx) error {
			c.Locals("user", c.Get("X-User"))
			c.Locals("claims", claims{c.Get("X-User")})
			return c.Next()
		}, fibermw.Limit(once, key, nethttp.WithStore(store, "api")), ok)
		s, users := serve(t, app), []string{"ann", "bob", "cat"}
		for _, user := range users {
			s.expect(fmt.Sprintf("GET /?user=%[1]s X-User:%[1]s Cookie:user=%[1]s", user), 200)
		}
		if !slices.Equal(store.keys, users) {
			t.Errorf("the keys became %q", store.keys)
		}
	}
}

func TestAFunctionMayKeepItsRequest(t *testing.T) {
	var kept []*http.Request
	app := fiber.New()
	app.Use(func(c fiber.Ctx) error { c.Locals("user", "someone"); return c.Next() }, fibermw.Limit(once, keyfuncs.Func(func(r *http.Request) (string, error) {
		kept = append(kept, r)
		return r.URL.Path, nil
	})), ok)
	s := serve(t, app)
	s.expect("PUT /ann?q=1 X-User:ann", 200)
	s.expect("GET /bob?q=2 X-User:bob", 200)
	r := kept[0]
	_, err := r.Body.Read(make([]byte, 1))
	got := fmt.Sprintln(r.Method, r.URL, r.Proto, r.Header["X-User"], "http://"+r.Host == s.url, r.Context().Value("user"), errors.Is(err, http.ErrBodyReadAfterClose))
	if want := "PUT /ann?q=1 HTTP/1.1 [ann] true <nil> true\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHeaderNamesAreReadInAnyCase(t *testing.T) {
	for _, config := range []fiber.Config{{}, {DisableHeaderNormalizing: true}} {
		app := fiber.New(config)
		app.Use(fibermw.Limit(once, keyfuncs.Header("X-API-Key")), ok)
		s := serve(t, app)
		s.expect("GET / x-api-key:a", 200)
		s.expect("GET / X-API-KEY:a", 429)
		s.expect("GET / x-api-key:b", 200)
		s.expect("GET / x-api-key:c X-Api-Key:d", 400)
	}
}

func TestAKeyReadsTheBodyAsTheHandlerDoes(t *testing.T) {
	app := fiber.New()
	app.Post("/", fibermw.Limit(once, keyfuncs.Func(func(r *http.Request) (string, error) {
		body, err := io.ReadAll(r.Body)
		return string(body), err
	})), func(c fiber.Ctx) error { return c.Send(c.Body()) })
	s := serve(t, app)
	post := func(body []byte, encoding string) string {
		r, err := http.NewRequest(http.MethodPost, s.url, bytes.NewReader(body))
		harness.Must(t, err)
		r.Header.Set("Content-Encoding", encoding)
		return fmt.Sprint(s.do(r))
	}
	if got := post(fasthttp.AppendGzipBytes(nil, []byte("ann")), "gzip"); got != "200ann" {
		t.Errorf("the first request got %q", got)
	}
	if got := post([]byte("ann"), "identity"); !strings.HasPrefix(got, "429") {
		t.Errorf("the same body without compression got %q", got)
	}
}

func TestRouteWhereverTheMiddlewareStands(t *testing.T) {
	for _, place := range []string{"root", "mounted app", "route"} {
		root, sub, limit := fiber.New(), fiber.New(), fibermw.Limit(once, keyfuncs.Route())
		first := func(c fiber.Ctx) error { return c.Next() }
		switch place {
		case "root":
			root.Use(limit)
		case "mounted app":
			sub.Use(limit)
		default:
			first = limit
		}
		sub.Get("/a/:id", first, ok)
		sub.Get("/b", first, ok)
		root.Use("/api", sub)
		s := serve(t, root)
		s.expect("GET /api/a/1", 200)
		s.expect("GET /API/A/2/", 429)
		s.expect("HEAD /api/b", 200)
		s.expect("GET /api/b", 429)
	}
}

func TestARuleSeesThePathThatEarlierMiddlewareHasSet(t *testing.T) {
	app := fiber.New()
	app.Use(func(c fiber.Ctx) error {
		c.Path(strings.TrimPrefix(strings.Clone(c.Path()), "/old"))
		return c.Next()
	}, fibermw.From(guardOf(t, nethttp.Rule{Policy: once, Key: keyfuncs.IP(), When: nethttp.Paths("/login")})), ok)
	s := serve(t, app)
	s.expect("GET /old/login", 200, 429)
	s.expect("GET /other", 200)
}

func TestARefusalKeepsEarlierCookiesAndMayBeAnError(t *testing.T) {
	app := fiber.New()
	app.Use(func(c fiber.Ctx) error {
		c.Cookie(&fiber.Cookie{Name: "a", Value: "1"})
		c.Cookie(&fiber.Cookie{Name: "b", Value: "2"})
		return c.Next()
	}, fibermw.Limit(core.NoAccess(), keyfuncs.IP(), fibermw.OnRefused(func(fiber.Ctx, nethttp.Refusal) error { return fiber.ErrPaymentRequired })))
	response, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), fiber.TestConfig{})
	harness.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusPaymentRequired || len(response.Cookies()) != 2 || response.Header.Get("Cache-Control") != "no-store" {
		t.Errorf("got %d with %v", response.StatusCode, response.Header)
	}
}

func TestAStreamHoldsItsPermitAndCanSetItsCost(t *testing.T) {
	guard, err := nethttp.New([]nethttp.Rule{
		{Name: "streams", Policy: core.Concurrency(1), Key: keyfuncs.Global()},
		{Name: "tokens", Policy: core.FixedWindow(100, time.Hour), Key: keyfuncs.Global(), Cost: func(*http.Request) int { return 1 }},
	})
	harness.Must(t, err)
	app, release := fiber.New(), make(chan struct{})
	app.Get("/", fibermw.From(guard), func(c fiber.Ctx) error {
		ctx := c.Context()
		return c.SendStreamWriter(func(w *bufio.Writer) {
			_, _ = w.WriteString("first\n")
			_ = w.Flush()
			<-release
			if err := nethttp.SetCost(ctx, "tokens", 42); err != nil {
				t.Error(err)
			}
		})
	})
	s := serve(t, app)
	stream, err := s.client.Get(s.url)
	harness.Must(t, err)
	defer stream.Body.Close()
	runtime.GC()
	s.expect("GET /", 429)
	close(release)
	harness.Eventually(t, "the stream is settled", func() bool { return used(t, guard.Quota("streams")) == 0 && used(t, guard.Quota("tokens")) == 42 })
}

func TestAStreamThatNoServerSendsFreesItsPermit(t *testing.T) {
	app, guard := fiber.New(), guardOf(t, nethttp.Rule{Policy: core.Concurrency(1), Key: keyfuncs.Global()})
	app.Get("/", fibermw.From(guard), func(c fiber.Ctx) error { return c.SendStream(strings.NewReader("text")) })
	if body := getAsWritten(app.Handler(), "/"); body != "text" {
		t.Fatalf("got %q", body)
	}
	harness.Eventually(t, "the permit is free", func() bool { runtime.GC(); return used(t, guard.Quota("only")) == 0 })
}

// The server skips the response if the connection has been closed and it cannot set the write deadline.
func TestAStreamThatIsNotSentIsNotRead(t *testing.T) {
	app, guard := fiber.New(fiber.Config{WriteTimeout: time.Minute}), guardOf(t, nethttp.Rule{Policy: core.Concurrency(1), Key: keyfuncs.Global()})
	events, source := io.Pipe()
	defer source.Close()
	app.Get("/", fibermw.From(guard), func(c fiber.Ctx) error { return errors.Join(c.SendStream(events), c.Drop()) })
	s := serve(t, app)
	if response, err := s.client.Get(s.url); err == nil {
		_ = response.Body.Close()
		t.Fatal("the connection was not dropped")
	}
	harness.Eventually(t, "the permit is free", func() bool { return used(t, guard.Quota("only")) == 0 })
}

func TestARequestThatTimesOutCounts(t *testing.T) {
	app, release := fiber.New(), make(chan struct{})
	defer close(release)
	app.Use(fibermw.From(guardOf(t, nethttp.Rule{Policy: once, Key: keyfuncs.IP(), Counts: func(status int) bool { return status >= 400 }})))
	app.Get("/", timeout.New(func(fiber.Ctx) error { <-release; return nil }, timeout.Config{Timeout: time.Millisecond}))
	serve(t, app).expect("GET /", 503, 429)
}

func TestTheAppsContextEndsAWaitAndReachesTheHandler(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for policy, statuses := range map[string][]int{"1/hour max-wait=2h": {200, 503}, "concurrency 1": {200, 200}} {
		parsed, err := core.Parse(policy)
		harness.Must(t, err)
		app := fiber.New()
		app.Use(func(c fiber.Ctx) error { c.SetContext(ended); return c.Next() }, fibermw.Limit(parsed, keyfuncs.IP()), func(c fiber.Ctx) error {
			if c.Context().Err() == nil {
				return errors.New("the handler has another context")
			}
			return nil
		})
		serve(t, app).expect("GET /", statuses...)
	}
}
