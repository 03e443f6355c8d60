package bench

import (
	"cmp"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// Before the jump, traffic runs for warmUp at warmShare of the server's capacity.
	warmUp    = time.Second
	warmShare = 0.3
	// Requests count from this long after the jump.
	reaction = 2 * time.Second
)

// A flow is one kind of traffic.
type flow struct {
	path string
	// load is a multiple of the scenario's capacity.
	load float64
	// work gives a request's work, from the time since the jump.
	work    func(since time.Duration) time.Duration
	clients int // 1,000 if it is 0
	high    bool
}

func always(d time.Duration) func(time.Duration) time.Duration {
	return func(time.Duration) time.Duration { return d }
}

// hundredfold spreads work evenly, on a logarithmic scale, over a range of 1 to 100.
func hundredfold(mean time.Duration) func(time.Duration) time.Duration {
	return func(time.Duration) time.Duration {
		return time.Duration(float64(mean) * math.Log(100) / 99 * math.Pow(100, rand.Float64()))
	}
}

// A scenario is a server and its traffic.
type scenario struct {
	name     string
	server   serverConfig
	capacity float64 // requests a second
	flows    []flow
	http2    bool
	cold     bool          // there is no warm-up
	timeout  time.Duration // 1 s if it is 0
	report   func(measurement) string
}

// A measurement is of the requests that were due in the measured time.
type measurement struct {
	capacity     float64
	length       time.Duration
	sent, served []int           // by flow
	latencies    []time.Duration // of the served, sorted
}

func (m measurement) servedASecond() float64 { return float64(len(m.latencies)) / m.length.Seconds() }

func (m measurement) p99() time.Duration { return m.latencies[len(m.latencies)*99/100] }

type arrival struct {
	due  time.Duration // since the jump
	flow int
}

func (s scenario) arrivals(until time.Duration) (all []arrival) {
	add := func(flow int, load float64, from, to time.Duration) {
		for at := from; ; {
			if at += time.Duration(rand.ExpFloat64() / (load * s.capacity) * float64(time.Second)); at >= to {
				return
			}
			all = append(all, arrival{at, flow})
		}
	}
	for i, f := range s.flows {
		if !s.cold {
			add(i, warmShare/float64(len(s.flows)), -warmUp, 0)
		}
		add(i, f.load, 0, until)
	}
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Compare(a.due, b.due) })
	return all
}

// run sends requests at random times, whatever the answers. Latency counts from when a request was
// due, so a sender that falls behind cannot hide it. Load continues until the last measured request times out.
func (s scenario) run(protection string, length time.Duration) measurement {
	s.server.Protection, s.server.Threads, s.server.Pool = protection, max(s.server.Threads, 1), cmp.Or(s.server.Pool, poolSize)
	url, stop := startServer(s.server)
	defer stop()
	transport := &http.Transport{MaxIdleConnsPerHost: 10_000, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!s.http2)
	transport.Protocols.SetUnencryptedHTTP2(s.http2)
	defer transport.CloseIdleConnections()

	m := measurement{capacity: s.capacity, length: length, sent: make([]int, len(s.flows)), served: make([]int, len(s.flows))}
	var mu sync.Mutex
	var senders sync.WaitGroup
	pending := 0
	timeout, end := cmp.Or(s.timeout, time.Second), reaction+length
	arrivals := s.arrivals(end + timeout)
	all, cancel := context.WithCancel(context.Background())
	jump := time.Now().Add(-min(arrivals[0].due, 0))
	for _, a := range arrivals {
		due, measured := jump.Add(a.due), reaction <= a.due && a.due < end
		time.Sleep(time.Until(due))
		mu.Lock()
		if measured {
			m.sent[a.flow]++
			pending++
		}
		finished := a.due >= end && pending == 0
		mu.Unlock()
		if finished {
			break
		}
		senders.Go(func() {
			ctx, release := context.WithDeadline(all, due.Add(timeout))
			defer release()
			served := send(transport, s.request(ctx, url, a))
			latency := time.Since(due)
			if !measured {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			if pending--; served && latency <= timeout {
				m.served[a.flow]++
				m.latencies = append(m.latencies, latency)
			}
		})
	}
	cancel()
	senders.Wait()
	slices.Sort(m.latencies)
	return m
}

func (s scenario) request(ctx context.Context, url string, a arrival) *http.Request {
	f := s.flows[a.flow]
	work := strconv.FormatInt(f.work(a.due).Microseconds(), 10) + "us"
	r := must(http.NewRequestWithContext(ctx, http.MethodGet, url+f.path+"?"+work, nil))
	r.Header.Set(clientHeader, strconv.Itoa(a.flow)+"-"+strconv.Itoa(rand.IntN(cmp.Or(f.clients, 1000))))
	if f.high {
		r.Header.Set(priorityHeader, "1")
	}
	return r
}

func send(transport *http.Transport, r *http.Request) (served bool) {
	response, err := transport.RoundTrip(r)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}
