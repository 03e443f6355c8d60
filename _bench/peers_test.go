package bench

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/didip/tollbooth/v8"
	tollboothlimiter "github.com/didip/tollbooth/v8/limiter"
	"github.com/go-chi/httprate"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// A quota is n requests: in each window, or in a bucket that gains one in each refill.
type quota struct {
	n              int
	window, refill time.Duration
}

func quotaOf(n int, per time.Duration) quota { return quota{n, per, per / time.Duration(n)} }

// These make a quota that lasts so long that no key recovers while it is being timed.
const (
	plenty = 100_000_000
	window = time.Hour
	refill = 30 * time.Second
)

func longQuota(n int) quota { return quota{n, window, refill} }

var background = context.Background()

type middleware = func(http.Handler) http.Handler

// A limiter is one library in memory, set up as its own documentation advises.
type limiter struct {
	allow func(key string) bool
	// middleware counts by the peer's address, and sends three headers. It is nil if there is none for net/http.
	middleware middleware
	stop       func()
}

type library struct {
	name string
	with func(quota) limiter
}

func (l library) open(n int) limiter { return l.with(longQuota(n)) }

func tokenBucket(n int) core.Policy   { return core.TokenBucket(1, refill).Burst(n) }
func fixedWindow(n int) core.Policy   { return core.FixedWindow(n, window) }
func slidingWindow(n int) core.Policy { return core.SlidingWindow(n, window) }

var policies = []struct {
	name string
	of   func(n int) core.Policy
}{{"token bucket", tokenBucket}, {"fixed window", fixedWindow}, {"sliding window", slidingWindow}}

// If allower were inlined, the compiler would not inline Allow in its closure, as it does in an app's code.
//
//go:noinline
func allower(lim *core.Limiter) func(string) bool {
	return func(key string) bool {
		d, _ := lim.Allow(background, key)
		return d.Allowed && !d.Degraded
	}
}

func openOurs(policy core.Policy) (limiter, *core.Memory) {
	store := core.NewMemory(core.WithLogger(slog.New(slog.DiscardHandler)))
	return limiter{
		allower(must(core.New(policy, core.WithStore(store, "bench")))),
		nethttp.Limit(policy, keyfuncs.IP(), nethttp.WithStore(store, "bench")), nothing,
	}, store
}

// fastestPeers are the peers that are fastest at a single decision. BenchmarkAllPeers has the others too.
var fastestPeers = []library{{"go-limiter", openGoLimiter}, {"throttled", openThrottled}, {"x/time/rate", openRate}}

// libraries returns ours under each policy, and then all the peers. They are for use with a long quota.
func libraries() (all []library) {
	for _, p := range policies {
		all = append(all, library{ours + p.name, func(q quota) limiter {
			lim, _ := openOurs(p.of(q.n))
			return lim
		}})
	}
	other := func(name string, open func(n int) limiter) library {
		return library{name, func(q quota) limiter { return open(q.n) }}
	}
	all = append(all, other("httprate", openHTTPRate), other("ulule", openUlule), other("tollbooth", openTollbooth), other("echo", openEcho))
	return append(all, fastestPeers...)
}

func peerAddress(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

// httprate decides only through a request. With its headers off, that is the least work that it can do.
func openHTTPRate(n int) limiter {
	bare, r := httprate.NewRateLimiter(n, window, httprate.WithResponseHeaders(httprate.ResponseHeaders{})), new(http.Request)
	return limiter{
		func(key string) bool { return !bare.OnLimit(nil, r, key) },
		httprate.LimitBy(n, window, func(r *http.Request) (string, error) { return httprate.CanonicalizeIP(peerAddress(r)), nil }),
		nothing,
	}
}

func openGoLimiter(q quota) limiter {
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(q.n), Interval: q.window}))
	return limiter{
		func(key string) bool {
			_, _, _, ok, _ := store.Take(background, key)
			return ok
		},
		must(httplimit.NewMiddleware(store, httplimit.IPKeyFunc())).Handle,
		func() { _ = store.Close(background) },
	}
}

func openThrottled(q quota) limiter {
	limit := throttled.RateQuota{MaxRate: throttled.PerDuration(1, q.refill), MaxBurst: q.n - 1}
	gcra := must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)), limit))
	return limiter{
		func(key string) bool {
			limited, _, _ := gcra.RateLimitCtx(background, key, 1)
			return !limited
		},
		(&throttled.HTTPRateLimiterCtx{RateLimiter: gcra, VaryBy: &throttled.VaryBy{RemoteAddr: true}}).RateLimit,
		nothing,
	}
}

func ululeOn(store ulule.Store, n int) *ulule.Limiter {
	return ulule.New(store, ulule.Rate{Period: window, Limit: int64(n)})
}

func ululeAllower(lim *ulule.Limiter) func(string) bool {
	return func(key string) bool {
		state, err := lim.Get(background, key)
		return err == nil && !state.Reached
	}
}

func openUlule(n int) limiter {
	lim := ululeOn(ululememory.NewStore(), n)
	return limiter{ululeAllower(lim), ululehttp.NewMiddleware(lim).Handler, nothing}
}

func openTollbooth(n int) limiter {
	lim := tollbooth.NewLimiter(float64(rate.Every(refill)), &tollboothlimiter.ExpirableOptions{DefaultExpirationTTL: window})
	lim.SetBurst(n).SetIPLookup(tollboothlimiter.IPLookup{Name: "RemoteAddr"})
	return limiter{func(key string) bool { return !lim.LimitReached(key) }, tollbooth.HTTPMiddleware(lim), nothing}
}

func echoStore(n int) *echomiddleware.RateLimiterMemoryStore {
	return echomiddleware.NewRateLimiterMemoryStoreWithConfig(echomiddleware.RateLimiterMemoryStoreConfig{Rate: rate.Every(refill), Burst: n})
}

func openEcho(n int) limiter {
	store := echoStore(n)
	return limiter{allow: func(key string) bool {
		ok, _ := store.Allow(key)
		return ok
	}, stop: nothing}
}

// setHeaders sends the three headers for a limiter that does not, as its user would.
func setHeaders(h http.Header, limit, remaining int, now time.Time) {
	h.Set("X-RateLimit-Limit", strconv.Itoa(limit))
	h.Set("X-RateLimit-Remaining", strconv.Itoa(remaining))
	h.Set("X-RateLimit-Reset", strconv.FormatInt(now.Add(window).Unix(), 10))
}

func openRate(q quota) limiter {
	var limiters sync.Map
	of := func(key string) *rate.Limiter {
		lim, ok := limiters.Load(key)
		if !ok {
			lim, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Every(q.refill), q.n))
		}
		return lim.(*rate.Limiter)
	}
	return limiter{func(key string) bool { return of(key).Allow() }, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			lim, now := of(peerAddress(r)), time.Now()
			allowed := lim.AllowN(now, 1)
			if setHeaders(w.Header(), q.n, int(lim.TokensAt(now)), now); allowed {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Retry-After", "30")
			http.Error(w, "Too Many Requests", http.StatusTooManyRequests)
		})
	}, nothing}
}
