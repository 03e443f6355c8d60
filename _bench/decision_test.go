package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// A traffic is requests under a limit that people really set. Depending on how often a key comes, it is
// admitted, refused, or has recovered since its last request.
type traffic struct {
	name      string
	quota     quota
	algorithm string
	policy    core.Policy
	// age is how long many keys are used before they are timed, so that sliding windows span several slices.
	age time.Duration
}

var ordinaryTraffic = []traffic{
	{"100 a second", quotaOf(100, time.Second), "token bucket", core.TokenBucket(100, time.Second), 0},
	{"100 a minute", quotaOf(100, time.Minute), "sliding window", core.SlidingWindow(100, time.Minute), 7 * time.Second},
}

// A timing is one limiter under a traffic.
type timing struct {
	limiter
	name    string
	store   *core.Memory // nil for a peer
	samples []float64

	done, admitted int64
}

// measure prints a row for one thread and a row for two, and returns their ratios. The limiters take turns, and
// all stay alive throughout, so that their keys age as in a running server. They first see the keys in order,
// and are then timed on the sequence.
func (tr traffic) measure(b *testing.B, keysName string, keys, sequence []string) (ratios []float64) {
	row, start := tr.name+", "+keysName, time.Now()
	lim, store := openOurs(tr.policy)
	timings := []*timing{{limiter: lim, name: ours + tr.algorithm, store: store}}
	for _, peer := range fastestPeers {
		lim := peer.with(tr.quota)
		defer lim.stop()
		timings = append(timings, &timing{limiter: lim, name: peer.name})
	}
	timings = slices.DeleteFunc(timings, func(t *timing) bool { return !wanted(row, t.name) })
	if len(timings) == 0 {
		return nil
	}

	// A turn must be long enough to bring a limiter's keys back into the processor's cache.
	turn, rounds, age := 15*time.Millisecond, 21, time.Duration(0)
	if len(keys) > 100_000 {
		turn, rounds, age = 100*time.Millisecond, 11, tr.age
	}
	for first := true; first || time.Since(start) < age; first = false {
		for _, t := range timings {
			load{size: len(keys), callers: 2}.warm(t.worker(keys))
		}
	}
	runtime.GC()

	for _, threads := range []int{1, 2} {
		for range rounds {
			for _, i := range rand.Perm(len(timings)) {
				t := timings[i]
				nanos, done, admitted := load{size: len(sequence), callers: threads}.drive(t.worker(sequence), turn)
				t.samples, t.done, t.admitted = append(t.samples, nanos), t.done+done, t.admitted+admitted
			}
		}
		most := float64(len(keys)*tr.quota.n) * (2 + float64(time.Since(start))/float64(tr.quota.window))
		ratios = append(ratios, report(b, fmt.Sprintf("%s, threads: %d", row, threads), timings, most)...)
	}
	return ratios
}

func (t *timing) worker(sequence []string) func() worker {
	return func() worker { return func(i int) bool { return t.allow(sequence[i]) } }
}

// report checks that every limiter did limit and that ours forgot no key, prints the row, and clears the timings.
func report(b *testing.B, row string, timings []*timing, mostAdmitted float64) (ratios []float64) {
	var results []result
	for _, t := range timings {
		name := t.name
		if float64(t.admitted) > mostAdmitted {
			b.Errorf("%s: %s admitted %d, and the limit allows %.0f", row, name, t.admitted, mostAdmitted)
		}
		if t.store != nil {
			if evicted := t.store.Stats().Evicted; evicted > 0 {
				b.Errorf("%s: %s evicted %d keys", row, name, evicted)
			}
			name += fmt.Sprintf(", %d%% admitted", 100*t.admitted/t.done)
		}
		results = append(results, result{name, median(t.samples)})
		t.samples, t.done, t.admitted = nil, 0, 0
	}
	return compare(row, results, nanoseconds)
}

func BenchmarkDecision(b *testing.B) {
	comparison("One decision in memory (ns)")
	for _, tr := range ordinaryTraffic {
		var logSum, cells float64
		for _, n := range []int{1, 8192, 131_072, 1_000_000} {
			keys := addresses(n, "")
			for _, ratio := range tr.measure(b, fmt.Sprint("keys: ", n), keys, shuffled(keys)) {
				logSum, cells = logSum+math.Log(ratio), cells+1
			}
		}
		printRow("Geometric mean, "+tr.name, "", "", fmt.Sprintf("%.2f", math.Exp(logSum/cells)), "")
	}
}

func BenchmarkOtherKeys(b *testing.B) {
	comparison("Other keys (ns)")
	keys := addresses(1_000_000, "")
	zipf, skewed := rand.NewZipf(rand.New(rand.NewPCG(3, 4)), 1.1, 1, uint64(len(keys)-1)), make([]string, 4*len(keys))
	for i := range skewed {
		skewed[i] = strings.Clone(keys[zipf.Uint64()])
	}
	long := addresses(8192, strings.Repeat("k", 500))
	for _, tr := range ordinaryTraffic {
		tr.measure(b, "a million keys, skewed", keys, skewed)
		tr.measure(b, "8192 keys of 500 bytes", long, shuffled(long))
	}

	// A short window fills every slice of every key within the benchmark's time. The store is then at its budget.
	const per = 10 * time.Second
	busy := traffic{"100 in 10 s", quotaOf(100, per), "sliding window", core.SlidingWindow(100, per), per + time.Second}
	busy.measure(b, "a million keys in every slice", keys, shuffled(keys))
}

func BenchmarkAllPeers(b *testing.B) {
	comparison("Every peer, on 8192 keys under a limit that is never reached (ns)")
	keys := addresses(8192, "")
	sequence := shuffled(keys)
	var contenders []contender
	for _, lib := range libraries() {
		contenders = append(contenders, contender{lib.name, func(*testing.B) (func() worker, func()) {
			t := &timing{limiter: lib.open(plenty)}
			load{size: len(keys), callers: 1}.warm(t.worker(keys))
			return t.worker(sequence), t.stop
		}})
	}
	for _, threads := range []int{1, 2} {
		row := fmt.Sprint("threads: ", threads)
		compare(row, load{size: len(keys), callers: threads}.race(b, row, contenders...), nanoseconds)
	}
}

func heap() float64 {
	for range 3 { // an object with a finalizer needs more than one collection
		runtime.GC()
		time.Sleep(10 * time.Millisecond)
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkBytes(*testing.B) {
	comparison("Bytes a key, at a million keys")
	keys := addresses(1_000_000, "")
	var results []result
	for _, lib := range libraries() {
		before := heap()
		lim := lib.open(plenty)
		for _, key := range keys {
			lim.allow(strings.Clone(key)) // a request's text is garbage unless the limiter keeps it
		}
		results = append(results, result{lib.name, (heap() - before) / float64(len(keys))})
		lim.stop()
		runtime.KeepAlive(lim)
	}
	compare("In memory", results, nanoseconds)
	runtime.KeepAlive(keys)
}

// Each key sends 10 requests in each slice that it is active in. That is just its limit, so it is refused only
// if its slices were merged.
func BenchmarkCapacity(*testing.B) {
	table("The default store under SlidingWindow(100, time.Minute)", "Keys", "Slices", "MiB", "Merged", "Evicted")
	for _, c := range []struct{ keys, slices int }{{1_550_000, 1}, {500_000, 12}, {600_000, 12}, {1_000_000, 12}} {
		var elapsed atomic.Int64
		store := core.NewMemory(core.WithClock(func() time.Time { return time.Unix(elapsed.Load(), 0) }))
		lim, merged := must(core.New(core.SlidingWindow(100, time.Minute), core.WithStore(store, "bench"))), false
		keys := addresses(c.keys, "")
		for range c.slices {
			elapsed.Add(6)
			for _, key := range keys {
				merged = !must(lim.AllowN(background, key, 10)).Allowed || merged
			}
		}
		stats := store.Stats()
		printRow(fmt.Sprint(c.keys), fmt.Sprint(c.slices), fmt.Sprint(stats.Bytes>>20), fmt.Sprint(merged), fmt.Sprint(stats.Evicted))
	}
}

// Ours reaches its budget after a third of these keys. The peers have none, and keep growing.
func BenchmarkNewKeys(*testing.B) {
	table("Five million new keys, each decision timed (µs)", "Limiter", "Mean", "p99.9", "Maximum", "Over 1 ms", "Heap (MiB)")
	keys, times := addresses(5_000_000, ""), make([]time.Duration, 5_000_000)
	idle := library{"no limiter: a pause of 250 ns", func(quota) limiter {
		return limiter{allow: func(string) bool {
			for start := time.Now(); time.Since(start) < 250; {
				continue
			}
			return true
		}, stop: nothing}
	}}
	for _, lib := range append(libraries(), idle) {
		if !wanted("new keys", lib.name) {
			continue
		}
		before := heap()
		lim, base := lib.open(plenty), time.Now()
		var last time.Duration
		for i, key := range keys {
			lim.allow(key)
			now := time.Since(base)
			times[i], last = now-last, now
		}
		slices.Sort(times)
		micros := func(d time.Duration) string { return fmt.Sprintf("%.2f", float64(d)/1e3) }
		fast, _ := slices.BinarySearch(times, time.Millisecond)
		printRow(lib.name, micros(last/time.Duration(len(keys))), micros(times[len(times)*999/1000]), micros(times[len(times)-1]),
			fmt.Sprint(len(times)-fast), fmt.Sprintf("%.0f", max(heap()-before, 0)/(1<<20)))
		lim.stop()
		runtime.KeepAlive(lim)
	}
}
