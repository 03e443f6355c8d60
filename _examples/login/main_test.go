package main

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/_examples/internal/web"
)

func start(t *testing.T) (site web.Site, checks *atomic.Int64) {
	checks = new(atomic.Int64)
	app, err := newApp(func(_, password string) bool {
		checks.Add(1)
		time.Sleep(5 * time.Millisecond) // as a password hash would
		return password == "right"
	}, "token")
	if err != nil {
		t.Fatal(err)
	}
	return web.Start(t, app), checks
}

func TestFiftyParallelGuessesReachTheCheckFiveTimes(t *testing.T) {
	site, checks := start(t)
	var guesses sync.WaitGroup
	for i := range 50 {
		guesses.Go(func() { site.Send("POST", "/login", "password=guess&account="+[]string{"ann", "+ANN"}[i%2]) })
	}
	guesses.Wait()
	if checks.Load() != 5 {
		t.Errorf("the password was checked %d times", checks.Load())
	}

	banned := site.Expect(429, "POST", "/login", "account=ann&password=right")
	if wait, _ := strconv.Atoi(banned.Header.Get("Retry-After")); wait <= 15*60 {
		t.Errorf("Retry-After is %d, which is no ban", wait)
	}
	site.Expect(200, "POST", "/login", "account=bob&password=right")
	site.Expect(401, "POST", "/unlock", "account=ann&address=127.0.0.1", "Authorization", "Bearer guess")
	site.Expect(204, "POST", "/unlock", "account=ann&address=127.0.0.1", "Authorization", "Bearer token")
	site.Expect(200, "POST", "/login", "account=ann&password=right")
}

func TestAnOfficeIsNeverLockedOut(t *testing.T) {
	site, _ := start(t)
	var office sync.WaitGroup
	for person := range 40 {
		office.Go(func() {
			site.Send("POST", "/login", fmt.Sprintf("account=p%d&password=typo", person))
			for range 10 {
				if reply := site.Send("POST", "/login", fmt.Sprintf("account=p%d&password=right", person)); reply.Status != 200 {
					t.Errorf("got %+v", reply)
				}
			}
		})
	}
	office.Wait()
}

func TestOneAddressCannotTryManyAccounts(t *testing.T) {
	site, checks := start(t)
	for i := range 150 {
		site.Send("POST", "/login", fmt.Sprintf("account=victim%d&password=guess", i))
		if i == 50 {
			site.Expect(200, "POST", "/login", "account=attacker&password=right")
		}
	}
	if checks.Load() != 101 {
		t.Errorf("the password was checked %d times", checks.Load())
	}
}

func TestASuccessForgetsTheAccountsFailures(t *testing.T) {
	site, _ := start(t)
	for range 3 {
		for range 4 {
			site.Expect(401, "POST", "/login", "account=ann&password=typo")
		}
		site.Expect(200, "POST", "/login", "account=ann&password=right")
	}
}
