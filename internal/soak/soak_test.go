//go:build unix

package soak

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

var cycles = flag.Int("cycles", 0, "how many times to go through the faults, which takes 44 s; 0 skips the test")

// The bounds of docs/redis.md.
const (
	slowestAllowed    = 2*250*time.Millisecond + 250*time.Millisecond // a decision, a release, and a busy machine
	heapAllowed       = 96 << 20
	goroutinesAllowed = 100 // beyond one for each connection
	recovery          = 2 * time.Second
)

const replicas, callersEach, hotKeys = 3, 8, 4

// A tally is what one key had admitted in one window.
type tally struct {
	shared   int
	degraded [replicas]int
}

type windowID struct {
	key  int
	ends int64
}

type span struct{ from, to time.Time }

type soak struct {
	*testing.T
	replicas []replica
	faults   []span
	peak     vitals

	mu       sync.Mutex
	tallies  map[windowID]*tally
	requests int
	slowest  time.Duration
}

func TestSoak(t *testing.T) {
	if *cycles == 0 {
		t.Skip("run it with make soak")
	}
	server := redistest.Start(t)
	s := &soak{T: t, tallies: make(map[windowID]*tally)}
	for range replicas {
		s.replicas = append(s.replicas, startReplica(t, server.Addr))
	}
	idle := s.replicas[0].vitals(t).Goroutines

	ctx, stop := context.WithTimeout(t.Context(), time.Duration(*cycles+1)*time.Minute)
	defer stop()
	transport := &http.Transport{MaxIdleConnsPerHost: callersEach}
	var callers sync.WaitGroup
	for caller := range replicas * callersEach {
		callers.Go(func() { s.call(ctx, &http.Client{Transport: transport}, caller) })
	}
	began := time.Now()
	for range *cycles {
		s.watch(10 * time.Second)
		s.fault(8*time.Second, server.Kill, server.Restart)
		s.watch(8 * time.Second)
		s.fault(8*time.Second, func() { server.Signal(syscall.SIGSTOP) }, func() { server.Signal(syscall.SIGCONT) })
		s.watch(9 * time.Second)
		s.fault(time.Second/2, server.Kill, server.Restart)
	}
	s.watch(8 * time.Second)
	s.faults = append(s.faults, span{began, began}, span{time.Now(), time.Now()}) // windows that the load only partly covered
	stop()
	callers.Wait()
	transport.CloseIdleConnections()

	s.report()
	for _, r := range s.replicas {
		harness.Eventually(t, "no goroutine is left behind", func() bool { return r.vitals(t).Goroutines <= idle })
	}
}

// call sends requests to one replica: three on a few keys that are always over, then one on a new key.
func (s *soak) call(ctx context.Context, client *http.Client, caller int) {
	for i := 0; ctx.Err() == nil; i++ {
		key, hot := fmt.Sprintf("new-%d-%d", caller, i), i%4 != 3
		if hot {
			key = strconv.Itoa(i / 4 % hotKeys)
		}
		start := time.Now()
		response, err := client.Get(string(s.replicas[caller%replicas]) + "/?key=" + key)
		if err != nil {
			s.Error(err)
			return
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if admitted := response.StatusCode == http.StatusOK; !admitted && (!hot || response.StatusCode != http.StatusTooManyRequests) {
			s.Errorf("key %s got %s", key, response.Status)
		}
		s.record(response, time.Since(start), caller%replicas, key)
		time.Sleep(time.Millisecond)
	}
}

func (s *soak) record(response *http.Response, took time.Duration, replica int, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests, s.slowest = s.requests+1, max(s.slowest, took)
	hotKey, err := strconv.Atoi(key)
	if err != nil || response.StatusCode != http.StatusOK {
		return
	}
	ends, _ := strconv.ParseInt(response.Header.Get("X-RateLimit-Reset"), 10, 64)
	id := windowID{hotKey, ends}
	if s.tallies[id] == nil {
		s.tallies[id] = new(tally)
	}
	if response.Header.Get("Degraded") == "true" {
		s.tallies[id].degraded[replica]++
	} else {
		s.tallies[id].shared++
	}
}

func (s *soak) watch(lasting time.Duration) {
	for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(min(time.Until(end), time.Second)) {
		for _, r := range s.replicas {
			v := r.vitals(s.T)
			s.peak = vitals{max(s.peak.Heap, v.Heap), max(s.peak.Goroutines, v.Goroutines)}
		}
	}
}

func (s *soak) fault(lasting time.Duration, begin, end func()) {
	from := time.Now()
	begin()
	s.watch(lasting)
	end()
	s.faults = append(s.faults, span{from, time.Now().Add(recovery)})
}

func (s *soak) report() {
	var windows, admitted, allowed [2]int // healthy, then touched by a fault
	for id, t := range s.tallies {
		ends, kind, most := time.Unix(id.ends, 0), 0, quota
		for _, fault := range s.faults {
			if fault.from.Before(ends) && fault.to.After(ends.Add(-window)) {
				kind, most = 1, (2+replicas)*quota // Redis before and after losing its counts, and each replica alone
			}
		}
		total := t.shared + t.degraded[0] + t.degraded[1] + t.degraded[2]
		if (kind == 0 && (t.shared != quota || total != quota)) || t.shared > 2*quota || slices.Max(t.degraded[:]) > quota {
			s.Errorf("key %d in the window that ended at %v admitted %+v", id.key, ends, *t)
		}
		windows[kind], admitted[kind], allowed[kind] = windows[kind]+1, admitted[kind]+total, allowed[kind]+most
	}
	s.Logf("%d requests", s.requests)
	s.Logf("with Redis healthy: %d admitted of %d allowed, in %d windows", admitted[0], allowed[0], windows[0])
	s.Logf("around its faults:  %d admitted of %d allowed, in %d windows", admitted[1], allowed[1], windows[1])
	s.Logf("slowest request %v; most heap %d MiB; most goroutines %d", s.slowest.Round(time.Millisecond), s.peak.Heap>>20, s.peak.Goroutines)
	if windows[0] == 0 || s.slowest > slowestAllowed || s.peak.Heap > heapAllowed || s.peak.Goroutines > callersEach+goroutinesAllowed {
		s.Errorf("the bounds are %v, %d MiB and %d goroutines", slowestAllowed, heapAllowed>>20, callersEach+goroutinesAllowed)
	}
}
