package redisstore_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/local"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// randomPolicy returns a policy of the given kind and period, and its count.
func randomPolicy(random *rand.Rand, kind int, per time.Duration) (core.Policy, int) {
	n := 1 + random.IntN(12)
	if kind != 4 && kind < 8 && random.IntN(4) == 0 {
		n = 1 + random.IntN(int(min(per, 1e12)))
	}
	p := []core.Policy{
		core.FixedWindow(n, per),
		core.FixedWindow(n, min(max(per.Truncate(time.Second), time.Second), 24*time.Hour)).Aligned(time.UTC),
		core.Calendar(n, core.Day, time.FixedZone("", 19800)),
		core.SlidingWindow(n, per).Slices(1 + random.IntN(12)),
		core.SlidingLog(n, per),
		core.TokenBucket(n, per),
		core.TokenBucket(n, per).Queue(n).MaxWait(per / 3),
		core.LeakyBucket(n, per).MaxWait(per),
		core.LeakyBucket(n, per).WarmUp(per).MaxWait(per),
		core.All(core.SlidingWindow(n, per), core.TokenBucket(n+1, per)),
	}[kind]
	if random.IntN(4) == 0 {
		p = p.Ban(max(per/2, time.Millisecond))
	}
	return p, n
}

// mirror asks both stores everything, and fails if they differ.
type mirror struct {
	core.Store
	t      *testing.T
	redis  core.Store
	random *rand.Rand
}

func (m mirror) Apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	for i := range checks {
		checks[i].WantsRefill = m.random.IntN(2) == 0
	}
	onRedis := slices.Clone(checks)
	local.StopRepeating()
	must(m.t, m.Store.Apply(ctx, op, checks))
	must(m.t, m.redis.Apply(ctx, op, onRedis))
	for i := range checks {
		c := &checks[i]
		if op > backend.Peek {
			equal(m.t, "TurnReturned", onRedis[i].TurnReturned, c.TurnReturned)
			continue
		}
		if c.Receipt == 0 { // nothing was charged, so it has no meaning
			onRedis[i].Receipt = 0
		}
		if c.Result != onRedis[i].Result {
			m.t.Fatalf("op %d, cost %d, limit %+v:\nmemory %+v\nRedis  %+v", op, c.Cost, *c.Limit, c.Result, onRedis[i].Result)
		}
		if c.Allowed {
			c.Delay = 0 // timers do not follow the test's clock
		}
	}
	return nil
}

// Permits are left to the suite: a lease expires on Redis when the clock jumps, and not in memory.
func TestRandomTrafficIsDecidedAlikeInMemoryAndOnRedis(t *testing.T) {
	client, ctx := redistest.Start(t).Client(), t.Context()
	periods := []time.Duration{time.Millisecond + 7, time.Second / 3, time.Second, time.Hour, 24 * time.Hour, 240 * time.Hour}
	for seed := range 120 {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		var micros atomic.Int64
		micros.Store(1_800_000_000e6)
		now := func() time.Time { return time.UnixMicro(micros.Load()) }
		both := mirror{core.NewMemory(core.WithClock(now)), t, redisstore.New(client, redisstore.WithClock(now), patient), random}
		group, err := core.NewGroup([]string{"a", "b"}, core.WithStore(both, strconv.Itoa(seed)))
		must(t, err)

		per := periods[random.IntN(len(periods))]
		policy, n := randomPolicy(random, seed%10, per)
		other, _ := randomPolicy(random, random.IntN(6), per)
		var open []*core.Ticket
		for range 200 {
			micros.Add(random.Int64N(1 + per.Microseconds()>>(2*random.IntN(8))))
			claims := []core.Claim{{Policy: policy, Cost: random.IntN(2 + n/3), Adjustable: true, Provisional: random.IntN(3) == 0}}
			claims[0].Free = claims[0].Cost == 0
			switch dice := random.IntN(40); {
			case dice == 0:
				_ = group.Reset(ctx, claims[0])
			case dice < 3:
				policy, n = randomPolicy(random, seed%10, per)
			case dice < 7:
				_, _ = group.Peek(ctx, claims[0])
			case dice < 15 && len(open) > 0:
				i := max(len(open)-1-random.IntN(4), 0)
				must(t, open[i].SetCost(0, random.IntN(2)*random.IntN(1+n)))
				must(t, open[i].Close(ctx))
				open = slices.Delete(open, i, i+1)
			case dice < 22:
				claims = append(claims, core.Claim{Rule: 1, Policy: other, Key: "b", Cost: 1, DryRun: dice < 18})
				fallthrough
			default:
				if v, _ := group.Admit(ctx, claims...); v.Allowed {
					open = append(open, v.Ticket)
				}
			}
		}
	}
}
