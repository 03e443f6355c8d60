package memory

import (
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

var (
	testScope = backend.NewScope("test", "rule")
	quiet     = slog.New(slog.DiscardHandler)
)

// A testClock moves only when it is told to.
type testClock struct{ micros atomic.Int64 }

func (c *testClock) now() time.Time { return time.UnixMicro(c.micros.Load()) }

func limitOf(algorithm backend.Algorithm, size, period int64) *backend.Limit {
	return &backend.Limit{
		Algorithm: algorithm, Hash: rand.Uint64(), Size: size, Period: period, Slice: 1, Unit: period, Speed: size, WarmUp: period,
	}
}

func checkOf(l *backend.Limit, key int) backend.Check {
	return backend.Check{Scope: testScope, Limit: l, Key: strconv.Itoa(key), Cost: 1, MayBan: true}
}

func take(s *Store, l *backend.Limit, key int) backend.Result {
	c := checkOf(l, key)
	s.ApplyOne(backend.Take, &c)
	return c.Result
}

// checkBytes checks that the store's total, and each arena's, is the sum of its parts.
func checkBytes(t *testing.T, s *Store) {
	t.Helper()
	total := s.emptyBytes()
	for i := range s.shards {
		table := s.shards[i].table
		if table == nil {
			continue
		}
		total += int64(table.bytes())
		blocks := 0
		for _, e := range table.all() {
			blocks += table.cell(e).BlockBytes()
		}
		if blocks != table.arena.Used() {
			t.Fatalf("shard %d has %d bytes of blocks, and its arena counts %d", i, blocks, table.arena.Used())
		}
	}
	if total != s.bytes.Load() {
		t.Fatalf("the tables take %d bytes, and the store counts %d", total, s.bytes.Load())
	}
}

func TestCountsAreExactWhileTablesAreRebuilt(t *testing.T) {
	const keys, size, callers, hour = 1500, 6, 4, 3600e6
	var clock testClock
	s := New(4*shardBytes, clock.now, quiet)
	window, log := limitOf(backend.FixedWindow, size, hour), limitOf(backend.SlidingLog, size, hour)
	brief := limitOf(backend.FixedWindow, 1, 50)

	var done atomic.Bool
	var rebuilder, workers sync.WaitGroup
	rebuilder.Go(func() {
		for i := 0; !done.Load(); i++ {
			sh := &s.shards[i%len(s.shards)]
			sh.Lock()
			if table := sh.table; table != nil {
				table.resize(table.keys + i%3*100)
				table.compactArena(0)
				s.countBytes(table)
			}
			sh.Unlock()
			if i%16 == 0 {
				s.sweep()
			}
			runtime.Gosched()
		}
	})
	var admitted atomic.Int64
	for caller := range callers {
		workers.Go(func() {
			for i := range 2 * keys {
				clock.micros.Add(1)
				take(s, brief, i)
				// Callers name the two checks in opposite orders, which must not deadlock.
				checks := make([]backend.Check, 2)
				checks[caller%2], checks[1-caller%2] = checkOf(window, i%keys), checkOf(log, i%keys)
				s.Apply(backend.Take, checks)
				if checks[0].Used != checks[1].Used {
					t.Errorf("two counts that are charged together are %d and %d", checks[0].Used, checks[1].Used)
				}
				if checks[0].Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	workers.Wait()
	done.Store(true)
	rebuilder.Wait()

	if admitted.Load() != keys*size {
		t.Errorf("admitted %d, want %d", admitted.Load(), keys*size)
	}
	checkBytes(t, s)
}

func TestARebuildWaitsForAKeyThatIsInUse(t *testing.T) {
	var clock testClock
	s := New(shardBytes, clock.now, quiet)
	lasting, brief := limitOf(backend.FixedWindow, 5, 1e9), limitOf(backend.FixedWindow, 5, 10)
	take(s, lasting, 0)
	for key := range 500 {
		take(s, brief, key)
	}
	clock.micros.Add(10)

	c, sh := checkOf(lasting, 0), &s.shards[0]
	sh.Lock()
	state := sh.table.find(s.idOf(&c))
	var sweeper sync.WaitGroup
	sweeper.Go(func() { s.sweep() })
	for range 100 {
		runtime.Gosched()
	}
	state.Rule = 7
	sh.Unlock()
	sweeper.Wait()

	if moved := sh.table.find(s.idOf(&c)); moved == state || moved.Rule != 7 {
		t.Errorf("the state %+v at %p is now %+v at %p; want it moved, with its last change", *state, state, *moved, moved)
	}
}

func TestBytesAreCountedUnderAnyTraffic(t *testing.T) {
	for _, budget := range []int64{4 << 10, 64 << 10, 3 * shardBytes} {
		var clock testClock
		s, random := New(budget, clock.now, quiet), rand.New(rand.NewPCG(uint64(budget), 0))
		limits := []*backend.Limit{
			limitOf(backend.SlidingLog, 50, 20_000), limitOf(backend.WarmingBucket, 1, 5000),
			limitOf(backend.Bucket, 3, 100_000), limitOf(backend.FixedWindow, 1, 100_000),
		}
		limits[3].Ban = 50_000
		for step := range 40_000 {
			clock.micros.Add(random.Int64N(3))
			key, from := random.IntN(1<<random.IntN(20)), random.IntN(len(limits))
			var checks []backend.Check
			for _, l := range limits[from : from+1+random.IntN(len(limits)-from)] {
				checks = append(checks, checkOf(l, key))
			}
			s.Apply(backend.Take, checks)
			if random.IntN(4) == 0 {
				for i := range checks {
					checks[i].Cost = random.Int64N(3) - 1
				}
				s.Apply([...]backend.Op{backend.Settle, backend.Reset}[random.IntN(2)], checks)
			}
			if s.bytes.Load() > budget {
				t.Fatalf("step %d: %d bytes, with a budget of %d", step, s.bytes.Load(), budget)
			}
			if step%1000 == 0 {
				checkBytes(t, s)
			}
		}
		if s.Stats().Evicted == 0 {
			t.Errorf("a budget of %d was never reached", budget)
		}
		clock.micros.Add(1e9)
		if s.sweep(); s.bytes.Load() != s.emptyBytes() {
			t.Errorf("%d bytes are left after every key has recovered", s.bytes.Load()-s.emptyBytes())
		}
	}
}

func TestTheMostChecksFitInOneNewShard(t *testing.T) {
	s, l := New(shardBytes, nil, quiet), limitOf(backend.WarmingBucket, 1, 3600e6)
	for _, want := range []bool{true, false} {
		var checks []backend.Check
		for key := range backend.MaxChecks {
			checks = append(checks, checkOf(l, key))
		}
		s.Apply(backend.Take, checks)
		for _, c := range checks {
			if c.Allowed != want {
				t.Fatalf("key %s: got %+v", c.Key, c.Result)
			}
		}
	}
	checkBytes(t, s)
}

func TestARequestThatWasOvertakenUsesTheLaterTime(t *testing.T) {
	var clock testClock
	var overtake func()
	s := New(shardBytes, func() time.Time {
		reading := clock.now()
		if other := overtake; other != nil {
			overtake = nil
			other()
		}
		return reading
	}, quiet)
	bucket := limitOf(backend.Bucket, 2, 1e6)
	overtake = func() {
		clock.micros.Add(5)
		take(s, bucket, 0)
	}
	if result := take(s, bucket, 0); !result.Allowed || result.At != 5 {
		t.Errorf("the last unit of the burst: %+v", result)
	}
}

func TestTheSystemClockCatchesUpWithItsShard(t *testing.T) {
	s := New(shardBytes, nil, quiet)
	at := s.clock.read(false)
	for ahead, want := range map[int64]int64{-5: 0, 5: 5, maxCatchUp + 1: 0} {
		if got := s.clock.catchUp(at, at.Elapsed+ahead); got.Elapsed-at.Elapsed != want || got.Wall-at.Wall != want {
			t.Errorf("with the shard %d ahead, %+v became %+v", ahead, at, got)
		}
	}
}
