//go:build unix

package soak

import (
	"context"
	"flag"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

var cycles = flag.Int("cycles", 0, "how many times to go through the faults, which takes about 70 s; 0 skips the test")

// The bounds of docs/redis.md.
const (
	slowestAllowed    = 2*250*time.Millisecond + 250*time.Millisecond // a decision, a release, and a busy machine
	heapAllowed       = 128 << 20
	goroutinesAllowed = 100 // beyond one for each connection
	recovery          = 2 * time.Second
)

const (
	replicas, callersEach, hotKeys = 3, 8, 4
	floodConnections               = 4000
)

type span struct{ from, to time.Time }

type soak struct {
	*testing.T
	server   *redistest.Server
	replicas []replica
	// outages are the faults of Redis, and stalls those of a replica. Each includes the time to recover.
	outages, stalls []span
	peak            vitals
	// stalled tells that a replica is flooded or paused, so requests may be slow or get 503.
	stalled atomic.Bool

	// gate is held for reading during each request, so that the test can stop the load.
	gate sync.RWMutex
	// totalKey is the key under totalPolicy. Each outage has its own.
	totalKey int

	results
}

func TestSoak(t *testing.T) {
	if *cycles == 0 {
		t.Skip("run it with make soak")
	}
	// With an append-only file, a killed server loses nothing that it has answered.
	server := redistest.Start(t, "appendonly yes", "appendfsync no", "auto-aof-rewrite-min-size 8mb")
	s := &soak{T: t, server: server}
	s.tallies = make(map[windowID]*tally)
	for range replicas {
		s.replicas = append(s.replicas, startReplica(t, server.Addr))
	}
	idle := s.replicas[0].vitals(t).Goroutines

	ctx, stop := context.WithTimeout(t.Context(), time.Duration(*cycles+1)*2*time.Minute)
	defer stop()
	transport := &http.Transport{MaxIdleConnsPerHost: callersEach}
	var callers sync.WaitGroup
	for caller := range replicas * callersEach {
		callers.Go(func() { s.call(ctx, &http.Client{Transport: transport}, caller) })
	}
	began := time.Now()
	for range *cycles {
		s.cycle()
	}
	s.outages = append(s.outages, span{began, began}, span{time.Now(), time.Now()}) // windows that the load only partly covered
	stop()
	callers.Wait()
	transport.CloseIdleConnections()

	s.report()
	for _, r := range s.replicas {
		harness.Eventually(t, "no goroutine is left behind", func() bool { return r.vitals(t).Goroutines <= idle })
	}
}

func (s *soak) cycle() {
	signal := func(signal syscall.Signal) func() { return func() { s.server.Signal(signal) } }
	// When Redis is killed, each caller may lose the reply to one call. A hang loses replies only if it
	// outlasts the client's read timeout of 5 s.
	const everyCaller = replicas * callersEach
	s.outage("a kill for 8 s", 8*time.Second, everyCaller, s.server.Kill, s.server.Restart)
	s.outage("a hang of 8 s", 8*time.Second, everyCaller, signal(syscall.SIGSTOP), signal(syscall.SIGCONT))
	s.outage("a hang of 1 s", time.Second, 0, signal(syscall.SIGSTOP), signal(syscall.SIGCONT))
	s.outage("a kill for 0.5 s", time.Second/2, everyCaller, s.server.Kill, s.server.Restart)
	s.stall("a flood", s.flood)
	s.stall("pauses", s.pause)
}

// outage makes Redis fail, and then compares its count with what was admitted.
func (s *soak) outage(name string, lasting time.Duration, lostReplies int, begin, end func()) {
	s.watch(5 * time.Second)
	from := time.Now()
	begin()
	s.watch(lasting)
	end()
	s.watch(recovery)
	degraded := s.compareTotal(name, lostReplies)
	if degraded == 0 {
		s.Errorf("%s: no decision was degraded", name)
	}
	s.outages = append(s.outages, span{from, time.Now()})
}

// stall slows a replica down. That is no outage, so nothing may be admitted locally.
func (s *soak) stall(name string, slowDown func(replica)) {
	s.watch(2 * time.Second)
	from := time.Now()
	s.stalled.Store(true)
	slowDown(s.replicas[0])
	if degraded := s.compareTotal(name, 0); degraded > 0 {
		s.Errorf("%s: %d decisions were degraded", name, degraded)
	}
	s.stalled.Store(false)
	s.stalls = append(s.stalls, span{from, time.Now()})
}

func (s *soak) flood(r replica) {
	transport := &http.Transport{MaxIdleConnsPerHost: floodConnections}
	end := time.Now().Add(4 * time.Second)
	var flood sync.WaitGroup
	for i := range floodConnections {
		flood.Go(func() {
			for time.Now().Before(end) {
				s.get(&http.Client{Transport: transport}, r.url+"/total?key=flood-"+strconv.Itoa(i))
			}
		})
	}
	flood.Wait()
	transport.CloseIdleConnections()
	harness.Eventually(s.T, "the flood's connections are closed", func() bool { return r.vitals(s.T).Goroutines < goroutinesAllowed })
}

func (s *soak) pause(r replica) {
	for _, lasting := range []time.Duration{300 * time.Millisecond, time.Second, 6 * time.Second} {
		harness.Must(s.T, r.process.Signal(syscall.SIGSTOP))
		time.Sleep(lasting)
		harness.Must(s.T, r.process.Signal(syscall.SIGCONT))
		time.Sleep(time.Second / 2)
	}
}

// compareTotal stops the load, and checks Redis's count of the key that has been in use since the last
// check. It returns how many of that key's decisions were degraded.
func (s *soak) compareTotal(after string, lostReplies int) (degraded int) {
	s.gate.Lock()
	defer s.gate.Unlock()
	lim, err := core.New(totalPolicy, core.WithStore(redisstore.New(s.server.Admin, redisstore.WithTimeout(time.Minute)), "total"))
	harness.Must(s.T, err)
	total := s.takeTotal()
	d, err := lim.Peek(s.Context(), strconv.Itoa(s.totalKey))
	harness.Must(s.T, err)
	s.totalKey++

	s.Logf("after %s: %d admitted, %d of them locally; %d got 503; Redis counts %d", after, total.admitted, total.degraded, total.unavailable, d.Used)
	// A request that got 503 is refunded if Redis ran it late, unless that reply was lost too.
	if d.Used > total.admitted+total.unavailable || d.Used < total.admitted-lostReplies {
		s.Errorf("after %s, Redis's count is wrong; up to %d replies can have been lost", after, lostReplies)
	}
	return total.degraded
}

func (s *soak) watch(lasting time.Duration) {
	for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(min(time.Until(end), time.Second)) {
		for _, r := range s.replicas {
			v := r.vitals(s.T)
			s.peak = vitals{max(s.peak.Heap, v.Heap), max(s.peak.Goroutines, v.Goroutines)}
		}
	}
}
