package redisstore_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

func together(callers int, call func(i int)) {
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() { call(i) })
	}
	running.Wait()
}

// mixTags makes a decision on two hash tags. The first one makes the store find out whether it has one server.
func mixTags(t *testing.T, store core.Store) {
	_, err := group(t, store, "a", "b").Admit(t.Context(), core.Claim{Policy: roomy, Key: "x"}, core.Claim{Rule: 1, Policy: roomy, Key: "y"})
	must(t, err)
}

func TestCallersShareScripts(t *testing.T) {
	server := redistest.Start(t)
	proxy := server.Proxy()
	store := redisstore.New(proxy.Client(), patient)
	lim := limiter(t, store, roomy)
	allow(t, lim, "warm")
	mixTags(t, store)
	proxy.Delay.Store(int64(100 * time.Millisecond))
	must(t, server.Admin.ConfigResetStat(t.Context()).Err())

	together(1000, func(i int) { allow(t, lim, strconv.Itoa(i%2)) })
	runs := server.Scripts()
	if runs < 4 || runs > 60 || server.Calls("time") != runs || server.Calls("mget") != runs || server.Calls("setex")+server.Calls("setrange") > 2*runs {
		t.Errorf("1000 callers on two keys took:\n%s", server.Admin.Info(t.Context(), "commandstats").Val())
	}
	equal(t, "Remaining", allow(t, lim, "0").Remaining, 1e9-501)
}

func TestEachMergedCallGetsItsOwnAnswer(t *testing.T) {
	proxy := redistest.Start(t).Proxy()
	proxy.Delay.Store(int64(20 * time.Millisecond))
	store := redisstore.New(proxy.Client(), patient)
	for _, p := range quotas[:5] {
		lim, left := limiter(t, store, p), make([]int, 50)
		together(len(left), func(i int) {
			d, err := lim.AllowN(t.Context(), "k", 3)
			if equal(t, "error", err, nil); d.Allowed {
				left[i] = d.Remaining
			} else {
				equal(t, "a refusal says what is left, and when to come back", d.Remaining == 1 && d.RetryAfter > 0, true)
			}
		})
		want := make([]int, 17)
		for n := 1; n < 100; n += 3 {
			want = append(want, n)
		}
		equal(t, p.String()+": Remaining of the admitted", fmt.Sprint(slices.Sorted(slices.Values(left))), fmt.Sprint(want))
	}
}

func TestRulesOnOneServerOrShardTakeOneScript(t *testing.T) {
	server := redistest.Start(t)
	for _, client := range []redis.UniversalClient{server.Client(), ringOf(t, server)} {
		store := redisstore.New(client, patient)
		mixTags(t, store)
		before := server.Scripts()
		mixTags(t, store)
		equal(t, "scripts", server.Scripts()-before, 1)
	}
}

func TestAClusterBehindOneAddress(t *testing.T) {
	server := redistest.Start(t, "cluster-enabled yes")
	must(t, server.Admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	eventually(t, "it serves", func() bool { return server.Admin.Del(t.Context(), "x").Err() == nil })
	store := redisstore.New(server.Client(), patient)
	load := startLoad(t, store)
	load.stop()
	equal(t, "degraded decisions", load.degraded.Load(), 0)
	equal(t, "units on Redis", counted(t, store), load.shared.Load())
}

func TestRulesAcrossNodesAreNeverOverAndRefusalsLeaveNoCharge(t *testing.T) {
	store := redisstore.New(redistest.StartCluster(t, false).Client(), patient)
	group, err := core.NewGroup([]string{"all", "each"}, core.WithStore(store, "api"))
	must(t, err)
	for _, p := range quotas[:5] {
		var admitted atomic.Int64
		all := core.Claim{Policy: p, Key: "all", Cost: 1}
		together(60, func(i int) {
			for range 10 {
				v, err := group.Admit(t.Context(), all, core.Claim{Rule: 1, Policy: core.FixedWindow(2, time.Hour), Key: fmt.Sprint(p, i%20), Cost: 1})
				if equal(t, "error", err, nil); v.Allowed {
					admitted.Add(1)
				}
			}
		})
		d, err := group.Peek(t.Context(), all)
		must(t, err)
		equal(t, p.String()+": admitted and left", [2]int{int(admitted.Load()), d.Remaining}, [2]int{40, 60})
	}
}

func TestARefusalIsRepeatedLocally(t *testing.T) {
	server := redistest.Start(t)
	now := time.Now()
	clock := redisstore.WithClock(func() time.Time { return now })
	store := redisstore.New(server.Client(), clock, patient)
	ten := core.FixedWindow(10, time.Hour)
	lim := limiter(t, store, ten)
	allowN := func(lim *core.Limiter, n int) (allowed, asked bool) {
		before := server.Scripts()
		d, err := lim.AllowN(t.Context(), "k", n)
		must(t, err)
		return d.Allowed, server.Scripts() > before
	}
	expect := func(what string, lim *core.Limiter, n int, want [2]bool) {
		t.Helper()
		allowed, asked := allowN(lim, n)
		equal(t, what+" (admitted, asked Redis)", [2]bool{allowed, asked}, want)
	}
	admitted, refused, repeated := [2]bool{true, true}, [2]bool{false, true}, [2]bool{false, false}

	expect("most of the quota", lim, 8, admitted)
	expect("too much", lim, 5, refused)
	expect("the same again", lim, 5, repeated)
	expect("under an equal policy", limiter(t, store, core.FixedWindow(10, time.Hour)), 5, repeated)
	now = now.Add(249 * time.Millisecond)
	expect("within 250 ms", lim, 5, repeated)
	now = now.Add(time.Millisecond)
	expect("after 250 ms", lim, 5, refused)
	expect("a smaller cost", lim, 1, admitted)
	expect("too much", lim, 5, refused)
	expect("a higher limit", limiter(t, store, core.FixedWindow(20, time.Hour)), 5, admitted)
	expect("too much", lim, 5, refused)
	must(t, limiter(t, redisstore.New(server.Client(), clock, patient), ten).Reset(t.Context(), "k"))
	expect("after a Reset through another Store", lim, 5, admitted)
}

func TestAHostThatForbidsTIME(t *testing.T) {
	client := redistest.Start(t, `rename-command TIME ""`).Client()
	equal(t, "degraded on Redis's clock", allow(t, limiter(t, redisstore.New(client, quiet), roomy), "k").Degraded, true)
	equal(t, "degraded on the caller's", allow(t, limiter(t, redisstore.New(client, redisstore.WithClock(time.Now), patient), roomy), "k").Degraded, false)
}

func TestAFullRedisIsNotWrittenTo(t *testing.T) {
	server := redistest.Start(t, "maxmemory 1")
	for _, p := range quotas {
		release, d, err := limiter(t, redisstore.New(server.Client(), quiet), p).Acquire(t.Context(), "k")
		must(t, err)
		release()
		equal(t, p.String()+": degraded", d.Degraded, true)
	}
	equal(t, "keys", server.Admin.DBSize(t.Context()).Val(), 0)
}

func TestAChargeAboutToBeRefundedBansNobody(t *testing.T) {
	store := redisstore.New(redistest.StartCluster(t, false).Client(), patient)
	group, err := core.NewGroup([]string{"ip", "account"}, core.WithStore(store, "api"))
	must(t, err)
	ip := core.Claim{Policy: core.FixedWindow(5, time.Minute).Ban(time.Hour), Key: "ip", Cost: 1}
	account := core.Claim{Rule: 1, Policy: core.FixedWindow(1, time.Hour), Key: "account", Cost: 1}
	_, _ = group.Admit(t.Context(), account)
	together(20, func(int) { _, _ = group.Admit(t.Context(), ip, account) })

	account.Policy = roomy
	for i := range 6 {
		v, err := group.Admit(t.Context(), ip, account)
		must(t, err)
		equal(t, "admitted and banned", [2]bool{v.Allowed, v.Banned}, [2]bool{i < 5, i == 5})
	}
}

func TestRefundsOfMergedCallsGiveNoExtraQuota(t *testing.T) {
	proxy := redistest.Start(t).Proxy()
	proxy.Delay.Store(int64(20 * time.Millisecond))
	now := time.Unix(1_800_000_000, 0)
	store := redisstore.New(proxy.Client(), patient, redisstore.WithClock(func() time.Time { return now }))
	p, tickets := core.TokenBucket(10, 10*time.Second), make([]*core.Ticket, 10)
	group, err := core.NewGroup([]string{core.DefaultRule}, core.WithStore(store, "api"))
	must(t, err)
	together(len(tickets), func(i int) {
		v, _ := group.Admit(t.Context(), core.Claim{Policy: p, Key: "k", Cost: 1, Adjustable: true})
		tickets[i] = v.Ticket
	})
	proxy.Delay.Store(0)
	now = now.Add(5 * time.Second)
	admitted := burst(t, limiter(t, store, p), "k", 10)
	for _, ticket := range tickets {
		must(t, ticket.SetCost(0, 0))
		must(t, ticket.Close(t.Context()))
	}
	equal(t, "admitted at one moment", admitted+burst(t, limiter(t, store, p), "k", 10), 10)
}
