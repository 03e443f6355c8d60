package redisstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

func TestAWindowWrittenOnAClockThatWasAheadEndsWithinOnePeriod(t *testing.T) {
	server := redistest.Start(t)
	ahead := redisstore.WithClock(func() time.Time { return time.Now().Add(time.Hour) })
	for _, p := range []core.Policy{
		core.FixedWindow(10, time.Second), core.FixedWindow(10, time.Second).Aligned(time.UTC),
		core.SlidingWindow(10, time.Second), core.SlidingLog(10, time.Second),
	} {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			use(t, server, p, "k", 10, ahead)
			lim := limiter(t, redisstore.New(server.Client(), patient), p)
			d := allow(t, lim, "k")
			if d.Allowed || d.RetryAfter > time.Second || d.ResetAfter > time.Second {
				t.Fatalf("got %+v", d)
			}
			time.Sleep(d.RetryAfter + 5*time.Millisecond)
			equal(t, "admitted after that wait", allow(t, lim, "k").Allowed, true)
		})
	}
}

func TestASettlementWithAShortPeriodDoesNotShortenAKeysLife(t *testing.T) {
	server := redistest.Start(t)
	store := redisstore.New(server.Client(), patient)
	for _, period := range []time.Duration{time.Hour, time.Second} {
		pause := &backend.Limit{Algorithm: backend.SlidingWindow, ID: "pause", Size: 1, Period: period.Microseconds(), Slice: 3600e6}
		must(t, store.Apply(t.Context(), backend.Settle, []backend.Check{{Scope: backend.NewScope("api", "rule"), Limit: pause, Cost: 2}}))
	}
	ttl := server.Admin.TTL(t.Context(), server.Admin.RandomKey(t.Context()).Val()).Val()
	equal(t, "the key lasts for the longer period", ttl > 59*time.Minute, true)
}

// writeLog stores a log of runs that end a microsecond apart, of which the first ones have ended.
func writeLog(t testing.TB, server *redistest.Server, ended, live int, count func(run int) int) (liveUnits int) {
	const key, now = "ratelimit:v1:api:default:{K9gGyX8OAK8aH8Myj6djqQ}:sl:1h0m0s", 1_800_000_000_000_000 // the key "alice"
	members, total := []redis.Z{{}}, 1
	for run := range ended + live {
		ends := now + 1 + run - ended
		members, total = append(members, redis.Z{Score: float64(ends), Member: fmt.Sprint(ends, count(run))}), total+count(run)
		if run >= ended {
			liveUnits += count(run)
		}
	}
	members[0].Member = fmt.Sprint(total, now+1_000_000, 1)
	must(t, server.Admin.Del(t.Context(), key).Err())
	must(t, server.Admin.ZAdd(t.Context(), key, members...).Err())
	return liveUnits + 1
}

func TestALongLogIsNotReadInFull(t *testing.T) {
	server, clock := redistest.Start(t), new(fakeClock)
	single, mixed := func(int) int { return 1 }, func(run int) int { return 1 + run%3 }
	for name, c := range map[string]struct {
		ended, live int
		count       func(int) int
		// slowFirst tells that the first call has many runs to add up.
		slowFirst bool
	}{
		"most have ended":         {90_000, 10_000, single, false},
		"all but the newest have": {20_000, 0, mixed, false},
		"few are live":            {20_000, 500, mixed, false},
		"few have ended":          {600, 20_000, mixed, false},
		"many of both":            {5000, 4000, mixed, true},
	} {
		live := writeLog(t, server, c.ended, c.live, c.count)
		lim := limiter(t, redisstore.New(server.Admin, patient, clock.option()), core.SlidingLog(100_000, time.Hour))
		for i := range 5 {
			before := server.Calls("zrange")
			d, err := lim.Peek(t.Context(), "alice")
			must(t, err)
			equal(t, name+": Used", d.Used, live)
			if pages := server.Calls("zrange") - before; pages > 12 && (i > 0 || !c.slowFirst) {
				t.Errorf("%s: call %d read %d pages", name, i, pages)
			}
		}
		equal(t, name+": Used after a charge", allow(t, lim, "alice").Used, live+1)
	}

	writeLog(t, server, 5000, 50_000, single)
	before := server.Calls("zrange")
	d, err := limiter(t, redisstore.New(server.Admin, patient, clock.option()), core.SlidingLog(10_000, time.Hour)).AllowN(t.Context(), "alice", 1)
	must(t, err)
	equal(t, "the wait far over the limit", d.RetryAfter, 40_002*time.Microsecond)
	equal(t, "few pages read", server.Calls("zrange")-before <= 12, true)
}
