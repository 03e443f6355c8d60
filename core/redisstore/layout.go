package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// A layout is what lies behind one address. It may be a proxy, which sends a script to the shard of its
// first key and does not look at the others. So a script mixes hash tags only if the address is one server.
type layout int32

const (
	unknownLayout layout = iota
	oneServer
	sharded
)

const (
	// layoutLife is for how long a layout is trusted. A proxy can gain shards.
	layoutLife = time.Minute
	// layoutSamples is how many hash tags must lead to one server. With two equal shards, the odds of
	// that are 1 in 2^64.
	layoutSamples = 64
)

var errSharded = errors.New("the keys may be on different servers")

// A knownLayout is a node's layout, and when to detect it again.
type knownLayout struct {
	value atomic.Int32
	// stale tells that the next sender who needs the layout should detect it.
	stale atomic.Bool
	// fixed tells that the client's type gives the layout.
	fixed bool
}

func (k *knownLayout) get() layout { return layout(k.value.Load()) }

func (k *knownLayout) expire() { k.stale.Store(!k.fixed) }

// mixesTags tells whether a call has keys with different hash tags.
func mixesTags(c *script.Call) bool {
	tag := tagOf(c.Items[0].Name)
	return slices.ContainsFunc(c.Items[1:], func(item script.Item) bool { return tagOf(item.Name) != tag })
}

// refreshLayout detects the layout if it is stale and the batch needs it.
func (n *node) refreshLayout(b *batch) error {
	k := &n.layout
	if !k.stale.Load() || (len(b.Calls) == 1 && !mixesTags(b.Calls[0])) || !k.stale.CompareAndSwap(true, false) {
		return nil
	}
	name := b.Calls[0].Items[0].Name
	found, err := detectLayout(n.store.clientOf(name), stemOf(name))
	if err != nil {
		k.expire()
		return err
	}
	k.value.Store(int32(found))
	time.AfterFunc(layoutLife, k.expire)
	b.Heard()
	return nil
}

// detectLayout writes a marker, and looks for it from scripts whose first keys have other hash tags. It
// uses only scripts on the store's own keys, since proxies and ACLs forbid or rewrite commands such as INFO.
func detectLayout(client redis.UniversalClient, stem string) (layout, error) {
	const (
		write  = "redis.call('SETEX', KEYS[1], '10', '1') return 1"
		look   = "return redis.call('MGET', KEYS[2])[1] and 1 or 0"
		remove = "redis.call('DEL', KEYS[1]) return 1"
	)
	ctx, id := context.Background(), rand.Text()
	key := func(i int) string { return stem + "{" + strconv.Itoa(i) + id + "}:probe" }
	pipeline, marker := client.Pipeline(), key(layoutSamples)
	cmds := []*redis.Cmd{pipeline.Eval(ctx, write, []string{marker})}
	for i := range layoutSamples {
		cmds = append(cmds, pipeline.Eval(ctx, look, []string{key(i), marker}))
	}
	cmds = append(cmds, pipeline.Eval(ctx, remove, []string{marker}))

	if _, err := pipeline.Exec(ctx); err != nil && kindOf(err) != badCall {
		return unknownLayout, err
	}
	for _, cmd := range cmds { // a cluster answers with an error, in words that differ between vendors
		if found, _ := cmd.Int(); found != 1 {
			return sharded, nil
		}
	}
	return oneServer, nil
}
