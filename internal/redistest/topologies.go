package redistest

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/harness"
)

// Any returns a client of a real server if there is one to run, and else of miniredis.
func Any(t testing.TB) *redis.Client {
	if !Available() {
		return Closing(t, redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()}))
	}
	return Start(t).Client()
}

// A Cluster is three masters, and then any replicas.
type Cluster []*Server

// StartCluster starts three masters. With a replica, the first master has one.
func StartCluster(t testing.TB, replica bool) (nodes Cluster) {
	t.Helper()
	const masters, slots = 3, 16384
	ctx := context.Background()
	for i := 0; i < masters || (replica && i == masters); i++ {
		node := Start(t, "cluster-enabled yes", "cluster-node-timeout 1500", "cluster-require-full-coverage no", "cluster-replica-validity-factor 0")
		harness.Must(t, node.Admin.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		if i < masters {
			harness.Must(t, node.Admin.ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err())
		}
		for _, other := range nodes {
			host, port, _ := net.SplitHostPort(other.Addr)
			harness.Must(t, node.Admin.ClusterMeet(ctx, host, port).Err())
		}
		nodes = append(nodes, node)
	}
	if replica {
		id := nodes[0].Admin.ClusterMyID(ctx).Val()
		harness.Eventually(t, "the replica knows its master", func() bool { return nodes[masters].Admin.ClusterReplicate(ctx, id).Err() == nil })
		nodes[masters].awaitSync()
	}
	for _, node := range nodes {
		harness.Eventually(t, "the cluster is complete", func() bool {
			info := node.Admin.ClusterInfo(ctx).Val()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384") &&
				replica == strings.Contains(node.Admin.ClusterNodes(ctx).Val(), "slave")
		})
	}
	return nodes
}

func (s *Server) awaitSync() {
	harness.Eventually(s.t, "the replica is in sync", func() bool { return s.Info("replication", "master_link_status") == "up" })
}

// Addrs returns the nodes' addresses.
func (c Cluster) Addrs() (addrs []string) {
	for _, node := range c {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// Client returns a client with default options.
func (c Cluster) Client() *redis.ClusterClient {
	return Closing(c[0].t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()}))
}

// A Sentinel watches one master and its replica.
type Sentinel struct{ Watcher, Master, Replica *Server }

// StartSentinel starts all three, and waits until a failover could succeed.
func StartSentinel(t testing.TB) Sentinel {
	t.Helper()
	master := Start(t)
	address := strings.Replace(master.Addr, ":", " ", 1)
	replica := Start(t, "replicaof "+address)
	replica.awaitSync()
	watcher := start(t, []string{
		"sentinel monitor main " + address + " 1", "sentinel down-after-milliseconds main 1200", "sentinel failover-timeout main 3000",
	}, "--sentinel")
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: watcher.Addr})
	defer sentinel.Close()
	harness.Eventually(t, "the sentinel knows the replica", func() bool {
		replicas := sentinel.Replicas(context.Background(), "main").Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	return Sentinel{watcher, master, replica}
}

// Client returns a client with default options.
func (s Sentinel) Client() *redis.Client {
	return Closing(s.Master.t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{s.Watcher.Addr}}))
}
