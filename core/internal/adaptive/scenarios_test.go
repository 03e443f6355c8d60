package adaptive_test

import (
	"cmp"
	"flag"
	"math"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 1, "run each simulation with this many seeds")

// A goal is what the requests of some flows must get. Fields that are zero are not checked.
type goal struct {
	flows    []int
	from, to time.Duration // by default, from 2 s after the jump to the end
	goodput  float64
	admitted float64
	p99      time.Duration
}

const (
	jump = 5 * sec
	// A pool of 12 for 40 ms serves 300 requests a second, and a thread at 3 ms serves 333.
	poolCapacity = 300.0
	cpuCapacity  = 1000.0 / 3
)

var (
	query   = about(40 * ms)
	compute = about(3 * ms)
)

// check runs a scenario with several seeds, and holds the worst result to each goal.
func check(t *testing.T, name string, sc scenario, goals ...goal) {
	t.Run(name, func(t *testing.T) {
		sc.length, sc.pool = cmp.Or(sc.length, 15*sec), cmp.Or(sc.pool, 12)
		worst := make([]summary, len(goals))
		for i := range worst {
			worst[i] = summary{goodput: math.Inf(1), admitted: 1}
		}
		for seed := range *seeds {
			s := simulate(sc, seed)
			for i, g := range goals {
				got, w := s.summarize(cmp.Or(g.from, jump+2*sec), cmp.Or(g.to, sc.length), g.flows...), worst[i]
				worst[i] = summary{min(w.goodput, got.goodput), min(w.admitted, got.admitted), max(w.p99, got.p99)}
				if !g.metBy(got) {
					t.Errorf("seed %d: got %+v, want %+v", seed, got, g)
				}
			}
		}
		for _, w := range worst {
			t.Logf("worst: %.1f a second in time, %.2f%% admitted, p99 %v", w.goodput, 100*w.admitted, w.p99.Round(ms))
		}
	})
}

func (g goal) metBy(s summary) bool {
	return s.goodput >= g.goodput && s.admitted >= g.admitted && (g.p99 == 0 || s.p99 <= g.p99)
}

func TestCPUOverload(t *testing.T) {
	want := goal{goodput: 0.85 * cpuCapacity, p99: 100 * ms}
	check(t, "three times capacity", scenario{flows: []flow{{before: 100, rate: 1000, cpu: compute}}}, want)
	check(t, "ten times capacity", scenario{flows: []flow{{before: 100, rate: 3333, cpu: compute}}}, want)
	check(t, "no route", scenario{noRoutes: true, flows: []flow{{before: 100, rate: 1000, cpu: compute}}}, want)
	check(t, "two threads", scenario{threads: 2, flows: []flow{{before: 200, rate: 2000, cpu: compute}}},
		goal{goodput: 0.85 * 2 * cpuCapacity, p99: 100 * ms})
	check(t, "from the start", scenario{flows: []flow{{rate: 1000, cpu: compute}}},
		goal{from: 2 * sec, goodput: want.goodput, p99: want.p99})
	check(t, "after a call to a dependency", scenario{flows: []flow{{before: 100, rate: 1000, sleep: query, cpu: compute}}},
		goal{goodput: 0.75 * cpuCapacity, p99: 400 * ms})
	check(t, "hundredfold", scenario{flows: []flow{{before: 100, rate: 1000, cpu: hundredfold(140 * time.Microsecond)}}},
		goal{goodput: want.goodput, p99: 150 * ms})
	check(t, "high priority", scenario{flows: []flow{
		{before: 50, rate: cpuCapacity / 2, priority: 1, cpu: compute},
		{before: 50, rate: cpuCapacity * 2.5, cpu: compute},
	}}, want, goal{flows: []int{0}, admitted: 0.99})
	check(t, "quiet clients", scenario{flows: []flow{
		{before: 50, rate: cpuCapacity / 2, keys: 50, cpu: compute},
		{before: 50, rate: cpuCapacity * 2.5, keys: 1, cpu: compute},
	}}, want, goal{flows: []int{0}, admitted: 0.99})
	check(t, "ends", scenario{flows: []flow{{rate: 0.7 * cpuCapacity, cpu: compute}, {to: jump, rate: 1000, cpu: compute}}},
		goal{admitted: 0.999})
}

func TestPoolOverload(t *testing.T) {
	want := goal{goodput: 0.95 * poolCapacity, p99: 150 * ms}
	flood := flow{before: 100, rate: 900, pool: query}
	check(t, "three times capacity", scenario{flows: []flow{flood}}, want)
	check(t, "ten times capacity", scenario{flows: []flow{{before: 100, rate: 3000, pool: query}}},
		goal{from: jump + 4*sec, goodput: want.goodput, p99: want.p99})
	check(t, "ten times capacity, clients give up", scenario{impatient: true, flows: []flow{{before: 100, rate: 3000, pool: query}}}, want)
	check(t, "slightly over capacity", scenario{length: 40 * sec, flows: []flow{{before: 100, rate: 330, pool: query}}},
		goal{goodput: want.goodput, p99: 250 * ms})
	check(t, "from the start", scenario{flows: []flow{{rate: 900, pool: query}}},
		goal{from: 2 * sec, goodput: want.goodput, p99: want.p99})
	check(t, "no route", scenario{noRoutes: true, flows: []flow{flood}}, want)
	check(t, "from the start, ten times capacity", scenario{flows: []flow{{rate: 3000, pool: query}}},
		goal{from: 5 * sec, goodput: want.goodput, p99: want.p99})
	check(t, "from the start, hundredfold", scenario{flows: []flow{{rate: 900, pool: hundredfold(1860 * time.Microsecond)}}},
		goal{from: 4 * sec, goodput: 0.9 * poolCapacity, p99: 400 * ms})
	check(t, "from the start, many routes", scenario{flows: []flow{{rate: 900, routes: 50, pool: query}}},
		goal{from: 4 * sec, goodput: 0.9 * poolCapacity, p99: 400 * ms})
	check(t, "from the start, with health checks and no route",
		scenario{noRoutes: true, flows: []flow{{rate: 900, pool: query}, {rate: 10, sleep: about(ms)}}},
		goal{flows: []int{0}, from: 3 * sec, goodput: want.goodput, p99: want.p99})
	varied := exponential(40 * ms)
	check(t, "soon after the start, varied", scenario{length: 7 * sec, noRoutes: true, flows: []flow{{rate: 90, pool: varied}, {from: 2 * sec, rate: 810, pool: varied}}},
		goal{from: 4 * sec, goodput: 0.85 * poolCapacity})
	check(t, "many routes", scenario{flows: []flow{{before: 100, rate: 900, routes: 1000, pool: query}}}, want)
	check(t, "hundredfold", scenario{flows: []flow{{before: 100, rate: 900, pool: hundredfold(1860 * time.Microsecond)}}},
		goal{goodput: 0.85 * poolCapacity, p99: 400 * ms})
	check(t, "a fast pool", scenario{pool: 4, length: 10 * sec, flows: []flow{{before: 500, rate: 6000, pool: about(2 * ms)}}},
		goal{goodput: 0.95 * 2000, p99: 50 * ms})
	check(t, "a large pool", scenario{pool: 200, flows: []flow{{before: 300, rate: 3000, pool: about(200 * ms)}}},
		goal{from: jump + 5*sec, goodput: 0.9 * 1000, p99: 600 * ms})
	check(t, "another rule refuses most", scenario{flows: []flow{flood, {rate: 2000, refused: true}}}, want)
	check(t, "ends", scenario{flows: []flow{{rate: 0.7 * poolCapacity, pool: query}, {from: sec, to: jump, rate: 900, pool: query}}},
		goal{admitted: 0.999})
}

func TestPoolOverloadBesideOtherTraffic(t *testing.T) {
	flood := flow{before: 100, rate: 900, pool: query}
	for name, other := range map[string]flow{
		"cache hits":      {rate: 300, sleep: about(ms)},
		"a healthy route": {rate: 300, sleep: about(30 * ms)},
		"a slow route":    {rate: 30, sleep: about(3 * sec)},
		"streams":         {rate: 20, sleep: fixed(3 * time.Hour)},
	} {
		want := goal{flows: []int{0}, from: jump + 4*sec, goodput: 0.9 * poolCapacity, p99: 300 * ms}
		check(t, name, scenario{flows: []flow{flood, other}}, want)
		if name == "a slow route" {
			want.goodput = 0.75 * poolCapacity // Unless routes are known, its requests make every measurement longer.
		}
		check(t, name+", no route", scenario{noRoutes: true, flows: []flow{flood, other}}, want)
	}
}

func TestWhoIsShed(t *testing.T) {
	all, first := goal{goodput: 0.95 * poolCapacity, p99: 150 * ms}, goal{flows: []int{0}, admitted: 0.99}
	beside := func(favoured, flood flow) scenario {
		favoured.before, favoured.rate, favoured.pool = 50, poolCapacity/2, query
		flood.before, flood.rate, flood.pool = 50, poolCapacity*2.5, query
		return scenario{flows: []flow{favoured, flood}}
	}
	check(t, "normal before high", beside(flow{priority: 1}, flow{}), all, first)
	check(t, "low before normal", beside(flow{}, flow{priority: -1}), all, first)
	check(t, "priority before fairness", beside(flow{priority: 1, keys: 1}, flow{}), all, first)
	check(t, "a loud client before many quiet ones", beside(flow{keys: 50}, flow{keys: 1}), all, first)
	check(t, "a loud client before five quiet ones", beside(flow{keys: 5}, flow{keys: 1}), all, first)
	check(t, "three loud clients before quiet ones", beside(flow{keys: 50}, flow{keys: 3}), all, first)
	check(t, "high priority alone is too much", beside(flow{}, flow{priority: 1}), all)
}

func TestNoDriftInTenMinutes(t *testing.T) {
	const end = 10 * time.Minute
	check(t, "pool", scenario{length: end, flows: []flow{{before: 100, rate: 900, pool: query}}},
		goal{to: time.Minute, goodput: 0.95 * poolCapacity, p99: 100 * ms},
		goal{from: end - time.Minute, goodput: 0.95 * poolCapacity, p99: 100 * ms})
	check(t, "hundredfold", scenario{length: end, flows: []flow{{before: 100, rate: 900, pool: hundredfold(1860 * time.Microsecond)}}},
		goal{from: end - time.Minute, goodput: 0.95 * poolCapacity, p99: 300 * ms})
	check(t, "CPU", scenario{length: end, flows: []flow{{before: 100, rate: 1000, cpu: compute}}},
		goal{from: end - time.Minute, goodput: 0.85 * cpuCapacity, p99: 100 * ms})
}

func TestDependencyChangesSpeed(t *testing.T) {
	const recovery = 30 * sec
	slower := during(jump, recovery, about(120*ms), query)
	check(t, "slower for good, with capacity to spare", scenario{length: recovery, pool: 100, flows: []flow{{rate: 200, pool: slower}}},
		goal{from: sec, admitted: 0.999})
	check(t, "slower for good, at 70% of the new capacity", scenario{length: recovery, flows: []flow{{rate: 70, pool: slower}}},
		goal{admitted: 0.99})
	check(t, "too slow, and then recovers", scenario{length: 45 * sec, flows: []flow{{rate: 200, pool: slower}}},
		goal{from: jump + 5*sec, to: recovery, goodput: 0.9 * 100, p99: 400 * ms},
		goal{from: recovery + 2*sec, admitted: 0.999, p99: 100 * ms})
	check(t, "recovers under overload", scenario{length: 45 * sec, flows: []flow{{rate: 900, pool: slower}}},
		goal{from: jump + 5*sec, to: recovery, goodput: 0.9 * 100, p99: 400 * ms},
		goal{from: recovery + 5*sec, goodput: 0.95 * poolCapacity, p99: 150 * ms})
}

func TestSlowIsNotOverloaded(t *testing.T) {
	want := goal{from: 1, admitted: 0.999}
	mixed := func(before float64, rates ...float64) []flow {
		return []flow{
			{before: before * rates[0], rate: rates[0], sleep: about(2 * ms)},
			{before: before * rates[1], rate: rates[1], sleep: about(400 * ms)},
			{before: before * rates[2], rate: rates[2], sleep: about(3 * sec)},
		}
	}
	for name, flows := range map[string][]flow{
		"mixed routes from the start":     mixed(0, 200, 200, 200),
		"mixed routes after a jump":       mixed(0.1, 200, 200, 200),
		"mixed routes after a drop":       mixed(10, 20, 20, 20),
		"mostly fast routes":              mixed(0.1, 500, 80, 20),
		"mostly slow routes":              mixed(0, 20, 200, 200),
		"a slow route becomes popular":    {{rate: 200, sleep: about(2 * ms)}, {from: jump, rate: 400, sleep: about(400 * ms)}},
		"hundredfold from the start":      {{rate: 300, sleep: hundredfold(30 * ms)}},
		"hundredfold after a jump":        {{before: 50, rate: 500, sleep: hundredfold(10 * ms)}},
		"a growing wait for another rule": {{rate: 200, sleep: query, held: func(s *simulation) time.Duration { return max(s.now-jump, 0) }}},
		"streams":                         {{rate: 200, sleep: query}, {from: jump, rate: 200, sleep: fixed(3 * time.Hour)}},
	} {
		check(t, name, scenario{flows: flows}, want)
		check(t, name+", no route", scenario{flows: flows, noRoutes: true}, want)
	}
}

func TestDryRunReportsTheExcess(t *testing.T) {
	for _, impatient := range []bool{false, true} {
		s := simulate(scenario{dryRun: true, impatient: impatient, pool: 12, length: 30 * sec, flows: []flow{
			{rate: 100, pool: query}, {from: jump, to: 10 * sec, rate: 800, pool: query},
		}}, 0)
		if got := s.summarize(jump+sec, 10*sec).admitted; got < 0.25 || got > 0.45 {
			t.Errorf("at three times capacity, it would admit %.2f, want about a third", got)
		}
		if got := s.summarize(27*sec, 30*sec).admitted; got != 1 {
			t.Errorf("after the overload, it would admit %.2f", got)
		}
		if n := s.controller.InFlight(); n != 0 {
			t.Errorf("%d are still in flight", n)
		}
	}
}

func TestSeventyPercentOfCapacity(t *testing.T) {
	for name, sc := range map[string]scenario{
		"CPU":               {flows: []flow{{rate: 0.7 * cpuCapacity, cpu: compute}}},
		"CPU, two threads":  {threads: 2, flows: []flow{{rate: 1.4 * cpuCapacity, cpu: compute}}},
		"CPU, hundredfold":  {flows: []flow{{rate: 0.7 * cpuCapacity, cpu: hundredfold(140 * time.Microsecond)}}},
		"pool":              {flows: []flow{{rate: 0.7 * poolCapacity, pool: query}}},
		"pool, hundredfold": {flows: []flow{{rate: 0.7 * poolCapacity, pool: hundredfold(1860 * time.Microsecond)}}},
		"pool of two":       {pool: 2, flows: []flow{{rate: 140, pool: exponential(10 * ms)}}},
	} {
		sc.length, sc.flows[0].before = 2*time.Minute, 30
		check(t, name, sc, goal{from: 1, admitted: 0.999})
	}
}

func TestManyStreamsThatEnd(t *testing.T) {
	steady, flood := flow{rate: 100, pool: query}, flow{from: 60 * sec, to: 80 * sec, rate: 800, pool: query}
	for name, noRoutes := range map[string]bool{"routes": false, "no route": true} {
		check(t, "overload beside them, "+name,
			scenario{length: 110 * sec, noRoutes: noRoutes, flows: []flow{steady, flood, {rate: 100, sleep: exponential(10 * sec)}}},
			goal{flows: []int{0, 1}, from: 64 * sec, to: 80 * sec, goodput: 0.8 * poolCapacity}, goal{from: 90 * sec, admitted: 0.999})
		check(t, "they become popular, "+name,
			scenario{length: 90 * sec, noRoutes: noRoutes, flows: []flow{steady, {from: 60 * sec, rate: 300, sleep: exponential(10 * sec)}}},
			goal{from: 1, admitted: 0.999})
	}
	check(t, "only they are left", scenario{length: 110 * sec, flows: []flow{{to: 80 * sec, rate: 100, pool: query}, flood, {rate: 100, sleep: about(10 * sec)}}},
		goal{from: 85 * sec, admitted: 0.999})
}

func TestASlowPoolBesideCacheHits(t *testing.T) {
	hits := flow{rate: 300, sleep: about(ms)}
	check(t, "half a second", scenario{pool: 100, length: 40 * sec, flows: []flow{{before: 80, rate: 600, pool: about(500 * ms)}, hits}},
		goal{flows: []int{0}, from: 25 * sec, goodput: 0.8 * 200, p99: 1200 * ms})
	check(t, "two seconds", scenario{pool: 200, length: 90 * sec, flows: []flow{{before: 50, rate: 300, pool: about(2 * sec)}, hits}},
		goal{flows: []int{0}, from: 70 * sec, admitted: 0.2, p99: 5 * sec})
}

func TestCacheHitsOnTheOverloadedRoute(t *testing.T) {
	for _, pool := range []time.Duration{40 * ms, 300 * ms} {
		check(t, pool.String(), scenario{pool: int(100 * pool / sec), length: 50 * sec, noRoutes: true, flows: []flow{
			{rate: 60, pool: about(pool)}, {from: 20 * sec, rate: 240, pool: about(pool)},
			{rate: 60, sleep: about(ms)}, {from: 20 * sec, rate: 240, sleep: about(ms)},
		}}, goal{flows: []int{0, 1}, from: 35 * sec, goodput: 85, p99: 3 * pool})
	}
	check(t, "from the start", scenario{noRoutes: true, flows: []flow{{rate: 900, pool: query}, {rate: 300, sleep: about(ms)}}},
		goal{flows: []int{0}, from: 4 * sec, goodput: 0.9 * poolCapacity, p99: 300 * ms})
}

func TestADependencyStopsUnderOverload(t *testing.T) {
	for _, stop := range []time.Duration{10 * sec, 30 * sec} {
		check(t, stop.String(), scenario{length: 50*sec + stop, flows: []flow{{before: 200, rate: 900, pool: during(20*sec, 21*sec, fixed(stop), query)}}},
			goal{from: 30*sec + stop, goodput: 0.95 * poolCapacity, p99: 150 * ms})
	}
}

// A proxy that restarts ends all of its streams at once.
func TestStreamsThatEndUnderOverloadDoNotProlongIt(t *testing.T) {
	const cut = 70 * sec
	untilCut := func(s *simulation) time.Duration {
		if s.now < cut && s.random.IntN(10) > 0 {
			return cut - s.now + exponential(100*ms)(s)
		}
		return exponential(100 * sec)(s)
	}
	flows := []flow{{rate: 100, pool: query}, {from: 60 * sec, to: 80 * sec, rate: 800, pool: query}, {rate: 5, sleep: untilCut}}
	goals := []goal{{from: cut + 3*sec, to: 80 * sec, goodput: 0.8 * poolCapacity}, {from: 85 * sec, admitted: 0.999}}
	check(t, "routes", scenario{length: 110 * sec, flows: flows}, goals...)
	check(t, "no route", scenario{length: 110 * sec, flows: flows, noRoutes: true}, goals...)
}

func TestNoLimitIsShownOnceRequestsHaveStopped(t *testing.T) {
	for name, f := range map[string]flow{"CPU": {before: 100, rate: 1000, cpu: compute}, "pool": {before: 100, rate: 900, pool: query}} {
		s := simulate(scenario{flows: []flow{f}, pool: 12, length: 10 * sec}, 0)
		if during, later := s.controller.Limit(10*sec), s.controller.Limit(14*sec); during == 0 || later != 0 {
			t.Errorf("%s: the limit is %d under overload, and %d four seconds after the last request", name, during, later)
		}
	}
}
