package bench

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

var overloadFor = flag.Duration("overload-for", 4*time.Second, "how long to measure each overload run; 10m shows drift")

const (
	poolSize     = 12
	poolTime     = 40 * time.Millisecond
	poolCapacity = poolSize * float64(time.Second/poolTime)
	cpuTime      = 3 * time.Millisecond
	cpuCapacity  = float64(time.Second) / float64(cpuTime)
)

func onCPU(name string, load float64) scenario {
	return scenario{name: name, capacity: cpuCapacity, flows: []flow{{path: "/cpu", load: load, work: always(cpuTime)}}, report: shareOfCapacity}
}

func onPool(name string, load float64) scenario {
	return scenario{name: name, capacity: poolCapacity, flows: []flow{{path: "/pool", load: load, work: always(poolTime)}}, report: shareOfCapacity}
}

func (s scenario) with(change func(*scenario)) scenario {
	s.flows = slices.Clone(s.flows)
	change(&s)
	return s
}

// favouring turns half of capacity's worth of the load into a flow of its own, and reports on that flow.
func favouring(favoured, rest flow) func(*scenario) {
	return func(s *scenario) {
		all := s.flows[0]
		favoured.path, favoured.work, favoured.load = all.path, all.work, 0.5
		rest.path, rest.work, rest.load = all.path, all.work, all.load-0.5
		s.flows, s.server.Ranked = []flow{favoured, rest}, true
		s.report = func(m measurement) string { return percent(m.served[0], m.sent[0]) }
	}
}

var (
	highPriority = favouring(flow{high: true}, flow{})
	quietClients = favouring(flow{clients: 50}, flow{clients: 1})
)

func overHTTP2(s *scenario)     { s.http2 = true }
func fromTheStart(s *scenario)  { s.cold = true }
func withoutRoutes(s *scenario) { s.server.NoRoutes = true }
func expectAll(s *scenario)     { s.report = shareOfSent }
func varying(s *scenario)       { s.flows[0].work = hundredfold(s.flows[0].work(0)) }

func mixedRoutes(name string) scenario {
	return scenario{name: name, capacity: 600, timeout: 5 * time.Second, report: shareOfSent, flows: []flow{
		{path: "/sleep/fast", load: 1.0 / 3, work: always(2 * time.Millisecond)},
		{path: "/sleep/medium", load: 1.0 / 3, work: always(400 * time.Millisecond)},
		{path: "/sleep/slow", load: 1.0 / 3, work: always(3 * time.Second)},
	}}
}

// slowerBetween makes the work take three times as long between two times since the jump.
func slowerBetween(from, to time.Duration) func(time.Duration) time.Duration {
	return func(since time.Duration) time.Duration {
		if from <= since && since < to {
			return 3 * poolTime
		}
		return poolTime
	}
}

func percent(part, whole int) string {
	if part == whole {
		return "100%"
	}
	return fmt.Sprintf("%.1f%%", float64(1000*part/whole)/10) // rounded down
}

func shareOfSent(m measurement) string {
	sent := 0
	for _, n := range m.sent {
		sent += n
	}
	return percent(len(m.latencies), sent)
}

func shareOfCapacity(m measurement) string {
	if len(m.latencies) == 0 {
		return "0%"
	}
	return fmt.Sprintf("%.0f%%, p99 %d ms", 100*m.servedASecond()/m.capacity, m.p99().Milliseconds())
}

func overloadTable(title string, contenders []string, scenarios ...scenario) {
	table(title, append([]string{"Load"}, contenders...)...)
	for _, s := range scenarios {
		cells, ran := []string{s.name}, false
		for _, contender := range contenders {
			cell := ""
			if wanted(s.name, contender) {
				cell, ran = s.report(s.run(contender, *overloadFor)), true
			}
			cells = append(cells, cell)
		}
		if ran {
			printRow(cells...)
		}
	}
}

func BenchmarkOverloadPeers(*testing.B) {
	var names []string
	for _, p := range protections {
		names = append(names, p.name)
	}
	overloadTable("Overload", names,
		onCPU("CPU, 3x", 3),
		onPool("Pool, 3x", 3),
		onPool("Pool, 3x: high priority served", 3).with(highPriority),
		onPool("Pool, 3x: quiet clients served", 3).with(quietClients),
		mixedRoutes("Mixed routes: served"),
	)
}

func BenchmarkOverloadCases(*testing.B) {
	overloadTable("Overload, harder cases", []string{adaptive},
		onCPU("CPU, 3x from the start", 3).with(fromTheStart),
		onPool("Pool, 3x from the start", 3).with(fromTheStart),
		onCPU("CPU, 10x", 10),
		onPool("Pool, 10x", 10),
		onCPU("CPU, 3x, HTTP/2", 3).with(overHTTP2),
		onPool("Pool, 3x, HTTP/2", 3).with(overHTTP2),
		onCPU("CPU, 3x, two threads", 3).with(func(s *scenario) { s.server.Threads, s.capacity = 2, 2*cpuCapacity }),
		onCPU("CPU, 3x, work varies 100-fold", 3).with(varying),
		onPool("Pool, 3x, work varies 100-fold", 3).with(varying),
		onPool("Pool, 3x, no route known", 3).with(withoutRoutes),
		onCPU("CPU, 3x: high priority served", 3).with(highPriority),
		onCPU("CPU, 3x: quiet clients served", 3).with(quietClients),
		mixedRoutes("Mixed routes, no route known: served").with(withoutRoutes),
		onCPU("CPU, 0.7x: served", 0.7).with(expectAll),
		onPool("Pool, 0.7x: served", 0.7).with(expectAll),
		onPool("Pool, 0.7x, work varies 100-fold: served", 0.7).with(varying).with(expectAll),
		onPool("Dependency 3x slower, with capacity to spare: served", 0.7).with(expectAll).with(func(s *scenario) {
			s.server.Pool, s.flows[0].work = 100, slowerBetween(0, time.Hour)
		}),
		onPool("Dependency 3x slower for 1 s, then recovered: served", 0.7).with(expectAll).with(func(s *scenario) {
			s.flows[0].work = slowerBetween(0, time.Second)
		}),
	)
}

// BenchmarkOverloadCost times what Adaptive adds to a request when the server is not overloaded.
func BenchmarkOverloadCost(b *testing.B) {
	table("Adaptive without overload: IP key, 8192 clients", "Router", "Time added to a request (ns)")
	for _, router := range []struct {
		name          string
		bare, guarded func() http.Handler
	}{
		{"ServeMux", func() http.Handler { return onMux() }, func() http.Handler { return onMux(nethttp.Limit(core.Adaptive(), keyfuncs.IP())) }},
		{"gin", func() http.Handler { return onGin() }, func() http.Handler { return onGin(ginmw.Limit(core.Adaptive(), keyfuncs.IP())) }},
	} {
		results := load{size: len(clients), callers: 1}.race(b, router.name, serving(unprotected, router.bare), serving(adaptive, router.guarded))
		if len(results) == 2 {
			printRow(router.name, nanoseconds(results[1].nanos-results[0].nanos))
		}
	}
}
