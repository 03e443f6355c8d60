package redisstore

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/backend"
)

// topology is what the store knows of how its client spreads keys.
type topology struct {
	client  redis.UniversalClient
	cluster cluster
	ring    ring
	// direct is the client, if a lone caller may use it from its own goroutine.
	direct *redis.Client

	// bySlot tells that a script may touch only the keys of one hash tag.
	bySlot atomic.Bool
	// mapped tells that the cluster's client has its map of slots, so asking it for a node cannot block.
	mapped atomic.Bool
}

// These are interfaces so that a type that embeds the client is known too.
type (
	cluster interface {
		MasterForKey(context.Context, string) (*redis.Client, error)
		ReloadState(context.Context)
	}
	ring interface {
		GetShardClientForKey(string) (*redis.Client, error)
	}
)

func (t *topology) learn(client redis.UniversalClient) {
	if v := reflect.ValueOf(client); client == nil || (v.Kind() == reflect.Pointer && v.IsNil()) {
		panic("ratelimit: the client given to redisstore.New is nil; make one with redis.NewClient")
	}
	t.client = client
	t.cluster, _ = client.(cluster)
	t.ring, _ = client.(ring)
	server, single := client.(*redis.Client)
	if single && boundable(server.Options()) {
		t.direct = server
	}
	t.bySlot.Store(!single && t.ring == nil) // which is right on any client, if slower
}

var errCrossSlot = errors.New("the server keeps its keys in slots")

// outgrownBy tells whether a call failed only because a cluster stands behind a single address.
func (t *topology) outgrownBy(err error) bool { return errors.Is(err, errCrossSlot) }

// A place is where a key is. Keys in one place can be decided by one script.
type place struct {
	node, tag string
	// local is the memory that stood in for Redis when the check was taken.
	local bool
}

func (t *topology) placeOf(op backend.Op, c *backend.Check, name string) (at place) {
	if op == backend.Settle && c.Degraded {
		return place{local: true}
	}
	if t.bySlot.Load() {
		at.tag = tagOf(name)
	}
	// Without a node the key takes the nameless lane, where the client reports the error again.
	var node *redis.Client
	if t.ring != nil {
		if node, _ = t.ring.GetShardClientForKey(name); node == nil {
			at.tag = tagOf(name)
		}
	} else if t.cluster != nil && t.mapped.Load() {
		node, _ = t.cluster.MasterForKey(context.Background(), name)
	}
	if node != nil {
		at.node = node.Options().Addr
	}
	return at
}

func (t *topology) placeAll(op backend.Op, checks []backend.Check, names []string) (at place, together bool) {
	at = t.placeOf(op, &checks[0], names[0])
	for i := 1; i < len(checks); i++ {
		if t.placeOf(op, &checks[i], names[i]) != at {
			return at, false
		}
	}
	return at, true
}

// loadMap may block, so only a sending goroutine calls it.
func (t *topology) loadMap(ctx context.Context, name string) {
	if t.cluster != nil && !t.mapped.Load() {
		_, err := t.cluster.MasterForKey(ctx, name)
		t.mapped.CompareAndSwap(false, err == nil)
	}
}
