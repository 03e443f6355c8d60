package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/redistest"
)

// latencies starts requests at random times, at that mean rate, whether or not earlier ones have ended.
func latencies(b *testing.B, work worker, keys, perSecond int, lasting time.Duration) []time.Duration {
	took := make([]time.Duration, int(lasting.Seconds()*float64(perSecond)))
	var requests sync.WaitGroup
	next := time.Now()
	for i := range took {
		next = next.Add(time.Duration(rand.ExpFloat64() * float64(time.Second) / float64(perSecond)))
		time.Sleep(time.Until(next))
		start := time.Now()
		requests.Go(func() {
			if !work(rand.IntN(keys)) {
				b.Error("a request was refused")
			}
			took[i] = time.Since(start)
		})
	}
	requests.Wait()
	return took
}

func BenchmarkRedisLatency(b *testing.B) {
	const keyCount, rounds, slice = 1024, 6, 200 * time.Millisecond
	server, keys := redistest.Start(b), addresses(keyCount, "")
	far, libraries := oneMillisecondAway(server), redisLibraries(ululeRedis, redisRate, goZero)
	workers := make([]worker, len(libraries))
	for i, lib := range libraries {
		newWorker, stop := lib.on(keys, far).start(b)
		defer stop()
		load{size: keyCount, callers: 32}.warm(newWorker)
		workers[i] = newWorker()
	}

	table("Latency with Redis 1 ms away and requests at random times (ms)", "Requests a second", "Limiter", "p50", "p99")
	for _, perSecond := range []int{1000, 10_000} {
		samples := make([][]time.Duration, len(libraries))
		for range rounds {
			for _, i := range rand.Perm(len(libraries)) {
				samples[i] = append(samples[i], latencies(b, workers[i], keyCount, perSecond, slice)...)
			}
		}
		for i, took := range samples {
			slices.Sort(took)
			percentile := func(p int) string { return fmt.Sprintf("%.2f", took[len(took)*p/100].Seconds()*1000) }
			printRow(fmt.Sprint(perSecond), libraries[i].name, percentile(50), percentile(99))
		}
	}
}
