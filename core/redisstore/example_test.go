package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
)

func ExampleNew() {
	server, err := miniredis.Run() // in place of your Redis
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	for replica := range 3 {
		store := redisstore.New(client, redisstore.WithTimeout(5*time.Second))
		lim, _ := core.New(core.SlidingWindow(2, time.Minute), core.WithStore(store, "api"))
		d, _ := lim.Allow(context.Background(), "alice")
		fmt.Println("replica", replica, d.Allowed)
	}
	// Output:
	// replica 0 true
	// replica 1 true
	// replica 2 false
}
