package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// This is format v1 as docs/redis.md gives it. Every later release must read it, so it never changes.
func TestStateInFormatV1IsRead(t *testing.T) {
	const stem = "ratelimit:v1:my+api%3A%7B1%7D:default:{K9gGyX8OAK8aH8Myj6djqQ}:" // the key "alice"
	client, ctx := redistest.Any(t), t.Context()
	for limit, value := range map[string]string{
		"fw:1h0m0s":               "1800000600000000 7",
		"fw:1h0m0s#2":             "001800000600000000 19",
		"fw:1h0m0s@UTC+08:00":     "1800003600000000 3",
		"cal:month@Asia/Shanghai": "1801411200000000 9000",
		"tb:1m0s":                 "1800000025714286 2 7",
		"lb:10s":                  "1800000003000000 0 10",
		"wb:1s":                   "1799999999000000 1375000 500000",
		"sw:1m0s":                 "9 1800000050000000 2,1799999999000000 3,1800000020000000 4",
		"fw:1m0s:ban":             "1800000090000000 1800000080000000",
	} {
		must(t, client.Set(ctx, stem+limit, value, time.Hour).Err())
	}
	must(t, client.ZAdd(ctx, stem+"sl:1m0s", redis.Z{Member: "9 1800000050000000 2"},
		redis.Z{Score: 1799999999000000, Member: "1799999999000000 3"}, redis.Z{Score: 1800000020000000, Member: "1800000020000000 4"}).Err())
	must(t, client.ZAdd(ctx, stem+"cc", redis.Z{Member: "5"},
		redis.Z{Score: 1799999999000000, Member: "11 3"}, redis.Z{Score: 1800000009000000, Member: "12 2"}).Err())

	store := redisstore.New(client, patient, redisstore.WithClock(func() time.Time { return time.Unix(1_800_000_000, 0) }))
	for text, want := range map[string]string{
		"fixed 10/h":                              "3 left, retry 0s, full 10m0s",
		"fixed 10/h; fixed 20/h":                  "1 left, retry 0s, full 10m0s",
		"fixed 10/h aligned=UTC+8":                "7 left, retry 0s, full 1h0m0s",
		"calendar 10000/month zone=Asia/Shanghai": "1000 left, retry 0s, full 392h0m0s",
		"token-bucket 7/min":                      "4 left, retry 0s, full 25.714286s",
		"leaky-bucket 10/10s":                     "0 left, retry 3s, full 3s",
		"leaky-bucket 2/s warm-up=4s":             "0 left, retry 375ms, full 375ms",
		"sliding-window 6/min":                    "0 left, retry 20s, full 50s",
		"sliding-log 6/min":                       "0 left, retry 20s, full 50s",
		"concurrency 10":                          "8 left, retry 0s, full 1s",
		"fixed 10/min ban=1h":                     "0 left, retry 1m20s, full 1m20s",
	} {
		p, err := core.Parse(text)
		must(t, err)
		lim, err := core.New(p, core.WithStore(store, "my api:{1}"))
		must(t, err)
		d, err := lim.Peek(ctx, "alice")
		must(t, err)
		equal(t, text, fmt.Sprintf("%d left, retry %v, full %v", d.Remaining, d.RetryAfter, d.ResetAfter), want)
	}
}

func TestEveryKeyExpiresAndHidesItsClient(t *testing.T) {
	client, ctx := redistest.Any(t), t.Context()
	store := redisstore.New(client, patient, redisstore.WithPrefix("shop:"))
	for p, lasts := range map[string]time.Duration{
		"fixed 1/300d": 300 * 24 * time.Hour, "sliding 1/h": time.Hour, "sliding-log 1/h": time.Hour, "token-bucket 1/h": time.Hour,
		"leaky 1/h warm-up=2h": 3 * time.Hour, "concurrency 1": 10 * time.Second, "fixed 1/h ban=1h": time.Hour,
	} {
		must(t, client.FlushAll(ctx).Err())
		policy, err := core.Parse(p + " max-wait=0")
		must(t, err)
		for range 2 {
			release, _, _ := limiter(t, store, policy).Acquire(ctx, "}secret{")
			defer release()
		}
		keys := client.Keys(ctx, "*").Val()
		equal(t, p+": keys", len(keys), 1+strings.Count(p, "ban"))
		for _, key := range keys {
			ttl := client.TTL(ctx, key).Val()
			if !strings.HasPrefix(key, "shop:v1:api:default:{") || strings.Contains(key, "secret") || (ttl-lasts).Abs() > 10*time.Second {
				t.Errorf("%s: %q lasts %v, want %v", p, key, ttl, lasts)
			}
		}
	}
}
