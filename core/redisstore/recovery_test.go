package redisstore_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// A replica is a store whose link to Redis the test can break.
type replica struct {
	*redisstore.Store
	t      *testing.T
	server *redistest.Server
	proxy  *redistest.Proxy
}

func startReplica(t *testing.T, options ...redisstore.Option) replica {
	server := redistest.Start(t)
	proxy := server.Proxy()
	return replica{redisstore.New(proxy.Client(), append(options, quiet)...), t, server, proxy}
}

// hang makes Redis silent, and waits until the store has noticed.
func (r replica) hang() {
	r.proxy.Paused.Store(true)
	_, _ = limiter(r.t, r, roomy).Peek(r.t.Context(), "finds the outage")
	equal(r.t, "degraded", r.Stats().Degraded, true)
}

func (r replica) resume() {
	r.proxy.Paused.Store(false)
	awaitRecovery(r.t, r)
}

// admit returns the ticket of an admitted claim on the key "k".
func (r replica) admit(p core.Policy, cost int) *core.Ticket {
	r.t.Helper()
	v, err := group(r.t, r, core.DefaultRule).Admit(r.t.Context(), core.Claim{Policy: p, Key: "k", Cost: cost, Provisional: true})
	must(r.t, err)
	equal(r.t, p.String()+": admitted", v.Allowed, true)
	return v.Ticket
}

func settle(t *testing.T, ticket *core.Ticket, cost int) {
	equal(t, "SetCost", ticket.SetCost(0, cost), nil)
	_ = ticket.Close(context.Background()) // it fails while Redis may still run it
}

// hourly returns a policy of each kind that admits n at once.
func hourly(n int) []core.Policy {
	return []core.Policy{
		core.FixedWindow(n, time.Hour), core.FixedWindow(n, time.Hour).Aligned(time.UTC),
		core.SlidingWindow(n, time.Hour), core.SlidingLog(n, time.Hour), core.TokenBucket(n, time.Hour),
	}
}

func TestAnOutageGoesOnFromTheLastCountAndIsPaidAfterwards(t *testing.T) {
	clock := new(fakeClock).option()
	for _, p := range hourly(1000) {
		r := startReplica(t, clock)
		lim := limiter(t, r, p)
		use(t, r.server, p, "k", 899, clock)
		equal(t, "Remaining", allow(t, lim, "k").Remaining, 100)

		r.proxy.Paused.Store(true)
		var admitted atomic.Int64
		together(20, func(int) { admitted.Add(int64(burst(t, lim, "k", 60))) })
		equal(t, p.String()+": admitted in the outage", admitted.Load(), 100)
		equal(t, "admitted of a key that it has not seen", burst(t, lim, "new", 1100), 1000)
		r.resume()
		equal(t, "admitted afterwards", burst(t, lim, "k", 5)+burst(t, lim, "new", 5), 0)
		awaitUse(t, r.server, p, "k", 1000, clock)
		awaitUse(t, r.server, p, "new", 1000, clock)
	}
}

func TestTimeGivesQuotaBackInAnOutage(t *testing.T) {
	for i, p := range hourly(60) {
		clock := new(fakeClock)
		r := startReplica(t, clock.option())
		lim := limiter(t, r, p)
		equal(t, "admitted before", burst(t, lim, "k", 50), 50)
		r.hang()
		isBucket := i == 4
		clock.advance(20 * time.Minute)
		equal(t, p.String()+": admitted after 20 minutes", burst(t, lim, "k", 99), map[bool]int{false: 10, true: 30}[isBucket])
		clock.advance(40 * time.Minute)
		equal(t, p.String()+": admitted after an hour", burst(t, lim, "k", 99), []int{60, 60, 50, 50, 40}[i])

		// Only what still counts is paid, and it ends when it would have.
		clock.advance(30 * time.Minute)
		r.resume()
		awaitUse(t, r.server, p, "k", []int{60, 60, 50, 50, 30}[i], clock.option())
		clock.advance(30 * time.Minute)
		equal(t, p.String()+": use after two hours", used(t, r.server, p, "k", clock.option()), 0)
	}
}

func TestALateChargeTakesItsPlaceAmongNewerOnes(t *testing.T) {
	for _, p := range hourly(10)[2:4] {
		clock := new(fakeClock)
		r := startReplica(t, clock.option())
		r.hang()
		burst(t, limiter(t, r, p), "k", 3)
		for range 2 {
			clock.advance(15 * time.Minute)
			use(t, r.server, p, "k", 4, clock.option())
		}
		r.resume()
		awaitUse(t, r.server, p, "k", 11, clock.option())
		clock.advance(15 * time.Minute)
		for _, want := range []int{8, 4, 0} {
			clock.advance(15 * time.Minute)
			equal(t, p.String()+": use", used(t, r.server, p, "k", clock.option()), want)
		}
	}
}

func TestReplicasShareWhatWasLeft(t *testing.T) {
	for _, p := range hourly(1000) {
		r := startReplica(t, redisstore.WithReplicas(4), new(fakeClock).option())
		r.admit(p, 900)
		r.hang()
		equal(t, p.String()+": admitted", burst(t, limiter(t, r, p), "k", 200), 25)
	}
}

func TestACostAboveThisReplicasShareCountsInFull(t *testing.T) {
	clock := new(fakeClock).option()
	for _, p := range hourly(100) {
		r := startReplica(t, clock, redisstore.WithReplicas(4))
		r.hang()
		lim := limiter(t, r, p)
		settle(t, r.admit(p, 80), 0)
		settle(t, r.admit(p, 80), 70)
		equal(t, p.String()+": admitted beyond the share", burst(t, lim, "k", 5), 0)
		r.resume()
		awaitUse(t, r.server, p, "k", 70, clock)
	}
}

func TestPermitsAboveThisReplicasShareAreAllReleased(t *testing.T) {
	r, p := replica{Store: unreachable(redisstore.WithReplicas(4)), t: t}, core.Concurrency(8).MaxWait(0)
	for range 3 {
		settle(t, r.admit(p, 6), 0)
	}
}

func TestACostSettledInAnOutageIsRecorded(t *testing.T) {
	clock := new(fakeClock).option()
	for _, p := range hourly(30_000) {
		for _, noticed := range []bool{false, true} {
			r := startReplica(t, clock)
			use(t, r.server, p, "k", 28_999, clock)
			ticket := r.admit(p, 1)
			if r.proxy.Paused.Store(true); noticed {
				r.hang()
			}
			settle(t, ticket, 50_000)
			equal(t, "admitted in debt", burst(t, limiter(t, r, p), "k", 1), 0)
			r.resume()
			awaitUse(t, r.server, p, "k", 78_999, clock)
		}
	}
}

func TestRefundsReachRedisWheneverTheyAreMade(t *testing.T) {
	clock := new(fakeClock).option()
	for _, p := range hourly(100) {
		r := startReplica(t, clock)
		before := r.admit(p, 10)
		r.proxy.Paused.Store(true)
		inFlight := r.admit(p, 10) // Redis runs it late
		during, after := r.admit(p, 10), r.admit(p, 10)
		settle(t, before, 1)
		settle(t, during, 2)
		r.resume()
		awaitUse(t, r.server, p, "k", 23, clock)
		settle(t, inFlight, 3)
		settle(t, after, 4)
		awaitUse(t, r.server, p, "k", 10, clock)
	}
}

func TestARefundInAnOutageGivesBackOnlyWhatStillCounts(t *testing.T) {
	for _, p := range []core.Policy{core.TokenBucket(60, time.Hour), core.FixedWindow(60, time.Hour)} {
		clock := new(fakeClock)
		r := startReplica(t, clock.option())
		long := r.admit(p, 60)
		if clock.advance(50 * time.Minute); used(t, r.server, p, "k", clock.option()) == 60 { // the window is still full
			must(t, limiter(t, r, p).Reset(t.Context(), "k"))
		}
		r.admit(p, 50)
		r.hang()
		settle(t, long, 0)
		equal(t, p.String()+": admitted", burst(t, limiter(t, r, p), "k", 99), 10)
	}
}

var login = core.SlidingLog(5, 15*time.Minute).Ban(time.Hour)

func TestRightPasswordsDuringAHangCountNothing(t *testing.T) {
	r := startReplica(t)
	for range 2 { // loads the scripts
		settle(t, r.admit(login, 1), 0)
	}
	before := r.server.Calls("zadd")
	r.proxy.Paused.Store(true)
	together(5, func(int) { settle(t, r.admit(login, 1), 0) })
	time.Sleep(150 * time.Millisecond)
	r.resume()
	eventually(t, "Redis has run the calls", func() bool { return r.server.Calls("zadd") > before })
	awaitUse(t, r.server, login, "k", 0)
	r.admit(login, 5)
}

func TestABanHoldsInAnOutage(t *testing.T) {
	clock := new(fakeClock)
	r := startReplica(t, clock.option())
	for range 5 {
		settle(t, r.admit(login, 1), 1)
	}
	clock.advance(20 * time.Minute)
	r.hang()
	lim := limiter(t, r, login)
	d := allow(t, lim, "k")
	equal(t, "refused for the rest of the ban", !d.Allowed && d.Banned && d.Degraded && d.RetryAfter == 40*time.Minute, true)
	clock.advance(40 * time.Minute)
	equal(t, "admitted after the ban", burst(t, lim, "k", 5), 5)
}

func TestPayingStartsNoBanAndLeavesOutPermits(t *testing.T) {
	r := startReplica(t)
	r.hang()
	equal(t, "admitted", burst(t, limiter(t, r, login), "k", 9), 5)
	defer settle(t, r.admit(core.Concurrency(3), 1), 0)
	use(t, r.server, login, "k", 4)
	r.resume()
	awaitUse(t, r.server, login, "k", 9)
	equal(t, "keys of bans and permits", len(r.server.Admin.Keys(t.Context(), "*:ban").Val())+len(r.server.Admin.Keys(t.Context(), "*:cc").Val()), 0)
}

func TestPermitsHeldOnRedisStayHeldInAnOutage(t *testing.T) {
	r, p := startReplica(t, new(fakeClock).option()), core.Concurrency(3).MaxWait(0)
	held := r.admit(p, 2)
	r.hang()
	defer settle(t, r.admit(p, 1), 0)
	free := func() int {
		d, err := limiter(t, r, p).Peek(t.Context(), "k")
		must(t, err)
		return d.Remaining
	}
	equal(t, "free", free(), 0)
	settle(t, held, 0)
	equal(t, "free after a release", free(), 2)
}

func TestRequestsThatWereNotCountedLocallyAreNotCountedOnRedis(t *testing.T) {
	for _, option := range []redisstore.Option{redisstore.FailOpen(), redisstore.FailClosed()} {
		r := startReplica(t, option)
		lim := limiter(t, r, roomy)
		allow(t, lim, "k")
		r.proxy.Paused.Store(true)
		for range 10 {
			_, _ = lim.Allow(t.Context(), "k")
		}
		r.resume()
		eventually(t, "Redis has run the late call and its refund", func() bool { return r.server.Calls("setrange") >= 2 })
		awaitUse(t, r.server, roomy, "k", 1)
	}
}

func TestACallWhoseReplyNeverComesIsNotPaid(t *testing.T) {
	r := startReplica(t)
	lim := limiter(t, r, roomy)
	allow(t, lim, "k")
	r.proxy.Dropping.Store(true)
	equal(t, "admitted", burst(t, lim, "k", 10), 10)
	r.proxy.Dropping.Store(false)
	awaitRecovery(t, r)
	awaitUse(t, r.server, roomy, "k", 10) // all but the call that found the outage
}

func TestAResetInAnOutageCancelsWhatIsOwed(t *testing.T) {
	r := startReplica(t)
	r.hang()
	lim := limiter(t, r, login)
	burst(t, lim, "k", 5)
	equal(t, "Reset fails", lim.Reset(t.Context(), "k") != nil, true)
	equal(t, "admitted", burst(t, lim, "k", 2), 2)
	r.resume()
	awaitUse(t, r.server, login, "k", 2)
}

func TestForgottenConnectionsAreAllReplacedAtOnce(t *testing.T) {
	t.Run("one caller", func(t *testing.T) { testForgottenConnections(t, 1) })
	t.Run("more callers than connections", func(t *testing.T) { testForgottenConnections(t, 40) })
}

func testForgottenConnections(t *testing.T, callers int) {
	const idle = 20
	server := redistest.Start(t)
	proxy := server.Proxy()
	// With no timeout of its own, the client would never give up a connection.
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, PoolSize: idle, ReadTimeout: -1}))
	store := redisstore.New(client, quiet)
	lim := limiter(t, store, roomy)
	eventually(t, "the pool is full", func() bool {
		together(idle, func(int) { client.Do(t.Context(), "blpop", "nothing", "0.1") })
		return client.PoolStats().IdleConns == idle
	})
	proxy.ForgetConnections()

	start := time.Now()
	together(callers, func(i int) {
		time.Sleep(time.Duration(i) * time.Millisecond) // so that each takes a connection
		allow(t, lim, "k")
	})
	awaitRecovery(t, store)
	t.Log("back after", time.Since(start))
	failures := store.Stats().Errors
	equal(t, "a few failures, and not one for each connection", failures > 0 && failures <= 4, true)
	together(idle, func(i int) { equal(t, "degraded", allow(t, lim, strconv.Itoa(i)).Degraded, false) })
}
