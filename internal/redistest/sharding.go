package redistest

import (
	"context"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/harness"
)

// StartShardingProxy starts a mock of a proxy that sends each script to one of the shards, by the hash tag of
// its first key, and returns a client of it. If crossSlotError is set, that is its answer to a script whose
// keys have different tags. Otherwise it does not look at the other keys, like Envoy and twemproxy.
func StartShardingProxy(t testing.TB, crossSlotError string, shards ...*Server) *redis.Client {
	proxy, err := server.NewServer("127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(proxy.Close)
	forward := func(peer *server.Peer, command string, args []string) {
		count, _ := strconv.Atoi(args[1])
		keys := args[2:][:count]
		if crossSlotError != "" && slices.ContainsFunc(keys, func(key string) bool { return hashTag(key) != hashTag(keys[0]) }) {
			peer.WriteError(crossSlotError)
			return
		}
		words := []any{command}
		for _, arg := range args {
			words = append(words, arg)
		}
		shard := shards[int(crc32.ChecksumIEEE([]byte(hashTag(keys[0])))>>8)%len(shards)]
		reply, err := shard.Admin.Do(context.Background(), words...).Result()
		if err != nil {
			peer.WriteError(err.Error())
			return
		}
		writeNumbers(peer, reply)
	}
	harness.Must(t, proxy.Register("EVAL", forward))
	harness.Must(t, proxy.Register("EVALSHA", forward))
	return Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr().String()}))
}

func hashTag(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		return tag
	}
	return key
}

// writeNumbers writes a reply that is a number or a list of numbers.
func writeNumbers(peer *server.Peer, reply any) {
	list, isList := reply.([]any)
	if !isList {
		peer.WriteInt(int(reply.(int64)))
		return
	}
	peer.WriteLen(len(list))
	for _, number := range list {
		writeNumbers(peer, number)
	}
}
