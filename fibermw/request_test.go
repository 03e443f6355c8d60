package fibermw_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"

	"github.com/ratelimit/ratelimit/fibermw"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// expectChunked sends a chunked request with these header lines and trailer lines. Its status must be one of want.
func (s site) expectChunked(headers, trailers string, want ...int) {
	s.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	harness.Must(s, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n%s\r\n1\r\na\r\n0\r\n%s\r\n", headers, trailers)
	harness.Must(s, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	harness.Must(s, err)
	defer response.Body.Close()
	if !slices.Contains(want, response.StatusCode) {
		s.Errorf("headers %q and trailers %q: got %d, want one of %d", headers, trailers, response.StatusCode, want)
	}
}

// eachConversion runs a test on a key for which the request is converted in part, and on one that needs all of it.
func eachConversion(t *testing.T, key keyfuncs.Key, handler fiber.Handler, test func(site)) {
	for name, key := range map[string]keyfuncs.Key{"narrow": key, "whole": keyfuncs.Func(key.Key)} {
		for _, keepsCasing := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", keepsCasing), func(t *testing.T) {
				app := fiber.New(fiber.Config{DisableHeaderNormalizing: keepsCasing})
				app.Use(fibermw.Limit(once, key), handler)
				test(serve(t, app))
			})
		}
	}
}

func TestATrailerDoesNotAddToAProxysHeader(t *testing.T) {
	eachConversion(t, keyfuncs.IP(keyfuncs.TrustProxies("127.0.0.1"), keyfuncs.ProxyHeader("Forwarded")), ok, func(s site) {
		const fromProxy = "Forwarded: for=203.0.113.9\r\n"
		s.expectChunked(fromProxy, "", 200)
		s.expectChunked(fromProxy+"Trailer: Forwarded\r\n", "Forwarded: for=198.51.100.1\r\n", 429)
		s.expectChunked("Trailer: Forwarded\r\n"+fromProxy, "Forwarded: for=198.51.100.2\r\n", 429)
		s.expectChunked(fromProxy, "Forwarded: for=198.51.100.3\r\n", 429)
	})
}

// Before Fiber 3.7, c.Get returns a trailer if there is no such header, so authentication accepts a key that is sent as one.
// Later versions drop trailers, and the request has no key. Either way, the key must not be served twice.
func TestAKeyInATrailerGetsNoSecondQuota(t *testing.T) {
	authenticate := func(c fiber.Ctx) error {
		if c.Get("X-API-Key") != "a" {
			return fiber.ErrUnauthorized
		}
		return nil
	}
	eachConversion(t, keyfuncs.Header("X-API-Key"), authenticate, func(s site) {
		s.expectChunked("X-API-Key: a\r\n", "", 200)
		s.expectChunked("Trailer: X-API-Key\r\n", "X-API-Key: a\r\n", 429, 401)
		s.expectChunked("", "x-api-key: a\r\n", 429)
		s.expectChunked("X-API-Key:\r\n", "X-API-Key: a\r\n", 400, 429)
		s.expectChunked("X-API-Key: a\r\nTrailer: X-API-Key\r\n", "", 429)
	})
}

// In both forms, net/http's FormValue would not find "ann".
func TestAFormFieldInALocalCountsAsTheHandlerReadsIt(t *testing.T) {
	app := fiber.New()
	app.Use(func(c fiber.Ctx) error {
		c.Locals("account", c.FormValue("user"))
		return c.Next()
	}, fibermw.Limit(once, keyfuncs.User("account")), ok)
	s := serve(t, app)
	s.expect("POST /?user=ann", 200)
	for _, form := range []struct{ query, body, encoding string }{{"?user=ann", "user=bob", "identity"}, {"", "user=ann", "gzip"}} {
		r, err := http.NewRequest(http.MethodPost, s.url+form.query, strings.NewReader(form.body))
		harness.Must(t, err)
		r.Header = http.Header{"Content-Type": {fiber.MIMEApplicationForm}, "Content-Encoding": {form.encoding}}
		if status, _ := s.do(r); status != http.StatusTooManyRequests {
			t.Errorf("%+v: got %d, want 429", form, status)
		}
	}
}
