package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// deciding has each library learn the known keys, and then decide on the sequence.
func deciding(libs []library, known, sequence []string) (contenders []contender) {
	for _, lib := range libs {
		contenders = append(contenders, contender{lib.name, func(*testing.B) (func() worker, func()) {
			lim := lib.open(plenty)
			for _, key := range known {
				lim.allow(key)
			}
			return func() worker { return func(i int) bool { return lim.allow(sequence[i]) } }, lim.stop
		}})
	}
	return contenders
}

func BenchmarkDecision(b *testing.B) {
	comparison("One decision in memory (ns)")
	logSums := make([]float64, len(policies))
	const cells = 6
	for _, n := range []int{1, 8192, 1_000_000} {
		keys := addresses(n, "")
		sequence := shuffled(keys)
		for _, threads := range []int{1, 2} {
			row := fmt.Sprintf("keys: %d, threads: %d", n, threads)
			results := load{size: n, callers: threads}.race(b, row, deciding(libraries(), keys, sequence)...)
			for i, ratio := range compare(row, results, nanoseconds) {
				logSums[i] += math.Log(ratio)
			}
		}
	}
	for i, p := range policies {
		printRow("Geometric mean, "+p.name, "", "", fmt.Sprintf("%.2f", math.Exp(logSums[i]/cells)), "")
	}
}

func BenchmarkOtherKeys(b *testing.B) {
	comparison("Other keys, on two threads (ns)")
	keys := addresses(1_000_000, "")
	zipf, skewed := rand.NewZipf(rand.New(rand.NewPCG(3, 4)), 1.1, 1, uint64(len(keys)-1)), make([]string, len(keys))
	for i := range skewed {
		skewed[i] = strings.Clone(keys[zipf.Uint64()])
	}
	compare("A million, skewed", load{size: len(skewed), callers: 2}.race(b, "skewed", deciding(libraries(), keys, skewed)...), nanoseconds)

	long := addresses(8192, strings.Repeat("k", 500))
	compare("8192 of 500 bytes", load{size: len(long), callers: 2}.race(b, "long", deciding(libraries(), long, shuffled(long))...), nanoseconds)

	// The slowest peers would take minutes to set up here.
	large := slices.DeleteFunc(libraries(core.WithMaxBytes(1<<30)), func(l library) bool {
		return slices.Contains([]string{"tollbooth", "echo", "ulule", "x/time/rate"}, l.name)
	})
	keys = addresses(10_000_000, "")
	compare("Ten million", load{size: len(keys), callers: 2}.race(b, "ten million", deciding(large, nil, shuffled(keys))...), nanoseconds)
}

func heap() float64 {
	for range 3 { // a finalizer's object takes more than one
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

// Ours reaches its budget after a third of these keys. The peers have none, and keep growing.
func BenchmarkNewKeys(*testing.B) {
	table("Five million new keys, each decision timed (µs)", "Limiter", "Mean", "p99.9", "Maximum", "Over 1 ms", "Heap (MiB)")
	keys, times := addresses(5_000_000, ""), make([]time.Duration, 5_000_000)
	idle := library{"no limiter: a pause of 250 ns", func(int) limiter {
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
