package script

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// collector is a store that turns what it is asked into the calls of a batch.
type collector struct {
	core.Store
	calls    []*Call
	receipts int64
	refills  bool
}

func (c *collector) Apply(_ context.Context, op backend.Op, checks []backend.Check) error {
	var names []string
	for i, check := range checks {
		c.receipts++
		checks[i].WantsRefill = c.refills
		checks[i].Receipt = c.receipts
		names = append(names, check.Scope.Name()+":"+check.Key+":"+check.Limit.ID)
	}
	call := new(Call)
	call.Init(op, checks, names)
	c.calls = append(c.calls, call)
	return context.Canceled
}

var policies = []core.Policy{
	core.FixedWindow(7, time.Second),
	core.FixedWindow(7, time.Second).Aligned(time.UTC),
	core.SlidingWindow(7, 2*time.Second),
	core.SlidingLog(7, time.Second),
	core.TokenBucket(7, time.Second),
	core.LeakyBucket(7, time.Second),
	core.LeakyBucket(7, time.Second).WarmUp(time.Second),
	core.Concurrency(70),
	core.TokenBucket(7, 3*time.Second).Ban(time.Second),
	core.All(core.SlidingWindow(5, time.Second), core.TokenBucket(7, time.Second)),
}

// Which calls share a batch is otherwise a matter of timing, so this is what reaches every kind of script.
func TestABatchIsDecidedAsItsCallsWouldBeInTurn(t *testing.T) {
	client, ctx := redistest.Any(t), t.Context()
	var encoder Encoder
	scripts := make(map[*Source]bool)
	for seed := range 2 * len(policies) {
		random, now := rand.New(rand.NewPCG(uint64(seed), 2)), int64(1_800_000_000e6)
		memory, batch := core.NewMemory(core.WithClock(func() time.Time { return time.UnixMicro(now) })), new(collector)
		group, err := core.NewGroup([]string{"rule"}, core.WithStore(batch, strconv.Itoa(seed)))
		harness.Must(t, err)
		for range 40 {
			now, batch.calls, batch.refills = now+random.Int64N(300_000), nil, random.IntN(2) == 0
			mixed, keys := random.IntN(3) == 0, 1+random.IntN(12)
			for range 1 + random.IntN(10) {
				claim := core.Claim{Policy: policies[seed%len(policies)], Key: strconv.Itoa(random.IntN(keys)), Cost: 1 + seed/len(policies)}
				if mixed && random.IntN(3) == 0 {
					claim.Policy, claim.Cost = policies[random.IntN(len(policies))], random.IntN(3)
					claim.Free = claim.Cost == 0
				}
				_, _ = group.Admit(ctx, claim)
			}

			source, args := encoder.Encode(batch.calls, Settings{Now: now, CallersClock: true, Lease: time.Hour.Microseconds()})
			args[0], args[1], scripts[source] = "eval", source.Text, true
			cmd := redis.NewIntSliceCmd(ctx, args...)
			harness.Must(t, client.Process(ctx, cmd))
			_, _, err = Decode(batch.calls, cmd.Val())
			harness.Must(t, err)
			for _, first := range batch.calls {
				for call := first; first.merged > 0 && call != nil; call = call.next {
					compare(t, memory, call)
				}
			}
		}
	}
	for _, u := range []features{singleLimit, singleLimit | withMerged, withMerged} {
		if u |= 1 << backend.Bucket; !scripts[u.source()] {
			t.Errorf("no batch used the script %b", u)
		}
	}
}

func compare(t *testing.T, memory core.Store, call *Call) {
	var checks []backend.Check
	for _, item := range call.Items {
		item.Result = backend.Result{}
		checks = append(checks, item.Check)
	}
	harness.Must(t, memory.Apply(t.Context(), call.Op, checks))
	for i, item := range call.Items {
		got, want := item.Result, checks[i].Result
		// For merged calls, the time until a bucket is full is worked back from the last call's.
		if late := got.ResetAfter - want.ResetAfter; late == 1 && call.mergeable() && item.Limit.Algorithm == backend.Bucket {
			got.ResetAfter--
		}
		if got.Receipt, want.Receipt = 0, 0; got != want {
			t.Fatalf("%s, cost %d:\nRedis  %+v\nmemory %+v", item.Name, item.Cost, got, want)
		}
	}
}
