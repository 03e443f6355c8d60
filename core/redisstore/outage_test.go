package redisstore_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/local"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// Each of these is an outage under load: limiting goes on, and each change is logged once.
func TestOutages(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Server, *redistest.Proxy, bool){
		"a hang": func(_ *redistest.Server, p *redistest.Proxy, on bool) { p.Dropping.Store(on) },
		"a kill and a restart": func(s *redistest.Server, _ *redistest.Proxy, on bool) {
			if s.Kill(); !on {
				s.Restart()
			}
		},
		"a full Redis": func(s *redistest.Server, _ *redistest.Proxy, on bool) {
			s.Admin.ConfigSet(context.Background(), "maxmemory", map[bool]string{true: "1", false: "0"}[on])
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			proxy, log := server.Proxy(), new(logRecords)
			store := redisstore.New(proxy.Client(), log.option())
			lim := limiter(t, store, core.SlidingLog(3, time.Hour))
			load := startLoad(t, store)
			equal(t, "admitted before", burst(t, lim, "used up", 3)+burst(t, lim, "refused", 4), 6)

			fault(server, proxy, true)
			first := "WARN"
			if name == "a full Redis" { // which does not pass by itself
				first = "ERROR"
			}
			log.await(t, first)
			load.awaitMore(t, &load.degraded)
			equal(t, "admitted of those last seen exhausted", burst(t, lim, "used up", 1)+burst(t, lim, "refused", 1), 0)
			equal(t, "admitted of a new key", burst(t, lim, "new", 9), 3)
			equal(t, "degraded", allow(t, lim, "new").Degraded && store.Stats().Degraded && store.Stats().Errors > 0, true)

			fault(server, proxy, false)
			log.await(t, first, "INFO")
			load.awaitHealth(t)
			equal(t, "degraded afterwards", store.Stats().Degraded, false)
		})
	}
}

func TestRedisIsDownAtStartUp(t *testing.T) {
	server := redistest.Start(t)
	server.Kill()
	store := redisstore.New(server.Client(), quiet)
	lim := limiter(t, store, core.TokenBucket(2, time.Hour))
	equal(t, "admitted", burst(t, lim, "k", 5), 2)
	server.Restart()
	eventually(t, "a probe finds Redis, with no traffic", func() bool { return !store.Stats().Degraded })
	equal(t, "degraded", allow(t, lim, "k").Degraded, false)
}

func TestALostReplyIsChargedOnce(t *testing.T) {
	server := redistest.Start(t)
	proxy := server.Proxy()
	store := redisstore.New(proxy.Client(), quiet, patient)
	load := startLoad(t, store)
	for range 5 {
		proxy.LoseReplies.Store(1)
		eventually(t, "the reply is lost", func() bool { return proxy.LoseReplies.Load() == 0 })
		load.awaitHealth(t)
	}
	load.stop()
	equal(t, "some decisions were degraded", load.degraded.Load() >= 5, true)
	equal(t, "units on Redis", counted(t, store), load.shared.Load()+load.degraded.Load())
}

func TestFlushedScriptsAreLoadedAgain(t *testing.T) {
	server, cluster := redistest.Start(t), redistest.StartCluster(t, false)
	for _, client := range []redis.UniversalClient{server.Client(), cluster.Client()} {
		store := redisstore.New(client, patient)
		load := startLoad(t, store)
		for range 5 {
			must(t, client.ScriptFlush(t.Context()).Err())
			load.awaitMore(t, &load.shared)
		}
		load.stop()
		equal(t, "degraded decisions", load.degraded.Load(), 0)
		equal(t, "units on Redis", counted(t, store), load.shared.Load())
	}
}

func TestASentinelFailover(t *testing.T) {
	sentinel := redistest.StartSentinel(t)
	store := redisstore.New(sentinel.Client(), quiet)
	load := startLoad(t, store)
	before := load.shared.Load()
	must(t, sentinel.Master.Admin.Do(t.Context(), "set", "mark", "1").Err())
	eventually(t, "the replica has caught up", func() bool { return sentinel.Replica.Admin.Exists(t.Context(), "mark").Val() == 1 })

	sentinel.Master.Kill()
	load.awaitMore(t, &load.degraded)
	load.awaitHealth(t)
	load.stop()
	if units := counted(t, store); units < before+200 || units > load.shared.Load()+load.degraded.Load() {
		t.Errorf("the new master has %d units; %d were replicated before the failover", units, before)
	}
}

func TestASlowNodeDelaysOnlyItsOwnKeys(t *testing.T) {
	cluster := redistest.StartCluster(t, false)
	client := cluster.Client()
	lim := limiter(t, redisstore.New(client, patient), roomy)
	var onFirst, elsewhere []string
	for i := range 30 {
		before := cluster[0].Admin.DBSize(t.Context()).Val()
		if allow(t, lim, strconv.Itoa(i)); cluster[0].Admin.DBSize(t.Context()).Val() > before {
			onFirst = append(onFirst, strconv.Itoa(i))
		} else {
			elsewhere = append(elsewhere, strconv.Itoa(i))
		}
	}
	for _, node := range cluster {
		equal(t, "every node has keys", node.Admin.DBSize(t.Context()).Val() > 0, true)
	}

	must(t, cluster[0].Admin.Do(t.Context(), "client", "pause", "4000", "write").Err())
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = lim.Allow(t.Context(), onFirst[0])
	}()
	eventually(t, "a script is held up", func() bool { return cluster[0].Info("clients", "blocked_clients") == "1" })
	for _, key := range elsewhere {
		equal(t, "degraded", allow(t, lim, key).Degraded, false)
	}
	equal(t, "still held up", cluster[0].Info("clients", "blocked_clients"), "1")
	must(t, cluster[0].Admin.ClientUnpause(t.Context()).Err())
	<-answered
}

func TestAnInvalidKeyAffectsNoOther(t *testing.T) {
	server := redistest.Start(t)
	store, ctx := redisstore.New(server.Client(), quiet, patient), t.Context()
	corruptions := []func(key string){
		func(key string) { server.Admin.LPush(ctx, key, "x") },
		func(key string) { server.Admin.Set(ctx, key, "junk", 0) },
		func(key string) { server.Admin.Set(ctx, key, "99999999999999999999999 0 0", 0) },
		func(key string) { server.Admin.Set(ctx, key, "9 4000000000000000 1,x", 0) },
		func(key string) {
			server.Admin.ZAdd(ctx, key, redis.Z{Member: "junk"}, redis.Z{Score: 5, Member: "more"})
		},
	}
	for _, p := range []core.Policy{
		core.FixedWindow(1, time.Hour).Ban(time.Hour), core.TokenBucket(1, time.Hour), core.SlidingWindow(1, time.Hour),
		core.SlidingLog(1, time.Hour), core.LeakyBucket(1, time.Hour).WarmUp(time.Hour), core.Concurrency(1),
	} {
		lim := limiter(t, store, p.MaxWait(0))
		try := func(key string) bool {
			release, d, _ := lim.Acquire(ctx, key)
			t.Cleanup(release)
			equal(t, p.String()+": degraded", d.Degraded, false)
			return d.Allowed
		}
		for i, corrupt := range corruptions {
			server.Admin.FlushAll(ctx)
			try("bad")
			try("bad")
			for _, key := range server.Admin.Keys(ctx, "*").Val() {
				server.Admin.Del(ctx, key)
				corrupt(key)
			}
			local.StopRepeating()
			var others sync.WaitGroup
			for other := range 8 {
				others.Go(func() { equal(t, "another key", try(strconv.Itoa(i*8+other)), true) })
			}
			equal(t, p.String()+": the invalid key counts from zero", [2]bool{try("bad"), try("bad")}, [2]bool{true, false})
			others.Wait()
		}
	}
	equal(t, "errors", store.Stats().Errors, 0)
}

func TestACallersCancellationIsNotAnOutage(t *testing.T) {
	store := redisstore.New(redistest.Any(t), patient)
	lim := limiter(t, store, core.FixedWindow(5, time.Hour))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for i := range 8 {
		d, err := lim.Allow(ctx, "k")
		must(t, err)
		equal(t, "decided on Redis", [2]bool{d.Allowed, d.Degraded}, [2]bool{i < 5, false})
	}
	equal(t, "errors", store.Stats().Errors, 0)
}

// unreachable returns a store whose every call fails at once.
func unreachable(options ...redisstore.Option) *redisstore.Store {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	_ = client.Close()
	return redisstore.New(client, append(options, quiet)...)
}

func TestOutageOptions(t *testing.T) {
	for _, p := range []core.Policy{core.FixedWindow(10, time.Hour), core.SlidingWindow(10, time.Hour), core.TokenBucket(10, time.Hour)} {
		equal(t, "admitted by default", burst(t, limiter(t, unreachable(), p), "k", 20), 10)
		equal(t, "admitted by one of 3", burst(t, limiter(t, unreachable(redisstore.WithReplicas(3)), p), "k", 20), 3)
		equal(t, "admitted by one of 50", burst(t, limiter(t, unreachable(redisstore.WithReplicas(50)), p), "k", 20), 1)
		equal(t, "admitted failing open", burst(t, limiter(t, unreachable(redisstore.FailOpen()), p), "k", 20), 20)
		if d, err := limiter(t, unreachable(redisstore.FailClosed()), p).Allow(t.Context(), "k"); d.Allowed || !errors.Is(err, core.ErrUnavailable) {
			t.Errorf("failing closed: got %+v, %v", d, err)
		}
	}

	for dryRun, want := range map[bool]string{false: "503 1", true: "404 "} {
		guard, err := nethttp.New([]nethttp.Rule{{Name: "r", Policy: roomy, Key: keyfuncs.IP(), DryRun: dryRun}},
			nethttp.WithStore(unreachable(redisstore.FailClosed()), "api"))
		must(t, err)
		w := httptest.NewRecorder()
		guard.Handler(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		equal(t, "the status and Retry-After", strconv.Itoa(w.Code)+" "+w.Header().Get("Retry-After"), want)
	}
}

func TestADegradedPermitIsReleasedLocally(t *testing.T) {
	lim := limiter(t, unreachable(), core.Concurrency(1).MaxWait(0))
	for range 3 {
		release, d, err := lim.Acquire(t.Context(), "k")
		must(t, err)
		_, second, _ := lim.Acquire(t.Context(), "k")
		equal(t, "one degraded permit", d.Degraded && !second.Allowed, true)
		release()
	}
}

func TestASlowLinkIsNotAnOutage(t *testing.T) {
	const timeout = time.Second
	proxy := redistest.Start(t).Proxy()
	client := proxy.Client()
	together(12, func(int) { client.Do(t.Context(), "blpop", "nothing", "0.1") }) // opens the connections
	lim := limiter(t, redisstore.New(client, redisstore.WithTimeout(timeout)), roomy)
	allow(t, lim, "loads the script")
	proxy.Delay.Store(int64(timeout * 55 / 100))
	together(8, func(i int) {
		time.Sleep(time.Duration(i) * 20 * time.Millisecond)
		equal(t, "degraded", allow(t, lim, "k").Degraded, false)
	})
}

func TestTheShortestTimeoutsCanSucceed(t *testing.T) {
	lim := limiter(t, redisstore.New(redistest.Start(t).Client(), redisstore.WithTimeout(4*time.Millisecond), quiet), roomy)
	eventually(t, "Redis decides", func() bool { return !allow(t, lim, "k").Degraded })
}

// With more threads than cores, some of these calls time out before their sender has begun.
func TestAStoresFirstCallMayTimeOutAtOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4 * runtime.NumCPU()))
	client := redistest.Start(t).Client()
	together(8, func(int) {
		for range 100 {
			lim := limiter(t, redisstore.New(client, redisstore.WithTimeout(time.Millisecond), quiet), roomy)
			d, err := lim.Allow(t.Context(), "k")
			equal(t, "admitted, or in a backlog", d.Allowed || errors.Is(err, core.ErrUnavailable), true)
		}
	})
}

func TestExhaustedKeysStayRefusedHoweverTheyWereSeen(t *testing.T) {
	client := redistest.Start(t).Client()
	store := redisstore.New(client, quiet, patient)
	lim := limiter(t, store, core.FixedWindow(10, time.Hour))
	for key := range 50 {
		together(10, func(int) { allow(t, lim, strconv.Itoa(key)) })
	}
	_, err := lim.AllowN(t.Context(), "0", 2)
	must(t, err)

	group, err := core.NewGroup([]string{"dry"}, core.WithStore(store, "api"))
	must(t, err)
	dry := core.Claim{Policy: core.All(core.FixedWindow(1, time.Hour), core.Concurrency(1)), Cost: 1, DryRun: true}
	try := func() {
		v, err := group.Admit(t.Context(), dry)
		must(t, errors.Join(err, v.Ticket.Close(t.Context())))
	}
	try()

	must(t, client.Close())
	for key := range 50 {
		equal(t, "admitted in the outage", burst(t, lim, strconv.Itoa(key), 1), 0)
	}
	try()
	permits, err := group.Peek(t.Context(), core.Claim{Policy: core.Concurrency(1)})
	must(t, err)
	equal(t, "permits left after a dry run that was refused", permits.Remaining, 1)
}

func TestOtherNodesStillDecideWhileOneHangs(t *testing.T) {
	servers := []*redistest.Server{redistest.Start(t), redistest.Start(t)}
	proxy := servers[0].Proxy()
	ring := redistest.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": proxy.Addr, "b": servers[1].Addr}}))
	open := func() *core.Group {
		store := redisstore.New(ring, quiet, redisstore.WithTimeout(time.Second))
		group, err := core.NewGroup([]string{"a", "b"}, core.WithStore(store, "api"))
		must(t, err)
		return group
	}
	// claimOn uses up a quota that lies on that server.
	claimOn := func(rule int) core.Claim {
		for i := 0; ; i++ {
			before, claim := servers[rule].Admin.DBSize(t.Context()).Val(), core.Claim{Rule: rule, Policy: core.FixedWindow(1, time.Hour), Key: strconv.Itoa(i), Cost: 1}
			if _, _ = open().Admit(t.Context(), claim); servers[rule].Admin.DBSize(t.Context()).Val() > before {
				return claim
			}
		}
	}
	onHung, onHealthy := claimOn(0), claimOn(1)
	proxy.Dropping.Store(true)
	v, err := open().Admit(t.Context(), onHung, onHealthy)
	must(t, err)
	equal(t, "refused by the healthy node's rule", !v.Allowed && v.Rule == 1, true)
}

func TestAPermitWhoseReplyWasLostComesBack(t *testing.T) {
	proxy := redistest.Start(t).Proxy()
	lim := limiter(t, redisstore.New(proxy.Client(), quiet, patient, redisstore.WithLease(time.Hour)), core.Concurrency(1))
	for lost := range int64(2) {
		proxy.LoseReplies.Store(lost)
		release, d, err := lim.Acquire(t.Context(), "k")
		must(t, err)
		equal(t, "degraded", d.Degraded, lost == 1)
		release()
	}
	eventually(t, "the permit is free on Redis", func() bool {
		d, _ := lim.Peek(t.Context(), "k")
		return d.Allowed && !d.Degraded
	})
}

func TestABriefErrorIsRetried(t *testing.T) {
	server := redistest.Start(t, "min-replicas-to-write 1")
	lim := limiter(t, redisstore.New(server.Client(), patient), roomy)
	time.AfterFunc(100*time.Millisecond, func() { server.Admin.ConfigSet(t.Context(), "min-replicas-to-write", "0") })
	d := allow(t, lim, "k")
	equal(t, "charged once, on Redis", !d.Degraded && d.Remaining == d.Limit-1, true)
}
