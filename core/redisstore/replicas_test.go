package redisstore_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// replicaOf names the variable that makes the test binary one replica of an app on those servers.
const replicaOf = "RATELIMIT_TEST_REPLICA_OF"

var quotas = []core.Policy{
	core.FixedWindow(100, time.Hour), core.Calendar(100, core.Month, time.UTC), core.SlidingWindow(100, time.Hour),
	core.SlidingLog(100, time.Hour), core.TokenBucket(100, 240*time.Hour), core.Concurrency(100).MaxWait(0),
}

// runReplica sends 250 requests under each quota once its input is closed, and prints how many passed.
func runReplica(addrs string) {
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: strings.Split(addrs, ",")})
	store := redisstore.New(client, patient)
	_, _ = io.Copy(io.Discard, os.Stdin)
	for _, p := range quotas {
		lim, _ := core.New(p.MaxWait(0), core.WithStore(store, "api"))
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for range 25 {
			callers.Go(func() {
				for range 10 {
					if _, _, err := lim.Acquire(context.Background(), "k"); err == nil {
						admitted.Add(1)
					}
				}
			})
		}
		callers.Wait()
		fmt.Println(admitted.Load())
	}
}

func TestFourProcessesAdmitExactlyTheQuota(t *testing.T) {
	for _, addrs := range [][]string{{redistest.Start(t).Addr}, redistest.StartCluster(t, false).Addrs()} {
		admitted := make([]atomic.Int64, len(quotas))
		gate, opener, err := os.Pipe()
		must(t, err)
		var replicas sync.WaitGroup
		for range 4 {
			replica, output := exec.CommandContext(t.Context(), os.Args[0]), new(strings.Builder)
			replica.Env = append(os.Environ(), replicaOf+"="+strings.Join(addrs, ","))
			replica.Stdin, replica.Stdout = gate, output
			must(t, replica.Start())
			replicas.Go(func() {
				equal(t, "the replica's exit", replica.Wait(), nil)
				for i, count := range strings.Fields(output.String()) {
					n, _ := strconv.Atoi(count)
					admitted[i].Add(int64(n))
				}
			})
		}
		must(t, opener.Close())
		replicas.Wait()
		must(t, gate.Close())
		for i, p := range quotas {
			equal(t, fmt.Sprintf("admitted under %v on %d nodes", p, len(addrs)), admitted[i].Load(), 100)
		}
	}
}

func TestAWrongClockHasNoEffect(t *testing.T) {
	client := redistest.Start(t).Client()
	for i, by := range []time.Duration{time.Minute, -time.Minute, 45 * 24 * time.Hour} {
		for _, per := range []time.Duration{time.Millisecond, time.Second, time.Hour} {
			store := redisstore.New(client, patient)
			store.SetClockSkew(by)
			d := allow(t, limiter(t, store, core.FixedWindow(1, per).Aligned(time.UTC)), strconv.Itoa(i))
			onGrid := d.ResetAt().Equal(d.ResetAt().Truncate(per)) && d.ResetAfter <= per && time.Until(d.ResetAt()) <= per
			equal(t, "counted in Redis's window", d.Allowed && !d.Degraded && onGrid, true)
		}
	}
}

func TestLeasesLastWhileTheirReplicaDoes(t *testing.T) {
	const lease = time.Second
	server := redistest.Start(t)
	crashing := server.Client()
	permits := func(client *redis.Client) *core.Limiter {
		return limiter(t, redisstore.New(client, redisstore.WithLease(lease), quiet, patient), core.Concurrency(2).MaxWait(0))
	}
	crashed, survivor := permits(crashing), permits(server.Client())
	for _, lim := range []*core.Limiter{crashed, survivor} {
		release, _, err := lim.Acquire(t.Context(), "k")
		must(t, err)
		defer release()
	}
	free := func() int {
		d, err := survivor.Peek(t.Context(), "k")
		must(t, err)
		return d.Remaining
	}
	time.Sleep(2 * lease)
	equal(t, "free while both run", free(), 0)
	must(t, crashing.Close())
	eventually(t, "the dead replica's permit is back", func() bool { return free() > 0 })
	time.Sleep(lease)
	equal(t, "free afterwards", free(), 1)
}

func TestAWaiterGetsAPermitFreedElsewhere(t *testing.T) {
	client := redistest.Any(t)
	release, _, err := limiter(t, redisstore.New(client, patient), core.Concurrency(1)).Acquire(t.Context(), "k")
	must(t, err)
	time.AfterFunc(50*time.Millisecond, release)
	release, _, err = limiter(t, redisstore.New(client, patient), core.Concurrency(1).MaxWait(time.Minute)).Acquire(t.Context(), "k")
	must(t, err)
	release()
}
