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

type vitals struct{ Heap, Goroutines int }

func replicaApp(redisAddr string) http.Handler {
	store := redisstore.New(redis.NewClient(&redis.Options{Addr: redisAddr}))
	// The slots are plenty, so the headers describe the window.
	policy := core.All(core.FixedWindow(quota, window).Aligned(time.UTC), core.Concurrency(10*quota))
	limit := nethttp.Limit(policy, keyfuncs.Query("key"), nethttp.WithStore(store, "soak"), nethttp.WithDecision())

	mux := http.NewServeMux()
	mux.Handle("/", limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, _ := nethttp.DecisionFrom(r.Context())
		w.Header().Set("Degraded", strconv.FormatBool(d.Degraded))
	})))
	mux.HandleFunc("/vitals", func(w http.ResponseWriter, _ *http.Request) {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		_ = json.NewEncoder(w).Encode(vitals{int(stats.HeapAlloc), runtime.NumGoroutine()})
	})
	return mux
}

// A replica is the address of a process that ends with the test.
type replica string

func startReplica(t *testing.T, redisAddr string) replica {
	addr := "127.0.0.1:" + harness.FreePort(t)
	process := exec.CommandContext(t.Context(), os.Args[0])
	process.Env = append(os.Environ(), listenVariable+"="+addr, redisVariable+"="+redisAddr)
	harness.Must(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() })
	harness.AwaitListener(t, addr)
	return replica("http://" + addr)
}

func (r replica) vitals(t *testing.T) (v vitals) {
	response, err := http.Get(string(r) + "/vitals")
	harness.Must(t, err)
	defer response.Body.Close()
	harness.Must(t, json.NewDecoder(response.Body).Decode(&v))
	return v
}
