package core_test

import (
	"bytes"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/race"
)

// scaledStore returns the budget of the default store, and a function that scales a number of keys to it.
// Under the race detector, both are 32 times smaller.
func scaledStore() (budget int, scaled func(keys int) int) {
	scale := 1
	if race.Enabled {
		scale = 32
	}
	return 64 << 20 / scale, func(keys int) int { return keys / scale }
}

// leastUsed returns the lowest use among n keys.
func leastUsed(t *testing.T, lim *core.Limiter, prefix string, n int) int {
	t.Helper()
	least := -1
	for i := range n {
		d, err := lim.Peek(t.Context(), prefix+strconv.Itoa(i))
		if err != nil {
			t.Fatal(err)
		}
		if i == 0 || d.Used < least {
			least = d.Used
		}
	}
	return least
}

func TestTheDefaultStoreHoldsHalfAMillionBusyKeysExactly(t *testing.T) {
	budget, scaled := scaledStore()
	keys := scaled(500_000)
	store, advance := steppedMemory(core.WithMaxBytes(budget))
	lim := limiter(t, core.SlidingWindow(100, time.Minute), core.WithStore(store, "x"))
	for slice := range 12 {
		// The limit is just reached, so a unit that was held for too long would refuse a request.
		if admitted := send(t, lim, "", keys, 10); admitted != keys {
			t.Fatalf("slice %d: admitted %d of %d", slice, admitted, keys)
		}
		advance(6 * time.Second)
	}
	if stats := store.Stats(); stats.Keys != keys || stats.Evicted != 0 || stats.Bytes > budget || leastUsed(t, lim, "", keys) != 90 {
		t.Errorf("got %+v", stats)
	}
}

func TestSlicesAreMergedBeforeAnyKeyIsEvicted(t *testing.T) {
	const budget, keys = 4 << 20, 1_000_000 / 16
	store, advance := steppedMemory(core.WithMaxBytes(budget))
	lim := limiter(t, core.SlidingWindow(100, time.Minute), core.WithStore(store, "x"))
	for range 20 {
		advance(6 * time.Second)
		send(t, lim, "", keys, 4)
	}
	if stats := store.Stats(); stats.Keys != keys || stats.Evicted != 0 || stats.Bytes > budget || leastUsed(t, lim, "", keys) < 40 {
		t.Errorf("got %+v", stats)
	}
}

func TestLongLogsAdmitNoMoreThanTheirLimit(t *testing.T) {
	budget, scaled := scaledStore()
	for _, c := range []struct{ budget, clients int }{
		{budget, scaled(6000)},
		{64 << 10, 100}, // these fit only if their entries are merged
	} {
		store, advance := steppedMemory(core.WithMaxBytes(c.budget))
		lim, admitted := limiter(t, core.SlidingLog(1000, time.Hour), core.WithStore(store, "x")), 0
		for range 1500 {
			advance(2 * time.Second)
			admitted += send(t, lim, "", c.clients, 1)
		}
		if stats := store.Stats(); admitted != 1000*c.clients || stats.Evicted != 0 || stats.Bytes > c.budget {
			t.Errorf("%d clients: admitted %d; %+v", c.clients, admitted, stats)
		}
	}
}

func TestAFloodOnOneRuleErasesNoCountOfAnother(t *testing.T) {
	defaultBudget, scaled := scaledStore()
	const small = 2 << 20 // about 50,000 keys
	for name, c := range map[string]struct{ budget, before, flood, after int }{
		"in the default store":              {defaultBudget, scaled(100_000), scaled(2_000_000), 0},
		"when the other rule is the larger": {small, 35_000, 100_000, 0},
		"when the other rule grows later":   {small, 5000, 100_000, 15_000},
		"in a store of one shard":           {32 << 10, 300, 10_000, 0},
	} {
		t.Run(name, func(t *testing.T) {
			store, _ := steppedMemory(core.WithMaxBytes(c.budget))
			monthly := limiter(t, core.Calendar(10_000, core.Month, time.UTC), core.WithStore(store, "plan"))
			login := limiter(t, core.SlidingLog(5, 15*time.Minute), core.WithStore(store, "login"))
			// Each login name has used 20% of its quota, and each account only 19%.
			send(t, monthly, "before", c.before, 1900)
			send(t, login, "", c.flood, 1)
			send(t, monthly, "after", c.after, 1900)

			if leastUsed(t, monthly, "before", c.before) != 1900 || (c.after > 0 && leastUsed(t, monthly, "after", c.after) != 1900) {
				t.Error("a monthly count was erased")
			}
			if stats := store.Stats(); stats.Evicted == 0 || stats.Bytes > c.budget {
				t.Errorf("got %+v", stats)
			}
		})
	}
}

func TestAFloodOnSeveralRulesErasesNoCountOfAnother(t *testing.T) {
	const accounts = 10_000 // four fifths of the store
	store, _ := steppedMemory(core.WithMaxBytes(512 << 10))
	monthly := limiter(t, core.Calendar(10_000, core.Month, time.UTC), core.WithStore(store, "plan"))
	byName := limiter(t, core.SlidingLog(5, 15*time.Minute), core.WithStore(store, "name"))
	byAddress := limiter(t, core.SlidingLog(5, 15*time.Minute), core.WithStore(store, "address"))
	send(t, monthly, "", accounts, 1900)
	for round := range 3000 {
		send(t, byName, strconv.Itoa(round)+":", 10, 1)
		send(t, byAddress, strconv.Itoa(round)+":", 10, 1)
	}
	if stats := store.Stats(); stats.Evicted == 0 || leastUsed(t, monthly, "", accounts) != 1900 {
		t.Errorf("a monthly count was erased, or nothing was evicted: %+v", stats)
	}
}

func TestAFloodTakesLittleFromARuleThatFillsTheStore(t *testing.T) {
	const accounts = 24_500
	store, _ := steppedMemory(core.WithMaxBytes(1 << 20))
	monthly := limiter(t, core.Calendar(10_000, core.Month, time.UTC), core.WithStore(store, "plan"))
	send(t, monthly, "", accounts, 1900)
	send(t, limiter(t, core.SlidingLog(5, 15*time.Minute), core.WithStore(store, "login")), "", 50_000, 1)

	erased := 0
	for i := range accounts {
		if d, err := monthly.Peek(t.Context(), strconv.Itoa(i)); err != nil || d.Used == 0 {
			erased++
		}
	}
	if erased > accounts/8 {
		t.Errorf("%d of %d monthly counts were erased", erased, accounts)
	}
}

func TestVeryManyRulesStayWithinTheBudget(t *testing.T) {
	const budget = 256 << 10
	store, _ := steppedMemory(core.WithMaxBytes(budget))
	under := func(name string) *core.Limiter {
		return limiter(t, core.FixedWindow(5, time.Hour), core.WithStore(store, name))
	}
	send(t, under("exhausted"), "", 20, 5)
	for tenant := range 20_000 {
		send(t, under(strconv.Itoa(tenant)), "", 2, 1)
	}
	if stats := store.Stats(); stats.Bytes > budget || stats.Evicted == 0 || leastUsed(t, under("exhausted"), "", 20) != 5 {
		t.Errorf("got %+v", stats)
	}
}

func TestAStoreFullOfExhaustedKeysStillLimitsNewOnes(t *testing.T) {
	store, _ := steppedMemory(core.WithMaxBytes(64 << 10))
	lim := limiter(t, core.FixedWindow(5, time.Hour), core.WithStore(store, "x"))
	const clients = 5000
	admitted := 0
	for client := range clients {
		for range 10 {
			admitted += send(t, lim, strconv.Itoa(client)+"/", 1, 1)
		}
	}
	// A client is forgotten after its first request if that request causes an eviction.
	if admitted > 5*clients+clients/50 {
		t.Errorf("admitted %d requests of %d clients", admitted, clients)
	}
}

// A writerFunc is an io.Writer that calls a function.
type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestTheClockAndTheLoggerMayUseTheStore(t *testing.T) {
	var store *core.Memory
	logged := false
	store = core.NewMemory(core.WithMaxBytes(4<<10),
		core.WithClock(func() time.Time {
			if store != nil {
				store.Stats()
			}
			return time.Time{}
		}),
		core.WithLogger(slog.New(slog.NewTextHandler(writerFunc(func() {
			logged = true
			send(t, limiter(t, core.FixedWindow(1, time.Hour), core.WithStore(store, "log")), "", 500, 1)
		}), nil))))
	send(t, limiter(t, core.All(core.FixedWindow(1, time.Hour), core.TokenBucket(1, time.Hour)), core.WithStore(store, "x")), "", 500, 1)
	if !logged {
		t.Error("nothing was logged")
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

func TestEvictionOrderAmongTheExhausted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		store := core.NewMemory(core.WithMaxBytes(64<<10), core.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		under := func(p core.Policy) *core.Limiter { return limiter(t, p, core.WithStore(store, "x")) }
		permits, banning := under(core.Concurrency(1).MaxWait(0)), under(core.FixedWindow(1, time.Second).Ban(time.Minute))
		soon, late := under(core.FixedWindow(1, time.Hour)), under(core.FixedWindow(1, 2*time.Hour))

		release, _, _ := permits.Acquire(t.Context(), "held")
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
		if _, d, _ := permits.Acquire(t.Context(), "held"); d.Allowed {
			t.Error("a held permit was evicted")
		}
		if text := log.String(); strings.Count(text, "WithMaxBytes") != 1 || strings.Contains(text, "soon") {
			t.Errorf("the log is %q", text)
		}
	})
}

func TestHeldPermitsMayExceedTheBudget(t *testing.T) {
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
