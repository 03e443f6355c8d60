package bench

import (
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/gofiber/fiber/v3"
	fiberlimiter "github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/gofiber/fiber/v3/middleware/skip"
	"github.com/valyala/fasthttp"

	"github.com/ratelimit/ratelimit/fibermw"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// clientAddrs are the clients as a server gets them from their connections.
var clientAddrs = func() (addrs []net.Addr) {
	for _, client := range clients {
		addrs = append(addrs, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(client)))
	}
	return addrs
}()

// onFiber sends requests with the usual headers of an API client.
func onFiber(name string, use func() fiber.Handler) contender {
	return contender{name, func(*testing.B) (func() worker, func()) {
		app := fiber.New()
		app.Use(use())
		app.Get("/users/:id", func(fiber.Ctx) error { return nil })
		handle := app.Handler()
		return func() worker {
			c := new(fasthttp.RequestCtx)
			c.Request.SetRequestURI("/users/7")
			for name, value := range map[string]string{"Host": "api.example.com", "User-Agent": "curl/8.5.0", "Accept": "*/*", "Accept-Encoding": "gzip"} {
				c.Request.Header.Set(name, value)
			}
			return func(i int) bool {
				c.ResetUserValues()
				c.Response.Reset()
				c.SetRemoteAddr(clientAddrs[i])
				c.Request.Header.Set("X-Api-Key", clients[i])
				handle(c)
				return c.Response.StatusCode() == http.StatusOK
			}
		}, nothing
	}}
}

func BenchmarkFiber(b *testing.B) {
	isHealthCheck := func(c fiber.Ctx) bool { return c.Path() == "/healthz" }
	comparison("Fiber: 8192 clients, less the router's own time (ns)")
	for _, work := range []struct {
		row     string
		quota   int
		key     keyfuncs.Key
		options []nethttp.Option
		skip    func(fiber.Ctx) bool
		config  fiberlimiter.Config
	}{
		{row: "Admitted, by address", quota: plenty, key: keyfuncs.IP()},
		{row: "Admitted, by header", quota: plenty, key: keyfuncs.Header("X-Api-Key"),
			config: fiberlimiter.Config{KeyGenerator: func(c fiber.Ctx) string { return c.Get("X-Api-Key") }}},
		{row: "Admitted, with a path to skip", quota: plenty, key: keyfuncs.IP(), options: []nethttp.Option{nethttp.Skip(nethttp.Paths("/healthz"))},
			config: fiberlimiter.Config{Next: isHealthCheck}},
		{row: "Admitted, behind Fiber's skip", quota: plenty, key: keyfuncs.IP(), skip: isHealthCheck, config: fiberlimiter.Config{Next: isHealthCheck}},
		{row: "Refused, by address", quota: 1, key: keyfuncs.IP()},
	} {
		work.config.Max, work.config.Expiration = work.quota, window
		bare := func(c fiber.Ctx) error { return c.Next() }
		if work.quota == 1 {
			bare = func(c fiber.Ctx) error { return c.Status(http.StatusTooManyRequests).Send(nil) }
		}
		results := load{size: len(clients), callers: 1, refused: work.quota == 1}.race(b, work.row,
			onFiber("bare", func() fiber.Handler { return bare }),
			onFiber("Fiber's limiter", func() fiber.Handler { return fiberlimiter.New(work.config) }),
			onFiber(ours+"fixed window", func() fiber.Handler {
				return skip.New(fibermw.Limit(fixedWindow(work.quota), work.key, work.options...), work.skip)
			}))
		compare(work.row, lessFirst(results), nanoseconds)
	}
}
