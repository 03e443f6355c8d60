package redisstore_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// beforeCommand is a hook that runs before each command.
type beforeCommand func(context.Context, redis.Cmder)

func (beforeCommand) DialHook(next redis.DialHook) redis.DialHook { return next }

func (beforeCommand) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (f beforeCommand) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		f(ctx, cmd)
		return next(ctx, cmd)
	}
}

func TestHooksSeePlainArgumentsAndTheCallersValues(t *testing.T) {
	type traceID struct{}
	client := redistest.Start(t).Client()
	lim := limiter(t, redisstore.New(client, patient), roomy)
	allow(t, lim, "k")
	var seen atomic.Int64
	client.AddHook(beforeCommand(func(ctx context.Context, cmd redis.Cmder) {
		seen.Add(1)
		equal(t, "the caller's value", ctx.Value(traceID{}), any("abc"))
		for _, arg := range cmd.Args() {
			switch arg.(type) {
			case string, int:
			default:
				t.Errorf("an argument is a %T", arg)
			}
		}
	}))
	_, err := lim.Allow(context.WithValue(t.Context(), traceID{}, "abc"), "k")
	must(t, err)
	equal(t, "commands seen", seen.Load(), 1)
}

// tunnel is a connection that has no deadlines, like one through SSH.
type tunnel struct{ net.Conn }

func (tunnel) SetReadDeadline(time.Time) error { return nil }

func TestTheTimeoutHoldsWhateverTheClientsOptions(t *testing.T) {
	for name, set := range map[string]func(*redis.Options, context.Context){
		"no timeouts":  func(o *redis.Options, _ context.Context) { o.ReadTimeout, o.WriteTimeout = -1, -1 },
		"many retries": func(o *redis.Options, _ context.Context) { o.MaxRetries, o.MaxRetryBackoff = 100, 10*time.Millisecond },
		"credentials that block": func(o *redis.Options, test context.Context) {
			o.CredentialsProvider = func() (string, string) { <-test.Done(); return "", "" }
		},
		"a tunnel": func(o *redis.Options, _ context.Context) {
			o.Dialer = func(_ context.Context, network, addr string) (net.Conn, error) {
				conn, err := net.Dial(network, addr)
				return tunnel{conn}, err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := redistest.Start(t).Proxy()
			proxy.Dropping.Store(true)
			options := &redis.Options{Addr: proxy.Addr}
			set(options, t.Context())
			lim := limiter(t, redisstore.New(redistest.Closing(t, redis.NewClient(options)), quiet), roomy)
			equal(t, "degraded", allow(t, lim, "k").Degraded, true)
		})
	}
}

func TestAFewCallersEachTakeOneRoundTrip(t *testing.T) {
	const callers = 8
	client := redistest.Start(t).Client()
	lim := limiter(t, redisstore.New(client, patient), roomy)
	var inFlight atomic.Int64
	release := make(chan struct{})
	client.AddHook(beforeCommand(func(context.Context, redis.Cmder) {
		inFlight.Add(1)
		<-release
	}))
	var running sync.WaitGroup
	defer running.Wait()
	defer close(release)
	for sent := range int64(callers) {
		running.Go(func() { allow(t, lim, "k") })
		eventually(t, "the call is sent before any is answered", func() bool { return inFlight.Load() > sent })
	}
}

// A wrongIdleCount is a client whose count of idle connections is far too high.
type wrongIdleCount struct{ *redis.Client }

func (c wrongIdleCount) PoolStats() *redis.PoolStats {
	stats := *c.Client.PoolStats()
	stats.IdleConns = 500
	return &stats
}

func TestNoMoreConnectionsArePingedThanThePoolHas(t *testing.T) {
	server := redistest.Start(t)
	proxy := server.Proxy()
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, PoolSize: 100}))
	r := replica{redisstore.New(wrongIdleCount{client}, quiet), t, server, proxy}
	r.hang()
	r.resume()
	if stats := client.PoolStats(); stats.Hits+stats.Misses+stats.WaitCount >= uint32(client.Options().PoolSize) {
		t.Errorf("one call and its probes used the pool too often: %+v", stats)
	}
}
