package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/priority"
	zeroload "github.com/zeromicro/go-zero/core/load"
	"github.com/zeromicro/go-zero/core/stat"
	zerohandler "github.com/zeromicro/go-zero/rest/handler"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

const (
	serverVariable = "OVERLOAD_SERVER"
	clientHeader   = "X-Client"
	priorityHeader = "X-High-Priority"
)

// A serverConfig describes the server of one run.
type serverConfig struct {
	Protection string
	Threads    int
	Pool       int
	NoRoutes   bool
	// Ranked tells that the load has priorities or unequal clients.
	Ranked bool
}

// A protection wraps a server's routes.
type protection struct {
	name string
	wrap func(mux *http.ServeMux, config serverConfig) http.Handler
}

const unprotected, adaptive = "none", "Adaptive"

var protections = []protection{
	{unprotected, func(mux *http.ServeMux, _ serverConfig) http.Handler { return mux }},
	{"Concurrency(24)", func(mux *http.ServeMux, _ serverConfig) http.Handler {
		return nethttp.Limit(core.Concurrency(24), keyfuncs.Global())(mux)
	}},
	{"failsafe-go", withFailsafe},
	{"go-zero", withGoZero},
	{adaptive, withAdaptive},
}

func isHigh(r *http.Request) bool { return r.Header.Get(priorityHeader) != "" }

func withAdaptive(mux *http.ServeMux, config serverConfig) http.Handler {
	rule := nethttp.Rule{Name: "overload", Key: keyfuncs.Header(clientHeader), PolicyFor: func(r *http.Request) (core.Policy, error) {
		if isHigh(r) {
			return core.Adaptive().Priority(core.High), nil
		}
		return core.Adaptive(), nil
	}}
	if config.NoRoutes {
		// Inside another handler, the mux is hidden from the guard.
		return must(nethttp.New([]nethttp.Rule{rule})).Handler(http.HandlerFunc(mux.ServeHTTP))
	}
	return must(nethttp.New([]nethttp.Rule{rule}, nethttp.WithRouter(mux))).Handler(mux)
}

// withFailsafe uses the default limiter or, for a ranked load, a prioritizer with a usage tracker.
func withFailsafe(mux *http.ServeMux, config serverConfig) http.Handler {
	limiter := adaptivelimiter.NewBuilder[any]().Build()
	acquire := func(*http.Request) (adaptivelimiter.Permit, bool) { return limiter.TryAcquirePermit() }
	if config.Ranked {
		prioritizer := adaptivelimiter.NewPrioritizerBuilder().WithUsageTracker(priority.NewUsageTracker(time.Minute, 1000)).Build()
		prioritizer.ScheduleCalibrations(context.Background(), time.Second)
		ranked := adaptivelimiter.NewBuilder[any]().BuildPrioritized(prioritizer)
		acquire = func(r *http.Request) (adaptivelimiter.Permit, bool) {
			level := priority.Medium
			if isHigh(r) {
				level = priority.High
			}
			permit, err := ranked.AcquirePermit(priority.ContextWithUser(level.AddTo(r.Context()), r.Header.Get(clientHeader)))
			return permit, err == nil
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		permit, ok := acquire(r)
		if !ok {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		defer permit.Record()
		mux.ServeHTTP(w, r)
	})
}

// withGoZero has the two shedders of go-zero's REST server, at its default thresholds.
func withGoZero(mux *http.ServeMux, _ serverConfig) http.Handler {
	above := func(cpu int64) http.Handler {
		return zerohandler.SheddingHandler(zeroload.NewAdaptiveShedder(zeroload.WithCpuThreshold(cpu)), stat.NewMetrics("overload"))(mux)
	}
	normal, high := above(900), above(950)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isHigh(r) {
			high.ServeHTTP(w, r)
		} else {
			normal.ServeHTTP(w, r)
		}
	})
}

var spun atomic.Uint64

// spin does a fixed amount of work. Watching the clock instead would count time spent waiting for a CPU.
func spin(steps int) {
	x := uint64(steps)
	for range steps {
		x ^= x<<13 + 1
		x ^= x >> 7
	}
	spun.Store(x)
}

func stepsPerSecond() float64 {
	const steps = 1_000_000
	took := make([]float64, 41)
	for i := range took {
		start := time.Now()
		spin(steps)
		took[i] = time.Since(start).Seconds()
	}
	return steps / median(took)
}

// workRoutes serves /cpu, /pool and several /sleep routes. Each works for the duration in its query.
func workRoutes(poolSize int) *http.ServeMux {
	mux, pool, speed := http.NewServeMux(), make(chan struct{}, poolSize), stepsPerSecond()
	work := func(r *http.Request) time.Duration { return must(time.ParseDuration(r.URL.RawQuery)) }
	mux.HandleFunc("/cpu", func(_ http.ResponseWriter, r *http.Request) { spin(int(math.Round(work(r).Seconds() * speed))) })
	mux.HandleFunc("/pool", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case pool <- struct{}{}:
			time.Sleep(work(r))
			<-pool
		case <-r.Context().Done():
		}
	})
	for _, route := range []string{"/sleep/fast", "/sleep/medium", "/sleep/slow"} {
		mux.HandleFunc(route, func(_ http.ResponseWriter, r *http.Request) { time.Sleep(work(r)) })
	}
	return mux
}

// TestOverloadServer is the server's process. It prints its address, and serves until its input closes.
func TestOverloadServer(t *testing.T) {
	var config serverConfig
	if json.Unmarshal([]byte(os.Getenv(serverVariable)), &config) != nil {
		t.Skip("runs only as a child of the overload benchmarks")
	}
	server := &http.Server{Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	for _, p := range protections {
		if p.name == config.Protection {
			server.Handler = p.wrap(workRoutes(config.Pool), config)
		}
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	fmt.Println(listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	server.Close()
	serving.Wait()
}

func startServer(config serverConfig) (url string, stop func()) {
	cmd := exec.Command(must(os.Executable()), "-test.run=^TestOverloadServer$")
	cmd.Env = append(os.Environ(), serverVariable+"="+string(must(json.Marshal(config))), fmt.Sprint("GOMAXPROCS=", config.Threads))
	cmd.Stderr = os.Stderr
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	return "http://" + strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n'))), func() {
		_ = cmd.Process.Kill() // An overloaded server would take long to notice its input.
		input.Close()
		_ = cmd.Wait()
	}
}
