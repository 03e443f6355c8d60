package bench

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/prommetrics"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// A feature is a guard that admits everything, and the requests that exercise it.
type feature struct {
	name    string
	rules   []nethttp.Rule
	prepare func(*http.Request, int)
	options []nethttp.Option
}

func features() []feature {
	ip, bucket := keyfuncs.IP(), tokenBucket(plenty)
	rule := func(name string, r nethttp.Rule, options ...nethttp.Option) feature {
		if r.Name = "r"; r.Key == nil {
			r.Key = ip
		}
		if r.Policy.IsZero() && r.PolicyFor == nil {
			r.Policy = bucket
		}
		return feature{name, []nethttp.Rule{r}, fromClient, options}
	}
	policy := func(name string, p core.Policy) feature { return rule(name, nethttp.Rule{Policy: p}) }
	key := func(name string, k keyfuncs.Key, prepare func(*http.Request, int)) feature {
		f := rule(name, nethttp.Rule{Key: k})
		f.prepare = prepare
		return f
	}
	header := func(name, format string) func(*http.Request, int) {
		values := make([][]string, len(clients))
		for i := range values {
			values[i] = []string{fmt.Sprintf(format, clients[i])}
		}
		return func(r *http.Request, i int) { r.RemoteAddr, r.Header[name] = "10.0.0.1:443", values[i] }
	}
	ipv6 := make([]string, len(clients))
	for i := range ipv6 {
		ipv6[i] = fmt.Sprintf("[2001:db8:85a3:%x:8a2e:370:7334:1]:50000", i)
	}

	return []feature{
		policy("TokenBucket", bucket),
		policy("FixedWindow", fixedWindow(plenty)),
		policy("Calendar", core.Calendar(plenty, core.Month, time.UTC)),
		policy("SlidingWindow", core.SlidingWindow(plenty, 100*time.Millisecond)),
		policy("SlidingLog", core.SlidingLog(100_000, window)),
		policy("LeakyBucket, nobody waiting", core.LeakyBucket(1e9, time.Second)),
		policy("The same with WarmUp", core.LeakyBucket(1e9, time.Second).WarmUp(time.Second)),
		policy("Concurrency", core.Concurrency(1000)),
		policy("All of two", core.All(bucket, fixedWindow(plenty))),
		policy("Ban", bucket.Ban(time.Hour)),
		{"Three rules", []nethttp.Rule{
			{Name: "ip", Policy: bucket, Key: ip}, {Name: "host", Policy: fixedWindow(plenty), Key: keyfuncs.Host()},
			{Name: "all", Policy: bucket, Key: keyfuncs.Global()},
		}, fromClient, nil},
		rule("PolicyFor", nethttp.Rule{PolicyFor: func(*http.Request) (core.Policy, error) { return bucket, nil }}),
		rule("PolicyFor, built each time", nethttp.Rule{PolicyFor: func(*http.Request) (core.Policy, error) { return fixedWindow(plenty), nil }}),
		rule("Cost", nethttp.Rule{Cost: func(*http.Request) int { return 2 }}),
		rule("Counts, refunded", nethttp.Rule{Counts: func(int) bool { return false }}),
		rule("Prometheus", nethttp.Rule{}, nethttp.WithObserver(prommetrics.New().Observe)),
		rule("IETF headers", nethttp.Rule{}, nethttp.WithHeaders(nethttp.IETF)),
		key("IPv6", ip, func(r *http.Request, i int) { r.RemoteAddr = ipv6[i] }),
		key("A chain of two proxies", keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/8")), header("X-Forwarded-For", "1.2.3.4, %s, 10.0.0.2")),
		key("Header", keyfuncs.Header("X-API-Key"), header("X-Api-Key", "key-%s")),
		key("Cookie", keyfuncs.Cookie("id"), header("Cookie", "theme=dark; id=%s")),
		key("Query", keyfuncs.Query("key"), fromClient),
		key("User, else IP", keyfuncs.FirstOf(keyfuncs.User("user"), ip), fromClient),
		key("Route", keyfuncs.Route(), fromClient),
		key("Join(IP, Route)", keyfuncs.Join(ip, keyfuncs.Route()), fromClient),
	}
}

func (f feature) through(on framework, options func() []nethttp.Option) contender {
	return contender{on.name, func(*testing.B) (func() worker, func()) {
		return requesting(on.guarded(must(nethttp.New(f.rules, append(options(), f.options...)...))), f.prepare), nothing
	}}
}

func BenchmarkFeatures(b *testing.B) {
	client, l := redistest.Start(b).Client(), load{size: len(clients), callers: 1}
	onRedis := func() []nethttp.Option {
		must(client.FlushAll(background).Result())
		return []nethttp.Option{nethttp.WithStore(redisstore.New(client), "bench")}
	}
	columns := []string{"Feature"}
	for _, on := range frameworks {
		columns = append(columns, on.name)
	}
	table("Each feature: ns a request in memory, less the router's own time; and on Redis, through gin, with 256 callers",
		append(columns, "Redis (thousand a second)")...)
	for _, f := range features() {
		var contenders []contender
		for _, on := range frameworks {
			contenders = append(contenders, serving(on.name+" bare", on.bare), f.through(on, func() []nethttp.Option { return nil }))
		}
		cells := []string{f.name}
		for pair := range slices.Chunk(l.race(b, f.name, contenders...), 2) {
			cells = append(cells, nanoseconds(pair[len(pair)-1].nanos-pair[0].nanos))
		}
		for _, r := range (load{size: len(clients), callers: 256, slice: 60 * time.Millisecond}).race(b, f.name+" on Redis", f.through(frameworks[2], onRedis)) {
			cells = append(cells, thousandsASecond(r.nanos))
		}
		if len(cells) > 1 {
			printRow(cells...)
		}
	}
}

func BenchmarkCalls(b *testing.B) {
	table("Each call of a Limiter in memory, 8192 keys (ns)", "Call", "ns")
	keys := addresses(8192, "")
	type call func(lim *core.Limiter, key string) (core.Decision, error)
	allow := func(lim *core.Limiter, key string) (core.Decision, error) { return lim.Allow(background, key) }
	wait := func(lim *core.Limiter, key string) (core.Decision, error) { return lim.Wait(background, key) }
	for _, c := range []struct {
		name   string
		policy core.Policy
		call   call
	}{
		{"Allow, FixedWindow of 100,000", fixedWindow(100_000), allow},
		{"Allow, FixedWindow of 10^12", fixedWindow(1e12), allow},
		{"Allow, SlidingWindow of 100,000", slidingWindow(100_000), allow},
		{"Allow, SlidingWindow of 10^12", slidingWindow(1e12), allow},
		{"Allow, SlidingLog of 10,000", core.SlidingLog(10_000, window), allow},
		{"Allow, SlidingLog of 100,000", core.SlidingLog(100_000, window), allow},
		{"Allow, All of two", core.All(tokenBucket(plenty), fixedWindow(plenty)), allow},
		{"Wait, TokenBucket", tokenBucket(plenty), wait},
		{"Wait, LeakyBucket", core.LeakyBucket(1e9, time.Second), wait},
		{"Peek", tokenBucket(plenty), func(lim *core.Limiter, key string) (core.Decision, error) { return lim.Peek(background, key) }},
		{"Acquire and release", core.Concurrency(10), func(lim *core.Limiter, key string) (core.Decision, error) {
			release, d, err := lim.Acquire(background, key)
			release()
			return d, err
		}},
	} {
		for _, r := range (load{size: len(keys), callers: 1}).race(b, c.name, contender{"ours", func(*testing.B) (func() worker, func()) {
			lim := must(core.New(c.policy, core.WithStore(core.NewMemory(core.WithMaxBytes(1<<30)), "bench")))
			work := func(i int) bool { return must(c.call(lim, keys[i])).Allowed }
			return func() worker { return work }, nothing
		}}) {
			printRow(c.name, nanoseconds(r.nanos))
		}
	}
}
