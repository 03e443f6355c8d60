package main

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/_examples/internal/web"
	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

func TestAMonthOfUse(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	var seconds atomic.Int64
	now := func() time.Time { return time.Date(2027, time.March, 15, 0, 0, int(seconds.Load()), 0, time.UTC) }
	t.Run("memory", func(t *testing.T) { useAMonth(t, core.NewMemory(core.WithClock(now)), &seconds) })
	t.Run("redis", func(t *testing.T) {
		useAMonth(t, redisstore.New(redistest.Start(t).Client(), redisstore.WithClock(now), redisstore.WithTimeout(time.Minute)), &seconds)
	})
}

func useAMonth(t *testing.T, store core.Store, seconds *atomic.Int64) {
	seconds.Store(0)
	app, err := newApp(store)
	if err != nil {
		t.Fatal(err)
	}
	site := web.Start(t, app)
	call := func(status int, method, path string) web.Reply {
		t.Helper()
		return site.Expect(status, method, path, "", "X-API-Key", "free-key")
	}
	contains := func(text, want string) {
		if t.Helper(); !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}

	for range 200 {
		site.Expect(401, "GET", "/v1/report", "", "X-API-Key", "a guess")
	}
	site.Expect(429, "GET", "/v1/report", "", "X-API-Key", "a guess")
	seconds.Add(1)
	site.Expect(403, "GET", "/v1/report", "", "X-API-Key", "suspended-key")

	for second := range 1000 {
		for range 10 {
			call(200, "GET", "/v1/report")
		}
		if second == 0 {
			contains(call(429, "GET", "/v1/report").Header.Get("X-RateLimit-Limit")+".", "10.")
			contains(call(200, "GET", "/v1/usage").Body, `"remaining":9990,"resets":"2027-04-01T00:00:00Z"`)
		}
		seconds.Add(1)
	}
	contains(call(429, "GET", "/v1/report").Header.Get("Retry-After"), "1467799")

	call(204, "POST", "/v1/upgrade")
	call(200, "GET", "/v1/report")
	contains(call(200, "GET", "/v1/usage").Body, `{"limit":1000000,"remaining":989999,`)
	contains(site.Expect(200, "GET", "/metrics", "").Body, `limiter="accounts",outcome="admitted",rule="quota"} 10001`)
}
