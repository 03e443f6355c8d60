package redisstore_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

func TestCountsAreExactBehindAShardingProxy(t *testing.T) {
	for name, crossSlotError := range map[string]string{
		"that looks at the first key only": "",
		"that refuses in its own words":    "ERR 'EVALSHA' command keys must in same slot",
	} {
		t.Run(name, func(t *testing.T) {
			shards := []*redistest.Server{redistest.Start(t), redistest.Start(t), redistest.Start(t)}
			store := redisstore.New(redistest.StartShardingProxy(t, crossSlotError, shards...), patient)
			rules := group(t, store, "each", "other")
			var admitted, degraded atomic.Int64
			together(32, func(caller int) {
				for i := range 100 {
					claims := []core.Claim{{Policy: core.FixedWindow(10, time.Hour), Key: strconv.Itoa((i + 7*caller) % 100)}}
					if caller%4 == 0 { // a call with two hash tags, whose first key is not the limited one
						claims = append([]core.Claim{{Rule: 1, Policy: roomy, Key: strconv.Itoa(caller)}}, claims...)
					}
					v, err := rules.Admit(t.Context(), claims...)
					if equal(t, "error", err, nil); v.Allowed {
						admitted.Add(1)
					}
					if v.Degraded {
						degraded.Add(1)
					}
				}
			})
			equal(t, "admitted and degraded", [2]int64{admitted.Load(), degraded.Load()}, [2]int64{1000, 0})
			for _, shard := range shards {
				equal(t, "the shard has keys", shard.Admin.DBSize(t.Context()).Val() > 0, true)
			}
		})
	}
}

func TestAMigratingSlotAffectsOnlyItsOwnKeys(t *testing.T) {
	cluster, ctx := redistest.StartCluster(t, false), t.Context()
	log, p := new(logRecords), roomy.Ban(time.Hour)
	store := redisstore.New(cluster.Client(), log.option())
	lim := limiter(t, store, p)
	from, to := cluster[0].Admin, cluster[1].Admin
	moving := 0
	for allow(t, lim, strconv.Itoa(moving)).Allowed && from.DBSize(ctx).Val() == 0 {
		moving++
	}
	// Its count is there and its ban is not, so Redis answers TRYAGAIN until the slot has moved.
	slot := from.ClusterKeySlot(ctx, from.RandomKey(ctx).Val()).Val()
	must(t, to.Do(ctx, "cluster", "setslot", slot, "importing", from.ClusterMyID(ctx).Val()).Err())
	must(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", to.ClusterMyID(ctx).Val()).Err())

	const callers, tries = 4, 4
	var finished atomic.Int64
	together(2*callers, func(caller int) {
		if caller < callers {
			for range tries {
				equal(t, "degraded in the moving slot", allow(t, lim, strconv.Itoa(moving)).Degraded, true)
			}
			finished.Add(1)
		}
		for i := 0; caller >= callers && finished.Load() < callers; i++ {
			equal(t, "degraded elsewhere", allow(t, lim, "other "+strconv.Itoa(i%30)).Degraded, false)
			time.Sleep(20 * time.Millisecond)
		}
	})
	log.await(t)

	must(t, from.Do(ctx, "cluster", "setslot", slot, "stable").Err())
	eventually(t, "what was admitted meanwhile is on Redis", func() bool {
		d, _ := lim.Peek(ctx, strconv.Itoa(moving))
		return !d.Degraded && d.Used == 1+callers*tries
	})
}

func TestADeadRingShardIsNotSaidToBeBack(t *testing.T) {
	shards, log := []*redistest.Server{redistest.Start(t), redistest.Start(t)}, new(logRecords)
	store := redisstore.New(ringOf(t, shards...), log.option())
	load := startLoad(t, store)
	shards[0].Kill()
	load.awaitMore(t, &load.degraded)
	load.awaitHealth(t)
	awaitRecovery(t, store)
	log.await(t, "WARN ratelimit: Redis is out of reach", "WARN ratelimit: the Ring has dropped this Redis shard")
}

func TestAClusterLosesANode(t *testing.T) {
	cluster, log := redistest.StartCluster(t, true), new(logRecords)
	store := redisstore.New(cluster.Client(), log.option())
	load := startLoad(t, store)
	cluster[0].Kill()
	load.awaitMore(t, &load.degraded)
	eventually(t, "the replica takes over", func() bool { return cluster[3].Info("replication", "role") == "master" })
	load.awaitHealth(t)
	awaitRecovery(t, store)
	eventually(t, "the log says what happened", func() bool { return strings.Contains(strings.Join(log.atLeast(t, 2), "\n"), "has taken over") })
}
