package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// Check returns nil if Redis can decide, and otherwise an error that names the cause. It is for start-up
// and for readiness probes. It runs a decision on a key of its own, on every Cluster master or Ring shard.
// It returns when ctx ends.
func (s *Store) Check(ctx context.Context) error {
	result := make(chan error, 1)
	go func() { result <- s.checkAll(ctx) }() // the client may go on reading after ctx has ended
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("ratelimit: Redis did not answer: %w", context.Cause(ctx))
	}
}

func (s *Store) checkAll(ctx context.Context) error {
	var err error
	switch {
	case s.cluster != nil:
		err = s.cluster.ForEachMaster(ctx, func(ctx context.Context, client *redis.Client) error { return s.checkNode(ctx, client) })
	case s.ring != nil && len(s.ring.GetShardClients()) > 0:
		for _, client := range s.ring.GetShardClients() {
			err = errors.Join(err, s.checkNode(ctx, client))
		}
	default:
		err = s.checkNode(ctx, s.client)
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("ratelimit: %s: %w", cmp.Or(causeOf(err), "Redis is out of reach"), err)
}

func (s *Store) checkNode(ctx context.Context, client redis.UniversalClient) error {
	for n := range s.allNodes {
		if name := n.lastKey.Load(); name != nil {
			return s.probe(ctx, client, s.probeKeyOn(ctx, client, stemOf(*name)))
		}
	}
	// Before its first decision the store knows no limiter's name. An ACL may allow only the keys of one
	// name, and then a script without keys is all that can be tried.
	err := s.probe(ctx, client, s.probeKeyOn(ctx, client, s.prefix+formatVersion))
	if !isKeyDenied(err) {
		return err
	}
	text := "return redis.call('TIME')"
	if s.clock != nil {
		text = "return 1"
	}
	return client.Eval(ctx, text, nil).Err()
}

// probeKeyOn returns a key that begins with stem. On Cluster, the key belongs to that client's node: any
// other node would only redirect the script, and not run it.
func (s *Store) probeKeyOn(ctx context.Context, client redis.UniversalClient, stem string) (key string) {
	const mostTags = 1 << 17 // enough to reach each of the 16,384 slots
	node, _ := client.(singleClient)
	for tag := range mostTags {
		if key = stem + "{" + strconv.Itoa(tag) + "}:probe"; s.cluster == nil || node == nil {
			break
		}
		if master, err := s.cluster.MasterForKey(ctx, key); err != nil || master.Options().Addr == node.Options().Addr {
			break
		}
	}
	return key
}
