package redisstore_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

var monthly = core.Calendar(1000, core.Month, time.UTC)

// use charges a key through another replica, so that the store under test knows nothing of it.
func use(t testing.TB, server *redistest.Server, p core.Policy, key string, units int, options ...redisstore.Option) {
	t.Helper()
	_, err := limiter(t, redisstore.New(server.Admin, append(options, patient)...), p).AllowN(context.Background(), key, units)
	must(t, err)
}

func TestFiftyThousandCallersGetOnlyWhatIsLeft(t *testing.T) {
	const keys = 1000
	server, p := redistest.Start(t), core.FixedWindow(5, time.Hour)
	for key := range keys {
		use(t, server, p, strconv.Itoa(key), 4)
	}
	lim := limiter(t, redisstore.New(server.Client()), p)
	var admitted, degraded atomic.Int64
	try := func(i int) {
		d, err := lim.Allow(t.Context(), strconv.Itoa(i%keys))
		if err != nil && !errors.Is(err, core.ErrUnavailable) {
			t.Error(err)
		}
		if d.Allowed {
			admitted.Add(1)
		}
		if d.Degraded {
			degraded.Add(1)
		}
	}
	start := make(chan struct{})
	var ready atomic.Int64
	together(50*keys, func(i int) {
		if ready.Add(1) == 50*keys {
			close(start)
		}
		<-start
		try(i)
	})
	eventually(t, "every key has had its last unit", func() bool { // on a slow machine, all its callers may have got an error
		for key := range keys {
			try(key)
		}
		return admitted.Load() >= keys
	})
	equal(t, "admitted", admitted.Load(), keys)
	equal(t, "degraded", degraded.Load(), 0)
}

func TestAnotherClientsFloodGivesNoExtraQuota(t *testing.T) {
	const connections, requestsEach = 8000, 3
	server := redistest.Start(t)
	use(t, server, monthly, "customer", 900)
	limit := nethttp.Limit(monthly, keyfuncs.Query("key"), nethttp.WithStore(redisstore.New(server.Client()), "api"))
	app := httptest.NewServer(limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer app.Close()

	var conns []net.Conn
	for range connections {
		conn, err := net.Dial("tcp", app.Listener.Addr().String())
		if err != nil {
			t.Skip("this machine allows too few connections:", err)
		}
		defer conn.Close()
		conns = append(conns, conn)
	}
	var flood sync.WaitGroup
	defer flood.Wait()
	flood.Go(func() {
		together(connections, func(i int) {
			for range requestsEach {
				_, _ = io.WriteString(conns[i], "GET /?key="+strconv.Itoa(i)+" HTTP/1.1\r\nHost: app\r\n\r\n")
				_, _ = conns[i].Read(make([]byte, 512))
			}
		})
	})

	var admitted atomic.Int64
	together(50, func(int) {
		for status := 0; status != http.StatusTooManyRequests && admitted.Load() <= 1000; {
			response, err := app.Client().Get(app.URL + "/?key=customer")
			if equal(t, "error", err, nil); err != nil {
				return
			}
			_ = response.Body.Close()
			if status = response.StatusCode; status == http.StatusOK {
				admitted.Add(1)
			}
		}
	})
	equal(t, "admitted", admitted.Load(), 100)
}

func TestTheAppsOwnCommandsInThePoolAreNoOutage(t *testing.T) {
	const connections = 4
	server, p := redistest.Start(t, "hz 500"), core.FixedWindow(5, time.Hour) // so that BLPOP ends on time
	use(t, server, p, "k", 5)
	proxy := server.Proxy()
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, PoolSize: connections}))
	lim := limiter(t, redisstore.New(client, quiet, redisstore.WithTimeout(500*time.Millisecond)), p)

	// Each command waits about a second for its connection.
	ctx, stop := context.WithCancel(t.Context())
	var app sync.WaitGroup
	defer func() { stop(); _ = client.Close(); app.Wait() }()
	for range 50 * connections {
		app.Go(func() {
			for ctx.Err() == nil {
				client.Do(ctx, "blpop", "nothing", "0.02")
			}
		})
	}
	eventually(t, "commands wait for connections", func() bool { return client.PoolStats().WaitCount > 2*connections })
	if d, err := lim.Allow(t.Context(), "k"); d.Allowed || d.Degraded {
		t.Errorf("while Redis answers: got %+v, %v", d, err)
	}

	proxy.Paused.Store(true)
	eventually(t, "a hang is still noticed", func() bool {
		d, _ := lim.Allow(t.Context(), "other")
		return d.Degraded
	})
}

// One connection and a slow link make a backlog: Redis answers all the time, but too slowly for everyone.
func TestALongBacklogIsAnErrorAndNoOutage(t *testing.T) {
	for name, options := range map[string][]redisstore.Option{"by default": nil, "FailOpen": {redisstore.FailOpen()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const callers = 5000
			server := redistest.Start(t)
			proxy := server.Proxy()
			client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, PoolSize: 1}))
			store := redisstore.New(client, append(options, redisstore.WithTimeout(time.Second))...)
			lim := limiter(t, store, roomy)
			mixTags(t, store)
			proxy.Delay.Store(int64(200 * time.Millisecond))

			var shared, degraded, unavailable atomic.Int64
			together(callers, func(int) {
				switch d, err := lim.Allow(t.Context(), "k"); {
				case errors.Is(err, core.ErrUnavailable):
					unavailable.Add(1)
				case d.Allowed && d.Degraded:
					degraded.Add(1)
				case d.Allowed:
					shared.Add(1)
				}
			})
			late, none := &unavailable, &degraded
			if options != nil {
				late, none = none, late
			}
			if shared.Load() == 0 || late.Load() == 0 || none.Load() != 0 || shared.Load()+late.Load() != callers {
				t.Errorf("%d decided on Redis, %d degraded, %d unavailable", shared.Load(), degraded.Load(), unavailable.Load())
			}
			equal(t, "failures", store.Stats().Errors, 0)
			awaitUse(t, server, roomy, "k", int(shared.Load()))
		})
	}
}

func TestARepeatedRefusalGivesTheOtherRulesTrueCounts(t *testing.T) {
	server := redistest.Start(t)
	store := redisstore.New(server.Client(), patient, new(fakeClock).option())
	scopes := []*backend.Scope{backend.NewScope("api", "ip"), backend.NewScope("api", "account")}
	take := func(account string) (refused bool, used int64, asked bool) {
		checks := []backend.Check{
			{Scope: scopes[0], Limit: &backend.Limit{Algorithm: backend.FixedWindow, Size: 2, Period: 1e9}, Key: "ip", Cost: 1},
			{Scope: scopes[1], Limit: &backend.Limit{Algorithm: backend.FixedWindow, Size: 9, Period: 1e9}, Key: account, Cost: 1},
		}
		before := server.Scripts()
		must(t, store.Apply(t.Context(), backend.Take, checks))
		return !checks[0].Allowed, checks[1].Used, server.Scripts() > before
	}
	for i, step := range []struct {
		account        string
		refused, asked bool
		used           int64
	}{{"a", false, true, 1}, {"a", false, true, 2}, {"a", true, true, 2}, {"a", true, false, 2}, {"b", true, true, 0}, {"b", true, false, 0}} {
		if refused, used, asked := take(step.account); refused != step.refused || used != step.used || asked != step.asked {
			t.Errorf("step %d: refused %t, used %d, asked Redis %t; want %+v", i, refused, used, asked, step)
		}
	}
}

func TestTheLargestCallWorksWithBans(t *testing.T) {
	store := redisstore.New(redistest.Start(t).Client(), patient)
	together(8, func(caller int) {
		var checks []backend.Check
		for i := range backend.MaxChecks {
			limit := &backend.Limit{Algorithm: backend.FixedWindow, ID: strconv.Itoa(i), Size: 1, Period: 1e9 + int64(i), Ban: 1e9}
			checks = append(checks, backend.Check{Scope: backend.NewScope("api", "rule"), Limit: limit, Key: strconv.Itoa(caller), Cost: 1, MayBan: true})
		}
		last := &checks[len(checks)-1]
		for i, op := range []backend.Op{backend.Take, backend.Take, backend.Reset, backend.Take} {
			equal(t, "error", store.Apply(t.Context(), op, checks), nil)
			if op == backend.Take {
				equal(t, "allowed, banned, degraded", [3]bool{last.Allowed, last.Banned, last.Degraded}, [3]bool{i != 1, i == 1, false})
			}
		}
	})
}
