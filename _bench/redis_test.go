package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"
	"github.com/zeromicro/go-zero/core/limit"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// A redisLibrary opens a limiter on a client with default options.
type redisLibrary struct {
	name string
	open func(client redis.UniversalClient) (allow func(string) bool)
}

func oursOnRedis(name string, p core.Policy) redisLibrary {
	return redisLibrary{ours + name, func(client redis.UniversalClient) func(string) bool {
		return allower(must(core.New(p, core.WithStore(redisstore.New(client), "bench"))))
	}}
}

var (
	redisRate = redisLibrary{"redis_rate", func(client redis.UniversalClient) func(string) bool {
		lim := redis_rate.NewLimiter(client)
		return func(key string) bool {
			answer, err := lim.Allow(background, key, redis_rate.Limit{Rate: plenty, Period: window, Burst: plenty})
			return err == nil && answer.Allowed == 1
		}
	}}
	ululeRedis = redisLibrary{"ulule", func(client redis.UniversalClient) func(string) bool {
		return ululeAllower(ululeOn(must(ululeredis.NewStore(client)), plenty))
	}}
	// go-zero makes its own client, so it runs only against a single server.
	goZero = redisLibrary{"go-zero", func(client redis.UniversalClient) func(string) bool {
		// Redis 7.0 has no CLIENT SETINFO, and go-zero's circuit breaker would count each new connection's error.
		store := zeroredis.MustNewRedis(zeroredis.RedisConf{Host: client.(*redis.Client).Options().Addr, Type: zeroredis.NodeType, DisableIdentity: true})
		lim := limit.NewPeriodLimit(int(window.Seconds()), plenty, store, "bench:")
		return func(key string) bool {
			code, _ := lim.TakeCtx(background, key)
			return code == limit.Allowed
		}
	}}
)

func pipelined(lib redisLibrary) redisLibrary {
	return redisLibrary{lib.name, func(client redis.UniversalClient) func(string) bool { return lib.open(must(client.AutoPipeline())) }}
}

// redisPolicies have the same quota an hour as the peers.
var redisPolicies = []struct {
	name   string
	policy core.Policy
}{{"token bucket", core.TokenBucket(plenty, window)}, {"fixed window", fixedWindow(plenty)}, {"sliding window", slidingWindow(plenty)}}

func redisLibraries(peers ...redisLibrary) (libraries []redisLibrary) {
	for _, own := range redisPolicies {
		libraries = append(libraries, oursOnRedis(own.name, own.policy))
	}
	return append(libraries, peers...)
}

func (lib redisLibrary) on(keys []string, addrs ...string) contender {
	return contender{lib.name, func(*testing.B) (func() worker, func()) {
		client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs})
		must(client.FlushAll(background).Result())
		allow := lib.open(client)
		allow(keys[0]) // loads the script
		return func() worker { return func(i int) bool { return allow(keys[i]) } }, func() { _ = client.Close() }
	}}
}

// threeRules makes each request pass three limits, on three keys. A peer makes three calls for that.
func threeRules(peers ...redisLibrary) (libraries []redisLibrary) {
	for _, own := range redisPolicies {
		p := own.policy
		libraries = append(libraries, redisLibrary{ours + own.name, func(client redis.UniversalClient) func(string) bool {
			group := must(core.NewGroup([]string{"ip", "user", "route"}, core.WithStore(redisstore.New(client), "bench")))
			return func(key string) bool {
				v, err := group.Admit(background, core.Claim{Policy: p, Key: key},
					core.Claim{Rule: 1, Policy: p, Key: "user " + key}, core.Claim{Rule: 2, Policy: p, Key: "route " + key})
				return err == nil && v.Allowed
			}
		}})
	}
	for _, peer := range peers {
		libraries = append(libraries, redisLibrary{peer.name, func(client redis.UniversalClient) func(string) bool {
			allow := peer.open(client)
			return func(key string) bool { return allow(key) && allow("user "+key) && allow("route "+key) }
		}})
	}
	return libraries
}

// Many callers need a longer slice, because each slice starts its goroutines anew.
const redisSlice, fewCallersSlice = 150 * time.Millisecond, 60 * time.Millisecond

// A redisRow is one row of the table.
type redisRow struct {
	name          string
	callers, keys int
	libraries     []redisLibrary
}

func compareOnRedis(b *testing.B, addrs []string, rows ...redisRow) {
	for _, row := range rows {
		var contenders []contender
		for _, lib := range row.libraries {
			contenders = append(contenders, lib.on(addresses(row.keys, ""), addrs...))
		}
		l := load{size: row.keys, callers: row.callers, slice: redisSlice}
		if row.callers <= 32 {
			l.slice = fewCallersSlice
		}
		compare(row.name, l.race(b, row.name, contenders...), thousandsASecond)
	}
}

// oneMillisecondAway returns the address of a link that delays each reply, and does not hold up the next.
func oneMillisecondAway(server *redistest.Server) string {
	link := server.Proxy()
	link.Delay.Store(int64(time.Millisecond))
	return link.Addr
}

func BenchmarkRedis(b *testing.B) {
	server := redistest.Start(b)
	peers := []redisLibrary{ululeRedis, redisRate, goZero}
	plain, auto := redisLibraries(peers...), redisLibraries(pipelined(ululeRedis), pipelined(redisRate))
	comparison("Redis " + server.Info("server", "redis_version") + " (thousand decisions a second)")

	far := []string{oneMillisecondAway(server)}
	for _, callers := range []int{1, 2, 4, 8, 16, 32, 256} {
		compareOnRedis(b, far, redisRow{fmt.Sprintf("1 ms away, callers: %d", callers), callers, 32 * callers, plain})
	}
	for _, callers := range []int{1, 2, 4, 8, 16, 32} {
		compareOnRedis(b, far, redisRow{fmt.Sprintf("Three rules, 1 ms away, callers: %d", callers), callers, 32 * callers, threeRules(peers...)})
	}
	compareOnRedis(b, []string{server.Addr},
		redisRow{"Loopback, 256 callers, 8192 keys", 256, 8192, plain},
		redisRow{"The same, peers on AutoPipeline", 256, 8192, auto},
		redisRow{"Loopback, 256 callers, one key", 256, 1, plain},
		redisRow{"Loopback, 256 callers, 81920 keys", 256, 81920, redisLibraries(ululeRedis)},
		redisRow{"Loopback, callers: 1", 1, 8192, plain},
		redisRow{"Loopback, callers: 4", 4, 8192, plain},
		redisRow{"Loopback, callers: 16", 16, 8192, plain},
	)
	if wanted("Cluster", ours) {
		compareOnRedis(b, redistest.StartCluster(b, false).Addrs(),
			redisRow{"Cluster, 256 callers", 256, 8192, redisLibraries(ululeRedis, redisRate)},
			redisRow{"Cluster, peers on AutoPipeline", 256, 8192, auto},
		)
	}
}

func BenchmarkRedisCosts(b *testing.B) {
	server := redistest.Start(b)
	table("What Redis spends: 256 callers, 8192 keys", "Limiter", "CPU a decision (µs)", "Network bytes a decision", "Bytes a key")
	sum := func(section string, fields ...string) (total float64) {
		for _, field := range fields {
			total += must(strconv.ParseFloat(server.Info(section, field), 64))
		}
		return total
	}
	cpu := func() float64 { return sum("cpu", "used_cpu_sys", "used_cpu_user") }
	traffic := func() float64 { return sum("stats", "total_net_input_bytes", "total_net_output_bytes") }
	keys := addresses(8192, "")
	l := load{size: len(keys), callers: 256, slice: redisSlice}
	for _, lib := range redisLibraries(oursOnRedis("sliding log", core.SlidingLog(100_000, window)), ululeRedis, redisRate, goZero) {
		if !wanted("costs", lib.name) {
			continue
		}
		newWorker, stop := lib.on(keys, server.Addr).start(b)
		l.warm(newWorker)
		perKey := server.Admin.MemoryUsage(background, server.Admin.RandomKey(background).Val()).Val()
		cpuBefore, trafficBefore := cpu(), traffic()
		_, done := l.run(b, lib.name, newWorker, 2*time.Second)
		printRow(lib.name, fmt.Sprintf("%.2f", (cpu()-cpuBefore)*1e6/float64(done)), fmt.Sprintf("%.0f", (traffic()-trafficBefore)/float64(done)), fmt.Sprint(perKey))
		stop()
	}
}
