package adaptertest

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func (r *rig) left(q nethttp.Quota) int {
	r.Helper()
	d, err := q.Peek(r.Context())
	if err != nil {
		r.Fatal(err)
	}
	return d.Remaining
}

func rulesAreDecidedTogether(r *rig) {
	guard := r.guard([]nethttp.Rule{
		{Name: "day", Policy: core.FixedWindow(10, 24*time.Hour), Key: keyfuncs.Global()},
		{Name: "second", Policy: core.FixedWindow(2, time.Second), Key: ip},
		{Name: "posts", Policy: once, Key: ip, When: func(req *http.Request) bool { return req.Method == http.MethodPost }},
	})
	r.serve(guard)
	r.has(r.expect("POST /do", 200), limit, "1", remaining, "0")
	r.has(r.expect("GET /do", 200, 429, 429), limit, "2", retry, "1")
	r.has(r.expect("POST /do", 429), limit, "1", retry, "3600")
	r.is("refusals left the day's quota alone", r.left(guard.Quota("day")) == 8)
}

func plans(r *rig) {
	guard := r.guard([]nethttp.Rule{{Name: "plan", Key: keyfuncs.Global(), PolicyFor: func(req *http.Request) (core.Policy, error) {
		if plan := req.Context().Value(UserKey).(string); plan != "zero" {
			return core.Parse(plan)
		}
		return core.Policy{}, nil
	}}})
	r.serve(guard)
	r.expect("GET /do X-User:2/hour", 200, 200, 429)
	r.has(r.expect("GET /do X-User:100/hour", 200), limit, "100", remaining, "97")
	r.has(r.expect("GET /do X-User:unlimited", 200), limit, "")
	r.has(r.expect("GET /do X-User:no-access", 403), retry, "")
	r.expect("GET /do X-User:nonsense", 500)
	r.expect("GET /do X-User:zero", 500)

	_, err := guard.Quota("plan").Peek(r.Context())
	r.is("a quota by hand needs its policy", err != nil && strings.Contains(err.Error(), "Under"))
	r.is("and with it is read", r.left(guard.Quota("plan").Under(core.SlidingWindow(5, time.Hour))) == 2)
}

func headerNumber(name string) func(*http.Request) int {
	return func(req *http.Request) int {
		n, _ := strconv.Atoi(req.Header.Get(name))
		return n
	}
}

func costs(r *rig) {
	r.handle(func(_ http.ResponseWriter, req *http.Request) {
		if req.Header.Get("X-True-Cost") != "" {
			r.is("the cost is set", nethttp.SetCost(req.Context(), "rows", headerNumber("X-True-Cost")(req)) == nil)
		}
		r.is("a wrong name is an error", nethttp.SetCost(req.Context(), "rose", 1) != nil)
		r.is("so is a negative cost", errors.Is(nethttp.SetCost(req.Context(), "rows", -1), core.ErrNegativeCost))
	})
	r.serve(r.guard([]nethttp.Rule{{Name: "rows", Policy: core.TokenBucket(10, 10*time.Second), Key: ip, Cost: headerNumber("X-Cost")}},
		nethttp.Skip(nethttp.Paths("/users/"))))
	r.has(r.expect("GET /do X-Cost:100", 429), retry, "", limit, "10", remaining, "10")
	r.expect("GET /do X-Cost:-1", 500)
	r.expect("GET /users/skipped X-True-Cost:5", 200)
	r.has(r.expect("GET /do X-Cost:8 X-True-Cost:3", 200), remaining, "2")
	r.has(r.expect("GET /do X-Cost:0", 200), remaining, "7")
	r.expect("GET /do X-Cost:1 X-True-Cost:12", 200)
	r.has(r.expect("GET /do X-Cost:0", 429), retry, "5")
}

func failures(policy core.Policy) []nethttp.Rule {
	return []nethttp.Rule{{
		Name: "login", Policy: policy, Key: keyfuncs.Join(keyfuncs.User(UserKey), ip),
		Counts: func(status int) bool { return status == http.StatusUnauthorized },
	}}
}

func countingByOutcome(r *rig) {
	guard := r.guard(failures(core.SlidingLog(3, time.Minute).Ban(time.Hour)))
	r.serve(guard)
	const ann = " X-User:ann X-Forwarded-For:2001:db8::1"
	r.expect("POST /do"+ann, 200, 200, 200, 200)
	r.expect("POST /do?status=500"+ann, 500, 500, 500, 500)
	r.expect("POST /do?status=panic"+ann, 0)
	r.has(r.expect("POST /do?status=401"+ann, 401, 401, 429), retry, "3600")

	r.advance(30 * time.Minute)
	r.has(r.expect("POST /do"+ann, 429), retry, "1800")
	r.is("the unlock works", guard.Quota("login", "ann", "2001:DB8::77").Reset(r.Context()) == nil)
	r.expect("POST /do"+ann, 200)
}

// inParallel sends n requests while their handlers are held, and counts the statuses.
func (r *rig) inParallel(line string, n, held int) map[int]int {
	var mu sync.Mutex
	var clients sync.WaitGroup
	var pending atomic.Int64
	statuses, release := make(map[int]int), make(chan struct{})
	pending.Store(int64(n - held))
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-release:
		case <-time.After(5 * time.Second):
		}
		answerAsAsked(w, req)
	})
	for range n {
		clients.Go(func() {
			status := r.send(line).status
			if pending.Add(-1) == 0 {
				close(release)
			}
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	clients.Wait()
	return statuses
}

func parallelWrongPasswordsReachTheCheckFiveTimes(r *rig) {
	r.serve(r.guard(failures(core.SlidingLog(5, 15*time.Minute))))
	statuses := r.inParallel("POST /do?status=401 X-User:ann", 50, 5)
	r.is("five fail and the rest are refused", statuses[401] == 5 && statuses[429] == 45)
}

func aPermitIsFreedHoweverTheHandlerEnds(r *rig) {
	r.limit(core.Concurrency(2), ip)
	r.expect("POST /do?status=panic", 0, 0, 0)
	statuses := r.inParallel("GET /do", 6, 2)
	r.is("two are in flight at once", statuses[200] == 2 && statuses[429] == 4)
	r.expect("GET /do", 200, 200, 200)
}

func onlyAQueueOrMaxWaitMakesARequestWait(r *rig) {
	r.limit(core.LeakyBucket(3, 30*time.Millisecond), ip)
	r.has(r.expect("GET /do", 200, 200, 200, 429), limit, "3")

	r.handle(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Millisecond) })
	r.limit(core.Concurrency(1).MaxWait(time.Minute), ip)
	var clients sync.WaitGroup
	for range 5 {
		clients.Go(func() { r.is("a waiter is served", r.send("GET /do").status == 200) })
	}
	clients.Wait()
}

func aDryRunOnlyReports(r *rig) {
	denied := func(*http.Request) (core.Policy, error) { return core.NoAccess(), nil }
	guard := r.guard([]nethttp.Rule{
		{Name: "trial", Policy: once.Ban(time.Hour), Key: failing, DryRun: true},
		{Name: "slow", Policy: core.LeakyBucket(9, 9*time.Hour).MaxWait(9 * time.Hour), Key: ip, DryRun: true},
		{Name: "denied", PolicyFor: denied, Key: ip, DryRun: true},
		{Name: "real", Policy: core.FixedWindow(4, time.Hour), Key: ip},
	})
	r.serve(guard)
	r.has(r.expect("GET /do", 200, 200, 200), limit, "4", remaining, "1")
	r.expect("GET /do X-Fail:1", 200, 429)
	r.is("it counted", r.left(guard.Quota("slow", "127.0.0.1")) == 5)
	r.is("it reported", strings.Contains(r.log.String(), "rule=trial outcome=banned"))
}

func streamsAndHijackingWorkUnderEveryKindOfRule(r *rig) {
	counts := func(int) bool { return true }
	for _, rule := range []nethttp.Rule{
		{Policy: core.TokenBucket(9, time.Hour)},
		{Policy: core.LeakyBucket(9, 9*time.Millisecond)},
		{Policy: core.Concurrency(9)},
		{Policy: core.TokenBucket(9, time.Hour), Cost: headerNumber("X-Cost")},
		{Policy: core.TokenBucket(9, time.Hour).Ban(time.Hour), Counts: counts},
		{Policy: core.TokenBucket(9, time.Hour), Counts: counts, DryRun: true},
	} {
		rule.Name, rule.Key = "only", ip
		r.serve(r.guard([]nethttp.Rule{rule}, nethttp.WithDecision()))
		r.streams()
		r.hijacks()
	}
}

func (r *rig) streams() {
	read := make(chan struct{})
	r.handle(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		select {
		case <-read:
		case <-time.After(5 * time.Second):
			r.Error("the event did not arrive while the handler ran")
		}
	})
	response, err := r.client.Get(r.url + "/do")
	if err != nil {
		r.Fatal(err)
	}
	defer response.Body.Close()
	event, _ := bufio.NewReader(response.Body).ReadString('\n')
	close(read)
	_, _ = io.Copy(io.Discard, response.Body)
	r.is("the event arrived", event == "data: first\n")
}

func (r *rig) hijacks() {
	r.handle(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			r.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nraw")
	})
	r.is("the hijacked connection answered", r.expect("GET /do", 200).body == "raw")
}
