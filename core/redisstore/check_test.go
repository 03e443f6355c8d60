package redisstore_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// documentedUser returns the ACL line of docs/redis.md, as a line of Redis's configuration.
func documentedUser(t *testing.T) string {
	page, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	line := regexp.MustCompile(`(?m)^ACL SETUSER (ratelimit on >PASSWORD ~ratelimit:v1:api:\* .*)$`).FindSubmatch(page)
	if line == nil {
		t.Fatal("docs/redis.md has no ACL line")
	}
	return "user " + string(line[1])
}

func clientAs(t *testing.T, addr, password string) *redis.Client {
	return redistest.Closing(t, redis.NewClient(&redis.Options{Addr: addr, Username: "ratelimit", Password: password}))
}

func TestEverythingWorksUnderTheDocumentedACL(t *testing.T) {
	server := redistest.Start(t, documentedUser(t))
	proxy := server.Proxy()
	r := replica{redisstore.New(clientAs(t, proxy.Addr, "PASSWORD"), quiet), t, server, proxy}
	must(t, r.Check(t.Context()))
	mixTags(t, r)
	for _, p := range append(quotas, login) {
		settle(t, r.admit(p, 2), 1)
		must(t, limiter(t, r, p).Reset(t.Context(), "k"))
	}
	must(t, r.Check(t.Context()))
	equal(t, "errors", r.Stats().Errors, 0)

	r.hang()
	burst(t, limiter(t, r, roomy), "k", 3)
	r.resume()
	awaitUse(t, server, roomy, "k", 3)
}

func TestAClusterWorksUnderTheDocumentedACL(t *testing.T) {
	cluster, command := redistest.StartCluster(t, false), []any{"acl", "setuser"}
	for _, word := range strings.Fields(documentedUser(t) + " +cluster|slots")[1:] {
		command = append(command, word)
	}
	for _, node := range cluster {
		must(t, node.Admin.Do(t.Context(), command...).Err())
	}
	client := redistest.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs(), Username: "ratelimit", Password: "PASSWORD"}))
	store := redisstore.New(client, patient)
	must(t, store.Check(t.Context()))
	mixTags(t, store)
	must(t, store.Check(t.Context()))
	equal(t, "errors", store.Stats().Errors, 0)
}

func TestAnErrorThatDoesNotPassIsNamedAgainAndAgain(t *testing.T) {
	const user = "user ratelimit on >PASSWORD ~* "
	for cause, c := range map[string]struct {
		config   []string
		password string
	}{
		"user name or password": {[]string{user + "+@all"}, "wrong"},
		"lacks a command":       {[]string{user + "+@all -time"}, "PASSWORD"},
		"read-only replica":     {[]string{user + "+@all", "replicaof " + strings.Replace(redistest.Start(t).Addr, ":", " ", 1)}, "PASSWORD"},
		"maxmemory":             {[]string{user + "+@all", "maxmemory 1"}, "PASSWORD"},
		"WithClock":             {[]string{`rename-command TIME ""`, user + "+@all"}, "PASSWORD"},
	} {
		t.Run(cause, func(t *testing.T) {
			log := new(logRecords)
			client := clientAs(t, redistest.Start(t, c.config...).Addr, c.password)
			store := redisstore.New(client, log.option(), redisstore.WithErrorLogPause(100*time.Millisecond))
			if err := store.Check(t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("Check returned %v", err)
			}
			lim := limiter(t, store, roomy)
			equal(t, "degraded", allow(t, lim, "k").Degraded, true)
			log.atLeast(t, 1)
			burst(t, lim, "k", 2)
			for _, line := range log.atLeast(t, 4) { // with no more requests
				if !strings.HasPrefix(line, "ERROR") || !strings.Contains(line, cause) {
					t.Errorf("the log has %q", line)
				}
			}
		})
	}
}

// The script charges the fixed window, and is then stopped at the log's first write.
func TestAScriptThatIsStoppedHalfWayIsNotSentAgain(t *testing.T) {
	const user = "user ratelimit on >PASSWORD ~* +@all"
	for _, config := range [][]string{{user + " -zadd"}, {`rename-command ZADD ""`, user}} {
		server := redistest.Start(t, config...)
		store := redisstore.New(clientAs(t, server.Addr, "PASSWORD"), quiet, patient)
		equal(t, "admitted", burst(t, limiter(t, store, core.All(roomy, core.SlidingLog(100, time.Hour))), "k", 10), 10)
		time.Sleep(600 * time.Millisecond) // time for two more rounds of payments
		if got := used(t, server, roomy, "k"); got == 0 || got > 10 {
			t.Errorf("%q: Redis counts %d of 10 requests", config, got)
		}
	}
}

func TestACommandThatOneAlgorithmLacksIsNoOutage(t *testing.T) {
	const user = "user ratelimit on >PASSWORD ~* +@all"
	for _, config := range [][]string{{user + " -zadd"}, {`rename-command ZADD ""`, user}} {
		log := new(logRecords)
		store := redisstore.New(clientAs(t, redistest.Start(t, config...).Addr, "PASSWORD"), log.option(), patient)
		needsZADD, other := limiter(t, store, core.SlidingLog(5, time.Hour)), limiter(t, store, roomy)
		for i := range 20 {
			equal(t, "admitted by the sliding log", allow(t, needsZADD, "k").Allowed, i < 5)
			equal(t, "the node is taken to be down", store.Stats().Degraded, false)
		}
		equal(t, "the other algorithm is degraded", allow(t, other, "k").Degraded, false)
		log.await(t, "ERROR ratelimit: decisions are degraded")
	}
}

func TestKeysOutsideTheACLAffectNoOthers(t *testing.T) {
	log := new(logRecords)
	store := redisstore.New(clientAs(t, redistest.Start(t, documentedUser(t)).Addr, "PASSWORD"), log.option(), patient)
	denied, err := core.New(roomy, core.WithStore(store, "other"))
	must(t, err)
	allowed := limiter(t, store, roomy)
	together(400, func(i int) {
		lim := []*core.Limiter{allowed, denied}[i%2]
		equal(t, "degraded", allow(t, lim, "k").Degraded, lim == denied)
	})
	log.await(t, "ERROR ratelimit: decisions are degraded: the ACL of the Redis user does not allow the store's keys")
}

func TestPaymentsThatTheACLRefusesDoNotFloodRedis(t *testing.T) {
	const keys, callsPerPass, passPause = 3000, 300, 250 * time.Millisecond
	server := redistest.Start(t, "user ratelimit on >PASSWORD ~other:* +@all")
	lim := limiter(t, redisstore.New(clientAs(t, server.Addr, "PASSWORD"), quiet, patient), roomy)
	for key := range keys {
		allow(t, lim, strconv.Itoa(key))
	}
	refusals := func() int {
		n, err := strconv.Atoi(server.Info("stats", "total_error_replies"))
		must(t, err)
		return n
	}
	start, before := time.Now(), refusals()
	time.Sleep(3 * passPause)
	if got, passes := refusals()-before, int(time.Since(start)/passPause)+2; got > passes*callsPerPass {
		t.Errorf("with no requests, Redis refused %d calls in %d passes", got, passes)
	}

	must(t, server.Admin.Do(t.Context(), "acl", "setuser", "ratelimit", "~*").Err())
	eventually(t, "every key is paid for", func() bool { return len(server.Admin.Keys(t.Context(), "*:fw:*").Val()) == keys })
}

func TestCheckAsksEveryNode(t *testing.T) {
	cluster, shards := redistest.StartCluster(t, false), []*redistest.Server{redistest.Start(t), redistest.Start(t)}
	for node, client := range map[*redistest.Server]redis.UniversalClient{cluster[1]: cluster.Client(), shards[1]: ringOf(t, shards...)} {
		store := redisstore.New(client)
		must(t, store.Check(t.Context()))
		must(t, node.Admin.Do(t.Context(), "acl", "setuser", "default", "-eval").Err())
		if err := store.Check(t.Context()); !redis.IsPermissionError(err) {
			t.Errorf("%T: Check returned %v", client, err)
		}
	}
}

func TestCheckWritesToEveryClusterMaster(t *testing.T) {
	cluster := redistest.StartCluster(t, false)
	fresh, inUse := redisstore.New(cluster.Client()), redisstore.New(cluster.Client(), patient)
	allow(t, limiter(t, inUse, roomy), "k")
	for _, node := range cluster {
		must(t, node.Admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
		for _, store := range []*redisstore.Store{fresh, inUse} {
			if err := store.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "maxmemory") {
				t.Errorf("Check returned %v", err)
			}
		}
		must(t, node.Admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
	}
}

func TestCheckEndsWithItsContext(t *testing.T) {
	proxy := redistest.Start(t).Proxy()
	proxy.Dropping.Store(true)
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	equal(t, "the error is the context's", errors.Is(redisstore.New(client).Check(ctx), context.DeadlineExceeded), true)
}
