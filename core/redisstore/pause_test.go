//go:build unix

package redisstore_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

// pausedOn names the variable that makes the test below the replica that is paused, on that server.
const pausedOn = "RATELIMIT_TEST_PAUSED_ON"

func TestAPausedProcessIsNoOutage(t *testing.T) {
	if addr := os.Getenv(pausedOn); addr != "" {
		runUntilInputEnds(t, addr)
		return
	}
	server := redistest.Start(t)
	use(t, server, monthly, "customer", 900)
	proxy := server.Proxy()
	proxy.Delay.Store(int64(5 * time.Millisecond)) // so that calls are in flight at each pause
	replica := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
	replica.Env = append(os.Environ(), pausedOn+"="+proxy.Addr)
	input, err := replica.StdinPipe()
	must(t, err)
	output, err := replica.StdoutPipe()
	must(t, err)
	must(t, replica.Start())

	eventually(t, "the replica is under load", func() bool { return server.Scripts() > 200 })
	for range 3 {
		must(t, replica.Process.Signal(syscall.SIGSTOP))
		time.Sleep(300 * time.Millisecond)
		must(t, replica.Process.Signal(syscall.SIGCONT))
		time.Sleep(100 * time.Millisecond)
	}
	must(t, input.Close())
	report, _ := bufio.NewReader(output).ReadString('\n')
	equal(t, "the replica's report", report, "100 admitted, 0 degraded\n")
	must(t, replica.Wait())
}

func runUntilInputEnds(t *testing.T, addr string) {
	lim := limiter(t, redisstore.New(redistest.Closing(t, redis.NewClient(&redis.Options{Addr: addr}))), monthly)
	running, stop := context.WithTimeout(t.Context(), time.Minute)
	go func() {
		defer stop()
		_, _ = os.Stdin.Read(make([]byte, 1))
	}()
	var admitted, degraded atomic.Int64
	together(64, func(caller int) {
		for i := 0; running.Err() == nil || i < 20; i++ {
			key := "customer"
			if i%4 != 0 {
				key = strconv.Itoa(caller)
			}
			d, _ := lim.Allow(running, key)
			if d.Allowed && key == "customer" {
				admitted.Add(1)
			}
			if d.Degraded {
				degraded.Add(1)
			}
		}
	})
	fmt.Printf("%d admitted, %d degraded\n", admitted.Load(), degraded.Load())
}
