package core_test

import (
	"log/slog"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/storetest"
	"github.com/ratelimit/ratelimit/internal/race"
)

func TestMemory(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) core.Store { return core.NewMemory(core.WithClock(now)) })
}

func limiter(t testing.TB, p core.Policy, options ...core.Option) *core.Limiter {
	t.Helper()
	lim, err := core.New(p, options...)
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

func quietMemory(options ...core.MemoryOption) *core.Memory {
	return core.NewMemory(append(options, core.WithLogger(slog.New(slog.DiscardHandler)))...)
}

// steppedMemory returns a store whose clock moves only by advance.
func steppedMemory(options ...core.MemoryOption) (store *core.Memory, advance func(time.Duration)) {
	var elapsed atomic.Int64
	start := time.Date(2030, time.March, 3, 0, 0, 0, 0, time.UTC)
	now := func() time.Time { return start.Add(time.Duration(elapsed.Load())) }
	return quietMemory(append(options, core.WithClock(now))...), func(d time.Duration) { elapsed.Add(int64(d)) }
}

// send charges cost to each of n keys, and returns how many were admitted.
func send(t *testing.T, lim *core.Limiter, prefix string, n, cost int) (admitted int) {
	t.Helper()
	ctx := t.Context()
	for i := range n {
		d, err := lim.AllowN(ctx, prefix+strconv.Itoa(i), cost)
		if err != nil {
			t.Fatal(err)
		}
		if d.Allowed {
			admitted++
		}
	}
	return admitted
}

func heap() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAKnownKeyAllocatesNothing(t *testing.T) {
	const n = 100_000
	for _, p := range []core.Policy{
		core.FixedWindow(n, time.Hour), core.Calendar(n, core.Month, time.UTC), core.TokenBucket(n, time.Hour),
		core.SlidingWindow(n, time.Hour), core.SlidingLog(5, time.Hour), core.LeakyBucket(1, time.Hour).WarmUp(time.Hour),
		core.FixedWindow(5, time.Hour).Ban(time.Hour), core.All(core.TokenBucket(n, time.Hour), core.FixedWindow(n, time.Hour)),
	} {
		lim, ctx := limiter(t, p), t.Context()
		allow := func() { _, _ = lim.Allow(ctx, "known") }
		for range 10 {
			allow()
		}
		if allocs := testing.AllocsPerRun(1000, allow); allocs != 0 {
			t.Errorf("%v: %v allocations a decision", p, allocs)
		}
	}
}

func TestBytesPerKey(t *testing.T) {
	if race.Enabled {
		t.Skip("measures the heap, which the run without the race detector does")
	}
	for _, p := range []core.Policy{core.TokenBucket(2, time.Hour), core.FixedWindow(2, time.Hour)} {
		const keys = 1_000_000
		before := heap()
		store := core.NewMemory()
		send(t, limiter(t, p, core.WithStore(store, "x")), "", keys, 1)
		used, stats := heap()-before, store.Stats()
		t.Logf("%v: %.1f bytes a key", p, float64(used)/keys)
		if used > 48*keys || stats.Keys != keys || stats.Bytes < used*98/100 {
			t.Errorf("%v: %d bytes on the heap; %+v", p, used, stats)
		}
	}
}

func TestRecoveredKeysAreDroppedWithoutTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := core.NewMemory()
		empty := store.Stats()
		long := limiter(t, core.SlidingLog(2, 30*24*time.Hour), core.WithStore(store, "x"))
		send(t, limiter(t, core.TokenBucket(1, time.Minute), core.WithStore(store, "x")), "", 50_000, 1)
		send(t, long, "", 10, 1)
		full := store.Stats()

		time.Sleep(2 * time.Minute)
		if stats := store.Stats(); stats.Keys != 10 || stats.Bytes > full.Bytes/20 {
			t.Errorf("after the short period: %+v, from %+v", stats, full)
		}
		send(t, long, "", 10, 1)
		time.Sleep(29 * 24 * time.Hour)
		if freed := send(t, long, "", 10, 1); freed > 0 {
			t.Errorf("%d keys were dropped early", freed)
		}
		time.Sleep(25 * time.Hour)
		if stats := store.Stats(); stats != empty {
			t.Errorf("at the end: %+v, want %+v", stats, empty)
		}
	})
}

func TestCountsSurviveRebuildsUnderLoad(t *testing.T) {
	const keys, limit = 4000, 3
	store := core.NewMemory(core.WithMaxBytes(1 << 20))
	for _, p := range []core.Policy{
		core.FixedWindow(limit, time.Hour),
		core.All(core.SlidingWindow(limit, time.Hour), core.TokenBucket(limit, 24*time.Hour)),
	} {
		lim := limiter(t, p, core.WithStore(store, "x"))
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { admitted.Add(int64(send(t, lim, "", keys, 1))) })
		}
		callers.Wait()
		if admitted.Load() != keys*limit {
			t.Errorf("%v: admitted %d, want %d", p, admitted.Load(), keys*limit)
		}
	}
}

func TestAClockBeforeTheUnixEpoch(t *testing.T) {
	store := core.NewMemory(core.WithClock(func() time.Time { return time.Time{} }))
	for _, p := range []core.Policy{core.TokenBucket(1, time.Hour), core.SlidingWindow(1, time.Hour), core.Calendar(1, core.Day, time.UTC)} {
		lim := limiter(t, p, core.WithStore(store, "x"))
		if first, second := send(t, lim, "", 1, 1), send(t, lim, "", 1, 1); first != 1 || second != 0 {
			t.Errorf("%v: admitted %d, then %d", p, first, second)
		}
	}
}

func TestKeysThatRecoverLeaveTheirPlaceToNewOnes(t *testing.T) {
	store, advance := steppedMemory()
	lim := limiter(t, core.TokenBucket(100, time.Second), core.WithStore(store, "x"))
	for batch := range 100 {
		send(t, lim, strconv.Itoa(batch)+"/", 2000, 1)
		advance(10 * time.Millisecond)
	}
	if stats := store.Stats(); stats.Keys > 10_000 || stats.Bytes > 1<<20 {
		t.Errorf("with 2000 keys in use at a time: %+v", stats)
	}
}

func TestAStoreThatNobodyUsesIsCollected(t *testing.T) {
	store := core.NewMemory()
	send(t, limiter(t, core.SlidingWindow(1, time.Hour), core.WithStore(store, "x")), "", 100_000, 1)
	pointer, bytes, before := weak.Make(store), store.Stats().Bytes, heap()
	runtime.KeepAlive(store)
	if freed := before - heap(); pointer.Value() != nil || freed < bytes/2 {
		t.Errorf("%d of its %d bytes were freed", freed, bytes)
	}
}
