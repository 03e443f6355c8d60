package redisstore

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/backend"
)

// topology is what the store knows of how its client spreads keys over servers.
type topology struct {
	client  redis.UniversalClient
	cluster cluster
	ring    ring

	// defaultNode is the only node of a plain client. On Cluster and Ring, it has the keys whose node is unknown.
	defaultNode *node
	nodes       sync.Map // the other nodes, by address
	// hasSlotMap tells that the cluster's client has its map of slots, so asking it for a node cannot block.
	hasSlotMap atomic.Bool
}

// These are interfaces so that a type that embeds a client is recognised too.
type (
	cluster interface {
		MasterForKey(context.Context, string) (*redis.Client, error)
		ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
		ReloadState(context.Context)
	}
	ring interface {
		GetShardClientForKey(string) (*redis.Client, error)
		GetShardClients() []*redis.Client
	}
	singleClient interface {
		Options() *redis.Options
		PoolStats() *redis.PoolStats
		WithTimeout(time.Duration) *redis.Client
	}
)

func (s *Store) setClient(client redis.UniversalClient) {
	if v := reflect.ValueOf(client); client == nil || (v.Kind() == reflect.Pointer && v.IsNil()) {
		panic("ratelimit: the client given to redisstore.New is nil; make one with redis.NewClient")
	}
	s.client = client
	s.cluster, _ = client.(cluster)
	s.ring, _ = client.(ring)
	s.defaultNode = s.newNode("", client)
}

func (t *topology) allNodes(yield func(*node) bool) {
	if yield(t.defaultNode) {
		t.nodes.Range(func(_, n any) bool { return yield(n.(*node)) })
	}
}

// nodeOf returns the node that has a key. It does not block.
func (s *Store) nodeOf(name string) *node {
	client := s.shardClient(name)
	if client == nil {
		return s.defaultNode // where the client reports any error again
	}
	addr := client.Options().Addr
	n, ok := s.nodes.Load(addr)
	if !ok {
		n, _ = s.nodes.LoadOrStore(addr, s.newNode(addr, client))
	}
	return n.(*node)
}

// shardClient returns the client of the Cluster node or Ring shard that has a key, or nil.
func (t *topology) shardClient(name string) (client *redis.Client) {
	if t.ring != nil {
		client, _ = t.ring.GetShardClientForKey(name)
	} else if t.cluster != nil && t.hasSlotMap.Load() {
		client, _ = t.cluster.MasterForKey(context.Background(), name)
	}
	return client
}

// clientOf returns a client that reaches only the node that has a key, if there is such a client.
func (t *topology) clientOf(name string) redis.UniversalClient {
	if client := t.shardClient(name); client != nil {
		return client
	}
	return t.client
}

// loadSlotMap may block, so a caller of Apply does not call it.
func (t *topology) loadSlotMap(ctx context.Context, name string) {
	if t.cluster != nil && !t.hasSlotMap.Load() {
		_, err := t.cluster.MasterForKey(ctx, name)
		t.hasSlotMap.CompareAndSwap(false, err == nil)
	}
}

// A place is where a key is. Keys in one place can be decided by one script.
type place struct {
	// node is nil for a charge that was made in this process.
	node *node
	tag  string
}

// placeOf returns the place of a check. A node whose layout is unknown is taken to have the assumed one.
func (s *Store) placeOf(op backend.Op, c *backend.Check, name string, assumed layout) place {
	if op == backend.Settle && c.Degraded {
		return place{}
	}
	n := s.nodeOf(name)
	if cmp.Or(n.layout.get(), assumed) == sharded {
		return place{n, tagOf(name)}
	}
	return place{node: n}
}

func (s *Store) placeOfAll(op backend.Op, checks []backend.Check, names []string) (at place, together bool) {
	at = s.placeOf(op, &checks[0], names[0], oneServer) // the sender finds out before it relies on that
	for i := 1; i < len(checks); i++ {
		if s.placeOf(op, &checks[i], names[i], oneServer) != at {
			return at, false
		}
	}
	return at, true
}
