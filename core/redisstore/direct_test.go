package redisstore_test

import (
	"bytes"
	"context"
	"maps"
	"net"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
	"github.com/redis/go-redis/v9/push"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// beforeCommand is a hook that runs before each command.
type beforeCommand func(redis.Cmder)

func (beforeCommand) DialHook(next redis.DialHook) redis.DialHook { return next }

func (beforeCommand) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (f beforeCommand) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		f(cmd)
		return next(ctx, cmd)
	}
}

// watchSender returns a function that makes a decision, and tells whether the test's own goroutine sent it.
func watchSender(t *testing.T, client *redis.Client, lim *core.Limiter) (sendsItsOwn func() bool) {
	var own atomic.Bool
	client.AddHook(beforeCommand(func(redis.Cmder) { own.Store(bytes.Contains(debug.Stack(), []byte("testing.tRunner"))) }))
	return func() bool { return !allow(t, lim, "0").Degraded && own.Load() }
}

func TestALoneCallerSendsItsOwnCallToANodeNearby(t *testing.T) {
	const timeout = time.Second
	proxy := redistest.Start(t).Proxy()
	client := through(t, proxy)
	lim := limiter(t, redisstore.New(client, redisstore.WithTimeout(timeout)), roomy)
	burst(t, lim, "k", 20)

	sendsItsOwn := watchSender(t, client, lim)
	eventually(t, "a hook that was added late runs on the caller's goroutine", sendsItsOwn)
	equal(t, "the client's own ContextTimeoutEnabled", client.Options().ContextTimeoutEnabled, false)

	proxy.Delay.Store(int64(timeout / 10))
	allow(t, lim, "k")
	equal(t, "sends its own over a slow link", sendsItsOwn(), false)
}

// A stall is each kind of the user's code that a client calls. It blocks while it is on.
type stall struct {
	on   atomic.Bool
	over <-chan struct{}
}

func (s *stall) Allow() error {
	if s.on.Load() {
		<-s.over
	}
	return nil
}

func (*stall) ReportResult(error) {}

func (s *stall) Subscribe(auth.CredentialsListener) (auth.Credentials, auth.UnsubscribeFunc, error) {
	return auth.NewBasicCredentials("", ""), func() error { return nil }, s.Allow()
}

// tunnel is a connection that knows no deadlines, as one through SSH does not.
type tunnel struct{ net.Conn }

func (tunnel) SetReadDeadline(time.Time) error { return nil }

func TestALoneCallerKeepsTheTimeoutWhateverTheOptions(t *testing.T) {
	harmless := map[string]func(*redis.Options, *stall){
		"the defaults": func(*redis.Options, *stall) {},
		"no timeouts":  func(o *redis.Options, _ *stall) { o.ReadTimeout, o.WriteTimeout = -1, -1 },
		"no deadlines": func(o *redis.Options, _ *stall) { o.ReadTimeout, o.WriteTimeout = -2, -2 },
		"many retries": func(o *redis.Options, _ *stall) { o.MaxRetries = 100 },
	}
	all := map[string]func(*redis.Options, *stall){
		"a push processor": func(o *redis.Options, _ *stall) {
			o.PushNotificationProcessor = struct{ push.NotificationProcessor }{push.NewProcessor()}
		},
		"a limiter":          func(o *redis.Options, s *stall) { o.Limiter = s },
		"stream credentials": func(o *redis.Options, s *stall) { o.StreamingCredentialsProvider = s },
		"credentials": func(o *redis.Options, s *stall) {
			o.CredentialsProvider = func() (string, string) { _ = s.Allow(); return "", "" }
		},
		"context credentials": func(o *redis.Options, s *stall) {
			o.CredentialsProviderContext = func(context.Context) (string, string, error) { return "", "", s.Allow() }
		},
		"OnConnect": func(o *redis.Options, s *stall) {
			o.OnConnect = func(context.Context, *redis.Conn) error { return s.Allow() }
		},
		"a tunnel": func(o *redis.Options, _ *stall) {
			o.Dialer = func(_ context.Context, network, addr string) (net.Conn, error) {
				conn, err := net.Dial(network, addr)
				return tunnel{conn}, err
			}
		},
	}
	maps.Copy(all, harmless)
	for name, set := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, stall := redistest.Start(t).Proxy(), &stall{over: t.Context().Done()}
			options := &redis.Options{Addr: proxy.Addr, ConnMaxLifetime: time.Nanosecond} // each call connects
			set(options, stall)
			client := redistest.Closing(t, redis.NewClient(options))
			lim := limiter(t, redisstore.New(client, quiet), roomy)
			sendsItsOwn := watchSender(t, client, lim)
			if harmless[name] != nil {
				eventually(t, "the caller sends its own call", sendsItsOwn)
			} else {
				for range 20 {
					equal(t, "sends its own call", sendsItsOwn(), false)
				}
			}

			stall.on.Store(true)
			proxy.Hung.Store(name != "OnConnect") // which follows the handshake
			degraded := make(chan bool, 1)
			go func() {
				d, _ := lim.Allow(t.Context(), "k")
				degraded <- d.Degraded
			}()
			select {
			case got := <-degraded:
				equal(t, "degraded", got, true)
			case <-time.After(3 * time.Second):
				t.Error("the decision is still waiting")
			}
		})
	}
}

func TestALoneCallersStepsShareOneTimeout(t *testing.T) {
	const timeout = 500 * time.Millisecond
	server := redistest.Start(t)
	proxy := server.Proxy()
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ConnMaxLifetime: time.Nanosecond}))
	lim := limiter(t, redisstore.New(client, quiet, redisstore.WithTimeout(timeout)), roomy)
	eventually(t, "the caller sends its own call", watchSender(t, client, lim))

	before := server.Scripts()
	proxy.Delay.Store(int64(timeout * 9 / 10)) // the handshake has two replies
	equal(t, "degraded", allow(t, lim, "k").Degraded, true)
	equal(t, "scripts sent after the timeout", server.Scripts()-before, 0)
}

func TestALoneCallerDoesNotOutwaitABusyPool(t *testing.T) {
	server := redistest.Start(t)
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 1, PoolTimeout: time.Hour}))
	lim := limiter(t, redisstore.New(client, quiet), roomy)
	eventually(t, "the caller sends its own call", watchSender(t, client, lim))

	together(2, func(i int) {
		if i == 0 {
			equal(t, "the pool was busy throughout", client.BLPop(t.Context(), 30*time.Second, "work").Err(), nil)
			return
		}
		eventually(t, "the one connection is in use", func() bool { return server.Info("clients", "blocked_clients") == "1" })
		equal(t, "degraded", allow(t, lim, "k").Degraded, true)
		server.Admin.LPush(t.Context(), "work", "done")
	})
}

func TestALoneCallersLostReplyIsChargedOnce(t *testing.T) {
	proxy := redistest.Start(t).Proxy()
	client := through(t, proxy)
	store := redisstore.New(client, quiet, patient)
	lim := limiter(t, store, roomy)
	eventually(t, "the caller sends its own call", watchSender(t, client, lim))
	before := counted(t, store)
	proxy.LoseReplies.Store(1)
	equal(t, "degraded", allow(t, lim, "0").Degraded, true)
	equal(t, "units on Redis", counted(t, store), before+1)
}

// One connection holds a lock of go-redis's through its handshake, and a second queues for it.
func TestAnotherConnectionsHandshakeHoldsUpNoDecision(t *testing.T) {
	client := redistest.Start(t).Client()
	var handshakes atomic.Int64
	stalled, resume := context.WithTimeout(t.Context(), 10*time.Second)
	defer resume()
	client.AddHook(beforeCommand(func(cmd redis.Cmder) {
		if slices.Contains(cmd.Args(), "maint_notifications") && handshakes.Add(1) == 1 {
			<-stalled.Done()
		}
	}))
	for n := range int64(2) {
		go client.Ping(t.Context())
		eventually(t, "a handshake has begun", func() bool { return handshakes.Load() > n })
	}
	time.Sleep(50 * time.Millisecond)
	lim := limiter(t, redisstore.New(client, patient), roomy)
	equal(t, "admitted", burst(t, lim, "k", 20), 20)
	equal(t, "the end of the stall", stalled.Err(), nil)
}
