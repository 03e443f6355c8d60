//go:build unix

package soak

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// results is what the callers have seen.
type results struct {
	mu       sync.Mutex
	tallies  map[windowID]*tally
	total    total
	requests int
	slowest  time.Duration
}

// A tally is what one key had admitted in one window.
type tally struct {
	shared   int
	degraded [replicas]int
}

type windowID struct {
	key  int
	ends int64
}

// A total counts the responses for one key under totalPolicy.
type total struct{ admitted, degraded, unavailable int }

// An answer is what the test needs of a response.
type answer struct {
	status   int
	degraded bool
	reset    int64
}

// call sends requests to one replica. Of every five, three are on a few keys that are always over their
// limit, one is on a new key, and one is on the key whose total is compared.
func (s *soak) call(ctx context.Context, client *http.Client, caller int) {
	replica := caller % replicas
	url := s.replicas[replica].url
	for i := 0; ctx.Err() == nil; i++ {
		s.gate.RLock()
		switch hotKey := i / 5 % hotKeys; i % 5 {
		case 0:
			s.recordTotal(s.get(client, url+"/total?key="+strconv.Itoa(s.totalKey)))
		case 1:
			if s.get(client, fmt.Sprintf("%s/window?key=new-%d-%d", url, caller, i)).status == http.StatusTooManyRequests {
				s.Error("a new key was refused")
			}
		default:
			s.recordWindow(s.get(client, url+"/window?key="+strconv.Itoa(hotKey)), replica, hotKey)
		}
		s.gate.RUnlock()
		time.Sleep(time.Millisecond)
	}
}

func (s *soak) get(client *http.Client, url string) answer {
	start := time.Now()
	response, err := client.Get(url)
	if err != nil {
		s.Error(err)
		return answer{}
	}
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
	took, stalled, status := time.Since(start), s.stalled.Load(), response.StatusCode
	if status != http.StatusOK && status != http.StatusTooManyRequests && (status != http.StatusServiceUnavailable || !stalled) {
		s.Errorf("%s got %s", url, response.Status)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests++; !stalled {
		s.slowest = max(s.slowest, took)
	}
	reset, _ := strconv.ParseInt(response.Header.Get("X-RateLimit-Reset"), 10, 64)
	return answer{status, response.Header.Get("Degraded") == "true", reset}
}

func (r *results) recordTotal(a answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.status != http.StatusOK {
		r.total.unavailable++
	} else if r.total.admitted++; a.degraded {
		r.total.degraded++
	}
}

func (r *results) takeTotal() (t total) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, r.total = r.total, total{}
	return t
}

func (r *results) recordWindow(a answer, replica, key int) {
	if a.status != http.StatusOK {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id := windowID{key, a.reset}
	if r.tallies[id] == nil {
		r.tallies[id] = new(tally)
	}
	if a.degraded {
		r.tallies[id].degraded[replica]++
	} else {
		r.tallies[id].shared++
	}
}

func (s *soak) report() {
	const healthy, stalled, inOutage = 0, 1, 2
	var windows, admitted [3]int
	for id, t := range s.tallies {
		ends := time.Unix(id.ends, 0)
		overlaps := func(fault span) bool { return fault.from.Before(ends) && fault.to.After(ends.Add(-window)) }
		all := t.shared + t.degraded[0] + t.degraded[1] + t.degraded[2]
		kind, right := healthy, t.shared == quota && all == quota
		if slices.ContainsFunc(s.outages, overlaps) { // each replica may admit all that it knew to be left
			kind, right = inOutage, t.shared <= quota && slices.Max(t.degraded[:]) <= quota
		} else if slices.ContainsFunc(s.stalls, overlaps) { // too few requests may get through to use the quota
			kind, right = stalled, t.shared <= quota && all == t.shared
		}
		if !right {
			s.Errorf("key %d in the window that ended at %v admitted %+v", id.key, ends, *t)
		}
		windows[kind], admitted[kind] = windows[kind]+1, admitted[kind]+all
	}
	s.Logf("%d requests", s.requests)
	for kind, name := range []string{"with no fault", "with a replica flooded or paused", "around outages of Redis"} {
		s.Logf("%s: %d admitted, in %d windows of %d", name, admitted[kind], windows[kind], quota)
	}
	s.Logf("slowest request %v; most heap %d MiB; most goroutines %d", s.slowest.Round(time.Millisecond), s.peak.Heap>>20, s.peak.Goroutines)
	if windows[healthy] == 0 || s.slowest > slowestAllowed || s.peak.Heap > heapAllowed || s.peak.Goroutines > callersEach+goroutinesAllowed {
		s.Errorf("the bounds are %v, %d MiB and %d goroutines", slowestAllowed, heapAllowed>>20, callersEach+goroutinesAllowed)
	}
}
