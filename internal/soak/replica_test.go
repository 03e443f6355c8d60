//go:build unix

package soak

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

const (
	quota  = 100
	window = 2 * time.Second
)

// With these set, the test binary is a replica.
const listenVariable, redisVariable = "SOAK_REPLICA", "SOAK_REDIS"

func TestMain(m *testing.M) {
	logging.Disable()
	if addr := os.Getenv(listenVariable); addr != "" {
		log.Fatal(http.ListenAndServe(addr, replicaApp(os.Getenv(redisVariable))))
	}
	os.Exit(m.Run())
}

var (
	// The permits are plenty, so the headers describe the window.
	windowPolicy = core.All(core.FixedWindow(quota, window).Aligned(time.UTC), core.Concurrency(10*quota))
	// totalPolicy never refuses. Its count on Redis is compared with what was admitted.
	totalPolicy = core.FixedWindow(1e9, 24*time.Hour)
)

type vitals struct{ Heap, Goroutines int }

func replicaApp(redisAddr string) http.Handler {
	store := redisstore.New(redis.NewClient(&redis.Options{Addr: redisAddr}))
	mux := http.NewServeMux()
	for path, policy := range map[string]core.Policy{"window": windowPolicy, "total": totalPolicy} {
		limit := nethttp.Limit(policy, keyfuncs.Query("key"), nethttp.WithStore(store, path), nethttp.WithDecision())
		mux.Handle("/"+path, limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			d, _ := nethttp.DecisionFrom(r.Context())
			w.Header().Set("Degraded", strconv.FormatBool(d.Degraded))
		})))
	}
	mux.HandleFunc("/vitals", func(w http.ResponseWriter, _ *http.Request) {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		_ = json.NewEncoder(w).Encode(vitals{int(stats.HeapAlloc), runtime.NumGoroutine()})
	})
	return mux
}

// A replica is a process that ends with the test.
type replica struct {
	url     string
	process *os.Process
}

func startReplica(t *testing.T, redisAddr string) replica {
	addr := "127.0.0.1:" + harness.FreePort(t)
	process := exec.CommandContext(t.Context(), os.Args[0])
	process.Env = append(os.Environ(), listenVariable+"="+addr, redisVariable+"="+redisAddr)
	harness.Must(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() })
	harness.AwaitListener(t, addr)
	return replica{"http://" + addr, process.Process}
}

func (r replica) vitals(t *testing.T) (v vitals) {
	response, err := http.Get(r.url + "/vitals")
	harness.Must(t, err)
	defer response.Body.Close()
	harness.Must(t, json.NewDecoder(response.Body).Decode(&v))
	return v
}
