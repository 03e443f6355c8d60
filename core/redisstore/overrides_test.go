package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// overridesOn returns the list of a new replica.
func overridesOn(client redis.UniversalClient) *backend.Overrides {
	return redisstore.New(client, redisstore.WithTimeout(10*time.Second), redisstore.WithLogger(slog.New(slog.DiscardHandler))).Overrides("api")
}

func changeOverride(list *backend.Overrides, key, policy string, d time.Duration) error {
	change := &backend.Override{Rule: "per:plan", Key: backend.HashKey(key), Policy: policy, Label: "ac…", Reason: `"ticket" 7`}
	return list.Change(context.Background(), change, d)
}

func hasOverride(list *backend.Overrides, key string) bool {
	if list.Prepare() {
		list.Refresh()
	}
	return list.Find("per:plan", key) != nil
}

func TestOverridesReachEveryReplica(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"server":  func(t *testing.T) redis.UniversalClient { return redistest.Start(t).Client() },
		"cluster": func(t *testing.T) redis.UniversalClient { return redistest.StartCluster(t, false).Client() },
		"ring": func(t *testing.T) redis.UniversalClient {
			return redistest.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": redistest.Start(t).Addr, "b": redistest.Start(t).Addr}}))
		},
		"miniredis": func(t *testing.T) redis.UniversalClient {
			return redistest.Closing(t, redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := connect(t)
			first, second := overridesOn(client), overridesOn(client)
			harness.Must(t, changeOverride(first, "cleared", "no-access", time.Hour))
			harness.Must(t, changeOverride(first, "kept", "no-access", time.Hour))
			if !hasOverride(first, "cleared") || !hasOverride(second, "cleared") {
				t.Fatal("the replica that set an override, and a new one, must have it at once")
			}
			harness.Must(t, changeOverride(first, "cleared", "", 0))
			harness.Must(t, changeOverride(first, "acme", "unlimited", time.Hour))
			harness.Must(t, changeOverride(first, "brief", "unlimited", time.Second))
			time.Sleep(2 * time.Second)
			for _, list := range []*backend.Overrides{first, second, overridesOn(client)} {
				if hasOverride(list, "cleared") || hasOverride(list, "brief") || !hasOverride(list, "kept") || !hasOverride(list, "acme") {
					t.Fatalf("2 s later, a replica has %d overrides; want those of kept and acme", len(list.All()))
				}
				got := list.Find("per:plan", "acme")
				if left := time.Until(got.End); got.Policy != "unlimited" || got.Label != "ac…" || got.Reason != `"ticket" 7` || left > time.Hour || left < 59*time.Minute {
					t.Errorf("got %+v", got)
				}
			}
		})
	}
}

func TestTheStoredFormOfOverrides(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), t.Context()
	list := redisstore.New(server.Client(), redisstore.WithClock(func() time.Time { return time.Unix(1_800_000_000, 0) })).Overrides("api")
	harness.Must(t, changeOverride(list, "acme", "no-access", time.Hour))
	const want = `map[per%3Aplan:giszrYfBSKCiClunzV68qg:1800003600000 {"policy":"no-access","label":"ac…","reason":"\"ticket\" 7"}]`
	if got := fmt.Sprint(server.Admin.HGetAll(ctx, "ratelimit:v1:api:{overrides}:list").Val()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for _, key := range server.Admin.Keys(ctx, "*").Val() {
		if ttl := server.Admin.TTL(ctx, key).Val(); !strings.HasPrefix(key, "ratelimit:v1:api:{overrides}:") || ttl < time.Hour || ttl > 61*time.Minute {
			t.Errorf("%s expires in %v", key, ttl)
		}
	}
}

func TestAFullListOfOverrides(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	writer, reader := overridesOn(server.Client()), overridesOn(server.Client())
	harness.Must(t, changeOverride(reader, "0", "no-access", time.Hour))
	for i := range backend.MaxOverrides {
		harness.Must(t, changeOverride(writer, strconv.Itoa(i), "no-access", time.Hour))
	}
	if err := changeOverride(writer, "one more", "no-access", time.Hour); !errors.Is(err, backend.ErrTooManyOverrides) {
		t.Errorf("one too many: got %v", err)
	}
	// The reader is further behind than Redis keeps changes for.
	harness.Eventually(t, "the reader has them all", func() bool { return hasOverride(reader, "9999") && len(reader.All()) == backend.MaxOverrides })

	sent := func() (n int) { n, _ = strconv.Atoi(server.Info("stats", "total_net_output_bytes")); return n }
	before := sent()
	harness.Must(t, changeOverride(writer, "7", "", 0))
	harness.Must(t, changeOverride(writer, "one more", "no-access", time.Hour))
	harness.Eventually(t, "the reader has the change", func() bool { return hasOverride(reader, "one more") && !hasOverride(reader, "7") })
	if bytes := sent() - before; bytes > 10_000 {
		t.Errorf("two changes took %d bytes", bytes)
	}
}

func TestOverridesTakeOneCallASecond(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store, start := redisstore.New(server.Client()), time.Now()
	for ; time.Since(start) < 2500*time.Millisecond; time.Sleep(time.Millisecond) {
		hasOverride(store.Overrides("api"), "acme")
	}
	if calls, most := server.Scripts(), int(time.Since(start).Seconds())+1; calls == 0 || calls > most {
		t.Errorf("got %d calls, want 1 to %d", calls, most)
	}
}

func TestOverridesThroughAnOutageAndAnEmptyRestart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	list := overridesOn(server.Client())
	harness.Must(t, changeOverride(list, "before", "no-access", time.Hour))
	server.Kill()
	if changeOverride(list, "during", "no-access", time.Hour) == nil {
		t.Error("a change succeeded without Redis")
	}
	time.Sleep(2 * time.Second)
	if !hasOverride(list, "before") || hasOverride(list, "during") || !list.Outdated() {
		t.Error("the replica did not keep what it knew")
	}
	// The list has again had one change, so a version that counts changes would be the same as before.
	server.Restart()
	harness.Must(t, changeOverride(overridesOn(server.Client()), "after", "no-access", time.Hour))
	harness.Eventually(t, "the replica has the new list", func() bool { return hasOverride(list, "after") && !hasOverride(list, "before") })
}

func TestOverridesOutlastALostRingShard(t *testing.T) {
	t.Parallel()
	shards := map[string]*redistest.Server{"a": redistest.Start(t), "b": redistest.Start(t)}
	ring := redistest.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": shards["a"].Addr, "b": shards["b"].Addr}}))
	list := overridesOn(ring)
	harness.Must(t, changeOverride(list, "acme", "no-access", time.Hour))
	for _, shard := range shards {
		if shard.Admin.DBSize(t.Context()).Val() > 0 {
			shard.Kill()
		}
	}
	time.Sleep(2 * time.Second)
	harness.Eventually(t, "the other shard answers", func() bool { list.Prepare(); return !list.Outdated() })
	if !hasOverride(list, "acme") {
		t.Error("the block was lifted")
	}
}

func TestOverridesRecoverFromAConnectionThatNeverAnswers(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := server.Proxy()
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Client().Options().Addr, ReadTimeout: -1}))
	list := redisstore.New(client).Overrides("api")
	harness.Eventually(t, "the list is loaded", func() bool { list.Prepare(); return !list.Outdated() })
	proxy.ForgetConnections()
	harness.Must(t, changeOverride(overridesOn(server.Client()), "acme", "no-access", time.Hour))
	harness.Eventually(t, "the replica has the block", func() bool { return hasOverride(list, "acme") })
}
