package core_test

import (
	"bytes"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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

func TestAFloodStaysWithinTheBudgetAndFreesNoExhaustedKey(t *testing.T) {
	for _, c := range []struct {
		policy                   core.Policy
		budget, exhausted, flood int
	}{
		{core.TokenBucket(5, 24*time.Hour), 64 << 20, 100_000, 10_000_000},
		{core.FixedWindow(5, time.Hour), 1 << 20, 10_000, 200_000},
		{core.SlidingWindow(5, time.Hour), 64 << 10, 500, 50_000},
		{core.FixedWindow(5, time.Hour), 64 << 10, 1300, 2000}, // nearly all that it holds
		{core.SlidingLog(5, time.Hour), 16 << 10, 50, 10_000},
	} {
		if race.Enabled && c.flood > 1e6 {
			continue
		}
		before := heap()
		store := quietMemory(core.WithMaxBytes(c.budget))
		lim := limiter(t, c.policy, core.WithStore(store, "x"))
		send(t, lim, "exhausted", c.exhausted, 5)
		if got := send(t, lim, "flood", c.flood, 1); got != c.flood {
			t.Errorf("%v: %d of %d new keys admitted", c.policy, got, c.flood)
		}
		used, stats := heap()-before, store.Stats()
		if stats.Bytes > c.budget || stats.Evicted == 0 || (c.budget >= 1<<20 && used > c.budget) {
			t.Errorf("%v: %d bytes on the heap against a budget of %d; %+v", c.policy, used, c.budget, stats)
		}
		if freed := send(t, lim, "exhausted", c.exhausted, 1); freed > 0 {
			t.Errorf("%v: the flood freed %d exhausted keys", c.policy, freed)
		}
	}
}

func TestLongLogsCountAgainstTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 1 << 20
		store := quietMemory(core.WithMaxBytes(budget))
		lim := limiter(t, core.SlidingLog(5000, time.Hour), core.WithStore(store, "x"))
		send(t, lim, "exhausted", 10, 5000)
		for range 2000 {
			time.Sleep(time.Millisecond)
			send(t, lim, "busy", 100, 1)
		}
		if stats := store.Stats(); stats.Bytes > budget || stats.Evicted == 0 {
			t.Errorf("got %+v", stats)
		}
		if freed := send(t, lim, "exhausted", 10, 1); freed > 0 {
			t.Errorf("%d exhausted keys were freed", freed)
		}
	})
}

func TestEvictionOrderAmongTheExhausted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		store := core.NewMemory(core.WithMaxBytes(64<<10), core.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		under := func(p core.Policy) *core.Limiter { return limiter(t, p, core.WithStore(store, "x")) }
		slots, banning := under(core.Concurrency(1).MaxWait(0)), under(core.FixedWindow(1, time.Second).Ban(time.Minute))
		soon, late := under(core.FixedWindow(1, time.Hour)), under(core.FixedWindow(1, 2*time.Hour))

		release, _, _ := slots.Acquire(t.Context(), "held")
		defer release()
		send(t, banning, "secret", 50, 1)
		send(t, banning, "secret", 50, 1)
		send(t, late, "late", 200, 1)
		send(t, soon, "soon", 20_000, 1)
		if freed := send(t, late, "late", 200, 1); freed > 0 {
			t.Errorf("%d keys far from recovery were freed", freed)
		}
		send(t, late, "more", 20_000, 1)
		if freed := send(t, banning, "secret", 50, 1); freed > 0 {
			t.Errorf("%d bans were lifted", freed)
		}
		send(t, banning, "others", 1, 1)
		if _, d, _ := slots.Acquire(t.Context(), "held"); d.Allowed {
			t.Error("a held slot was evicted")
		}
		if text := log.String(); strings.Count(text, "WithMaxBytes") != 1 || strings.Contains(text, "soon") {
			t.Errorf("the log is %q", text)
		}
	})
}

func TestHeldSlotsOutgrowTheBudget(t *testing.T) {
	store := quietMemory(core.WithMaxBytes(4 << 10))
	lim := limiter(t, core.Concurrency(1).MaxWait(0), core.WithStore(store, "x"))
	for _, want := range []bool{true, false} {
		for i := range 1500 {
			if _, d, _ := lim.Acquire(t.Context(), strconv.Itoa(i)); d.Allowed != want {
				t.Fatalf("key %d: got %+v", i, d)
			}
		}
	}
}

func TestRecoveredKeysAreReclaimedUnseen(t *testing.T) {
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
			t.Errorf("%d keys were reclaimed early", freed)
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
