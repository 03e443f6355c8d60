package admin

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
	"github.com/ratelimit/ratelimit/nethttp/rulefile"
)

func TestRatesFollowTheTrafficAndTheRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules := []nethttp.Rule{
			{Name: "only", Key: user, Policy: core.FixedWindow(2, time.Second)},
			{Name: "trial", Key: user, Policy: core.FixedWindow(1, time.Second), DryRun: true},
			{Name: "overload", Key: user, Policy: core.Adaptive()},
		}
		r := newRig(t, rules)
		for second := range 90 {
			if r.expect("acme", 200, 200, 429, 429, 429); second == 45 {
				harness.Must(t, r.guard.SetRules(rules))
			}
			time.Sleep(time.Second)
		}
		got := r.status().Guards[0].Rules
		equal(t, "the rates", got[0].PerSecond, perSecond{Admitted: 2, Refused: 3})
		equal(t, "a step", got[0].Steps[guard.Steps-19], guard.Traffic{Admitted: 10, Refused: 15})
		equal(t, "a step before the start", got[0].Steps[guard.Steps-20], guard.Traffic{})
		equal(t, "the refusals of acme", got[0].MostRefused[0].Refusals, 270)
		equal(t, "the rates of the dry run", got[1].PerSecond, perSecond{Admitted: 1, Refused: 4})
		equal(t, "the refusals of acme in the dry run", got[1].MostRefused[0].Refusals, 360)
		equal(t, "the adaptive rule", *got[2].Adaptive, adaptiveStatus{})
		r.contains(r.html("/"), "2/s admitted", "3/s refused", "4/s would be refused", "peak 5/s", "No overload")

		time.Sleep(5 * time.Minute)
		equal(t, "clients after five idle minutes", len(r.rule().MostRefused), 0)
		equal(t, "the chart after five idle minutes", chartOf(r.rule().Steps), chart{})
	})
}

func TestShedRequestsAndThePresentLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, one(core.Adaptive(), keyfuncs.IP()))
		pool := make(chan struct{}, 4)
		app := r.guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			pool <- struct{}{}
			time.Sleep(40 * time.Millisecond)
			<-pool
		}))
		var requests sync.WaitGroup
		for i := range 3500 { // half of capacity for 10 s, and then three times capacity
			requests.Go(func() { app.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)) })
			if time.Sleep(time.Second / 300); i < 500 {
				time.Sleep(time.Second / 60)
			}
		}
		rule, page := r.rule(), r.html("/")
		requests.Wait()
		if rule.Adaptive.Limit == 0 || rule.PerSecond.Shed == 0 || len(rule.MostRefused) != 1 {
			t.Errorf("got %+v, %+v and %d clients", rule.Adaptive, rule.PerSecond, len(rule.MostRefused))
		}
		r.contains(page, "/s shed", "Limit: "+strconv.Itoa(rule.Adaptive.Limit)+" at once")
	})
}

func TestTheMostRefusedStandOutInAFlood(t *testing.T) {
	r := newRig(t, one(core.NoAccess(), keyfuncs.Header("X-Key")))
	long := strings.Repeat("x", 100_000) + "long"
	for i := range 20_000 {
		r.visit(strconv.Itoa(i))
		if i%20 == 0 {
			r.visit("a client who is loud")
		}
		if i%40 == 0 {
			r.visit(long)
		}
	}
	listed := r.rule().MostRefused
	equal(t, "the first", listed[0].Label+" "+strconv.FormatInt(listed[0].Refusals, 10), "…loud 1000")
	equal(t, "the second, whose key is not kept", listed[1].Label+listed[1].Client, "…long")
	if kept := len((*guard.Guard)(r.guard).Rules().Status(20_000)[0].Refused); kept > 128 || len(listed) > listedClients {
		t.Errorf("%d clients are kept, and %d listed", kept, len(listed))
	}
}

func TestTheRulesOfAFileAndItsErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "limits.yaml")
		write := func(limit string) {
			text := "rules:\n  - name: only\n    match: GET /\n    key: header:X-Key\n    limit: " + limit + "\n    overrides:\n      sk-secret: 9/hour\n"
			harness.Must(t, os.WriteFile(path, []byte(text), 0o600))
			time.Sleep(2 * time.Second)
		}
		write("1/hour")
		watched, err := rulefile.Watch(t.Context(), path, nil, nethttp.WithLogger(slog.New(slog.DiscardHandler)))
		harness.Must(t, err)
		r := &rig{T: t, guard: watched, page: Handler(anyone, watched)}
		r.contains(r.html("/"), "1/hour", "By header X-Key, for GET /", "a policy of their own: 1")
		equal(t, "the limit of a client in the file", *r.act("action=lookup&value=sk-secret").Counts[0].Limit, 9)

		write("1/hoor")
		r.contains(r.html("/"), "1/hour", "the last good ones stay in force", "hoor")
		write("2/hour")
		r.contains(r.html("/"), "2/hour")
		equal(t, "the error after a good file", r.status().Guards[0].ConfigError, "")
		equal(t, "a key in the file is shown", strings.Contains(r.seen.String(), "sk-secret"), false)
	})
}
