package redisstore_test

import (
	"crypto/rand"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/core/storetest"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	if addrs := os.Getenv(replicaOf); addrs != "" {
		runReplica(addrs)
		return
	}
	// go-redis redials a dead server from a goroutine of its own, which sleeps for a second past Close.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// patient is for tests that are not about outages: a busy machine must not degrade their decisions.
var patient = redisstore.WithTimeout(time.Minute)

var quiet = redisstore.WithLogger(slog.New(slog.DiscardHandler))

func runSuite(t *testing.T, client redis.UniversalClient) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) core.Store {
		return redisstore.New(client, redisstore.WithClock(now), redisstore.WithPrefix(rand.Text()), patient)
	})
}

func TestSuiteOnMiniredis(t *testing.T) {
	if redistest.Available() {
		t.Skip("slow, so it runs only in place of redis-server; set REDIS_SERVER=none")
	}
	runSuite(t, redistest.Closing(t, redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})))
}

func TestSuiteOnOneServer(t *testing.T) {
	server := redistest.Start(t)
	t.Log("version", server.Info("server", "redis_version"), server.Info("server", "valkey_version"))
	runSuite(t, server.Client())
}

func TestSuiteOnCluster(t *testing.T) { runSuite(t, redistest.StartCluster(t, false).Client()) }

func TestSuiteOnSentinel(t *testing.T) { runSuite(t, redistest.StartSentinel(t).Client()) }

func TestSuiteOnRing(t *testing.T) {
	runSuite(t, ringOf(t, redistest.Start(t), redistest.Start(t), redistest.Start(t)))
}

func ringOf(t *testing.T, servers ...*redistest.Server) *redis.Ring {
	addrs := make(map[string]string)
	for i, server := range servers {
		addrs[string(rune('a'+i))] = server.Addr
	}
	return redistest.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: addrs}))
}
