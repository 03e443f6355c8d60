package redisstore_test

import (
	"bytes"
	"context"
	"net"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"

	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// beforeCommand is a hook that runs before each command.
type beforeCommand func()

func (beforeCommand) DialHook(next redis.DialHook) redis.DialHook { return next }

func (beforeCommand) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (f beforeCommand) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		f()
		return next(ctx, cmd)
	}
}

func TestALoneCallerSendsItsOwnCall(t *testing.T) {
	client := redistest.Start(t).Client()
	lim := limiter(t, redisstore.New(client, patient), roomy)
	burst(t, lim, "k", 2)

	var own atomic.Bool
	client.AddHook(beforeCommand(func() { own.Store(bytes.Contains(debug.Stack(), []byte(t.Name()))) }))
	eventually(t, "a hook that was added late runs on the caller's goroutine", func() bool { return allow(t, lim, "k").Allowed && own.Load() })
	equal(t, "the client's own ContextTimeoutEnabled", client.Options().ContextTimeoutEnabled, false)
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
	for name, set := range map[string]func(*redis.Options, *stall){
		"the defaults":       func(*redis.Options, *stall) {},
		"no timeouts":        func(o *redis.Options, _ *stall) { o.ReadTimeout, o.WriteTimeout = -1, -1 },
		"no deadlines":       func(o *redis.Options, _ *stall) { o.ReadTimeout, o.WriteTimeout = -2, -2 },
		"many retries":       func(o *redis.Options, _ *stall) { o.MaxRetries = 100 },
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
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, stall := redistest.Start(t).Proxy(), &stall{over: t.Context().Done()}
			options := &redis.Options{Addr: proxy.Addr, ConnMaxLifetime: time.Nanosecond} // each call connects
			set(options, stall)
			lim := limiter(t, redisstore.New(redistest.Closing(t, redis.NewClient(options)), quiet), roomy)
			eventually(t, "Redis decides", func() bool { return !allow(t, lim, "k").Degraded })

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
	eventually(t, "Redis decides", func() bool { return !allow(t, lim, "k").Degraded })

	before := server.Calls("evalsha")
	proxy.Delay.Store(int64(timeout * 6 / 10)) // the handshake has two replies
	equal(t, "degraded", allow(t, lim, "k").Degraded, true)
	equal(t, "scripts sent after the timeout", server.Calls("evalsha")-before, 0)
}

func TestALoneCallerDoesNotOutwaitABusyPool(t *testing.T) {
	server := redistest.Start(t)
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 1, PoolTimeout: time.Hour}))
	lim := limiter(t, redisstore.New(client, quiet), roomy)
	eventually(t, "Redis decides", func() bool { return !allow(t, lim, "k").Degraded })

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
	store := redisstore.New(through(t, proxy), quiet, patient)
	lim := limiter(t, store, roomy)
	allow(t, lim, "0")
	proxy.LoseReplies.Store(1)
	equal(t, "degraded", allow(t, lim, "0").Degraded, true)
	equal(t, "units on Redis", counted(t, store), 2)
}
