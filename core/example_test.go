package core_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

func ExampleLimiter_Allow() {
	lim, err := core.New(core.SlidingWindow(2, time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, _ := lim.Allow(context.Background(), "alice")
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1m0s
}

func ExampleLimiter_Wait() {
	lim, _ := core.New(core.LeakyBucket(100, time.Second))
	for page := range 3 { // 10 ms apart
		if _, err := lim.Wait(context.Background(), "example.com"); err != nil {
			log.Fatal(err)
		}
		fmt.Println("fetching page", page)
	}
	// Output:
	// fetching page 0
	// fetching page 1
	// fetching page 2
}

func ExampleLimiter_Acquire() {
	lim, _ := core.New(core.Concurrency(1).MaxWait(0))
	release, _, err := lim.Acquire(context.Background(), "exports")
	defer release()
	fmt.Println(err)

	_, _, err = lim.Acquire(context.Background(), "exports")
	fmt.Println(err)
	// Output:
	// <nil>
	// ratelimit: over the limit
}

func ExampleAll() {
	fmt.Println(core.All(core.TokenBucket(10, time.Second).Burst(50), core.Calendar(10_000, core.Month, time.UTC)))
	// Output: token-bucket 10/second burst=50; calendar 10000/month zone=UTC
}

func ExampleParse() {
	for _, text := range []string{"100 per min", "Token Bucket 10r/s, burst 20", "100/30"} {
		fmt.Println(core.Parse(text))
	}
	// Output:
	// sliding-window 100/minute <nil>
	// token-bucket 10/second burst=20 <nil>
	//  ratelimit: cannot read "100/30": 30 has no unit; write "100/30s" or "100/30m"
}

func ExampleNewMemory() {
	store := core.NewMemory(core.WithMaxBytes(256 << 20))
	for _, name := range []string{"login", "search", "login"} {
		lim, _ := core.New(core.FixedWindow(1, time.Hour), core.WithStore(store, name))
		d, _ := lim.Allow(context.Background(), "alice")
		fmt.Println(name, d.Allowed)
	}
	// Output:
	// login true
	// search true
	// login false
}

func ExampleGroup() {
	const calls, tokens = 0, 1
	ctx := context.Background()
	group, _ := core.NewGroup([]string{calls: "calls", tokens: "tokens"})
	estimate := core.Claim{Rule: tokens, Policy: core.FixedWindow(1000, time.Hour), Key: "acme", Cost: 500, Adjustable: true}

	v, _ := group.Admit(ctx, core.Claim{Rule: calls, Policy: core.TokenBucket(5, time.Second), Key: "alice", Cost: 1}, estimate)
	if v.Allowed {
		_ = v.Ticket.SetCost(tokens, 120)
		_ = v.Ticket.Close(ctx)
	}
	d, _ := group.Peek(ctx, estimate)
	fmt.Println(d.Remaining)
	// Output: 880
}
